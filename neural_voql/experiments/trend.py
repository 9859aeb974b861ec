"""What a run's returns show: whether it has learned anything, and whether it still does."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neural_voql.runs.tables import EPISODES, PROGRESS

SIGNIFICANT = 2.0  # Standard errors.
_LEAST_POINTS, _STRETCHES = 4, 20
_NEGLIGIBLE = 0.1  # Of all that the returns have moved.


@dataclass(frozen=True)
class Trend:
    """`points` and `episodes` have a row of a step and a return for each point of the curve and training episode."""

    kind: str
    """Either "evaluation", or with too few of those "training", whose episodes are averaged in stretches."""
    points: np.ndarray
    episodes: np.ndarray

    @staticmethod
    def of(folder: Path, steps: int) -> Trend:
        """As far as the checkpoint's `steps`."""
        marks = [(mark.step, mark.mean) for mark in PROGRESS.read(folder) if mark.mean is not None]
        ends = [(episode.step, episode.total_reward) for episode in EPISODES.read(folder)]
        points, episodes = (np.reshape([row for row in rows if row[0] <= steps], (-1, 2)) for rows in (marks, ends))
        if len(points) >= _LEAST_POINTS:
            return Trend("evaluation", points, episodes)
        return Trend("training", stretches(episodes, _STRETCHES), episodes)

    @property
    def known(self) -> bool:
        return len(self.points) >= _LEAST_POINTS

    @property
    def quarters(self) -> tuple[float, float]:
        """The median return in the third quarter of the curve, and in the last."""
        count, returns = len(self.points) // 4, self.points[:, 1]
        return float(np.median(returns[-2 * count : -count])), float(np.median(returns[-count:]))

    @property
    def error(self) -> float:
        """The standard error of one of those, from how far the later points stray from a steady course."""
        changes = np.diff(self.points[-max(len(self.points) // 2, _LEAST_POINTS) :, 1])
        return 1.25 * float(np.abs(changes - np.median(changes)).mean()) / math.sqrt(len(self.points) // 4)

    @property
    def change(self) -> float:
        """From the third quarter to the last, or 0 if that is small or may be chance."""
        third, last = self.quarters
        least = max(SIGNIFICANT * math.sqrt(2) * self.error, _NEGLIGIBLE * np.ptp([*self.points[:, 1], self.start]))
        return last - third if abs(last - third) > least else 0.0

    @property
    def start(self) -> float:
        """The mean return of the first episodes, whose actions were random or nearly so."""
        return float(self._first.mean())

    @property
    def learned(self) -> bool:
        """Whether the last quarter is clearly above the `start`.

        A few first episodes may scatter widely, which is overlooked if it beats three training episodes in four.
        """
        last, variance = self.quarters[1], self._first.var() / max(len(self._first) - 1, 1)
        if len(self.episodes) and last >= np.quantile(self.episodes[:, 1], 0.75):
            variance = 0
        return bool(last - self.start > SIGNIFICANT * math.sqrt(self.error**2 + variance) + 1e-9 * abs(self.start))

    @property
    def _first(self) -> np.ndarray:
        if not len(self.episodes):
            return self.points[:1, 1]
        return self.episodes[: min(max(len(self.episodes) // 20, 3), 20), 1]


def stretches(rows: np.ndarray, most: int) -> np.ndarray:
    """The means of at most this many runs of successive `rows`, which have the shape (n, 2)."""
    return np.reshape([part.mean(0) for part in np.array_split(rows, most) if len(part)], (-1, 2))
