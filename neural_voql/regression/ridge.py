"""Weighted ridge regression, solved exactly. Its matrix is Σ = penalty · I + Σᵢ wᵢ φᵢ φᵢᵀ."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.state import Stateful


def solve_gram(features: Tensor, weights: Tensor, right: Tensor, penalty: float = 1.0) -> Tensor:
    """Σ⁻¹ · `right`, for features (n, size), weights (..., n) and a right side (..., size, k)."""
    gram = (features.T * weights[..., None, :]) @ features
    gram.diagonal(dim1=-2, dim2=-1).add_(penalty)
    return torch.linalg.solve(gram, right)


def ridge(features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """For each output j, the θ with the least Σᵢ weights[i, j] · (features[i] · θ − targets[i, j])² + |θ|².

    With weights of prior variance over noise variance, this is the mean of a Gaussian posterior.
    """
    design = features.double()
    pulls = (design.T * weights.T[:, None]) @ targets.T[:, :, None].double()
    return solve_gram(design, weights.T, pulls)[:, :, 0].T.float().contiguous()


class OnlineRidge(Stateful):
    """For rows that arrive one at a time, while the targets keep changing.

    It keeps Σ⁻¹: one for each weighting of the rows, and each block of weights.
    """

    saved = ("inverse",)

    def __init__(self, weightings: int, blocks: int, size: int, penalty: float) -> None:
        self.inverse = np.tile(np.eye(size) / penalty, (weightings, blocks, 1, 1))

    def add(self, block: int, features: np.ndarray, weights: np.ndarray) -> None:
        """Sherman and Morrison's update, for one row with a weight in each weighting."""
        solved = self.inverse[:, block] @ features
        scaled = solved * (weights / (1 + weights * (solved @ features)))[:, None]
        self.inverse[:, block] -= scaled[:, :, None] * solved[:, None]

    def widths(self, features: np.ndarray) -> np.ndarray:
        """√(φᵀ Σ⁻¹ φ) in the shape (weightings, blocks, n), from features of the shape (blocks, n, size)."""
        return np.sqrt(np.abs(np.vecdot(features @ self.inverse, features)))

    def solve(self, features: np.ndarray, blocks: np.ndarray, pulls: np.ndarray, weighting: np.ndarray) -> np.ndarray:
        """θ in the shape (blocks, size, outputs). `pulls` are weights times targets, in each output's `weighting`."""
        member = blocks == np.arange(self.inverse.shape[1])[:, None, None]
        solutions = self.inverse @ ((member * features.T) @ pulls)
        return solutions[weighting, ..., np.arange(len(weighting))].transpose(1, 2, 0).copy()
