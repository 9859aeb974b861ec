"""The states in which PSRL's model moves."""

import copy

import numpy as np
import torch
from torch import Tensor

from neural_voql.spaces import ObservationSpec, Points
from neural_voql.state import Stateful, normal

_WIDEST, _COMPONENTS = 64, 32
_POWER_STEPS, _SAMPLED_VALUES = 2, 2**23


class StateCode(Stateful):
    """A state is the standardised observation or, if that is wide, its leading principal components."""

    saved = ("basis", "gain")

    def __init__(self, obs_spec: ObservationSpec, rng: np.random.Generator) -> None:
        self.projects = obs_spec.size > _WIDEST
        self.size = _COMPONENTS if self.projects else obs_spec.size
        self.chunk = _SAMPLED_VALUES // obs_spec.size
        self.basis = _orthonormal(normal(rng, obs_spec.size, self.size)) if self.projects else torch.zeros(0)
        self.gain = 1.0

    def __call__(self, points: Points) -> Tensor:
        if not self.projects:
            return points.x
        chunks = (points[start : start + self.chunk].x for start in range(0, len(points), self.chunk))
        return torch.cat([x @ self.basis for x in chunks]) * self.gain

    def observations(self, states: Tensor) -> Tensor:
        """The standardised observations that the states stand for."""
        return states @ self.basis.T / self.gain if self.projects else states

    def fit(self, points: Points) -> None:
        """Steps of subspace iteration, which keep each axis as near to its old self as they can."""
        if self.projects:
            x = points[:: len(points) // self.chunk + 1].x
            for _ in range(_POWER_STEPS):
                self.basis = _orthonormal(x.T @ (x @ self.basis) / len(x) + 1e-2 * self.basis)
            self.gain = 1 / (float((x @ self.basis).square().mean().sqrt()) or 1.0)

    def frozen(self) -> "StateCode":
        return copy.copy(self)


def _orthonormal(matrix: Tensor) -> Tensor:
    """The nearest matrix with orthonormal columns."""
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    return left @ right
