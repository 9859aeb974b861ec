"""Exact ridge regression whose rows arrive one at a time, while its targets keep changing."""

import numpy as np

from neural_voql.state import Stateful


class OnlineRidge(Stateful):
    """Keeps Σ⁻¹, for Σ = ridge · I + Σᵢ wᵢ φᵢ φᵢᵀ: one for each weighting of the rows, and each block of weights."""

    saved = ("inverse",)

    def __init__(self, weightings: int, blocks: int, size: int, ridge: float) -> None:
        self.inverse = np.tile(np.eye(size) / ridge, (weightings, blocks, 1, 1))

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
