"""Turns whatever environments return in place of arrays and numbers into those."""

import math
from datetime import UTC, date, datetime, time
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from neural_voql.errors import UsageError


def as_array(value: Any) -> np.ndarray:
    """An array of numbers, also from tensors and from a table's row of mixed types. A date counts seconds since 1970.

    Raises a ValueError that continues the sentence "The observation ...".
    """
    if isinstance(value, Tensor):
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        value = [as_array(item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OM" or not array.ndim:
        raise ValueError(f"is {value!r}, not a number or an array of numbers")
    return np.array([_number(item, index) for index, item in enumerate(array.flat)]).reshape(array.shape)


def _number(item: Any, index: int) -> float:
    try:
        if isinstance(item, np.datetime64):
            return float((item - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        if isinstance(item, date):
            moment = item if isinstance(item, datetime) else datetime.combine(item, time())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        return math.nan if item is None else float(item)
    except (TypeError, ValueError) as error:
        raise ValueError(f"holds {item!r} at index {index}, which is not a number") from error


def checked_reward(reward: Any, when: str) -> float:
    """A reward as a float, from a number, or from an array or a tensor of one element."""
    try:
        value = float((as_array(reward) if isinstance(reward, Tensor) else np.asarray(reward)).item())
    except ValueError, TypeError:
        value = math.nan
    if not math.isfinite(value):
        raise UsageError(f"The reward {when} is {reward!r}; it must be one finite number.")
    return value


def reported(info: Any, key: str, otherwise: float | None = None) -> float | None:
    """A number that an environment may put in its `info`."""
    return float(info[key]) if isinstance(info, dict) and isinstance(info.get(key), Real) else otherwise
