"""Regret (Eq. 3 of the VOQL paper), and how it grows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neural_voql.errors import UsageError

_FITTED_POINTS = 12


def regret(episodes: Iterable[Any], optimum: float | None = None) -> np.ndarray:
    """The total after each of the episodes that `train` returned.

    Without an `optimum`, it adds up the environment's own `info["regret"]`, which has the same mean and far less noise.
    """
    shortfalls = [episode.regret if optimum is None else optimum - episode.total_reward for episode in episodes]
    if None in shortfalls:
        raise UsageError("This environment does not report info['regret']. Give its optimal return as the optimum.")
    return np.cumsum(shortfalls)


def growth_exponent(totals: ArrayLike) -> float:
    """The slope of log regret against log episodes, over all but their first tenth. √T has 0.5, and T has 1."""
    curve = np.asarray(totals, float)
    episodes = np.unique(np.geomspace(max(len(curve) // 10, 1), max(len(curve), 1), _FITTED_POINTS).round().astype(int))
    if len(episodes) < 2 or not (curve[episodes - 1] > 0).all():
        raise UsageError("An exponent needs at least two episodes, and a regret above 0 from a tenth of the way on.")
    return float(np.polyfit(np.log(episodes), np.log(curve[episodes - 1]), 1)[0])


def minimax_rate(dimension: int, horizon: int, episodes: int) -> float:
    """d√(HT): the order of both Theorem 8's leading term and the lower bound, for returns in [0, 1]."""
    return float(dimension * (horizon * episodes) ** 0.5)
