"""A regression oracle over a whole network, for the paper's general route."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.features import features_for
from neural_voql.bonuses.protocol import Layout
from neural_voql.errors import UsageError
from neural_voql.regression.ridge import solve_gram


class NetworkRegression:
    """Fits g(x) = θ · φ(x; ψ), at the penalty |θ|² + stiffness · |ψ − ψ₀|². ψ₀ are the trunk's learned weights.

    L-BFGS takes up to `steps` in ψ, with θ solved exactly inside each. As `stiffness` grows the trunk stands still, and
    the widths become those of `Elliptical`.
    """

    def __init__(self, stiffness: float = 1.0, steps: int = 10) -> None:
        self.stiffness, self.steps = stiffness, steps

    def start(self, layout: Layout, seed: int) -> None:
        if not layout.embedding:
            raise UsageError("NetworkRegression fits the agent's network, and there is none. Choose one, such as mlp.")
        self.learned, self.moved = layout.embedding, layout.embedding.frozen()
        self.features = features_for(replace(layout, embedding=self.moved), False, np.random.default_rng(seed))

    def __call__(self, x: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, float]:
        """As a `Regress`."""
        self.moved.load_state_dict(self.learned.state_dict())
        pairs = list(zip(self.moved.trunk.requires_grad_().parameters(), self.learned.trunk.parameters(), strict=True))

        def fitted() -> tuple[Tensor, Tensor]:
            features = self.features(x.float()).double()
            theta = solve_gram(features, weights, features.T @ (weights * targets))
            moves = sum((now - start).square().sum() for now, start in pairs)
            return features @ theta, theta.square().sum() + self.stiffness * moves

        def loss() -> Tensor:
            optimiser.zero_grad()
            values, penalty = fitted()
            (total := weights @ (values - targets).square() + penalty).backward()
            return total

        if pairs:
            optimiser = torch.optim.LBFGS([now for now, _ in pairs], max_iter=self.steps, line_search_fn="strong_wolfe")
            optimiser.step(loss)
        with torch.no_grad():
            values, penalty = fitted()
        return values, float(penalty)
