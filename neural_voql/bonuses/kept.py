"""Weighted rows that a bonus keeps."""

from typing import ClassVar

import torch
from torch import Tensor

from neural_voql.bonuses.protocol import Layout
from neural_voql.spaces import Points
from neural_voql.state import Stateful


class KeptRows(Stateful):
    """The part of a bonus that stores the rows that it is given."""

    saved: ClassVar[tuple[str, ...]] = ("x", "actions", "weights")

    def start(self, layout: Layout, seed: int) -> None:
        self.layout = layout
        self.clear()

    def clear(self) -> None:
        self.x = torch.zeros(0, self.layout.size)
        self.actions = torch.zeros(0, dtype=torch.int64)
        self.weights = torch.zeros(0, self.layout.weightings)

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        self.x = torch.cat([self.x, points.x])
        self.actions = torch.cat([self.actions, actions])
        self.weights = torch.cat([self.weights, weights])

    def __len__(self) -> int:
        return len(self.actions)

    def of(self, weighting: int, action: int) -> tuple[Tensor, Tensor]:
        """The inputs and weights of the rows that took `action` and count in `weighting`, in float64."""
        rows = (self.actions == action) & (self.weights[:, weighting] > 0)
        return self.x[rows].double(), self.weights[rows, weighting].double()
