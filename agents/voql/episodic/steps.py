"""Builds what each step of the episode has of its own."""

from dataclasses import dataclass

import numpy as np

from neural_voql.agents.voql.episodic.counts import WeightedCounts
from neural_voql.agents.voql.episodic.functions import WEIGHTING, BonusWidths, Fits, LinearClass, OracleFits, Widths
from neural_voql.agents.voql.recipes import recipe
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.bonuses import Layout, Sensitivity, make_bonus
from neural_voql.classes import Shape, bonus_for, default_trunk, make_oracle, trunk_factory
from neural_voql.errors import UsageError
from neural_voql.spaces import Points, Preprocessor
from neural_voql.spaces.limits import require_within
from neural_voql.state import Stateful

_AUTOMATIC_TABLE = 128  # Up to this many states, the linear class on their one-hot codes is the quickest table.
_MATRIX_VALUES = 2**27


@dataclass
class Step(Stateful):
    """A linear class is always told of new rows, since its fit needs Σ; a `bonus` may take over its widths."""

    saved = ("counts", "fits", "bonus")

    counts: WeightedCounts
    fits: Fits
    bonus: BonusWidths | None
    lazy: Sensitivity | None = None

    @property
    def measure(self) -> Widths:
        measure = self.bonus or self.fits
        assert isinstance(measure, BonusWidths | LinearClass)
        return measure

    def absorb(self, points: Points, actions: np.ndarray, weights: np.ndarray, finite: bool) -> bool:
        """Let the widths take in new rows, and say whether that calls for a refit."""
        before = self.lazy and self.lazy.version()
        if isinstance(self.fits, OracleFits):
            self.fits.oracle.admit(points, finite)  # A new memory has to exist before it can gather weight.
        elif self.bonus and isinstance(self.fits, LinearClass):
            self.fits.add(points, actions, weights)
        self.measure.add(points, actions, weights)
        return not self.lazy or self.lazy.version() != before


def linear_dimension(preprocessor: Preprocessor, settings: VOQLSettings) -> int:
    """The number of weights of each step's function if the class is linear, and otherwise 0."""
    size, actions = preprocessor.obs_spec.size, preprocessor.action_spec.columns
    is_table = preprocessor.encode.count() == size <= _AUTOMATIC_TABLE
    if not (settings.network == "linear" or (settings.network == "auto" and (is_table or settings.action_features))):
        if settings.action_features:
            raise UsageError("action_features are the features of a linear class. Set network='linear'.")
        return 0
    if not settings.action_features:
        return size * actions
    shape = preprocessor.encode.space.shape
    if not shape or len(shape) != 2 or shape[0] != actions or settings.history > 1:
        raise UsageError(f"action_features needs observations of the shape ({actions}, d), and no history.")
    return shape[1]


def network_for(settings: VOQLSettings, dimension: int) -> object:
    """The setting, with `auto` decided by the `linear_dimension`."""
    return "linear" if dimension else "mcnn" if settings.network == "auto" else settings.network


def make_step(
    preprocessor: Preprocessor, settings: VOQLSettings, horizon: int, ridge: float, rng: np.random.Generator
) -> Step:
    obs_spec, actions = preprocessor.obs_spec, preprocessor.action_spec.columns
    dimension = linear_dimension(preprocessor, settings)
    network = network_for(settings, dimension)
    factory = trunk_factory(network, settings.trunk, default_trunk(obs_spec))
    bonus = make_bonus(settings.bonus, lazy=True)
    lazy = bonus if isinstance(bonus, Sensitivity) and bonus.lazy else None
    if dimension:
        size, blocks = (dimension, 1) if settings.action_features else (obs_spec.size, actions)
        require_within(
            2 * horizon * blocks * size**2, _MATRIX_VALUES, "The linear class", "matrix entries", "Use mcnn."
        )
        linear = LinearClass(obs_spec.size, actions, settings.action_features, ridge)
        if settings.bonus in ("auto", "elliptical"):
            return Step(WeightedCounts(), linear, None)
        bonus.start(Layout(size, blocks, weightings=2, linear=True), int(rng.integers(2**63)))
        return Step(WeightedCounts(), linear, BonusWidths(bonus, ridge, linear), lazy)
    shape = Shape(obs_spec, len(WEIGHTING), preprocessor.action_spec)
    training = recipe(settings, shape.obs_spec).training
    oracle = make_oracle(network, factory, settings.memories, shape, training, rng)
    bonus = lazy or bonus_for(oracle, bonus)  # A memory's own count would change at every visit.
    bonus.start(Layout(obs_spec.size, actions, weightings=2, embedding=oracle.embedding), int(rng.integers(2**63)))
    fits = OracleFits(oracle, settings.updates, settings.batch_size, rng)
    return Step(WeightedCounts(), fits, BonusWidths(bonus, ridge, None), lazy)
