"""How far ahead VOQL looks, from how long a task's state persists."""

import numpy as np
from torch import Tensor

from neural_voql.agents.voql.equations import persistence
from neural_voql.replay import ReplayBuffer
from neural_voql.state import Stateful

_LONGEST = 100.0
_MIXING_TIMES = 7.0  # So an effect that lasts one mixing time loses about an eighth to the discount.
_RATE = 0.1  # The share of the latest batch in each moving average.
_SAMPLED_VALUES = 2**22


class Horizon(Stateful):
    """An action can matter only while the state remembers it. Looking further adds nothing but noise.

    A quantity with the autocorrelation ρ forgets in about 1/(1 − ρ) steps. The slowest of three decides: any one value
    of the `observations`, the state's value under the network, and that under the `table`.
    """

    saved = ("observations", "variance", "change", "table", "time_limit")

    def __init__(self, discount: float | None) -> None:
        """A `discount` that is given is kept."""
        self.given = discount
        self.observations, self.table = 1.0, 0.0
        self.variance = self.change = 0.0
        """Of the network's value of a state: its variance, and the mean square of its change in one step over that."""
        self.time_limit = 0
        """The longest episode that was truncated."""

    @property
    def values(self) -> float:
        """The autocorrelation of the network's value of a state."""
        return persistence(self.change, 1)

    @property
    def longest(self) -> float:
        """The most that `steps` can be. A return ends at the time limit, so nothing later is worth waiting for."""
        return min(self.time_limit or _LONGEST, _LONGEST) if self.given is None else 1 / (1 - self.given)

    @property
    def steps(self) -> float:
        """1/(1 − γ)."""
        forgetting = 1 - max(self.observations, self.values, self.table) if self.given is None else 0
        return 1 / max(forgetting / _MIXING_TIMES, 1 / self.longest)

    @property
    def discount(self) -> float:
        return 1 - 1 / self.steps if self.given is None else self.given

    def measure(self, replay: ReplayBuffer) -> None:
        rows = np.flatnonzero(replay.rows["continues"])
        rows = rows[:: len(rows) * max(replay.obs_spec.size, 2**10) // _SAMPLED_VALUES + 1]
        if len(rows) > 1:
            here, after = (replay.points(replay.rows[name][rows]).x for name in ("here", "after"))
            ratios = (after - here).square().mean(0) / (here.var(0) + after.var(0)) * 2
            self.observations = persistence(float(ratios.nan_to_num(2).min()), 1)

    def follow(self, here: Tensor, after: Tensor, continues: Tensor) -> None:
        """Take the values of a batch's states, and of their next states."""
        change = ((after - here).square() * continues).sum() / continues.sum().clamp(min=1)
        variance = float(here.var())
        self.variance += _RATE * (variance - self.variance)
        if variance:  # The ratio is averaged, or the wild values of the first fits would outweigh many later ones.
            self.change += _RATE * (min(float(change) / variance, 2) - self.change)
