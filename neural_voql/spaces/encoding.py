"""Checks observations, and flattens them."""

import math
import re
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_voql.errors import UsageError
from neural_voql.spaces.limits import OBSERVATION_VALUES, require_within
from neural_voql.spaces.observation_spec import Grid, ObservationSpec, Part
from neural_voql.spaces.parts import ABSENT, MISFITS, is_one_hot, is_text, keyed_leaves, leaf_values, leaves
from neural_voql.spaces.values import as_array

_TEXT_BUCKETS = 64
_BYTE_DTYPES = (np.dtype(np.uint8), np.dtype(bool))


@dataclass(frozen=True)
class _Field:
    space: Any
    name: str
    columns: slice

    def write(self, value: Any, frame: np.ndarray) -> None:
        """Raises a ValueError that continues the sentence "The observation ..."."""
        space, out = self.space, frame[self.columns]
        if is_text(space):
            out[_buckets(value)] = 1
            return
        array = as_array(value)
        if array.shape != space.shape and array.squeeze().shape != tuple(side for side in space.shape if side != 1):
            raise ValueError(f"has {array.size} values in the shape {array.shape}, but its space has {space.shape}")
        array = array.ravel()
        if is_one_hot(space):
            counts, index = value_counts(space), array - np.ravel(space.start)
            if not ((index >= 0) & (index < counts) & (index % 1 == 0)).all():
                raise ValueError(f"is {value}, which is outside {space}")
            out[counts.cumsum() - counts + index.astype(np.int64)] = 1
            return
        with nullcontext() if array.dtype == out.dtype == space.dtype else np.errstate(invalid="ignore", over="ignore"):
            out[:] = array
            if out.dtype.kind != "f" and array.dtype == out.dtype:
                return
            sound = np.isfinite(out) if space.dtype.kind == "f" else array.astype(space.dtype) == array
        if not sound.all():
            index = int(sound.argmin())
            raise ValueError(f"holds {array[index]} at index {index}; values must be finite, and fit {space.dtype}")


class Encoder:
    """Turns an observation into a new flat array: a frame. Discrete parts become one-hot, and text a set of words.

    The frame ends with `tail` zeros, for the caller to fill. `differences` is `ObservationSpec`'s.
    """

    def __init__(self, space: spaces.Space, history: int = 1, tail: int = 0, differences: bool = True) -> None:
        self.space, found = space, list(leaves(space, "observation"))
        shapes = [_encoded_shape(leaf) for leaf, _ in found]
        ends = [0, *accumulate(map(math.prod, shapes))]
        if not ends[-1]:
            raise UsageError(f"The observation space {space} is empty. Give it at least one value.")
        mend = "Shrink images, or give a large Discrete as several smaller ones, with a wrapper."
        require_within((ends[-1] + tail) * history, OBSERVATION_VALUES, "An encoded observation", "values", mend)
        self.fields = [_Field(*leaf, slice(*run)) for leaf, run in zip(found, pairwise(ends), strict=True)]
        dtypes = [np.uint8 if is_text(field.space) else field.space.dtype for field in self.fields]
        dtypes += [np.float32] * bool(tail)
        grids = {field.name: Grid.of(field.space, field.columns.start) for field in self.fields}
        bytes_ = [field.columns for field in self.fields if grids[field.name] and field.space.dtype in _BYTE_DTYPES]
        names = ["/".join(map(str, keys)) or "observation" for _, keys in keyed_leaves(space, "observation")]
        self.obs_spec = ObservationSpec(
            ends[-1] + tail,
            np.dtype(np.float32) if isinstance(space, spaces.Discrete) else np.result_type(*dtypes),
            tuple(filter(None, grids.values())),
            tuple((run.start, run.stop) for run in bytes_),
            history,
            parts=tuple(map(Part, names, ends, shapes, strict=False)),
            differences=differences,
        )

    def __call__(self, observation: Any, when: str) -> np.ndarray:
        try:
            values = leaf_values(self.space, observation)
        except MISFITS as error:
            raise UsageError(f"The observation {when} does not fit {self.space}: {error!r}.") from error
        frame = np.zeros(self.obs_spec.frame_size, self.obs_spec.frame_dtype)
        for field, value in zip(self.fields, values, strict=True):
            try:
                if value is not ABSENT:
                    field.write(value, frame)
            except ValueError as error:
                raise UsageError(f"The {field.name} {when} {error}.") from error
        return frame

    def bounds(self) -> np.ndarray:
        """The least and the greatest input that the space declares, in two rows."""
        bounds = np.array([[-np.inf], [np.inf]]).repeat(self.obs_spec.size, axis=1)
        for field in self.fields:
            is_box = isinstance(field.space, spaces.Box)
            bounds[:, field.columns] = (field.space.low.ravel(), field.space.high.ravel()) if is_box else [[0], [1]]
        return bounds

    def count(self) -> float:
        """How many observations there can be, if every part is a choice among a few; otherwise infinity."""
        return math.prod(math.prod(map(float, value_counts(field.space))) for field in self.fields)


def value_counts(space: Any) -> np.ndarray:
    """How many values each dimension can take."""
    match space:
        case spaces.Discrete():
            return np.array([space.n], np.int64)
        case spaces.MultiDiscrete():
            return space.nvec.ravel().astype(np.int64)
        case spaces.MultiBinary() if len(space.shape) == 1:
            return np.full(space.shape, 2.0)
    return np.array([math.inf])


def _encoded_shape(space: Any) -> tuple[int, ...]:
    if is_one_hot(space):
        return (int(value_counts(space).sum()),)
    return (_TEXT_BUCKETS,) if is_text(space) else tuple(map(int, space.shape))


def _buckets(text: Any) -> list[int]:
    """Hashes each word, each pair of neighbouring words, which shows their order, and the whole text."""
    if not isinstance(text, str):
        raise ValueError(f"is {text!r}, not text")
    words = re.findall(r"\w+", text)
    pieces = (*words, *map(" ".join, pairwise(words)), f"<{text}>")
    return [zlib.crc32(piece.encode(errors="replace")) % _TEXT_BUCKETS for piece in pieces]
