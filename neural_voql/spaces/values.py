"""Turns what environments return in place of arrays into arrays."""

import math
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
from torch import Tensor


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
