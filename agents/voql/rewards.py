"""The units of a task's rewards. The paper assumes returns in [0, 1]."""

import math

import numpy as np

from neural_voql.agents.voql.equations import reward_excess
from neural_voql.agents.voql.overfitting import followed
from neural_voql.state import Stateful

_GROWTH = 1.25  # They are measured again whenever the data has grown by this factor, in rows or in excess reward.
_LEAST_SHARE = 0.1  # Rare gains and losses may cancel too.


class RewardScale(Stateful):
    """Values are fitted to the rewards less their `centre`, so that they start near 0 whatever the rewards' offset.

    The `unit` is the `typical_size` of each step's `reward_excess` over the `median` of the steps that go on. Adding a
    constant to the rewards of a task that never terminates leaves it alone. In a goal task, that scales it just as it
    scales the values. It is at least the size that a fit has proved `predictable`, which must not pass for noise.
    """

    saved = (
        "rows",
        "centre",
        "median",
        "unit",
        "largest_size",
        "excess",
        "new_excess",
        "seen",
        "predictable",
        "event",
        "relief",
        "risk",
    )

    def __init__(self, unit: float | None) -> None:
        """A `unit` that is given is kept."""
        self.given, self.unit, self.event = unit, unit or 1.0, 0.0
        """`event` is the mean size of the excess rewards that are not 0, in the steps that go on."""
        self.rows, self.centre, self.median = 0, 0.0, 0.0
        self.excess = self.new_excess = self.predictable = 0.0
        self.largest_size = 0.0
        """The largest `typical_size` so far. Unlike the `unit`, it is 0 until there has been one."""
        self.relief = 0.0
        """The variance, among states, of the best reward to be had at once. A termination counts by its excess."""
        self.risk = 0.0
        """What terminations cost for each step that goes on, in units."""
        self.seen: list[float] = []

    @property
    def largest_unit(self) -> float:
        """The most that the `unit` has measured so far."""
        return self.given or max(self.largest_size, self.unit)

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest centred reward. A termination counts as a reward of 0, which it is for ever."""
        return min(self.seen, default=0) - self.centre, max(self.seen, default=0) - self.centre

    def note(self, reward: float, terminated: bool, horizon: float) -> None:
        rewards = [*self.seen, reward, *[0.0] * terminated]
        self.seen = [min(rewards), max(rewards)]
        self.new_excess += abs(reward_excess(reward, terminated, self.median, horizon))

    def follow(self, rewards: np.ndarray, fitted: np.ndarray) -> None:
        """Take centred rewards that a fit has not yet seen. Each counts on the side of the median that was foretold."""
        median = self.median - self.centre
        self.predictable = followed(self.predictable, (rewards - median) * np.sign(fitted - median))

    def follow_best(self, best: np.ndarray, rewards: np.ndarray, continues: np.ndarray, horizon: float) -> None:
        """Take a batch's rewards, and the `best` centred one that the fit offers at each of its states."""
        usual = float(best.mean())
        excess = np.where(continues, best - usual, reward_excess(rewards, True, usual + self.centre, horizon))
        self.relief = followed(self.relief, excess.astype(float) ** 2)

    def is_stale(self, rows: int) -> bool:
        return rows >= _GROWTH * self.rows or self.new_excess > (_GROWTH - 1) * self.excess

    def measure(self, rewards: np.ndarray, terminated: np.ndarray, horizon: float, rows: int) -> None:
        """From the stored transitions, out of `rows` in all."""
        if not self.rows:
            self.centre = math.fsum(rewards) / float((1 + terminated * (horizon - 1)).sum())
        self.median = 0.0 if terminated.all() else float(np.median(rewards[~terminated]))
        excess = reward_excess(rewards.astype(float), terminated, self.median, horizon)
        events = np.abs(excess[~terminated & (excess != 0)])
        self.event = self.given or float(events.sum()) / max(len(events), 1)
        size = max(typical_size(excess[~terminated], excess[terminated], horizon), self.predictable)
        self.largest_size = max(self.largest_size, size)
        self.unit = self.given or size or 1.0
        self.risk = max(-float(np.mean(excess * terminated) * np.mean(~terminated)), 0) / self.unit
        self.rows, self.excess, self.new_excess = rows, float(np.abs(excess).sum()), 0.0


def typical_size(ordinary: np.ndarray, final: np.ndarray, horizon: float) -> float:
    """What one step is worth, from the excess rewards of the steps that go on and of those that terminate.

    However rare an event is, it counts once in a horizon.
    """
    size, share = 0.0, len(final) / (len(ordinary) + len(final))
    if ordinary.any():
        size = max(_calm_size(ordinary), np.abs(ordinary[ordinary != 0]).mean() / horizon)
    if len(final):
        size += share * _calm_size(final - np.median(final)) + (1 - share) * abs(final.mean()) / horizon
    return float(size)


def _calm_size(excess: np.ndarray) -> float:
    """About the mean size, but loud noise on some of the steps hardly moves it.

    A low quantile sees dense rewards, and a signed mean sees rare ones while noise cancels.
    """
    sizes = np.abs(excess)
    return float(max(2 * np.quantile(sizes, 0.25) + abs(excess.mean()), _LEAST_SHARE * sizes.mean()))
