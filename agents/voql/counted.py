"""The statistics of counted transitions: each pair's target and variance are exact averages over all its visits."""

import numpy as np

from neural_voql.agents.voql.equations import persistence, variance_bound
from neural_voql.replay.counts import TransitionCounts

_RANGE_TERM, _USUAL_TERM = 0.0625, 2.0  # The multipliers of Eq. 4.
_MOST_PRIOR_VISITS = 1e3


class CountedModel:
    """`states`, `visits` and `columns` have an entry for each pair, and the other arrays one for each outcome."""

    def __init__(self, counts: TransitionCounts, slots: int) -> None:
        pairs, outcomes = counts.pairs, counts.outcomes
        self.slots, self.visited = slots, len(counts.pairs_at)
        self.states, self.columns, self.visits = pairs["here"], pairs["action"][:, 0], pairs["visits"].astype(float)
        self.pair, self.after, self.continues = outcomes["pair"], outcomes["after"], outcomes["continues"]
        self.counts, self.rewards = outcomes["count"].astype(float), outcomes["mean"]
        self.shares, self.reward_variances = self.counts / self.visits[self.pair], outcomes["squares"] / self.counts
        self.state_visits = np.bincount(self.states, self.visits, slots)[self.states]

    def average(self, by_outcome: np.ndarray) -> np.ndarray:
        """Each pair's mean."""
        return np.bincount(self.pair, self.shares * by_outcome, len(self.visits))

    def state_average(self, by_pair: np.ndarray) -> np.ndarray:
        """For each pair, the mean over the visits to its state."""
        return np.bincount(self.states, self.visits * by_pair, self.slots)[self.states] / self.state_visits

    def maximum(self, by_pair: np.ndarray, by_slot: np.ndarray) -> np.ndarray:
        """For each slot, the largest of its own value and its pairs'."""
        peaks = by_slot.copy()
        np.maximum.at(peaks, self.states, by_pair)
        return peaks

    def variances(self, returns: np.ndarray) -> np.ndarray:
        """Of each pair's return, given each outcome's."""
        return self.average((returns - self.average(returns)[self.pair]) ** 2 + self.reward_variances)

    def surprise(self) -> np.ndarray:
        """For each pair, the largest mean square by which any action's rewards at its state differ from the median.

        One draw shows no variance. If it was an unusual reward, it may well have been noise, and is worth another try.
        """
        squares = self.average((self.rewards - np.median(self.rewards)) ** 2 + self.reward_variances)
        return self.maximum(squares, np.zeros(self.slots))[self.states]

    def variance_bounds(self, variances: np.ndarray, largest: float) -> np.ndarray:
        """σ² (Eq. 4). Where most pairs are noisy, a few equal outcomes are more likely luck than calm."""
        hidden = self.surprise().clip(min=max(_USUAL_TERM * variances.mean(), _RANGE_TERM * largest))
        return variance_bound(variances, 1 / self.visits, hidden, largest)

    def prior_error(self, residuals: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
        """τ, by which a prior misjudges the gaps between a state's actions, and the visits σ²/τ² that it is worth.

        `residuals` are the pairs' means less the prior, centred in each state. τ² is the part of their spread that
        noise does not explain: a one-way analysis of variance.
        """
        visits, pairs = self.visits, len(self.visits)
        noise = visits @ variances / max(visits.sum() - pairs, 1)
        contrasts = max(visits.sum() - visits @ (visits / self.state_visits), 1)
        error = max(visits @ residuals**2 - noise * (pairs - self.visited), 0) / contrasts
        return float(error**0.5), float(noise / max(error, noise / _MOST_PRIOR_VISITS)) if noise else 0.0

    def persistence(self, by_slot: np.ndarray) -> float:
        """The autocorrelation of a quantity along the transitions."""
        here, going_on = by_slot[self.states[self.pair]], self.counts * self.continues
        variance = np.average((here - np.average(here, weights=self.counts)) ** 2, weights=self.counts)
        change = going_on @ (by_slot[self.after] - here) ** 2 / max(going_on.sum(), 1)
        return persistence(float(change), float(variance)) if variance else 0.0
