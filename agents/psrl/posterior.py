"""The posterior over a task with continuous states: weighted regression for its mean, and a bonus for its spread."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.psrl import equations as eq
from neural_voql.agents.psrl.dynamics import REWARD, Dynamics, Facts
from neural_voql.agents.psrl.rows import Rows
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.psrl.states import StateCode
from neural_voql.bonuses import Bonus, Layout, Sampler, Sensitivity, make_bonus
from neural_voql.bonuses.features import LinearFeatures
from neural_voql.classes import Shape, make_oracle, trunk_factory
from neural_voql.devices import to_device, to_numpy
from neural_voql.errors import UsageError
from neural_voql.networks import grids_read_by, linear, mlp, reads_by_name, smooth_mlp
from neural_voql.regression import Embedding, Regression, Training
from neural_voql.regression.noise import noise_level
from neural_voql.regression.ridge import ridge
from neural_voql.spaces import ObservationSpec, Points
from neural_voql.state import Stateful

UPDATES = 16
"""Gradient steps in one fit of the oracle."""
_NEWEST_SHARE, _TERMINATION_SHARE = 1 / 32, 1 / 16  # Of the rows of each fit.
_FLOOR, _WEIGHT_FLOOR, _LEAST_WEIGHT = 0.03, 0.05, 1 / 400  # The floors are shares of a target's spread.
_STATE_PRIOR, _TERMINATION_PRIOR, _TERMINATION_EVIDENCE, _MOST_EVIDENCE = 0.5, 1.0, 0.5, 1e8
_FINAL_IMPORTANCE, _NOISE_IMPORTANCE = 0.3, 0.06  # Noise can never be fitted away, so it must not steer the features.
_MARGIN = 0.75  # Imagined states stay within this share of the data's extent beyond it.
_CAUTION_DRAWS = 16
_TEST_RATE = 0.5  # The share of the newest rows in the moving average of the errors on new ones.
_CHUNK = 1024
_SHALLOW_SIZE, _DEEP_WIDTH = 8, 96  # The model of a larger state gets a third layer, and this width.
_STATES_SAY = 4.0  # The most that all the values of the state pull on the features, beside 1 for the reward.


def sampler_of(bonus: Bonus, name: object) -> Sampler:
    """The part of a `bonus` that draws. `name` is what the user called it."""
    sampler = bonus.widths if isinstance(bonus, Sensitivity) else bonus
    if not isinstance(sampler, Sampler):
        raise UsageError(
            f"PSRL draws whole functions, and the bonus {name!r} gives only widths. Choose ensemble, "
            "elliptical, sensitivity or none, or add the methods of neural_voql.bonuses.Sampler."
        )
    return sampler


def _deep_mlp(shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(*smooth_mlp(shape, _DEEP_WIDTH).children(), nn.Linear(_DEEP_WIDTH, _DEEP_WIDTH), nn.SiLU())


class _OfStates(Embedding):
    """An `embedding` for states and moves, which `expand` turns into the inputs of its network."""

    def __init__(self, embedding: Embedding, expand: Callable[[Tensor], Tensor]) -> None:
        self.embedding, self.expand, self.size = embedding, expand, embedding.size

    def __call__(self, x: Tensor) -> Tensor:
        return self.embedding(self.expand(x))


class Posterior(Stateful):
    """Each target is an exact linear trend, plus the oracle's fit of the rest, plus an error drawn from the bonus.

    With `network="linear"` the trend is the whole mean and the error is linear too: Bayesian linear regression.
    """

    saved = ("oracle", "bonus", "facts", "unexplained", "guidance", "rng")

    def __init__(
        self, obs_spec: ObservationSpec, code: StateCode, width: int, settings: PSRLSettings, rng: np.random.Generator
    ) -> None:
        self.settings, self.code, (self.rng, oracle_rng) = settings, code, rng.spawn(2)
        factory = trunk_factory(settings.network, settings.trunk, mlp)
        if reads_by_name(factory):
            raise UsageError(
                "PSRL's model moves in a compressed state that has no named parts. Drop by_name, or use VOQL."
            )
        self.exact = factory is linear and settings.trunk == "auto"
        self.reads_images = bool(grids_read_by(factory, obs_spec))
        self.targets, inputs = code.size + 2, code.size + width
        shape = Shape(
            obs_spec.followed_by(width) if self.reads_images else ObservationSpec(inputs), 2 * self.targets + 1
        )
        training = Training(settings.learning_rate, settings.weight_decay, settings.batch_size, rotates=True)
        if factory is mlp:
            factory = _deep_mlp if code.size > _SHALLOW_SIZE else smooth_mlp
        self.oracle = make_oracle(settings.network, factory, settings.memories, shape, training, oracle_rng)
        self.bonus = make_bonus(settings.bonus)
        self.sampler = sampler_of(self.bonus, settings.bonus)
        embedding = _OfStates(self.oracle.embedding, lambda inputs: self._points(inputs, imagined=True).x)
        self.bonus.start(Layout(inputs, 1, self.targets + 1, self.exact, embedding), int(self.rng.integers(2**63)))
        self.facts, self.unexplained = Facts.blank(code.size, inputs), torch.zeros(code.size)
        """The share of each value's variance that was not foreseen on new rows. It is 1 for one that is only noise."""
        self.guidance = 0.0

    def note_guidance(self, guidance: float) -> None:
        self.guidance += _TEST_RATE * (guidance - self.guidance)

    def refit(self, rows: Rows, newest: int, fits: int, unit: float, bounds: Tensor) -> None:
        """`newest` rows have not been fitted before. `bounds` are the least and greatest state that there can be."""
        inputs, targets, counted = rows.inputs, rows.targets, rows.counted
        spread = rows.mean((targets - rows.mean(targets)).square()).sqrt()
        facts = self.facts = self._measured(rows, spread, unit, bounds)

        fitted, levels, _ = self._network(self.oracle.predict)(inputs).split(self.targets, dim=1)
        facts.trend = self._trend(rows, self._weights(levels) * counted * facts.trend.shape[0])
        residuals = self._residuals(rows)
        surprises = (
            (residuals - fitted).square().where(counted > 0, 1)[-newest:, :REWARD].mean(0)
        )  # An ending renews all.
        self.unexplained = self.unexplained.lerp(surprises.clamp(max=1), _TEST_RATE)
        terminations = np.flatnonzero(to_numpy(rows.terminated))
        for _ in range(fits):
            self._fit(inputs, residuals, counted, rows.terminated, self._picked(len(inputs), newest, terminations))
        self.oracle.network.require_finite()
        self.measure_spread(rows)

    def measure_spread(self, rows: Rows) -> None:
        """Find the noise around the fit, and solve the bonus on the features that the network has now."""
        facts, inputs, counted, residuals = self.facts, rows.inputs, rows.counted, self._residuals(rows)
        self.oracle.refresh(self._points(inputs[:: len(inputs) // _CHUNK + 1], imagined=False))
        fitted, levels, _ = self._network(self.oracle.snapshot())(inputs).split(self.targets, dim=1)
        if not self.settings.weighted:
            levels = rows.mean(levels).expand_as(levels)
        facts.correction = torch.ones(self.targets)
        facts.correction = eq.variance_correction((residuals - fitted).square(), facts.variances(levels), counted)
        variances = facts.variances(levels)
        facts.noise = float(variances[:, :REWARD].amax(1).quantile(0.9).sqrt())
        evidence = self._evidence(variances) * counted * rows.stands_for[:, None]
        if self.exact:
            facts.trend = self._trend(rows, evidence)
        self._rebuild_bonus(inputs, torch.cat([evidence, _TERMINATION_EVIDENCE * rows.stands_for[:, None]], dim=1))

    def draw(self, rng: np.random.Generator) -> Tensor:
        """One draw of the error in every target and in the termination score, as weights of the features."""
        return self.sampler.sample(rng, 1)[:, 0, :, 0].T.contiguous() * self.facts.prior

    def widths(self, inputs: Tensor) -> Tensor:
        """The spread of the draws as a share of the prior's, averaged over the next state and the reward."""
        return self.bonus.width(Points.standard(inputs))[:, : self.code.size + 1, 0].mean(1)

    def model(self, errors: Tensor | None = None) -> Dynamics:
        """That of a draw's `errors`, or without any. It holds until the next refit, which changes the features."""
        if errors is None:
            errors = 0 * self.draw(np.random.default_rng(0))
        return self._dynamics(errors, cautious=False)

    def mean_model(self, rng: np.random.Generator) -> Dynamics:
        errors = self.sampler.sample(rng, _CAUTION_DRAWS)[self.code.size, 0] / _CAUTION_DRAWS**0.5
        return self._dynamics(errors * (0 if self.exact else self.facts.stake), cautious=True)

    def _dynamics(self, errors: Tensor, cautious: bool) -> Dynamics:
        network = self._network(self.oracle.snapshot())
        return Dynamics(self.facts, network, self.sampler.featurise, errors, cautious, folds=not self.exact)

    def _measured(self, rows: Rows, spread: Tensor, unit: float, bounds: Tensor) -> Facts:
        """New facts, with the scales of these rows."""
        spread = torch.cat([spread[:REWARD].clamp(min=1e-4), spread[REWARD:].clamp(min=0.1 * unit)])
        reward_prior = self.settings.prize * eq.hope(self.guidance) * unit
        # A task is taken to go on until it has been seen to terminate.
        termination_prior = _TERMINATION_PRIOR * bool(rows.terminated.any())
        prior = torch.cat([_STATE_PRIOR * spread[:REWARD], to_device([reward_prior, reward_prior, termination_prior])])

        low, high = torch.cat([rows.states, rows.after[~rows.terminated]]).aminmax(dim=0)
        margin = _MARGIN * (high - low)
        state_range = torch.stack([bounds[0].clamp(low - margin, low), bounds[1].clamp(high, high + margin)])
        kinds = [rows.rewards[rows.terminated == flag] for flag in (False, True)]
        reward_range = torch.stack([torch.stack(kind.aminmax()) if len(kind) else torch.zeros(2) for kind in kinds], 1)
        if self.exact:
            reward_range = to_device([[-torch.inf], [torch.inf]]).repeat(1, 2)

        terminations, others = (max(float(rows.stands_for[rows.terminated == flag].sum()), 1) for flag in (True, False))
        drawn = max(_TERMINATION_SHARE, float(rows.terminated.float().mean()))
        odds = drawn / max(1 - drawn, _TERMINATION_SHARE)
        oversampling = 1 if rows.terminated.all() else max(odds * others / terminations, 1)
        old, stake = self.facts, unit + float(spread[REWARD])
        return Facts(
            _FLOOR * spread, old.correction, prior, old.trend, state_range, reward_range, oversampling, unit, stake
        )

    def _residuals(self, rows: Rows) -> Tensor:
        return rows.targets - torch.addmm(self.facts.trend[-1], rows.inputs, self.facts.trend[:-1])

    def _weights(self, levels: Tensor) -> Tensor:
        """For the fit of the mean: inverse deviations, at most 1, and bounded so that no row is ignored.

        Under inverse variances a contact or a kink, once taken for noise, is never learned (Seitzer et al., 2022).
        """
        if not self.settings.weighted:
            return torch.ones_like(levels)
        floor = (self.facts.alpha * (_WEIGHT_FLOOR / _FLOOR)).square()
        return (floor / (floor + self.facts.variances(levels))).sqrt_().clamp_(min=_LEAST_WEIGHT)

    def _evidence(self, variances: Tensor) -> Tensor:
        prior, floor = self.facts.prior[:-1], self.facts.alpha.clone()
        if not self.exact:
            doubt = self.settings.doubt * eq.hope(self.guidance)
            floor[REWARD:] = floor[REWARD:].clamp(min=eq.reward_doubt(self.facts.unit, doubt))
        return eq.evidence(prior, variances.maximum(floor.square())).clamp_(max=_MOST_EVIDENCE)

    def _trend(self, rows: Rows, weights: Tensor) -> Tensor:
        features, mean = LinearFeatures(rows.inputs.shape[1]), rows.mean(rows.targets)
        trend = ridge(features(rows.inputs), rows.targets - mean, weights) * features.count**-0.5
        trend[-1] += mean
        return trend

    def _picked(self, count: int, newest: int, terminations: np.ndarray) -> np.ndarray:
        """The rows of one fit, out of `count`. The newest and those that end an episode each get a least share."""
        size = UPDATES * self.settings.batch_size
        picked = self.rng.integers(count, size=size)
        fresh = int(_NEWEST_SHARE * size)
        picked[-fresh:] = count - 1 - self.rng.integers(min(newest, count), size=fresh)
        share = len(terminations) / count
        if 0 < share < _TERMINATION_SHARE:
            extra = int((_TERMINATION_SHARE - share) / (1 - share) * size)
            picked[:extra] = self.rng.choice(terminations, extra)
        return picked

    def _fit(self, inputs: Tensor, residuals: Tensor, counted: Tensor, terminated: Tensor, picked: np.ndarray) -> None:
        size = len(picked)
        distinct, here = (to_device(part) for part in np.unique(picked, return_inverse=True))
        points, rows = self._points(inputs[distinct], imagined=False), distinct[here]
        self.oracle.admit(points, finite=False)
        outputs = self.oracle.predict(points)[here, :, 0]
        fitted, levels, score = outputs.split(self.targets, dim=1)
        wanted, counted = residuals[rows], counted[rows]
        noise = noise_level(wanted if self.exact else wanted - fitted, self.facts.alpha)
        targets = torch.cat([wanted, noise, eq.termination_target(score, terminated[rows, None])], dim=1)
        weights = torch.cat([self._weights(levels) * counted, counted, torch.ones(size, 1)], dim=1)
        states = min(_STATES_SAY / self.code.size, 1) * eq.importance(self.unexplained)
        means, noises = to_device([1, _FINAL_IMPORTANCE]), _NOISE_IMPORTANCE * torch.cat([states, torch.ones(2)])
        importance = torch.cat([states, means, noises, torch.ones(1)])
        decay = self.settings.weight_decay + eq.added_decay(self.unexplained)
        resolution = torch.cat([self.facts.alpha, torch.full((self.targets + 1,), 0.5)])
        columns = torch.zeros(size, 1, dtype=torch.int64)
        targets = torch.where(weights > 0, targets, outputs)
        problem = Regression(here, columns, targets, weights, outputs, importance, resolution, decay)
        self.oracle.fit(points, problem, UPDATES)

    def _rebuild_bonus(self, inputs: Tensor, evidence: Tensor) -> None:
        self.bonus.clear()
        for x, weights in zip(inputs.split(_CHUNK), evidence.split(_CHUNK), strict=True):
            self.bonus.add(Points.standard(x), torch.zeros(len(x), dtype=torch.int64), weights)

    def _points(self, inputs: Tensor, imagined: bool) -> Points:
        if self.reads_images:
            size = self.code.size
            inputs = torch.cat([self.code.observations(inputs[:, :size]), inputs[:, size:]], dim=1)
        return Points.standard(inputs, imagined)

    def _network(self, predict: Callable[[Points], Tensor]) -> Callable[[Tensor], Tensor]:
        def network(inputs: Tensor) -> Tensor:
            outputs = torch.cat([predict(self._points(x, imagined=True)) for x in inputs.split(_CHUNK)])[:, :, 0]
            if self.exact:
                outputs[:, : self.targets] = 0
            return outputs

        return network
