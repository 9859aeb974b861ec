"""What the ensemble and the elliptical bonus share: weighted ridge regression on features, for each action."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.features import features_for
from neural_voql.bonuses.protocol import Layout
from neural_voql.devices import to_device
from neural_voql.spaces import Points
from neural_voql.state import State, Stateful

_SOLVED_VALUES, _SPREAD_VALUES = 2**21, 2**23  # Of Σ and of φᵀR at a time, which matters with thousands of actions.


class RidgeBonus(Stateful):
    """Keeps Σ = I + Σᵢ wᵢ φᵢ φᵢᵀ. A width is the length of φᵀR, for a matrix R that a subclass makes from Σ."""

    saved: ClassVar[tuple[str, ...]] = ("features", "gram", "rng")
    differentiable = True
    _cholesky: Tensor | None
    _readout: Tensor | None

    def __init__(self, fixed: bool = False) -> None:
        """`fixed` features are those of the input itself, whatever the network."""
        self.fixed = fixed

    def start(self, layout: Layout, seed: int) -> None:
        self.layout, self.rng = layout, np.random.default_rng(seed)
        self.features = features_for(layout, self.fixed, self.rng)
        self.clear()

    def clear(self) -> None:
        self._forget_solutions()
        self.gram = torch.eye(self.features.count, dtype=torch.float64)  # Frees the old ones before the new are made.
        self.gram = self.gram.repeat(self.layout.weightings, self.layout.actions, 1, 1)

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        features, roots = self.features(points.x).double(), weights.double().sqrt()
        for action in actions.unique().tolist():
            taken = actions == action
            self._absorb(action, features[taken] * roots[taken].T[:, :, None])
        self._forget_solutions()

    def width(self, points: Points) -> Tensor:
        if self._readout is None:
            step = _SOLVED_VALUES // self.gram[:, 0].numel() + 1
            runs = (slice(start, start + step) for start in range(0, self.layout.actions, step))
            solved = [self._solve(torch.linalg.cholesky(self.gram[:, run]), run).float().mT for run in runs]
            self._readout = torch.cat(solved, dim=1).flatten(0, 2).T
        pieces = self.features(points.x).split(_SPREAD_VALUES // self._readout.shape[1] + 1)
        spreads = ((piece @ self._readout).unflatten(1, (*self.gram.shape[:2], -1)) for piece in pieces)
        return torch.cat([torch.linalg.vector_norm(spread, dim=3) for spread in spreads])

    def featurise(self, x: Tensor) -> Tensor:
        return self.features(x)

    def sample(self, rng: np.random.Generator, count: int) -> Tensor:
        """Draws from N(0, Σ⁻¹). Each is distributed as a new member of the ensemble would be."""
        noise = to_device(rng.standard_normal((*self.gram.shape[:3], count)))
        if self._cholesky is None:
            self._cholesky = torch.linalg.cholesky(self.gram)
        return torch.linalg.solve_triangular(self._cholesky.mT, noise, upper=True).float()

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._forget_solutions()

    def _forget_solutions(self) -> None:
        self._cholesky = self._readout = None

    def _absorb(self, action: int, scaled: Tensor) -> None:
        """`scaled` holds √w · φ for the rows of one action, in the shape (weightings, rows, features)."""
        self.gram[:, action] += scaled.mT @ scaled

    def _solve(self, cholesky: Tensor, actions: slice) -> Tensor:
        """R for these `actions`, from the factors of their Σ."""
        raise NotImplementedError


class Elliptical(RidgeBonus):
    """The exact width √(φᵀ Σ⁻¹ φ) of a class that is linear in the features (Lemma 7)."""

    def _solve(self, cholesky: Tensor, actions: slice) -> Tensor:
        identity = torch.eye(self.features.count, dtype=torch.float64)
        return torch.linalg.solve_triangular(cholesky.mT, identity, upper=True)


class Ensemble(RidgeBonus):
    """The disagreement of `members` exact fits, each with its own frozen prior and its own fixed target noise.

    A member is the network's trunk and a random layer, which all share, and a readout θ of its own. Member k solves
    min Σᵢ wᵢ (φᵢᵀθ − yᵢ − εᵢₖ/√wᵢ)² + |θ − priorₖ|². It differs from the plain fit by Σ⁻¹(priorₖ + Σᵢ √wᵢ εᵢₖ φᵢ),
    whatever the targets y, so only that difference is kept. Its covariance is Σ⁻¹: the spread estimates the elliptical
    width, at the cost of `members` columns where that needs one for each feature.
    """

    saved = (*RidgeBonus.saved, "priors", "pulls")

    def __init__(self, members: int = 16, fixed: bool = False) -> None:
        super().__init__(fixed)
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

    def _solve(self, cholesky: Tensor, actions: slice) -> Tensor:
        return torch.cholesky_solve(self.pulls[:, actions], cholesky) / self.members**0.5

    def _draw(self, *shape: int) -> Tensor:
        return to_device(self.rng.standard_normal((*shape, self.members)))
