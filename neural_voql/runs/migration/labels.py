"""Up to format 4, a finite task's policy lay in the labels of a memory, and its network was never trained."""

import numpy as np
import torch

from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.table import ValueTable
from neural_voql.agents.voql.values import MEAN, Heads
from neural_voql.devices import to_device, to_numpy
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.regression import Predictor, Regression, at
from neural_voql.runs.migration.loops import without_loops
from neural_voql.spaces import masked
from neural_voql.state import State

_ROUNDS, _UPDATES = 60, 25
_MARGIN, _TOLERANCE = 0.5, 0.25  # The first in the spread of the values, and the second in margins.
_REFITS, _SETTLED = 200, 1e-6


def carry_policy(learner: Learner, former: State) -> None:
    """Teach a `learner` the policy in the labels of its `former` state, if it lay there."""
    stored = former["oracle"]
    memory = stored.get("memory", stored)
    if not (former["calibration"]["finite"] and "labels" in memory and stored.get("tabulates", True)):
        return
    replay = learner.replay
    label_of = {key: row for row, key in enumerate(memory["index"]["table"]["key"].tolist())}
    slots = np.unique(replay.counts.pairs["here"])
    rows = np.array([label_of.get(key, -1) for key in replay.points(slots).keys.tolist()])
    slots, values = slots[rows >= 0], to_numpy(memory["labels"])[rows[rows >= 0], MEAN]
    values = masked(values, replay.observations.forbidden(slots))
    best = np.array([learner.action_spec.best(row) for row in values])
    if former["avoids_loops"]:
        policy = dict(zip(slots.tolist(), map(tuple, best.tolist()), strict=True))
        best = np.array(list(without_loops(policy, replay, learner.calibration.horizon.discount).values()))
    _distil(learner, slots, values, best)
    if learner.table and replay.counts.open and not former["avoids_loops"]:
        _solve(learner.table, learner.q.oracle.predict)


def _solve(table: ValueTable, network: Predictor) -> None:
    """Sweep until no estimate moves."""
    for _ in range(_REFITS):
        before = table.estimates
        table.refit(network)
        if before.shape == table.estimates.shape and np.allclose(before, table.estimates, _SETTLED, 0):
            return


def _distil(learner: Learner, slots: np.ndarray, values: np.ndarray, best: np.ndarray) -> None:
    """Fit the network to `values` (slots, columns), until it picks the `best` columns (slots, groups).

    Actions may differ by one step's discount, which a network's errors would drown. So the best get a margin.
    """
    oracle, spec, points = learner.q.oracle, learner.action_spec, learner.replay.points(slots)
    network, allowed = oracle.network, np.isfinite(values)
    peaks = np.stack([values[:, group].max(1) for group in spec.groups], axis=1)
    margin = _MARGIN * max(float(peaks.mean(1).std()), learner.calibration.rewards.unit)
    wanted = np.minimum(values, peaks[:, spec.group_of] - margin)
    np.put_along_axis(wanted, best, peaks, 1)

    # A row for each allowed column, beside the best of the other groups.
    states, columns = allowed.nonzero()
    actions = best[states]
    actions[np.arange(len(states)), spec.group_of[columns]] = columns
    here, taken, ones = to_device(states), to_device(actions), torch.ones(len(Heads._fields))
    means, is_mean = at(to_device(wanted).float()[:, None], here, taken), torch.arange(len(ones)) == MEAN
    inputs = oracle.function().inputs(points) if isinstance(oracle, MemoryOracle) else points.x
    for _ in range(_ROUNDS):
        outputs = network.predict(inputs)
        fitted, guesses = at(outputs, here, taken), masked(to_numpy(outputs[:, MEAN]), ~allowed)
        error = (fitted[:, MEAN] - means[:, 0]).square().mean().sqrt()
        if error < _TOLERANCE * margin and [spec.best(row) for row in guesses] == best.tolist():
            break
        targets = means.where(is_mean, fitted)
        problem = Regression(here, taken, targets, torch.ones_like(targets), fitted, is_mean.float(), margin * ones)
        network.fit(inputs, problem, _UPDATES)
    network.average, network.mean_offset = network.vector.clone(), network.offset.clone()
