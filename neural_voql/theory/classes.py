"""Function classes, by the one question that the theory asks of them: how far apart can two members be?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from neural_voql.bonuses.bisection import Regress, largest_gap
from neural_voql.errors import UsageError
from neural_voql.regression.ridge import solve_gram

_DAMPINGS = 10.0 ** np.arange(-6, 9, 0.25)
_RADII = 2.0 ** np.arange(-4, 5)  # Times √λ.


class FunctionClass(Protocol):
    def ratios(self, points: np.ndarray, weights: np.ndarray, queries: np.ndarray, ridge: float) -> np.ndarray:
        """For each query z, the largest (f(z) − g(z))² / (Σ weights · (f − g)²(points) + ridge) over members f, g."""

    def gaps(self, points: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        """For each query z, the largest |f(z) − g(z)| over members with Σ (f − g)²(points) ≤ radius²."""

    def fitted(self, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The values at the points of the least-squares fit."""

    def set_widths(self, points: np.ndarray, targets: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        """The same gaps, among the members within `radius` of that fit."""


@dataclass(frozen=True)
class FiniteClass:
    """Each function maps an array of points to their values. A sample of a larger class gives lower bounds for it."""

    functions: Sequence[Callable[[np.ndarray], Any]]

    def __post_init__(self) -> None:
        if not self.functions:
            raise UsageError("A class needs at least one function.")

    def ratios(self, points: np.ndarray, weights: np.ndarray, queries: np.ndarray, ridge: float) -> np.ndarray:
        ratios = (gaps**2 / (on_data**2 @ weights + ridge)[:, None] for on_data, gaps in self._gaps(points, queries))
        return np.max([ratio.max(0) for ratio in ratios], axis=0)

    def gaps(self, points: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        near = (gaps[np.linalg.norm(on_data, axis=1) <= radius] for on_data, gaps in self._gaps(points, queries))
        return np.max([gaps.max(0) for gaps in near], axis=0)

    def fitted(self, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        values = self._values(points)
        return values[np.square(values - targets).sum(1).argmin()]

    def set_widths(self, points: np.ndarray, targets: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        members = np.linalg.norm(self._values(points) - self.fitted(points, targets), axis=1) <= radius
        return np.ptp(self._values(queries)[members], axis=0)

    def _values(self, points: np.ndarray) -> np.ndarray:
        return np.array([np.ravel(function(points) if len(points) else []) for function in self.functions], float)

    def _gaps(self, points: np.ndarray, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each member, how far every member is from it at the points and at the queries."""
        on_data, at_queries = self._values(points), self._values(queries)
        return (
            (abs(on_data - first), abs(at_queries - second)) for first, second in zip(on_data, at_queries, strict=True)
        )


@dataclass(frozen=True)
class LinearClass:
    """z ↦ θ · z, with |θ| ≤ `bound`. A point is its own vector of features."""

    bound: float = 1.0

    def ratios(self, points: np.ndarray, weights: np.ndarray, queries: np.ndarray, ridge: float) -> np.ndarray:
        """The ratio grows with the length of θ − θ′, which is at most 2 · bound. So it is zᵀ Σ⁻¹ z (Lemma 7)."""
        solved = solve_gram(_tensor(points), _tensor(weights), _tensor(queries).T, ridge / (4 * self.bound**2))
        return np.vecdot(queries, solved.numpy().T)

    def gaps(self, points: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        """The best θ − θ′ is (Σ + μ)⁻¹z for some μ, made as long as both limits allow. A range of μ is tried."""
        strengths, axes = np.linalg.eigh(points.T @ points / radius**2 * (2 * self.bound) ** 2)
        strengths, squares = strengths.clip(min=0)[:, None], np.square(queries @ axes)
        damping = 1 / (strengths + _DAMPINGS)
        lengths = np.maximum(squares @ damping**2, squares @ (strengths * damping**2))
        return 2 * self.bound * (squares @ damping / np.sqrt(lengths.clip(min=1e-300))).max(1)

    def fitted(self, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The bound is not imposed here."""
        return points @ np.linalg.lstsq(points, targets)[0]

    def set_widths(self, points: np.ndarray, targets: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        """Exact unless the set meets the bound on θ; then too wide, if anything."""
        return self.gaps(points, queries, 2 * radius)


@dataclass(frozen=True)
class OracleClass:
    """Any class whose differences `regress` can fit. Gaps are lower bounds, and at most twice their radius."""

    regress: Regress

    def ratios(self, points: np.ndarray, weights: np.ndarray, queries: np.ndarray, ridge: float) -> np.ndarray:
        radii = _RADII * ridge**0.5
        return np.max([self._gaps(points, weights, queries, radius) ** 2 / (radius**2 + ridge) for radius in radii], 0)

    def gaps(self, points: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        return self._gaps(points, np.ones(len(points)), queries, radius)

    def fitted(self, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.regress(*map(_tensor, (points, targets, np.ones(len(points)))))[0].numpy()

    def set_widths(self, points: np.ndarray, targets: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        return self.gaps(points, queries, 2 * radius)

    def _gaps(self, points: np.ndarray, weights: np.ndarray, queries: np.ndarray, radius: float) -> np.ndarray:
        data = _tensor(points), _tensor(weights)
        return np.array([largest_gap(self.regress, *data, query, float(radius)) for query in _tensor(queries)])


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(array, np.float64))
