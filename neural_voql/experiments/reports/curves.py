"""One run's returns, whichever library trained it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

TRAINING_WINDOW = 10
"""Training episodes that are averaged into a point of a curve."""
UNNAMED = "unnamed environment"


@dataclass(frozen=True)
class Curve:
    """Runs with the same `task` and `label` are seeds of one setting."""

    task: str
    label: str
    name: str
    steps: np.ndarray
    returns: np.ndarray
    seconds: np.ndarray | None = None
    window: int = 1
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The final value of each number from `info` or a callback."""

    @property
    def kind(self) -> str:
        """Of its returns: "evaluation" or "training"."""
        return "training" if self.window > 1 else "evaluation"

    @cached_property
    def smoothed(self) -> np.ndarray:
        """The mean of the last `window` returns, or of as many as there are."""
        sums = np.convolve(self.returns, np.ones(self.window))[: len(self.returns)]
        return sums / np.minimum(np.arange(len(sums)) + 1, self.window)

    @property
    def score(self) -> float:
        return float(self.smoothed[-1])

    def cost(self, target: float) -> tuple[float | None, float | None]:
        """The steps and the seconds until a whole window first reaches the target, if one does."""
        reached = np.flatnonzero(self.smoothed[self.window - 1 :] >= target) + self.window - 1
        if not len(reached):
            return None, None
        return float(self.steps[reached[0]]), None if self.seconds is None else float(self.seconds[reached[0]])


Groups = dict[str, dict[str, list[Curve]]]
"""By task, and then by label."""


def kind_of(labels: Mapping[str, list[Curve]]) -> str:
    """The kind of returns that all the curves of one task's `labels` share."""
    return next(iter(labels.values()))[0].kind


def grouped(curves: Iterable[Curve]) -> Groups:
    groups: Groups = {}
    for curve in curves:
        groups.setdefault(curve.task, {}).setdefault(curve.label, []).append(curve)
    return groups
