"""The true model of the game. A state is the target's position, as the hunter sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOVES = np.array([[0.0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
"""Leave alone, or lunge east, north, west or south."""
DURATION = 10.0
REWARD_NOISE = 0.02
_LUNGE, _DODGE, _FLIGHT = 0.7, 0.25, 0.15  # Speeds, as multiples of √(1 + distance²), so no target is out of reach.
_REACH, _LEAST_RATE, _BEST_RATE, _EFFORT = 0.5, 0.05, 0.98, 0.1
_TAIL_FREEDOM = 3


@dataclass(frozen=True)
class Rules:
    """`interval` is the time between decisions. The target's heading sums `complexity` waves across the plane."""

    interval: float
    complexity: int
    noise: float
    heavy_tails: bool
    target_seed: int

    @property
    def steps(self) -> int:
        return round(DURATION / self.interval)

    @cached_property
    def _waves(self) -> tuple[np.ndarray, np.ndarray]:
        angles, phases = np.random.default_rng(self.target_seed).uniform(0, 2 * np.pi, (self.complexity, 2)).T
        return np.stack([np.cos(angles), np.sin(angles)]) * (0.5 + np.arange(self.complexity) / 2), phases

    def means(self, states: np.ndarray, radius: float) -> np.ndarray:
        """The mean next state after each action, of the shape (n, actions, 2). None is beyond `radius`, g_P."""
        heading = 2 * np.sin(states @ self._waves[0] + self._waves[1]).sum(1) / max(self.complexity, 1) ** 0.5
        pace = np.sqrt(1 + np.square(states).sum(1))[:, None]
        target = _FLIGHT * states + _DODGE * pace * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        means = (states + self.interval * target)[:, None] - self.interval * _LUNGE * pace[:, None] * MOVES
        return means * (radius / np.linalg.norm(means, axis=2, keepdims=True).clip(min=radius))

    def rewards(self, states: np.ndarray) -> np.ndarray:
        """The mean reward of each action, before g_R scales it. A lunge takes some of the hunter's attention."""
        rate = _LEAST_RATE + (_BEST_RATE - _LEAST_RATE) * self.closeness(states)
        return self.interval * rate[:, None] * (1 - _EFFORT * MOVES.any(1))

    @staticmethod
    def closeness(states: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(states / _REACH).sum(1) / 2)

    def shocks(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
        """Independent on each axis. Heavy tails are Student's, with three degrees of freedom and the same variance."""
        if self.heavy_tails:
            return self.noise * (self.interval / _TAIL_FREEDOM) ** 0.5 * rng.standard_t(_TAIL_FREEDOM, shape)
        return self.noise * self.interval**0.5 * rng.standard_normal(shape)

    @staticmethod
    def starts(rng: np.random.Generator, count: int, radius: float) -> np.ndarray:
        """Uniform on the disc."""
        shares, turns = rng.random((2, count, 1))
        return radius * np.sqrt(shares) * np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
