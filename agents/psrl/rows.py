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
    ended: Tensor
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
        goes_on = ~self.ended[:, None].expand(-1, self.states.shape[1] + 1)
        return torch.cat([goes_on, self.ended[:, None]], dim=1).float()

    def newest(self, count: int) -> "Rows":
        return Rows(*(column[-count:] for column in vars(self).values()))

    def typical_reward(self) -> float:
        """A high quantile of the sizes, which stays put when the agent learns to avoid a cost."""
        sizes = self.rewards[self.rewards != 0].abs()
        return float(sizes.quantile(0.8)) if len(sizes) else 1.0
