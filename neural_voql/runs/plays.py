"""An open episode, as the environment knows it: all that is needed to play it again."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from neural_voql.runs.episodes import Outcome, Seen
from neural_voql.spaces import checked_reward, reported


@dataclass
class Play:
    """It `began` at that total time, after `number` episodes."""

    number: int
    began: float | None
    seen: Seen
    length: int = 0
    total_reward: float = 0.0
    regret: float | None = None
    _numbers: array[float] = field(default_factory=lambda: array("d"))

    def record(self, action: np.ndarray, outcome: Outcome) -> bool:
        """Note an action, as a row, and what followed it. Says whether that ended the episode."""
        observation, reward, terminated, truncated, info = outcome
        self.seen = observation, info
        self.total_reward += checked_reward(reward, "in training")
        if (regret := reported(info, "regret")) is not None:
            self.regret = (self.regret or 0.0) + regret
        self._numbers.frombytes(action.tobytes())
        self.length += 1
        return bool(terminated or truncated)

    def actions(self) -> np.ndarray:
        """A row for each step."""
        return np.array(self._numbers).reshape(self.length, -1)
