"""The best play in the true model, by backward induction on a grid."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neural_voql.envs.hunting.rules import Rules

_NODES, _FINE = 121, 0.4  # Nodes on each axis. They are evenly spaced in arcsinh(x / _FINE): close where rewards are.
_MARGIN, _SHOCKS, _EPISODES = 1.5, 2000, 20_000


@dataclass(frozen=True)
class Reference:
    value: float
    """The mean return that the grid's policy earns in the true model."""
    error: float
    """Two standard errors of that, plus its distance from what the grid predicts for the best policy."""


class Solution:
    def __init__(self, rules: Rules, radius: float) -> None:
        self.rules, self.radius = rules, radius
        end = np.arcsinh((radius + _MARGIN) / _FINE)
        self.axis = _FINE * np.sinh(np.linspace(-end, end, _NODES))
        # The noise is independent on the two axes, so averaging over it is one matrix on each side.
        shocks = rules.shocks(np.random.default_rng(0), _SHOCKS)
        cell, share = self._locate(self.axis[:, None] + np.concatenate([shocks, -shocks]))
        places = (np.arange(_NODES)[:, None] * _NODES + cell).ravel()
        blur = sum(np.bincount(places + k, part.ravel(), _NODES**2) for k, part in enumerate((1 - share, share)))
        blur = np.reshape(blur, (_NODES, _NODES)) / (2 * _SHOCKS)
        states = np.stack(np.meshgrid(self.axis, self.axis, indexing="ij"), axis=2).reshape(-1, 2)
        rewards, means = rules.rewards(states), self._locate(rules.means(states, radius))
        self.ahead = [np.zeros((_NODES, _NODES))]
        """For each step, the value of what follows it, by the mean of the next state."""
        for _ in range(rules.steps - 1):
            values = (rewards + _interpolate(self.ahead[0], *means)).max(1).reshape(_NODES, _NODES)
            self.ahead.insert(0, blur @ values @ blur.T)

    def values(self, step: int, states: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Q* of each action, given the `means` that they lead to."""
        return self.rules.rewards(states) + _interpolate(self.ahead[step], *self._locate(means))

    def reference(self, scale: float) -> Reference:
        rules, rng, rows = self.rules, np.random.default_rng(1), np.arange(_EPISODES)
        states, returns = rules.starts(rng, _EPISODES, self.radius), np.zeros(_EPISODES)
        predicted = self.values(0, states, rules.means(states, self.radius)).max(1).mean()
        for step in range(rules.steps):
            means = rules.means(states, self.radius)
            actions = self.values(step, states, means).argmax(1)
            returns += rules.rewards(states)[rows, actions]
            states = means[rows, actions] + rules.shocks(rng, states.shape)
        error = 2 * returns.std() / _EPISODES**0.5 + abs(predicted - returns.mean())
        return Reference(scale * float(returns.mean()), scale * float(error))

    def _locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell of each coordinate, and how far along it the coordinate lies."""
        places = np.interp(positions, self.axis, np.arange(_NODES))
        cells = np.minimum(places.astype(np.int64), _NODES - 2)
        return cells, places - cells


solution = lru_cache(maxsize=4)(Solution)


def _interpolate(grid: np.ndarray, cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
    corner, across, along = cells[..., 0] * _NODES + cells[..., 1], shares[..., 0], shares[..., 1]
    low, high = (grid.take(corner + row) * (1 - along) + grid.take(corner + row + 1) * along for row in (0, _NODES))
    return low * (1 - across) + high * across
