"""Checked episodes, and how they enter a replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import Preprocessor


@dataclass(frozen=True)
class Log:
    """Episodes laid end to end. Steps and observations are numbered through, and an episode has one more of these."""

    lengths: np.ndarray
    """Of each episode, at least 1."""
    terminated: np.ndarray
    """Of each episode."""
    actions: np.ndarray
    """Of the shape (steps, numbers), as a learner sees them."""
    rewards: np.ndarray
    frames: Callable[[np.ndarray], np.ndarray]
    """Encodes the observations with these numbers. One-hot frames may be far larger than what they are made from."""
    forbidden: np.ndarray | None
    """Of the shape (observations, columns)."""

    def __len__(self) -> int:
        return len(self.rewards)

    def write(self, replay: ReplayBuffer, preprocessor: Preprocessor, weight: float) -> None:
        """Store every step, each as `weight` of one of the agent's own."""
        episode = np.repeat(np.arange(len(self.lengths)), self.lengths)
        here, terminated = np.arange(len(self)) + episode, np.zeros(len(self), bool)
        terminated[self.lengths.cumsum() - 1] = self.terminated
        for steps in np.array_split(np.arange(len(self)), -(-len(self) // replay.piece)):
            seen = np.arange(here[steps[0]], here[steps[-1]] + 2)
            replay.extend(
                self._stacked(seen, preprocessor),
                None if self.forbidden is None else self.forbidden[seen],
                here[steps] - seen[0],
                self.actions[steps],
                self.rewards[steps],
                terminated[steps],
                follows=self._ages[here[steps]] > 0,
                weight=weight,
            )

    @cached_property
    def _ages(self) -> np.ndarray:
        """For each observation, the steps of its episode that came before it."""
        counts = self.lengths + 1
        return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)

    def _stacked(self, seen: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """What the preprocessor makes of these consecutive observations, as (observations, history, frame size)."""
        back = seen[:, None] - np.minimum(np.arange(preprocessor.obs_spec.history), self._ages[seen, None])
        needed = np.arange(back.min(), seen[-1] + 1)
        frames = self.frames(needed)
        if preprocessor.tail:
            led = self._ages[needed] > 0
            steps = needed[led] - np.searchsorted((self.lengths + 1).cumsum(), needed[led], side="right") - 1
            vectors = [preprocessor.action_spec.vector(action) for action in self.actions[steps].tolist()]
            frames[led, -preprocessor.tail :] = np.reshape(vectors, (-1, preprocessor.tail))
        return frames[back - needed[0]]
