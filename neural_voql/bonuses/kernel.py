"""The closed-form width of a kernel class."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from neural_voql.bonuses.features import gaussian_kernel
from neural_voql.bonuses.kept import KeptRows
from neural_voql.spaces import Points
from neural_voql.state import State


class KernelWidth(KeptRows):
    """√(k(x, x) − kᵀ(K + W⁻¹)⁻¹k), for a kernel with k(x, x) = 1 on the network's learned features.

    A query costs the square of the number of rows, so this belongs inside `Sensitivity`, which keeps few.
    """

    def __init__(self, kernel: Callable[[Tensor, Tensor], Tensor] = gaussian_kernel) -> None:
        self.kernel = kernel
        self._solved: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def clear(self) -> None:
        super().clear()
        self._solved = {}

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        super().add(points, actions, weights)
        self._solved = {}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._solved = {}

    def width(self, points: Points) -> Tensor:
        shape, x = (self.layout.weightings, self.layout.actions), self._embedded(points.x)
        explained = []
        for part in itertools.product(range(shape[0]), range(shape[1])):
            if part not in self._solved:
                kept, weights = self.of(*part)
                kept = self._embedded(kept)
                self._solved[part] = kept, torch.linalg.cholesky(self.kernel(kept, kept) + torch.diag(1 / weights))
            kept, cholesky = self._solved[part]
            explained.append(torch.linalg.solve_triangular(cholesky, self.kernel(kept, x), upper=False).square().sum(0))
        return (1 - torch.stack(explained, dim=1)).clamp_(min=0).sqrt_().float().view(-1, *shape)

    def _embedded(self, x: Tensor) -> Tensor:
        return (self.layout.embedding(x.float()) if self.layout.embedding else x).double()
