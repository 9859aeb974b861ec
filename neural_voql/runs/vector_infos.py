"""The infos of a vector's environments, gathered into columns and taken apart again without loss."""

from typing import Any

import numpy as np

from neural_voql.spaces.masks import INFO, METHOD

_NUMERIC = (int, float, np.number, np.bool_, np.ndarray)


def add_info(count: int, columns: dict[str, Any], info: dict[str, Any], lane: int) -> dict[str, Any]:
    """Gymnasium's layout, but a column becomes one of objects as soon as two copies' values differ in kind."""
    for key, value in info.items():
        if key not in columns:
            columns[key] = np.full(count, None) if key == "final_obs" else _column_for(value, count)
            columns[f"_{key}"] = np.zeros(count, bool)
        if isinstance(value, dict) and isinstance(columns[key], dict):
            add_info(count, columns[key], value, lane)
        else:
            if not _fits(value, columns[key]):
                earlier, columns[key] = columns[key], np.full(count, None)
                for other in np.flatnonzero(columns[f"_{key}"]).tolist():
                    columns[key][other] = _entry(earlier, other)
            columns[key][lane] = value
        columns[f"_{key}"][lane] = True
    return columns


def _column_for(value: Any, count: int) -> Any:
    if isinstance(value, _NUMERIC) and (array := np.asarray(value)).dtype != object:
        return np.zeros((count, *array.shape), array.dtype)
    return {} if isinstance(value, dict) else np.full(count, None)


def _fits(value: Any, column: Any) -> bool:
    if isinstance(column, dict):
        return False
    array = np.asarray(value if isinstance(value, _NUMERIC) else None)
    return column.dtype == object or (array.dtype, array.shape) == (column.dtype, column.shape[1:])


def info_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    """A vector's info has a column for each key, and under `_key` the lanes that gave it."""
    return {
        key: _entry(column, lane)
        for key, column in infos.items()
        if (infos[f"_{key}"][lane] if f"_{key}" in infos else key in (INFO, METHOD, "final_obs"))
    }


def _entry(column: Any, lane: int) -> Any:
    return info_of(column, lane) if isinstance(column, dict) else column[lane]
