"""The ablation."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.protocol import Layout
from neural_voql.spaces import Points
from neural_voql.state import Stateful


class NoBonus(Stateful):
    """Zero width everywhere, which leaves dithering as the only exploration."""

    def start(self, layout: Layout, seed: int) -> None:
        self.layout = layout

    def clear(self) -> None:
        """There is nothing to forget."""

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        """Data changes nothing."""

    def width(self, points: Points) -> Tensor:
        return torch.zeros(len(points), self.layout.weightings, self.layout.actions)

    def featurise(self, x: Tensor) -> Tensor:
        return x[:, :0]

    def sample(self, rng: np.random.Generator, count: int) -> Tensor:
        return torch.zeros(self.layout.weightings, self.layout.actions, 0, count)
