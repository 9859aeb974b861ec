"""Transitions as PSRL's model is fitted to them."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    states: Tensor
    moves: Tensor
    rewards: Tensor
    after: Tensor
    terminated: Tensor
    stands_for: Tensor

    @property
    def inputs(self) -> Tensor:
        return torch.cat([self.states, self.moves], dim=1)

    @property
    def targets(self) -> Tensor:
        return torch.cat([self.after - self.states, self.rewards[:, None].expand(-1, 2)], dim=1)

    @property
    def counted(self) -> Tensor:
        """Which targets each row has. The observation that comes with a termination often means nothing."""
        goes_on = ~self.terminated[:, None].expand(-1, self.states.shape[1] + 1)
        return torch.cat([goes_on, self.terminated[:, None]], dim=1).float()

    def mean(self, values: Tensor) -> Tensor:
        """Of `values` (rows, targets), over the rows that have each target."""
        counted = self.counted
        return (values * counted).sum(0) / counted.sum(0).clamp(min=1)

    def newest(self, count: int) -> Rows:
        return Rows(*(column[-count:] for column in vars(self).values()))
