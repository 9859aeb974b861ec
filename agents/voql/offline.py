"""VOQL's usual rounds, on stored data alone."""

import math

import numpy as np

from neural_voql.agents.voql.behaviour import Behaviour
from neural_voql.agents.voql.caution import NearData
from neural_voql.agents.voql.learner import Learner
from neural_voql.classes import default_trunk, trunk_factory
from neural_voql.logs import Log
from neural_voql.networks import constant

_UPDATES = 30  # Times the square root of the number of transitions.
_STAGES, _REBUILT_EVERY = 16, 4
_STREAM = 1  # Keeps the behaviour model's random numbers apart from the agent's.


def keep_near_data(learner: Learner) -> NearData:
    """Wrap the learner's maximiser. Until this is called, nothing that given data needs is built."""
    settings, obs_spec = learner.settings, learner.replay.input_spec
    alone = bool(learner.table and learner.table.alone)
    factory = constant if alone else trunk_factory(settings.network, settings.trunk, default_trunk(obs_spec))
    rng, network_rng = np.random.default_rng([settings.seed, _STREAM]).spawn(2)
    behaviour = Behaviour(factory, obs_spec, learner.action_spec, learner.calibration.recipe.training, network_rng)
    near = learner.maximiser = NearData(learner.maximiser, behaviour, learner.q, learner.replay, rng)
    learner.alterations.append(near.narrowed)
    return near


def note_log(learner: Learner, log: Log, time_limit: int | None) -> None:
    """What the learner would have noted of these steps, had it taken them.

    A log may be cut anywhere, so its lengths are no evidence of a time limit.
    """
    calibration = learner.calibration
    calibration.horizon.time_limit = max(calibration.horizon.time_limit, time_limit or 0)
    for extreme in (log.rewards.min(), log.rewards.max()):
        calibration.rewards.note(float(np.float32(extreme)), bool(log.terminated.any()), calibration.horizon.longest)
    learner.schedule.given += len(log)


def fit(learner: Learner, updates: int | None) -> None:
    """Take about this many gradient steps, in stages. The table and the bonus catch up with the network in between."""
    replay, alone = learner.replay, bool(learner.table and learner.table.alone)
    rounds = math.ceil((updates or _UPDATES * math.sqrt(len(replay.rows))) / learner.settings.updates) * (not alone)
    learner.schedule.fitted_at = replay.added
    learner.calibration.measure(replay)
    for stage, count in enumerate(np.diff(np.linspace(0, rounds, _STAGES + 1, dtype=int)).tolist()):
        if stage % _REBUILT_EVERY == 0:
            learner.q.rebuild_bonus(replay)
        learner.train(count)
