"""Statistics that a few noisy runs can bear: interquartile means, and chances of being better, with intervals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES, _ENDS = 1000, (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% percentile bootstrap interval, for which runs are drawn again with replacement."""

    value: np.ndarray
    interval: tuple[np.ndarray, np.ndarray] | None
    """A single run says nothing of the spread, and has none."""


def interquartile_mean(values: ArrayLike) -> Estimate:
    """Over the runs, on the last axis: the mean without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(np.asarray(values, float))
    count = ordered.shape[-1]
    if count == 1:
        return Estimate(ordered[..., 0], None)
    middle = slice(count // 4, count - count // 4)
    # Sorted picks of sorted values are sorted, so each resample is one set of weights for every point of a curve.
    picks = np.sort(_picks(count, np.random.default_rng(0)))[:, middle]
    return Estimate(ordered[..., middle].mean(-1), _interval(ordered @ _shares(picks, count).T))


def chance_of_beating(tasks: Iterable[tuple[Sequence[float], Sequence[float]]]) -> Estimate | None:
    """That a run of the first kind scores above one of the second, with ties as half; the mean over the `tasks`.

    A task counts only if both kinds have several runs on it. If none does, there is no estimate.
    """
    rng, chances, resampled = np.random.default_rng(0), [], []
    for scores in tasks:
        if min(map(len, scores)) == 1:
            continue
        wins = (np.sign(np.subtract.outer(*scores)) + 1) / 2
        first, second = (_shares(_picks(count, rng), count) for count in wins.shape)
        chances.append(wins.mean())
        resampled.append(np.vecdot(first @ wins, second))
    return Estimate(np.asarray(np.mean(chances)), _interval(np.mean(resampled, axis=0))) if chances else None


def median_cost(costs: Iterable[float | None]) -> float:
    """A run that never reached its target has `None`, which counts as infinite."""
    return float(np.median([math.inf if cost is None else cost for cost in costs]))


def _interval(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.percentile(resampled, _ENDS, axis=-1)
    return low, high


def _picks(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(count, size=(_RESAMPLES, count))


def _shares(picks: np.ndarray, count: int) -> np.ndarray:
    """Each run's share of each resample."""
    places = picks + count * np.arange(len(picks))[:, None]
    return np.bincount(places.ravel(), minlength=count * len(picks)).reshape(-1, count) / picks.shape[1]
