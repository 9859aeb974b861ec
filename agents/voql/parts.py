"""From VOQL's settings to the parts that its learner is handed."""

from dataclasses import replace

import numpy as np

from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.footprint import working_excess
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.qfunction import OBJECTIVES, QFunction
from neural_voql.agents.voql.recipes import recipe
from neural_voql.agents.voql.recurrent_learner import RecurrentLearner
from neural_voql.agents.voql.schedule import Schedule
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.table import ValueTable
from neural_voql.agents.voql.values import Heads
from neural_voql.bonuses import Layout, NoBonus, make_bonus
from neural_voql.classes import (
    MEMORY_NETWORKS,
    Shape,
    bonus_for,
    cell_factory,
    default_trunk,
    make_oracle,
    trunk_factory,
)
from neural_voql.errors import UsageError
from neural_voql.maximisers import Actor, Enumeration, Maximiser
from neural_voql.networks import constant
from neural_voql.recurrence import HistoryEncoder, RecurrentFit, RecurrentReplay
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import Preprocessor

_ACTOR_RATE = 0.5  # Of the critic's learning rate.


def make_learner(preprocessor: Preprocessor, settings: VOQLSettings, rng: np.random.Generator) -> Learner:
    learner_rng, oracle_rng, actor_rng = rng.spawn(3)
    obs_spec, action_spec, network = preprocessor.obs_spec, preprocessor.action_spec, settings.network
    enumerable, alone = len(action_spec.sizes) == 1 and not action_spec.continuous_dims, network == "table"
    if alone and not enumerable:
        raise UsageError(
            "A table needs a Discrete action, or at most 32 combinations of several. Use the network auto."
        )
    cell = cell_factory(network)
    yielded = working_excess(obs_spec, action_spec, recurrent=bool(cell))
    calibration = Calibration(settings, recipe(settings, obs_spec))
    factory = constant if alone else trunk_factory(network, settings.trunk, default_trunk(obs_spec))
    training = calibration.recipe.training
    room, recurrence = (settings.capacity, settings.storage, yielded), None
    if cell:
        (own_rng,) = rng.spawn(1)
        recurrence = RecurrentFit(HistoryEncoder(cell, factory, obs_spec, action_spec, own_rng), training, own_rng)
    replay = (
        RecurrentReplay(recurrence.encoder, obs_spec, *room)
        if recurrence
        else ReplayBuffer(obs_spec, action_spec, *room)
    )
    obs_spec = replay.input_spec
    inputs = obs_spec.followed_by(action_spec.continuous_dims) if action_spec.continuous_dims else obs_spec
    shape = Shape(inputs, len(Heads._fields), action_spec.scored)
    oracle = make_oracle(network, factory, settings.memories, shape, training, oracle_rng)
    chosen = make_bonus(settings.bonus)
    bonus = NoBonus() if alone else bonus_for(oracle, chosen)
    layout = Layout(inputs.size, action_spec.scored.columns, weightings=2, embedding=oracle.embedding)
    bonus.start(layout, int(learner_rng.integers(2**63)))

    maximiser: Maximiser = Enumeration()
    if action_spec.continuous_dims:
        slower = replace(training, learning_rate=_ACTOR_RATE * training.learning_rate)
        maximiser = Actor(factory, obs_spec, action_spec, OBJECTIVES, slower, actor_rng)
    table = None
    if enumerable and network in ("auto", "table", *MEMORY_NETWORKS):
        table = ValueTable(replay, calibration, settings.optimism > 0 and not isinstance(chosen, NoBonus), alone)
    q, schedule = QFunction(oracle, bonus, action_spec, calibration), Schedule(settings.warmup, settings.refit_every)
    parts = replay, q, maximiser, table, schedule, learner_rng
    return RecurrentLearner(recurrence, *parts) if recurrence else Learner(*parts)
