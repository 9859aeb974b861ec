"""An agent's stored steps as plain arrays, for the questions that a run and a diagnosis ask of its data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_voql.agents.base import BaseAgent
from neural_voql.devices import to_numpy, working_on
from neural_voql.errors import UsageError
from neural_voql.replay import ReplayBuffer

_MOST_ROWS, _MOST_VALUES = 2048, 2**24
_WIDEST = 64  # Wider observations are projected at random, which keeps their distances.
_LAGS = 4


@dataclass(frozen=True)
class Sample:
    """Evenly spaced stored steps, in order. Each array has a row for each."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    changes: np.ndarray
    """The next observation, less this one."""
    pasts: list[np.ndarray]
    """The observation and the action of each of the last few steps, and then those that began the episode."""


class Experience:
    """The stored steps in order: their `rewards`, whether each `terminated`, and the position of the `previous` one.

    An episode's first step is its own previous one. `firsts` has, for each step, the position of that first one.
    """

    def __init__(self, agent: Any, replay: ReplayBuffer) -> None:
        self.agent, self.replay, self.rows = agent, replay, replay.rows_since(0)
        self.rewards = replay.rows["reward"][self.rows].astype(float)
        self.terminated = ~replay.rows["continues"][self.rows]
        self.previous, self.firsts = replay.previous(), replay.episodes()

    @staticmethod
    def of(agent: Any) -> Experience | None:
        """None for an agent that keeps no steps in order, as with a `horizon`."""
        try:
            replay = agent.replay_buffer() if isinstance(agent, BaseAgent) else None
        except UsageError:
            return None
        return Experience(agent, replay) if replay is not None and len(replay.rows) else None

    def returns(self, discount: float) -> np.ndarray:
        """The discounted return from each step, to the last stored one of its episode."""
        returns = self.rewards.tolist()
        for own, previous in reversed(list(enumerate(self.previous.tolist()))):
            if previous != own:
                returns[previous] += discount * returns[own]
        return np.array(returns)

    @property
    def sample_size(self) -> int:
        return min(len(self.rows), _MOST_ROWS, _MOST_VALUES // self.replay.obs_spec.size)

    def sample(self) -> Sample:
        chosen = [np.linspace(0, len(self.rows) - 1, self.sample_size, dtype=int)]
        for _ in range(_LAGS):
            chosen.append(self.previous[chosen[-1]])
        rows = self.rows[np.array([*chosen, self.firsts[chosen[0]]])]
        *seen, after = self._observations(
            np.vstack([self.replay.rows["here"][rows], self.replay.rows["after"][rows[0]]])
        )
        actions = self._actions(self.replay.rows["action"][rows])
        pasts = [np.hstack(pair) for pair in zip(seen[1:], actions[1:], strict=True)]
        return Sample(seen[0], actions[0], self.rewards[chosen[0]], after - seen[0], pasts)

    def _observations(self, slots: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(slots, return_inverse=True)
        with working_on(self.agent.device):
            parts = (to_numpy(self.replay.points(part).x) for part in self.replay.in_chunks(distinct))
            return _narrowed(parts, self.replay.obs_spec.size)[places.reshape(slots.shape)]

    def _actions(self, stored: np.ndarray) -> np.ndarray:
        spec = self.agent.preprocessor.action_spec
        distinct, places = np.unique(stored.reshape(-1, stored.shape[-1]), axis=0, return_inverse=True)
        parts = (np.array([spec.vector(action) for action in part]) for part in self.replay.in_chunks(distinct))
        return _narrowed(parts, spec.width)[places.reshape(stored.shape[:-1])]


def _narrowed(parts: Iterable[np.ndarray], width: int) -> np.ndarray:
    """The rows of all `parts`, which are never held together at their full `width`."""
    if width <= _WIDEST:
        return np.concatenate(list(parts))
    projection = np.random.default_rng(0).standard_normal((width, _WIDEST), np.float32)
    return np.concatenate([part @ projection for part in parts])
