"""An action as learners see it: one choice in each of a few groups."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any

import numpy as np
import torch

from neural_voql.devices import Array


@dataclass(frozen=True)
class ActionSpec:
    """Every option of every group has a column. An action names one column for each group, and then gives
    `continuous_dims` more numbers, each between −1 and 1.
    """

    sizes: tuple[int, ...]
    continuous_dims: int = 0

    @cached_property
    def columns(self) -> int:
        return sum(self.sizes)

    @cached_property
    def width(self) -> int:
        """The length of an action's `vector`."""
        return self.columns + self.continuous_dims

    @cached_property
    def groups(self) -> list[slice]:
        return [slice(*run) for run in pairwise([0, *accumulate(self.sizes)])]

    @cached_property
    def group_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def scored(self) -> ActionSpec:
        """The columns of a function class that reads the continuous part as input. With no groups it has one."""
        return ActionSpec(self.sizes or (1,))

    def split(self, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Along the last axis: the `scored` columns, and the continuous part."""
        columns, continuous = actions.split([len(self.sizes), self.continuous_dims], dim=-1)
        return (columns if self.sizes else actions.new_zeros(*actions.shape[:-1], 1)).long(), continuous.float()

    def peak(self, values: Array) -> Array:
        """The value of the best action, where an action's value is the mean of its columns on the last axis."""
        amax: Any = np.amax if isinstance(values, np.ndarray) else torch.amax
        if len(self.sizes) <= 1:
            return amax(values, -1)
        return reduce(add, (amax(values[..., group], -1) for group in self.groups)) / len(self.sizes)

    def best(
        self, values: np.ndarray, rng: np.random.Generator | None = None, forbidden: np.ndarray | None = None
    ) -> list[float]:
        """The best allowed column of each group. A tie goes to the first, or with a generator to a random one."""
        values = values if forbidden is None else np.where(forbidden, -np.inf, values)
        chosen: list[float] = []
        for group in self.groups:
            own = values[group]
            (tied,) = (own == own[own.argmax()]).nonzero()
            chosen.append(group.start + int(tied[0] if rng is None or len(tied) == 1 else rng.choice(tied)))
        return chosen

    def random(self, rng: np.random.Generator, forbidden: np.ndarray | None) -> list[float]:
        """Any action that is allowed. A continuous dimension is at one of its ends a third of the time."""
        columns = self.best(np.zeros(self.columns), rng, forbidden)
        return columns + rng.standard_normal(self.continuous_dims).clip(-1, 1).tolist()

    def vector(self, action: list[float]) -> np.ndarray:
        """Each group's choice one-hot, and then the continuous part."""
        vector, groups = np.zeros(self.width, np.float32), len(self.sizes)
        vector[np.array(action[:groups], np.int64)], vector[self.columns :] = 1, action[groups:]
        return vector

    def vectors(self, actions: torch.Tensor) -> torch.Tensor:
        """The same for a batch (n, numbers), as (n, width)."""
        groups = len(self.sizes)
        if not groups:
            return actions.float()
        zeros = actions.new_zeros(actions.shape[0], self.columns, dtype=torch.float32)
        return torch.cat([zeros.scatter(1, actions[:, :groups].long(), 1.0), actions[:, groups:].float()], dim=1)

    def allows(self, action: list[float], forbidden: np.ndarray | None) -> bool:
        return forbidden is None or not any(forbidden[int(column)] for column in action[: len(self.sizes)])
