"""Whether there is a screen, and the variables that tell libraries to do without one."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def has_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextmanager
def default_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Sets those of these environment variables that the user has not, for that long."""
    missing = {name: value for name, value in values.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            del os.environ[name]
