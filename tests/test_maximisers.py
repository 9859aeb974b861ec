"""Choosing actions, on objectives whose maxima are known."""

import numpy as np
import pytest
import torch
from torch import tensor

from neural_voql.maximisers import Actor, Candidates, Enumeration
from neural_voql.networks import mlp
from neural_voql.regression import Training
from neural_voql.spaces import ActionSpec, ObservationSpec, Points

STATES = Points.standard(torch.linspace(-1, 1, 256)[:, None])


def test_candidates_take_the_best_proposal_and_the_best_allowed_column_of_each_group():
    """An action's value is the mean of its two groups. Without the mask, the first proposal wins with (9 + 1) / 2."""
    spec, state, proposals = ActionSpec((2, 2), 1), STATES[:1], tensor([[[-0.5], [0.25]]])
    values = tensor([[[9.0, 0, 1, 0]], [[2, 3, 1, 5]]])
    free, masked = (
        Candidates(spec, state, proposals, mask) for mask in (None, np.array([[True, False, False, False]]))
    )
    assert free.inputs.x.tolist() == [[-1, -0.5], [-1, 0.25]]
    assert (free.peaks(values).tolist(), masked.peaks(values).tolist()) == ([[5]], [[4]])
    assert free.best(0, free.allowed(values.numpy())[0, :, 0]) == [0, 2, -0.5]
    assert masked.best(0, masked.allowed(values.numpy())[0, :, 0]) == [1, 3, 0.25]


def test_enumeration_scores_the_states_as_they_are_and_a_generator_breaks_ties():
    candidates, rng = Candidates(ActionSpec((3,)), STATES, Enumeration().propose(STATES)), np.random.default_rng(0)
    assert candidates.inputs is STATES
    assert candidates.best(0, np.array([[0.0, 1, 1]])) == [1]
    assert {candidates.best(0, np.array([[0.0, 1, 1]]), rng)[0] for _ in range(20)} == {1, 2}


def as_objective(function):
    """`function` maps states and actions, each of the shape (n,), to (n, objectives, columns) or to (n,)."""

    def objective(inputs):
        values = function(*inputs.x.T)
        return values[:, None, None] if values.ndim == 1 else values

    return objective


def improved(function, sizes=(), objectives=1, forbidden=None, rounds=200):
    spec, training = ActionSpec(sizes, 1), Training(3e-3, weight_decay=0.01)
    actor = Actor(mlp, ObservationSpec(1), spec, objectives, training, np.random.default_rng(0))
    with torch.no_grad():
        for _ in range(rounds):
            actor.improve(STATES, forbidden, as_objective(function))
    return actor


def bump(action, centre, width):
    return (-(((action - centre) / width) ** 2)).exp()


OBJECTIVES = {
    "a peak off centre": (lambda x, a: -((a + 0.6) ** 2), lambda x: -0.6),
    "a peak that follows the state": (lambda x, a: -(a - 0.7 * x).abs(), lambda x: 0.7 * x),
    "a peak beyond the bound": (lambda x, a: a, lambda x: 1),
    "a lower peak at the start": (lambda x, a: bump(a, 0, 0.2) + 2 * bump(a, 0.7, 0.2), lambda x: 0.7),
    "a plateau": (lambda x, a: (1 - (a + 0.7).abs() / 0.25).clamp(min=0), lambda x: -0.7),
    "tiny values": (lambda x, a: -1e-6 * (a - 0.5) ** 2, lambda x: 0.5),
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_actor_finds_the_maximum(name):
    function, best = OBJECTIVES[name]
    misses = [
        improved(function, rounds=rounds).snapshot()(STATES)[:, 0, 0] - best(STATES.x[:, 0]) for rounds in (0, 200)
    ]
    assert misses[0].abs().mean() > 0.3
    assert misses[1].abs().mean() < 0.06


def test_each_objective_has_its_own_proposal_and_a_snapshot_is_the_first_ones():
    actor = improved(lambda x, a: -(a[:, None, None] - tensor([[0.5], [-0.5]])).square(), objectives=2)
    assert actor.propose(STATES).mean(0).flatten().tolist() == pytest.approx([0.5, -0.5], abs=0.05)
    snapshot = actor.snapshot()
    before = snapshot(STATES)
    actor.improve(STATES, None, as_objective(lambda x, a: -a[:, None, None].expand(-1, 2, 1)))
    assert float(before[:, 0].mean()) == pytest.approx(0.5, abs=0.05)
    assert torch.equal(snapshot(STATES), before)
    tries = actor.explore(STATES)
    assert tries.abs().max() <= 1 and tries[:, 0].std() > 0.05


@pytest.mark.parametrize("options", [2, 6])
def test_each_option_gets_its_own_continuous_part_and_a_forbidden_one_has_no_say(options):
    """The first option is best, at 0.6, and the last comes next, at −0.6. The first is forbidden below 0."""
    heights, centres = torch.zeros(options), torch.zeros(options)
    heights[[0, -1]], centres[[0, -1]] = tensor([2.0, 1]), tensor([0.6, -0.6])
    forbidden, x = np.zeros((256, options), bool), STATES.x[:, 0].numpy()
    forbidden[:, 0] = x < 0

    def function(x, a):
        return (heights - (a[:, None] - centres) ** 2)[:, None]

    actor = improved(function, (options,), forbidden=forbidden)
    candidates = Candidates(actor.action_spec, STATES, actor.snapshot()(STATES), forbidden)
    values = candidates.allowed(as_objective(function)(candidates.inputs).numpy())
    columns, parts = np.array([candidates.best(row, values[row, :, 0]) for row in range(256)]).T
    assert columns.tolist() == np.where(x < 0, options - 1, 0).tolist()
    assert np.abs(parts - np.where(x < 0, -0.6, 0.6)).mean() < 0.06
