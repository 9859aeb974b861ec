"""Least-squares confidence sets (Section 7 of "Hunting Games")."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neural_voql.errors import UsageError
from neural_voql.theory.classes import FunctionClass


def beta_star(sigma: float, delta: float) -> float:
    """β* = 8σ² log(1/δ). It has no term for the size of the class, so Lemma 7.1 fails for large ones."""
    if not 0 < delta < 1:
        raise UsageError(f"delta must be between 0 and 1, not {delta}.")
    return 8 * sigma**2 * math.log(1 / delta)


@dataclass(frozen=True)
class ConfidenceSet:
    """The members whose squared distance on the `points` from the least-squares fit of `targets` is at most `beta`."""

    functions: FunctionClass
    points: np.ndarray
    targets: np.ndarray
    beta: float

    def holds(self, values: ArrayLike) -> bool:
        """Whether it holds the member that has these values at the points."""
        return bool(np.square(values - self.functions.fitted(self.points, self.targets)).sum() <= self.beta)

    def widths(self, queries: ArrayLike) -> np.ndarray:
        """Definition 6.3: how far apart two of its members can be at each query."""
        return self.functions.set_widths(self.points, self.targets, np.asarray(queries), self.beta**0.5)
