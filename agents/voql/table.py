"""Algorithm 1 solved exactly over the transitions that have been counted, with the network as its prior."""

import copy

import numpy as np

from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.caution import caution_of
from neural_voql.agents.voql.counted import CountedModel
from neural_voql.agents.voql.equations import SECOND_RADIUS, radius_growth
from neural_voql.agents.voql.horizon import Horizon
from neural_voql.agents.voql.values import ESTIMATES, F1, F2, MEAN, with_bonuses
from neural_voql.devices import to_numpy
from neural_voql.errors import UsageError
from neural_voql.regression import Predictor
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import masked
from neural_voql.state import Stateful

_SWEEPS, _POLICY_SWEEPS = 14, 50
_MOST_SWEEPS = 500
_REFRESHED = 128  # Besides the new states, this many others catch up with the network at each refit.
_PRIOR, _NOISE_PRIOR, _FLOOR, _RADIUS = 10.0, 30.0, 1e-4, 2.0
_CAUTION = 2.0  # An untried action is worth what the network says, less this many of its errors.


class ValueTable(Stateful):
    """Holds the four estimates of each pair that has been tried.

    A pair's mean is that of its visits, drawn towards the network by as many visits as the network has proved to be
    worth. So the table decides where steps are exact or well visited, and the network where it generalises.
    An untried action can hide anything, so its `bonus` outweighs a whole horizon of costs or of noise.

    `priors` are the network's values of the pairs, and `untried` its value of the best untried action at each slot.
    A table that stands `alone` has a network that is never trained.
    """

    saved = (
        *("estimates", "steps", "priors", "untried", "turn"),
        *("bonus", "noise", "error", "excess", "prior_visits", "gap"),
    )

    def __init__(self, replay: ReplayBuffer, calibration: Calibration, explores: bool, alone: bool) -> None:
        self.replay, self.counts, self.calibration = replay, replay.counts, calibration
        self.explores, self.alone = explores, alone
        self.estimates, self.priors, self.untried = np.zeros((0, ESTIMATES)), np.zeros(0), np.zeros(0)
        self.turn, self.bonus, self.prior_visits = 0, 0.0, 0.0
        self.steps = calibration.horizon.steps
        """The horizon of the mean estimates."""
        self.noise = 0.0
        """The largest σ of any pair."""
        self.error = self.excess = 0.0
        """How far the network misjudges the differences between actions, and how far it overrates them."""
        self.gap = 0.0
        """The mean of f₂ − f₁."""
        self.b1 = np.zeros(0)
        """Of each pair, as last solved."""

    @property
    def repeats(self) -> float:
        """The share of all steps that began at a state that had been seen before."""
        return (1 - len(self.counts.pairs_at) / max(self.replay.added, 1)) * self.counts.open

    def knows(self, slot: int) -> bool:
        return bool(len(self.estimates)) and slot in self.counts.pairs_at

    def novelty(self, slot: int, action: list[float]) -> float:
        """What the latest visit to a pair has to teach the network, as a share of what a first one has."""
        if self.alone or not (self.counts.open and self.knows(slot)):
            return float(not self.alone)
        return (1 + self.prior_visits) / (self.counts.visits(slot, action) + self.prior_visits)

    def at(self, slot: int, network: np.ndarray) -> np.ndarray:
        """The estimates (4, columns) at a slot that it `knows`, given the network's mean estimates (columns,) there."""
        pairs = np.array(self.counts.pairs_at[slot])
        columns, solved = self.counts.pairs["action"][pairs, 0], pairs < len(self.estimates)
        found, visits = self.estimates[pairs[solved]], self.counts.pairs["visits"][pairs[solved]]
        offset = visits @ (found[:, MEAN] - network[columns[solved]]) / max(visits.sum(), 1)
        estimates = self._untried(network + offset)
        # One that was first tried since the last refit loses its bonus at once, or it could be taken until the next.
        estimates[columns[~solved]] = estimates[columns[~solved], :F1]
        estimates[columns[solved]] = found
        return estimates.T

    def refit(self, network: Predictor) -> None:
        """The work follows the share of `repeats`, so there is none where observations are all new."""
        if self.alone and not self.counts.open:
            raise UsageError("This task has more distinct transitions than a table holds. Use the network auto.")
        sweeps = _SWEEPS if self.alone else round(_SWEEPS * self.repeats)
        if not sweeps:
            self.estimates, self.calibration.horizon.table = self.estimates[:0], 0.0
            return
        slots, self.turn = len(self.replay.observations), self.turn + 1
        turn = (self.turn * _REFRESHED + np.arange(_REFRESHED)) % slots
        new = self.counts.pairs["here"][len(self.priors) :], np.arange(len(self.untried), slots)
        self._ask(network, np.unique(np.concatenate([*new, turn])))
        model = CountedModel(self.counts, slots)
        peaks = self._solve(model, sweeps)
        self.calibration.horizon.table = model.persistence(peaks[MEAN])
        self.gap = float((peaks[F2] - peaks[F1])[model.states].mean())

    def policy(self, network: Predictor) -> np.ndarray:
        """Each slot's best column, with `network` as the prior, or −1 where the table has nothing to say."""
        slots = len(self.replay.observations)
        best = np.full(slots, -1)
        if not (len(self.estimates) and self.counts.open):
            return best
        table, model = copy.copy(self), CountedModel(self.counts, slots)
        best[model.states] = table._ask(network, np.arange(slots))[model.states]
        caution, task = caution_of(self.replay, self.calibration.settings.caution), self.calibration
        table.untried[model.states] -= (
            caution * _PRIOR * max(task.rewards.unit, *np.abs(task.rewards.span)) * task.horizon.longest
        )
        table._solve(model, _POLICY_SWEEPS)
        means, untried = table.estimates[:, MEAN] - caution * table.b1, np.full(slots, -np.inf)
        offsets = model.state_average(table.estimates[:, MEAN] - table.priors)
        untried[model.states] = table._untried(table.untried[model.states] + offsets)[:, MEAN]
        wins = means == model.maximum(means, untried)[model.states]
        best[model.states[wins]] = model.columns[wins]
        return best

    def settled(self, network: Predictor) -> ValueTable:
        """A copy with `network` as the prior, and the mean's discount for all four estimates, so that they compare."""
        table, slots, horizon = copy.copy(self), len(self.replay.observations), self.calibration.horizon
        table.calibration = copy.copy(self.calibration)
        table.calibration.horizon = Horizon(horizon.discount)
        table._ask(network, np.arange(slots))
        table._solve(CountedModel(self.counts, slots), min(round(5 * horizon.steps), _MOST_SWEEPS))
        return table

    def _ask(self, network: Predictor, slots: np.ndarray) -> np.ndarray:
        """Renew the network's values at these ascending slots, and return the best untried column of each."""
        replay, pairs, best = self.replay, self.counts.pairs, []
        self.priors = np.pad(self.priors, (0, len(pairs) - len(self.priors)))
        self.untried = np.pad(self.untried, (0, len(replay.observations) - len(self.untried)))
        for part in replay.in_chunks(slots):
            values = masked(to_numpy(network(replay.points(part))[:, MEAN]), replay.observations.forbidden(part))
            (tried,) = np.isin(pairs["here"], part).nonzero()
            places = np.searchsorted(part, pairs["here"][tried]), pairs["action"][tried, 0]
            self.priors[tried], values[places] = values[places], -np.inf
            self.untried[part] = values.max(1)
            best.append(values.argmax(1))
        return np.concatenate(best)

    def _untried(self, network: np.ndarray) -> np.ndarray:
        """The estimates (n, 4) of n pairs that have no visits, from the network's values."""
        fits, bonus = (
            np.repeat(network[:, None] - _CAUTION * self.error, ESTIMATES, 1),
            np.full(len(network), self.bonus),
        )
        return with_bonuses(fits, bonus, bonus, -np.inf, np.inf)

    def _solve(self, model: CountedModel, sweeps: int) -> np.ndarray:
        """Back every pair up this many times, and return the values (4, slots) that the last backup started from.

        Optimism has the longest horizon, since the way to an untried pair may be long whatever the rewards say.
        """
        task, unit, longest = self.calibration, self.calibration.rewards.unit, self.calibration.horizon.longest
        lowest, highest = task.rewards.span
        prior = max(_PRIOR * unit * longest, 2 * (highest - lowest), _NOISE_PRIOR * self.noise)
        self.bonus = prior * radius_growth(model.visits.mean()) * task.settings.optimism * self.explores
        horizons = np.array([task.horizon.steps, longest, longest, longest])[:, None]
        terminal, limits = task.terminal_value(1) * horizons, task.limits(self.bonus / longest, longest)
        untried = self._untried(self.untried - self.excess).T
        estimates = np.concatenate([self.estimates, self._untried(self.priors[len(self.estimates) :])])
        if len(self.estimates):
            # Values share a part that is proportional to the horizon. Until that is right, a loop can outbid a goal.
            usual = model.maximum(estimates[:, MEAN], untried[MEAN])[model.states[: len(self.estimates)]].mean()
            estimates[: len(self.estimates), MEAN] += usual * (task.horizon.steps / self.steps - 1)
        self.steps = task.horizon.steps
        for sweep in range(sweeps):
            peaks = np.stack([model.maximum(estimates[:, k], untried[k]) for k in range(ESTIMATES)])
            after = np.where(model.continues, peaks[:, model.after], terminal)
            returns = model.rewards - task.rewards.centre + (1 - 1 / horizons) * after
            fits = np.stack([model.average(row) for row in returns], axis=1)
            residuals = fits[:, MEAN] - self.priors
            contrasts = residuals - model.state_average(residuals)
            if sweep == 0:
                variances = model.variances(returns[MEAN])
                self.noise, self.excess = (
                    float(variances.max() ** 0.5),
                    float(np.mean(residuals.clip(max=0) ** 2) ** 0.5),
                )
                self.error, self.prior_visits = model.prior_error(contrasts, variances)
                b1, b2 = self._bonuses(model, variances, prior)
            fits -= (contrasts * self.prior_visits / (model.visits + self.prior_visits))[:, None]
            estimates = with_bonuses(fits, b1, b2, *limits)
        self.estimates, self.b1 = estimates, b1
        return peaks

    def _bonuses(self, model: CountedModel, variances: np.ndarray, prior: float) -> list[np.ndarray]:
        """b₁ and b₂: after n visits, about β · σ̄/√n. Equal weights have to assume the largest σ for every pair."""
        alpha = _FLOOR * prior
        sigma = largest = np.array(max(self.noise, alpha))
        if self.calibration.settings.weighted:
            sigma = np.sqrt(model.variance_bounds(variances, float(largest) ** 2)).clip(min=alpha)
        radii = _RADIUS * sigma, _RADIUS * SECOND_RADIUS * largest
        return [self.bonus / np.sqrt(1 + model.visits * (prior / radius) ** 2) for radius in radii]
