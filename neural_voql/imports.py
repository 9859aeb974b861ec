"""Code that is imported by name: users', as `module:attribute`, and that of the extras."""

import importlib
import pkgutil
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neural_voql.errors import UsageError, unknown

UNSTORED = "<object>"
"""Stands in a run folder for a part that has no import path."""


def resolve(kind: str, name: str, built_in: Mapping[str, Any]) -> Any:
    """What `name` stands for: an entry of `built_in`, or the object at `module:attribute`."""
    if name in built_in:
        return built_in[name]
    if name == UNSTORED:
        raise UsageError(
            f"This run's {kind} was a Python object with no import path. Pass it again: nv.load(folder, {kind}=...)."
        )
    if ":" not in name:
        raise unknown(kind, name, [*built_in, "module:name"])
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot import the {kind} {name!r}: {error}. Name it as module:name, installed or in the current folder."
        ) from error


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra("This", name, module) from error


def missing_extra(subject: str, name: str, requirement: str) -> UsageError:
    mend = f'{shlex.quote(sys.executable)} -m pip install "{requirement}"'
    return UsageError(f"{subject} needs the {name} extra, which is missing. Run: {mend}")


def import_path(part: object) -> str:
    """The name under which another process can find `part`, or `UNSTORED`."""
    if isinstance(part, str):
        return part
    module, name = getattr(part, "__module__", "__main__"), getattr(part, "__qualname__", "")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is part:
        return f"{module}:{name}"
    return UNSTORED


def refuse_code_from(folder: Path, name: object) -> None:
    """Stop `module:attribute` from being imported out of a run folder, which may have come from anyone."""
    if not isinstance(name, str) or ":" not in name:
        return
    parts = name.partition(":")[0].split(".")
    for root in sys.path:
        for depth in range(1, len(parts) + 1):
            place = Path(root, *parts[:depth]).resolve()
            if place.is_relative_to(folder.resolve()) and (place.is_dir() or any(place.parent.glob(f"{place.name}.*"))):
                raise UsageError(f"{name!r} would run code from the run folder {folder}. Move that module out of it.")
