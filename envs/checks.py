"""Refuses arguments and actions that our environments cannot take."""

from typing import Any

import numpy as np


def require_whole(least: int, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")


def require_action(action: int, count: int) -> None:
    if action not in range(count):
        raise ValueError(f"The action {action!r} is not in Discrete({count}).")
