"""What the ensemble and the elliptical bonus share: weighted ridge regression on features, for each action."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.features import FourierFeatures, LinearFeatures
from neural_voql.bonuses.protocol import Layout
from neural_voql.devices import to_device
from neural_voql.spaces import Points
from neural_voql.state import State, Stateful


class RidgeBonus(Stateful):
    """Keeps Σ = I + Σᵢ wᵢ φᵢ φᵢᵀ. A width is the length of φᵀR, for a matrix R that a subclass makes from Σ."""

    saved: ClassVar[tuple[str, ...]] = ("features", "gram", "rng")
    differentiable = True
    _cholesky: Tensor | None
    _readout: Tensor | None

    def start(self, layout: Layout, seed: int) -> None:
        self.layout, self.rng = layout, np.random.default_rng(seed)
        size = layout.size
        self.features = LinearFeatures(size) if layout.linear else FourierFeatures(size, layout.actions, self.rng)
        self.clear()

    def clear(self) -> None:
        identity = torch.eye(self.features.count, dtype=torch.float64)
        self.gram = identity.repeat(self.layout.weightings, self.layout.actions, 1, 1)
        self._forget_solutions()

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        features, roots = self.features(points.x).double(), weights.double().sqrt()
        for action in actions.unique().tolist():
            taken = actions == action
            self._absorb(action, features[taken] * roots[taken].T[:, :, None])
        self._forget_solutions()

    def width(self, points: Points) -> Tensor:
        if self._readout is None:
            self._readout = self._solve(self._factor()).permute(2, 0, 1, 3).flatten(1).float()
        spread = self.features(points.x) @ self._readout
        return torch.linalg.vector_norm(spread.view(len(points), *self.gram.shape[:2], -1), dim=3)

    def featurise(self, x: Tensor) -> Tensor:
        return self.features(x)

    def sample(self, rng: np.random.Generator, count: int) -> Tensor:
        """Draws from N(0, Σ⁻¹). Each is distributed as a new member of the ensemble would be."""
        noise = to_device(rng.standard_normal((*self.gram.shape[:3], count)))
        return torch.linalg.solve_triangular(self._factor().mT, noise, upper=True).float()

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._forget_solutions()

    def _forget_solutions(self) -> None:
        self._cholesky = self._readout = None

    def _factor(self) -> Tensor:
        if self._cholesky is None:
            self._cholesky = torch.linalg.cholesky(self.gram)
        return self._cholesky

    def _absorb(self, action: int, scaled: Tensor) -> None:
        """`scaled` holds √w · φ for the rows of one action, in the shape (weightings, rows, features)."""
        self.gram[:, action] += scaled.mT @ scaled

    def _solve(self, cholesky: Tensor) -> Tensor:
        raise NotImplementedError


class Elliptical(RidgeBonus):
    """The exact width √(φᵀ Σ⁻¹ φ) of a class that is linear in the features (Lemma 7)."""

    def _solve(self, cholesky: Tensor) -> Tensor:
        identity = torch.eye(self.features.count, dtype=torch.float64)
        return torch.linalg.solve_triangular(cholesky.mT, identity, upper=True)


class Ensemble(RidgeBonus):
    """The disagreement of `members` exact fits, each with its own frozen prior and its own fixed target noise.

    Member k solves min Σᵢ wᵢ (φᵢᵀθ − yᵢ − εᵢₖ/√wᵢ)² + |θ − priorₖ|². It differs from the plain fit by
    Σ⁻¹(priorₖ + Σᵢ √wᵢ εᵢₖ φᵢ), whatever the targets y, so only that difference is kept. Its covariance is Σ⁻¹: the
    spread estimates the elliptical width, at the cost of `members` columns where that needs one for each feature.
    """

    saved = (*RidgeBonus.saved, "priors", "pulls")

    def __init__(self, members: int = 16) -> None:
        self.members = members

    def start(self, layout: Layout, seed: int) -> None:
        self.priors = torch.empty(0)
        super().start(layout, seed)

    def clear(self) -> None:
        super().clear()
        if not self.priors.numel():
            self.priors = self._draw(self.layout.actions, self.features.count)
        self.pulls = self.priors.repeat(self.layout.weightings, 1, 1, 1)

    def _absorb(self, action: int, scaled: Tensor) -> None:
        super()._absorb(action, scaled)
        self.pulls[:, action] += scaled.mT @ self._draw(scaled.shape[1])

    def _solve(self, cholesky: Tensor) -> Tensor:
        return torch.cholesky_solve(self.pulls, cholesky) / self.members**0.5

    def _draw(self, *shape: int) -> Tensor:
        return to_device(self.rng.standard_normal((*shape, self.members)))
