"""From a learner's choices to an environment's actions, and from its action masks to forbidden choices."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_voql.errors import UsageError
from neural_voql.spaces.action_spec import ActionSpec
from neural_voql.spaces.limits import ACTION_CHOICES, require_within
from neural_voql.spaces.parts import ABSENT, MISFITS, assemble, leaf_sizes, leaf_values, leaves
from neural_voql.spaces.values import as_array

_JOINT = 32  # Up to this many combinations form one group, in which a learner sees how the dimensions interact.
_ROUNDING = 1e-5
_WHOLE_NUMBERS = 32  # A dimension of an integer Box is a choice if it has no more values than this.


class Actions:
    """Each number in an action is a dimension. `bins` turns a continuous one into a choice among even levels."""

    def __init__(self, space: spaces.Space, bins: int = 0) -> None:
        self.space, found = space, list(leaves(space, "action"))
        self.leaves = [leaf for leaf, _ in found]
        ranges = [_ranges(*leaf) for leaf in found]
        self.ends = np.cumsum([len(low) for low, *_ in ranges])
        if not sum(self.ends):
            raise UsageError(f"The action space {space} is empty. Give it at least one dimension.")
        self.low, self.high, counts = (np.concatenate(column) for column in zip(*ranges, strict=True))
        self.whole = np.repeat([np.dtype(leaf.dtype).kind != "f" for leaf in self.leaves], leaf_sizes(space))
        """Whether each dimension takes only whole numbers."""
        self.counts = np.where(counts > 0, counts, bins).astype(np.int64)
        self.discrete = self.counts > 0
        self.shape = tuple(self.counts[self.discrete].tolist())
        continuous_dims = len(counts) - len(self.shape)
        mend = "Give a large Discrete as a MultiDiscrete of smaller ones, or use fewer dimensions."
        require_within(sum(self.shape) + continuous_dims, ACTION_CHOICES, "The action space", "choices in all", mend)
        self.joint = len(self.shape) > 1 and math.prod(self.shape) <= _JOINT
        self.action_spec = ActionSpec((math.prod(self.shape),) if self.joint else self.shape, continuous_dims)
        self._starts = np.array([group.start for group in self.action_spec.groups])

    def decode(self, action: Sequence[float]) -> Any:
        """The action as the environment defines it, in its own dtypes and shapes."""
        if isinstance(self.space, spaces.Discrete):
            return int(self.space.start) + int(action[0])
        return _assembled(self.space, np.split(self.numbers(action), self.ends[:-1]))

    def encode(self, action: Any) -> list[float]:
        """The inverse of `decode`. A dimension that is cut into levels gets the nearest."""
        try:
            row = to_row(self.space, action)
            absent = np.repeat([part is ABSENT for part in leaf_values(self.space, action)], leaf_sizes(self.space))
            fits = len(row) == len(self.low) and (self.holds(row) | absent).all()
        except MISFITS:
            fits = False
        if not fits:
            raise UsageError(f"{action!r} is not an action of {self.space}.")
        found, groups = self.from_numbers(row[None])[0].tolist(), len(self._starts)
        return [*map(int, found[:groups]), *found[groups:]]

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each dimension, on the last axis, can take its number, up to rounding."""
        nearest = np.where(self.whole, numbers.round(), numbers).clip(self.low, self.high)
        return np.abs(numbers - nearest) <= _ROUNDING * np.where(self.whole, 1, np.abs(nearest) + self.high - self.low)

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """The inverse of `numbers`, for the shape (actions, dimensions)."""
        share = (np.nan_to_num(numbers - self.low) / np.where(self.high > self.low, self.high - self.low, 1)).clip(0, 1)
        index = np.round(share * (self.counts - 1))[:, self.discrete].astype(np.int64)
        columns = np.ravel_multi_index(tuple(index.T), self.shape)[:, None] if self.joint else index + self._starts
        return np.hstack([columns, 2 * share[:, ~self.discrete] - 1])

    def numbers(self, action: Sequence[float] | np.ndarray) -> np.ndarray:
        """The value of each dimension, of one action or of each row."""
        action, groups = np.asarray(action), len(self._starts)
        index, share = action[..., :groups] - self._starts, np.zeros((*action.shape[:-1], len(self.counts)))
        if self.joint:
            index = np.stack(np.unravel_index(action[..., 0].astype(np.int64), self.shape), axis=-1)
        share[..., self.discrete] = np.divide(index, np.maximum(self.counts[self.discrete] - 1, 1))
        share[..., ~self.discrete] = (np.nan_to_num(action[..., groups:]) + 1) / 2
        return (self.low * (1 - share) + self.high * share).clip(self.low, self.high)

    def forbidden(self, mask: Any, when: str) -> np.ndarray | None:
        """The columns that an action mask rules out, or None if it rules out none."""
        if mask is None:
            return None
        try:
            allowed = self._allowed(mask)
        except MISFITS as error:
            raise UsageError(f"The action_mask {when} does not fit {self.space}: {error}.") from error
        if self.joint:
            allowed = reduce(np.logical_and.outer, np.split(allowed, np.cumsum(self.shape)[:-1])).ravel()
        return None if allowed.all() else ~allowed

    def leaves_a_choice(self, forbidden: np.ndarray | None) -> bool:
        return forbidden is None or not np.logical_and.reduceat(forbidden, self._starts).any()

    def _allowed(self, mask: Any) -> np.ndarray:
        if isinstance(self.space, spaces.OneOf):
            raise ValueError("a OneOf cannot be masked")
        masks, counts = leaf_values(self.space, mask), np.split(self.counts, self.ends[:-1])
        return np.concatenate([_leaf_mask(*part) for part in zip(self.leaves, masks, counts, strict=True)])


def to_row(space: spaces.Space, action: Any) -> np.ndarray:
    """An action as a flat copy, always of the same length. The options that a `OneOf` did not take are NaN."""
    parts = zip(leaf_values(space, action), leaf_sizes(space), strict=True)
    return np.concatenate(
        [np.full(size, np.nan) if part is ABSENT else np.ravel(part) for part, size in parts], dtype=float
    )


def from_row(space: spaces.Space, row: np.ndarray) -> Any:
    """The inverse of `to_row`."""
    parts = np.split(row, np.cumsum(leaf_sizes(space))[:-1])
    return _assembled(space, [None if np.isnan(part).any() else part for part in parts])


def _assembled(space: spaces.Space, numbers: Sequence[Any]) -> Any:
    """The action whose parts hold these numbers."""
    found = zip(leaves(space, "action"), numbers, strict=True)
    return assemble(space, (None if part is None else _typed(leaf, np.asarray(part)) for (leaf, _), part in found))


def _typed(space: Any, numbers: np.ndarray) -> Any:
    typed = (numbers if space.dtype.kind == "f" else numbers.round()).astype(space.dtype).reshape(space.shape)
    return int(typed) if isinstance(space, spaces.Discrete) else typed


def _ranges(space: spaces.Space, where: str) -> tuple[np.ndarray, ...]:
    """The lowest and highest value of each dimension, and its number of values, which is 0 if it is continuous."""
    low: Any
    high: Any
    match space:
        case spaces.Discrete():
            low, high = int(space.start), int(space.start) + int(space.n) - 1
        case spaces.MultiDiscrete():
            low, high = space.start, space.start.astype(np.int64) + space.nvec - 1
        case spaces.MultiBinary():
            low, high = np.zeros(space.shape), np.ones(space.shape)
        case spaces.Box() if space.is_bounded():
            low, high = space.low, space.high
        case spaces.Box():
            raise UsageError(f"The {where} {space} is unbounded. Give its Box the finite low and high that make sense.")
        case _:
            raise UsageError(f"Cannot choose the {where}, a {type(space).__name__} space. Convert it with a wrapper.")
    low, high = (np.ravel(end).astype(np.float64) for end in (low, high))
    counts = high - low + 1
    if isinstance(space, spaces.Box):
        counts[(counts > _WHOLE_NUMBERS) | (space.dtype.kind == "f")] = 0
    return low, high, counts


def _leaf_mask(space: spaces.Space, mask: Any, counts: np.ndarray) -> np.ndarray:
    """Takes one flag for each choice, flat or in a tuple for each dimension, or Gymnasium's code for `MultiBinary`."""
    if mask is None:
        return np.ones(counts.sum(), bool)
    if isinstance(space, spaces.Box):
        raise ValueError("a Box cannot be masked")
    flags = _flattened(mask)
    if isinstance(space, spaces.MultiBinary) and len(flags) == len(counts):
        return np.stack([flags != 1, flags != 0], axis=1).ravel()
    if len(flags) != counts.sum():
        raise ValueError(f"it has {len(flags)} flags for {counts.sum()} choices")
    if not ((flags == 0) | (flags == 1)).all():
        raise ValueError("each flag must be 0 or 1")
    return flags == 1


def _flattened(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        return np.concatenate([_flattened(part) for part in mask])
    return as_array(mask).ravel()
