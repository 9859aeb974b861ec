"""Counts of identical transitions, for tasks in which observations repeat exactly."""

import numpy as np
from numpy.typing import DTypeLike

from neural_voql.replay.table import Table
from neural_voql.state import State, Stateful


class TransitionCounts(Stateful):
    """Merges transitions that differ only in their reward. It closes for good after `limit` distinct ones."""

    saved = ("pairs", "outcomes", "open")

    def __init__(self, limit: int, action: DTypeLike) -> None:
        self.limit, self.open = limit, True
        self.pairs = Table(here=np.int64, action=action, visits=np.float32, sigma=np.float32)
        self.outcomes = Table(
            pair=np.int64, after=np.int64, continues=np.bool_, count=np.float32, mean=np.float64, squares=np.float64
        )
        self._pair_of: dict[tuple[float, ...], int] = {}
        self.pairs_at: dict[int, list[int]] = {}
        """For each slot at which an action has been taken, the numbers of its pairs."""
        self._outcome_of: dict[tuple[int, int, bool], int] = {}

    def add(
        self,
        here: int,
        action: list[float],
        reward: float,
        after: int,
        continues: bool,
        n: float = 1,
        squares: float = 0,
    ) -> None:
        """`n` like transitions, with this mean `reward` and this sum of squared deviations from it."""
        if not self.open:
            return
        pair = self._pair_of.setdefault((here, *action), len(self.pairs))
        if pair == len(self.pairs):
            self.pairs_at.setdefault(here, []).append(pair)
        self.pairs.put(pair, here=here, action=action)
        self.pairs["visits"][pair] += n
        row = self._outcome_of.setdefault((pair, after, continues), len(self.outcomes))
        self.outcomes.put(row, pair=pair, after=after, continues=continues)
        # Welford's update of the mean reward and the sum of squared deviations from it.
        count, surprise = float(self.outcomes["count"][row]) + n, reward - self.outcomes["mean"][row]
        self.outcomes["count"][row] = count
        self.outcomes["mean"][row] += n * surprise / count
        self.outcomes["squares"][row] += squares + n * surprise**2 * (1 - n / count)
        self.open = len(self.outcomes) < self.limit

    def extend(self, transitions: np.ndarray, rewards: np.ndarray, weight: float) -> None:
        """Each row of `transitions` is here, the action's columns, after and continues, and counts as `weight`."""
        if not self.open:
            return
        order = np.lexsort(transitions.T)
        transitions, rewards = transitions[order], rewards[order].astype(float)
        starts = np.flatnonzero(np.diff(transitions, axis=0, prepend=-1).any(1))
        counts = np.diff(starts, append=len(order))
        means = np.add.reduceat(rewards, starts) / counts
        squares = np.add.reduceat((rewards - means.repeat(counts)) ** 2, starts)
        merged = transitions[starts], means, weight * counts, weight * squares
        for (here, *action, after, continues), mean, *sums in zip(*(part.tolist() for part in merged), strict=True):
            self.add(here, action, mean, after, bool(continues), *sums)

    def visits(self, here: int, action: list[float]) -> float:
        pair = self._pair_of.get((here, *action))
        return 0.0 if pair is None else float(self.pairs["visits"][pair])

    def widths(self, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """1/√(1 + visits) for each pair."""
        visits = [self.visits(*pair) for pair in zip(slots.tolist(), actions.tolist(), strict=True)]
        return (1 + np.array(visits)) ** -0.5

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._pair_of = _numbered(self.pairs, "here", "action")
        self._outcome_of = _numbered(self.outcomes, "pair", "after", "continues")
        self.pairs_at = {}
        for pair, here in enumerate(self.pairs["here"].tolist()):
            self.pairs_at.setdefault(here, []).append(pair)


def _numbered(table: Table, *columns: str) -> dict:
    return {key: row for row, key in enumerate(map(tuple, np.column_stack([table[name] for name in columns]).tolist()))}
