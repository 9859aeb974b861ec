"""The data of one step of the episode, D^h."""

import numpy as np

from neural_voql.replay.table import Table
from neural_voql.state import State, Stateful

_ROUNDING = 1e-9


class WeightedCounts(Stateful):
    """Transitions that differ only in their reward share a row, so a finite task has a bounded number of rows.

    `weights` are the sums of 1/σ̄² and of 1, and `rewards` the sums of the reward under each. Every regression of
    Algorithm 1 is a function of these and of `squares`, so merging changes no fit. `first` is when a row began.
    """

    saved = ("table",)

    def __init__(self) -> None:
        sums = (np.float64, (2,))
        self.table = Table(key=(np.int64, (4,)), weights=sums, rewards=sums, squares=np.float64, first=np.int64)
        self._rows: dict[tuple[int, ...], int] = {}

    def __len__(self) -> int:
        return len(self.table)

    def add(self, here: int, action: int, reward: float, after: int, continues: bool, weight: float, now: int) -> None:
        key = here, action, after, int(continues)
        row = self._rows.setdefault(key, len(self))
        if row == len(self):
            self.table.put(row, key=key, first=now)
        self.table["weights"][row] += weight, 1
        self.table["rewards"][row] += weight * reward, reward
        self.table["squares"][row] += reward**2

    def columns(self) -> np.ndarray:
        """Each row's slot, action, next slot, and whether the episode went on."""
        return self.table["key"].T

    def reward_noise(self) -> float:
        """The standard deviation of the rewards within rows, pooled over the rows that have shown any."""
        counts, sums = self.table["weights"][:, 1], self.table["rewards"][:, 1]
        deviations = self.table["squares"] - sums**2 / counts
        noisy = deviations > _ROUNDING * self.table["squares"]
        return float(deviations[noisy].sum() / max((counts[noisy] - 1).sum(), 1)) ** 0.5

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._rows = {tuple(key): row for row, key in enumerate(self.table["key"].tolist())}
