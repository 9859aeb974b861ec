"""Algorithm 1, apart from acting. Values are in units of the bound on returns."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neural_voql.agents.voql import equations as eq
from neural_voql.agents.voql.episodic.constants import Constants, largest_delta, misfit, practical, theoretical
from neural_voql.agents.voql.episodic.functions import OracleFits
from neural_voql.agents.voql.episodic.returns import ReturnRange
from neural_voql.agents.voql.episodic.steps import linear_dimension, make_step
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import ESTIMATES, F2, F_MINUS_2, MEAN, with_bonuses
from neural_voql.bonuses import carries_on
from neural_voql.errors import UsageError
from neural_voql.replay.observations import ObservationStore
from neural_voql.spaces import EncodedObservation, Points, Preprocessor, Scaler, forbidden_at, masked
from neural_voql.state import State, Stateful

G = ESTIMATES
"""The output that fits the second moment."""
_LARGEST_VARIANCE = 4.0
_NEW_SHARE, _FIRST_OBSERVATIONS = 0.75, 32
_NEVER = 2**62  # The lifetime of a stored observation: the paper keeps all of its data.


@dataclass(frozen=True)
class Estimates:
    """Each has the shape (points, k, actions)."""

    fits: np.ndarray
    widths: np.ndarray
    """D under the weights, and under equal ones."""
    values: np.ndarray
    """The mean estimate, f₁, f₂ and f₋₂; −∞ where the action mask rules an action out."""
    b1: np.ndarray
    """Of the shape (points, actions)."""


class EpisodicLearner(Stateful):
    saved = (
        "observations",
        "scaler",
        "returns",
        "episode",
        "fitted_for",
        "refits",
        "stale",
        "scaled_at",
        "added",
        "noise",
    )

    def __init__(
        self, preprocessor: Preprocessor, settings: VOQLSettings, horizon: int, rng: np.random.Generator
    ) -> None:
        if len(preprocessor.action_spec.sizes) > 1:
            raise UsageError("With a horizon, actions must have one dimension, or at most 32 combinations.")
        self.settings, self.obs_spec = settings, preprocessor.obs_spec
        self.dimension = linear_dimension(preprocessor, settings)
        self.strict, self.horizon = settings.constants == "theory", horizon
        if self.strict:
            _require_covered(settings, self.dimension, horizon)
        self.observations = ObservationStore(self.obs_spec, preprocessor.action_spec.columns, room=0)
        self.scaler = Scaler(self.obs_spec)
        self.returns = ReturnRange(settings.return_bound, self.strict)
        self.episode = self.refits = self.scaled_at = self.added = 0
        self.fitted_for, self.stale, self.noise = 1, False, np.zeros(horizon)
        self.constants = self._constants()
        self.steps = [
            make_step(preprocessor, settings, horizon, self.constants.ridge, own) for own in rng.spawn(horizon)
        ]

    @property
    def finite(self) -> bool:
        """Whether observations repeat, so that each can be a memory. The first few get the benefit of the doubt."""
        return len(self.observations) <= min(self.settings.memories, _NEW_SHARE * self.added + _FIRST_OBSERVATIONS)

    def begin_episode(self) -> None:
        """Lines 6 to 17: refit every step's functions, from the last step to the first."""
        self.episode += 1
        if not self.stale:
            return
        if not self.dimension and self.added >= 2 * self.scaled_at:
            self.scaler.fit(self.observations.sample())
            self.scaled_at = self.added
            self.rebuild_bonuses()
        self.fitted_for, self.refits, self.stale = self.episode, self.refits + 1, False
        self.constants = self._constants()
        for h in reversed(range(self.horizon)):
            if len(self.steps[h].counts):
                self._regress(h)

    def estimates(self, h: int, points: Points, forbidden: np.ndarray | None) -> Estimates:
        step, constants, floor = self.steps[h], self.constants, self.returns.floor
        fits, widths = step.fits.predictor(frozen=False)(points), step.measure.widths(points)
        # A weight is fixed before its reward is seen, so without this one unlucky draw could shut a pair out for good.
        luck = constants.luck * self.noise[h] * widths[:, 1] ** 2
        b1 = self.settings.optimism * (constants.radius1 * widths[:, 0] + luck) + constants.epsilon
        b2 = self.settings.optimism * constants.radius2 * widths[:, 1] + constants.epsilon
        values = with_bonuses(fits[:, :ESTIMATES].astype(np.float64), b1, b2, floor, ceiling=1)
        return Estimates(fits, widths, masked(values, forbidden), b1)

    def estimates_at(self, h: int, encoded: EncodedObservation) -> Estimates:
        point = Points.of(self.obs_spec.merged(encoded.frames[None]), self.scaler)
        size = min(self.dimension, self.obs_spec.size)
        if self.strict and np.linalg.norm(point.raw.reshape(-1, size), axis=1).max() > 1 + 1e-6:
            raise UsageError("The theory needs features no longer than 1, and an observation is longer. Scale them.")
        return self.estimates(h, point, forbidden_at([encoded]))

    def sigma_bar(self, h: int, found: Estimates, action: int) -> float:
        """Lines 21 to 24, and Eq. 12: the σ̄ of the pair that is about to be taken. It never changes afterwards."""
        constants = self.constants
        if not self.settings.weighted:
            return constants.equal_sigma
        fits, widths, values = (part[:, :, action].T for part in (found.fits, found.widths, found.values))
        estimate = fits[G] - fits[F_MINUS_2] ** 2 + misfit(constants) + (self.episode == 1) * _LARGEST_VARIANCE
        if constants.luck:  # One reward shows no variance, and the next would get all the weight.
            estimate = estimate.clip(min=self.noise[h] ** 2 * widths[1].clip(max=1))
        variance = eq.variance_bound(estimate, widths[1], constants.hidden, _LARGEST_VARIANCE)
        gap = values[F2] - values[F_MINUS_2]
        return float(eq.sigma_bar(variance, gap, widths[0], constants.alpha, constants.per_gap, constants.per_width)[0])

    def slot(self, encoded: EncodedObservation) -> int:
        return self.observations.slot(encoded, 0, _NEVER)

    def add(self, h: int, here: int, action: int, reward: float, after: int, continues: bool, sigma: float) -> None:
        step, weight = self.steps[h], sigma**-2
        step.counts.add(here, action, reward, after, continues and h + 1 < self.horizon, weight, self.added + 1)
        self.stale |= step.absorb(
            self._points(np.array([here])), np.array([action]), np.array([[weight, 1.0]]), self.finite
        )
        self.added += 1

    def require_room(self) -> None:
        frames, settings = self.observations.frames, self.settings
        if len(frames) >= min(settings.capacity, settings.storage * 2**30 / frames.row_bytes):
            raise UsageError(
                "With a horizon all data is kept, and it is full. Raise capacity and storage in config.toml."
            )

    def mean_estimates(self) -> Callable[[int, EncodedObservation], np.ndarray]:
        """The bonus-free values of each action at a step, which later fits leave alone."""
        predictors, scaler = [step.fits.predictor(frozen=True) for step in self.steps], copy.copy(self.scaler)
        return lambda h, encoded: predictors[h](Points.of(self.obs_spec.merged(encoded.frames[None]), scaler))[0, MEAN]

    def first_visits(self, most: int) -> tuple[np.ndarray, Points, np.ndarray, np.ndarray]:
        """The times, points, actions and widths of at most this many distinct transitions, in order."""
        found = []
        for step in self.steps:
            if len(step.counts):
                here, actions, *_ = step.counts.columns()
                widths = step.measure.widths(self._points(here))[np.arange(len(here)), 0, actions]
                found.append((step.counts.table["first"], here, actions, widths * self.constants.ridge**0.5))
        times, slots, actions, widths = map(np.concatenate, zip(*found, strict=True))
        order = times.argsort()[:: len(times) // most + 1]
        return times[order], self._points(slots[order]), actions[order], widths[order]

    def state_dict(self) -> State:
        return super().state_dict() | {"steps": [step.state_dict() for step in self.steps]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for step, stored in zip(self.steps, state["steps"], strict=True):
            step.load_state_dict(stored)
        self.constants = self._constants()

    def _regress(self, h: int) -> None:
        """The targets are r + max f(x′) for each of the four functions, and the square of that of f₂."""
        counts, bound = self.steps[h].counts, self.returns.bound
        (here, actions, after, continues), weights = counts.columns(), counts.table["weights"]
        weighted, plain = (counts.table["rewards"] / weights / bound).T
        targets, self.noise[h] = np.zeros((len(here), G + 1)), self.settings.weighted * counts.reward_noise() / bound
        if h + 1 < self.horizon:
            slots, places = np.unique(after, return_inverse=True)
            found = self.estimates(h + 1, self._points(slots), self.observations.forbidden(slots))
            targets[:, :G] = found.values.max(2)[places] * continues[:, None]
        targets[:, G] = counts.table["squares"] / weights[:, 1] / bound**2 + targets[:, F2] * (
            2 * plain + targets[:, F2]
        )
        targets[:, :F2] += weighted[:, None]
        targets[:, F2:G] += plain[:, None]
        self.steps[h].fits.fit(self._points(here), actions, targets, weights, self.finite)

    def _points(self, slots: np.ndarray) -> Points:
        return self.observations.points(slots, self.scaler)

    def rebuild_bonuses(self) -> None:
        """On each network's present features. That is done, and inputs are standardised again, as the data doubles."""
        for step in self.steps:
            if step.bonus and isinstance(step.fits, OracleFits) and len(step.counts):
                here, actions, *_ = step.counts.columns()
                step.fits.oracle.refresh(self._points(here))
                if not carries_on(step.bonus.bonus, self.scaler.converted):
                    step.bonus.bonus.clear()
                    step.absorb(self._points(here), actions.copy(), step.counts.table["weights"], self.finite)

    def _constants(self) -> Constants:
        settings = self.settings
        if not self.strict:
            return practical(self.fitted_for)
        delta = settings.delta or largest_delta(settings.episodes + 1, self.horizon)
        return theoretical(self.fitted_for, settings.episodes, self.horizon, self.dimension, delta)


def _require_covered(settings: VOQLSettings, dimension: int, horizon: int) -> None:
    if not dimension or settings.bonus not in ("auto", "elliptical") or not settings.weighted or settings.optimism != 1:
        raise UsageError(
            "The theory's constants are known for the linear class, of which a table is one, with the elliptical "
            "bonus, the weights and an optimism of 1. Choose those, or constants='practical'."
        )
    if not settings.episodes:
        raise UsageError("The theory's constants depend on the number of episodes. Set episodes.")
    if settings.delta >= largest_delta(settings.episodes, horizon):
        raise UsageError(
            f"Theorem 6 needs a delta below {largest_delta(settings.episodes, horizon):.3g} here. Lower it."
        )
