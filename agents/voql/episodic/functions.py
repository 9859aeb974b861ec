"""One step's function class: its fits, and the widths D of its weighted and its unweighted data."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch

from neural_voql.bonuses import Bonus
from neural_voql.devices import to_device, to_numpy
from neural_voql.regression import Oracle, Regression, at
from neural_voql.regression.ridge import OnlineRidge
from neural_voql.spaces import Points
from neural_voql.state import State, Stateful

WEIGHTING = np.array([0, 0, 1, 1, 1])
"""For the mean estimate, f₁, f₂, f₋₂ and g: 0 if its regression is weighted, and 1 if not."""
_IMPORTANCE = (1.0, 1.0, 0.3, 0.3, 0.1)


class Saved(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Fits(Saved, Protocol):
    def fit(self, points: Points, actions: np.ndarray, targets: np.ndarray, weights: np.ndarray, finite: bool) -> None:
        """One row for each point. `targets` has a column for each output, and `weights` one for each weighting."""

    def predictor(self, frozen: bool) -> Callable[[Points], np.ndarray]:
        """Gives the shape (points, outputs, actions). A `frozen` one is left alone by later fits."""


class Widths(Saved, Protocol):
    def add(self, points: Points, actions: np.ndarray, weights: np.ndarray) -> None: ...

    def widths(self, points: Points) -> np.ndarray:
        """Of the shape (points, 2, actions)."""


class LinearClass(Stateful):
    """Exact ridge regression on the observation as it is, and its elliptical widths (Lemma 7).

    Each action has weights of its own, unless the observation is a `table` of each action's features.
    """

    saved = ("ridge", "theta")

    def __init__(self, size: int, actions: int, table: bool, ridge: float) -> None:
        self.rows, blocks = (actions, 1) if table else (1, actions)
        self.ridge = OnlineRidge(2, blocks, size // self.rows, ridge)
        self.theta = np.zeros((blocks, size // self.rows, len(WEIGHTING)))

    def features(self, points: Points) -> np.ndarray:
        """Of the shape (actions or 1, points, features)."""
        return points.raw.astype(np.float64, copy=False).reshape(len(points), self.rows, -1).swapaxes(0, 1)

    def add(self, points: Points, actions: np.ndarray, weights: np.ndarray) -> None:
        for features, block, pair in zip(*self.taken(points, actions), weights, strict=True):
            self.ridge.add(block, features, pair)

    def widths(self, points: Points) -> np.ndarray:
        return self.ridge.widths(self.features(points)).transpose(2, 0, 1)

    def fit(self, points: Points, actions: np.ndarray, targets: np.ndarray, weights: np.ndarray, finite: bool) -> None:
        self.theta = self.ridge.solve(*self.taken(points, actions), targets * weights[:, WEIGHTING], WEIGHTING)

    def predictor(self, frozen: bool) -> Callable[[Points], np.ndarray]:
        theta = self.theta
        return lambda points: (self.features(points) @ theta).transpose(1, 2, 0)

    def taken(self, points: Points, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's features, and the block of weights that they meet."""
        return self.features(points)[actions % self.rows, np.arange(len(actions))], actions % len(self.theta)


class OracleFits(Stateful):
    """A network or a memory-consistent class. A network takes a few gradient steps from its last fit."""

    saved = ("oracle", "rng")

    def __init__(self, oracle: Oracle, updates: int, batch_size: int, rng: np.random.Generator) -> None:
        self.oracle, self.updates, self.most, self.rng = oracle, updates, updates * batch_size, rng

    def fit(self, points: Points, actions: np.ndarray, targets: np.ndarray, weights: np.ndarray, finite: bool) -> None:
        if len(points) > self.most and not (finite and self.oracle.tabulates):
            rows = self.rng.choice(len(points), self.most, replace=False)
            points, actions, targets, weights = points[rows], actions[rows], targets[rows], weights[rows]
        self.oracle.admit(points, finite)
        here, columns = torch.arange(len(points)), to_device(actions)[:, None]
        wanted, counted = (to_device(part).float() for part in (targets, weights[:, WEIGHTING]))
        fitted, importance = at(self.oracle.predict(points), here, columns), to_device(_IMPORTANCE)
        problem = Regression(here, columns, wanted, counted, fitted, importance, torch.full_like(importance, 1e-3))
        self.oracle.fit(points, problem, self.updates)
        self.oracle.network.require_finite()

    def predictor(self, frozen: bool) -> Callable[[Points], np.ndarray]:
        predict = self.oracle.snapshot() if frozen else self.oracle.predict
        return lambda points: to_numpy(predict(points))


class BonusWidths(Stateful):
    """Any bonus, with the prior of a ridge. With a `linear` class, it sees that class's features."""

    saved = ("bonus",)

    def __init__(self, bonus: Bonus, ridge: float, linear: LinearClass | None) -> None:
        self.bonus, self.ridge, self.linear = bonus, ridge, linear

    def add(self, points: Points, actions: np.ndarray, weights: np.ndarray) -> None:
        if self.linear:
            features, actions = self.linear.taken(points, actions)
            points = _as_points(features)
        self.bonus.add(points, to_device(actions), to_device(weights / self.ridge).float())

    def widths(self, points: Points) -> np.ndarray:
        shown = _as_points(self.linear.features(points).swapaxes(0, 1)) if self.linear else points
        widths = to_numpy(self.bonus.width(shown))
        return (
            widths.reshape(len(points), -1, *widths.shape[1:]).swapaxes(1, 2).reshape(len(points), 2, -1)
            / self.ridge**0.5
        )


def _as_points(features: np.ndarray) -> Points:
    """Scaled as standardised inputs are, which a linear bonus scales back."""
    size = features.shape[-1]
    return Points.standard(to_device(features.reshape(-1, size) * (size + 1) ** 0.5).float())
