"""Many observations or actions at once, as a column for each part of their space.

A column is an array with a row for each, or a list where no array fits: for text, and for the options of a `OneOf`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_voql.errors import UsageError
from neural_voql.spaces import Actions, Encoder
from neural_voql.spaces.encoding import value_counts
from neural_voql.spaces.parts import ABSENT, CONTAINERS, is_one_hot, is_text, leaf_values, leaves, parts
from neural_voql.spaces.values import as_array

Place = Callable[[int], str]
"""Names a row, for an error."""


def places(episodes: Sequence[int], field: str, counts: np.ndarray) -> Place:
    """For a `field` whose rows lie end to end: so many `counts` for each of the `episodes`, given by their numbers."""
    ends = counts.cumsum()

    def named(row: int) -> str:
        index = int(np.searchsorted(ends, row, side="right"))
        return f"Episode {episodes[index]}, {field}[{row - ends[index] + counts[index]}]"

    return named


def columns_of(space: spaces.Space, values: Any) -> list[Any]:
    """From a list of values, or from arrays that are nested as the space is."""
    if not isinstance(space, CONTAINERS):
        return [_column(space, values)]
    if isinstance(space, spaces.OneOf) or isinstance(values, list | np.ndarray):
        rows = [leaf_values(space, value) for value in values]
        return [_column(leaf, [row[k] for row in rows]) for k, (leaf, _) in enumerate(leaves(space, ""))]
    return [column for key, part in parts(space) for column in columns_of(part, values[key])]


def _column(space: Any, values: Any) -> Any:
    if is_text(space) or (isinstance(values, list) and any(value is ABSENT for value in values)):
        return list(values)
    array = as_array(values)
    if array.shape[1:] != space.shape or not array.ndim:
        sides = [[side for side in shape if side != 1] for shape in (array.shape[1:], space.shape)]
        if not array.ndim or (len(array) and sides[0] != sides[1]):
            raise ValueError(f"it has the shape {array.shape}, where each step should have {space.shape}")
    return array.reshape(len(array), math.prod(space.shape))


def frame_encoder(encode: Encoder, columns: list[Any], place: Place) -> Callable[[np.ndarray], np.ndarray]:
    """Checks the observations, and returns a function from their row numbers to their frames."""
    spec = encode.obs_spec
    for field, column in zip(encode.fields, columns, strict=True):
        scratch = np.zeros(spec.frame_size, spec.frame_dtype)
        for row in range(len(column)) if isinstance(column, list) else _doubtful(field.space, column, scratch.dtype):
            try:
                if column[row] is not ABSENT:
                    value = column[row] if isinstance(column, list) else column[row].reshape(field.space.shape)
                    field.write(value, scratch)
            except ValueError as error:
                raise UsageError(f"{place(row)}: the {field.name} {error}.") from error

    def frames(rows: np.ndarray) -> np.ndarray:
        found = np.zeros((len(rows), spec.frame_size), spec.frame_dtype)
        for field, column in zip(encode.fields, columns, strict=True):
            if isinstance(column, list):
                for row, frame in zip(rows, found, strict=True):
                    if column[row] is not ABSENT:
                        field.write(column[row], frame)
            elif is_one_hot(field.space):
                counts = value_counts(field.space)
                hot = (column[rows] - np.ravel(field.space.start)).astype(np.int64) + counts.cumsum() - counts
                np.put_along_axis(found[:, field.columns], hot, 1, axis=1)
            else:
                found[:, field.columns] = column[rows]
        return found

    return frames


def _doubtful(space: Any, column: np.ndarray, dtype: np.dtype) -> list[int]:
    """The rows that the encoder will refuse, so that it can say why."""
    with np.errstate(invalid="ignore", over="ignore"):
        if is_one_hot(space):
            index = column - np.ravel(space.start)
            sound = (index >= 0) & (index < value_counts(space)) & (index % 1 == 0)
        else:
            sound = (
                np.isfinite(column.astype(dtype)) if space.dtype.kind == "f" else column.astype(space.dtype) == column
            )
    return np.flatnonzero(~sound.all(1)).tolist()


def encoded_actions(actions: Actions, columns: list[Any], place: Place) -> np.ndarray:
    """A row for each action, as a learner sees it."""
    sizes, blocks, absent = np.diff([0, *actions.ends]), [], []
    for size, column in zip(sizes, columns, strict=True):
        gaps = np.zeros(len(column), bool)
        if isinstance(column, list):
            gaps = np.array([value is ABSENT for value in column])
            column = [np.full(size, np.nan) if value is ABSENT else np.ravel(value) for value in column]
            if wrong := [row for row, value in enumerate(column) if len(value) != size]:
                raise UsageError(f"{place(wrong[0])} is not an action of {actions.space}.")
        blocks.append(np.array(column, float))
        absent.append(gaps[:, None].repeat(size, 1))
    numbers = np.hstack(blocks)
    sound = (actions.holds(numbers) | np.hstack(absent)).all(1)
    if not sound.all():
        row = int(sound.argmin())
        raise UsageError(f"{place(row)} is {numbers[row].tolist()}, which is outside {actions.space}.")
    return actions.from_numbers(numbers)
