"""The units of a task's rewards. The paper assumes returns in [0, 1]."""

import math

import numpy as np

from neural_voql.agents.voql.equations import reward_excess
from neural_voql.state import Stateful

_GROWTH = 1.25  # They are measured again whenever the data has grown by this factor, in rows or in excess reward.


class RewardScale(Stateful):
    """Values are fitted to the rewards less their `centre`, so that they start near 0 whatever the rewards' offset.

    The `unit` is the mean size of a step's `reward_excess` over the `median` reward. Adding a constant to the rewards
    of a task that never terminates leaves it alone. In a goal task, that scales it just as it scales the values.
    """

    saved = ("rows", "centre", "median", "unit", "excess", "new_excess", "seen")

    def __init__(self, unit: float | None) -> None:
        """A `unit` that is given is kept."""
        self.given, self.unit = unit, unit or 1.0
        self.rows, self.centre, self.median = 0, 0.0, 0.0
        self.excess = self.new_excess = 0.0
        self.seen: list[float] = []

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest centred reward. A termination counts as a reward of 0, which it is for ever."""
        return min(self.seen, default=0) - self.centre, max(self.seen, default=0) - self.centre

    def note(self, reward: float, terminated: bool, horizon: float) -> None:
        rewards = [*self.seen, reward, *[0.0] * terminated]
        self.seen = [min(rewards), max(rewards)]
        self.new_excess += abs(reward_excess(reward, terminated, self.median, horizon))

    def is_stale(self, rows: int) -> bool:
        return rows >= _GROWTH * self.rows or self.new_excess > (_GROWTH - 1) * self.excess

    def measure(
        self, rewards: np.ndarray, terminated: np.ndarray, weights: np.ndarray, horizon: float, rows: int
    ) -> None:
        """From the stored transitions, out of `rows` in all. Those with low `weights` are noisy, and count for less."""
        if not self.rows:
            self.centre = math.fsum(rewards) / float((1 + terminated * (horizon - 1)).sum())
        self.median = float(np.median(rewards))
        sizes = np.abs(reward_excess(rewards.astype(float), terminated, self.median, horizon))
        mean = float(np.average(sizes, weights=np.where(terminated, 1, weights)))
        self.unit = self.given or mean or 1.0
        self.rows, self.excess, self.new_excess = rows, float(sizes.sum()), 0.0
