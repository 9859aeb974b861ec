"""Counts of identical transitions, for tasks in which observations repeat exactly."""

import numpy as np
from numpy.typing import DTypeLike

from neural_voql.experience.table import Table
from neural_voql.state import State, Stateful


class Tally(Stateful):
    """Merges transitions that differ only in their reward. It closes for good after `limit` distinct ones."""

    saved = ("pairs", "outcomes", "open")

    def __init__(self, limit: int, action: DTypeLike) -> None:
        self.limit, self.open = limit, True
        self.pairs = Table(here=np.int64, action=action, visits=np.float32, sigma=np.float32)
        self.outcomes = Table(
            pair=np.int64, after=np.int64, continues=np.bool_, count=np.float32, mean=np.float64, squares=np.float64
        )
        self._pair_of: dict[tuple[float, ...], int] = {}
        self._outcome_of: dict[tuple[int, int, bool], int] = {}

    def add(self, here: int, action: list[float], reward: float, after: int, continues: bool) -> None:
        if not self.open:
            return
        pair = self._pair_of.setdefault((here, *action), len(self.pairs))
        self.pairs.put(pair, here=here, action=action)
        self.pairs["visits"][pair] += 1
        row = self._outcome_of.setdefault((pair, after, continues), len(self.outcomes))
        self.outcomes.put(row, pair=pair, after=after, continues=continues)
        # Welford's update of the mean reward and the sum of squared deviations from it.
        count, surprise = float(self.outcomes["count"][row]) + 1, reward - self.outcomes["mean"][row]
        self.outcomes["count"][row] = count
        self.outcomes["mean"][row] += surprise / count
        self.outcomes["squares"][row] += surprise**2 * (1 - 1 / count)
        self.open = len(self.outcomes) < self.limit

    def visits(self, here: int, action: list[float]) -> float:
        pair = self._pair_of.get((here, *action))
        return 0.0 if pair is None else float(self.pairs["visits"][pair])

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._pair_of = _numbered(self.pairs, "here", "action")
        self._outcome_of = _numbered(self.outcomes, "pair", "after", "continues")


def _numbered(table: Table, *columns: str) -> dict:
    return {key: row for row, key in enumerate(map(tuple, np.column_stack([table[name] for name in columns]).tolist()))}
