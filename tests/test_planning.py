"""The solvers alone, on models whose best policies are known."""

import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from neural_voql.planning import FiniteModel, FittedValues, Moves, value_iteration
from neural_voql.spaces import ActionSpec
from neural_voql.state import normal


def solved(step, action_spec, size, rounds, discount=0.9, noisy=False):
    step.noisy, rng = noisy, np.random.default_rng(0)
    solver = FittedValues(size, Moves(action_spec), discount, rng)
    solver.solve(step, normal(rng, 500, size), rounds)
    return solver.policy(step)


def test_value_iteration_by_hand():
    """State 0 can end with 1, or go on to state 1 half of the time. State 1 pays 2 for ever, and has one action."""
    model = FiniteModel(np.array([[1, 0], [2, -np.inf]]), np.array([1, 2]), np.array([1, 1]), np.array([0.5, 1]))
    assert value_iteration(model, 0.75) == pytest.approx(np.array([[1, 3], [8, -np.inf]]), rel=1e-4)


def test_the_search_finds_each_dimension_and_respects_a_mask():
    moves = Moves(ActionSpec((2, 3), continuous_dims=3))

    def score(candidates):
        continuous_dims = candidates[..., 5:]
        return candidates[..., :5] @ tensor([0.0, 1, 5, 2, 3]) - (
            continuous_dims[..., :2] - tensor([0.3, -4])
        ).square().sum(2)

    assert moves.decode(moves.search(score, moves.first(1)))[0] == pytest.approx([1, 2, 0.3, -1, 0], abs=1e-5)
    assert moves.decode(moves.search(score, moves.first(1), torch.arange(5)[None] == 2))[0][:2] == [1, 4]


def test_it_finds_the_linear_quadratic_regulator():
    def step(x, a, shocks):
        return -(x.square() + a.square()).sum(1), x + a / 2, torch.ones(len(x))

    cost = 0.0
    for _ in range(200):  # Riccati's equation, for V(x) = −cost · x².
        gain = 0.9 * cost / 2 / (1 + 0.9 * cost / 4)
        cost = 1 + gain**2 + 0.9 * cost * (1 - gain / 2) ** 2
    policy, x = solved(step, ActionSpec((), continuous_dims=1), 1, 60), torch.linspace(-1, 1, 9)[:, None]
    assert_close(policy(x), -gain * x, atol=0.05, rtol=0)
    assert_close(policy.value(x).view(-1, 1), -cost * x.square(), atol=0.15, rtol=0)


@pytest.mark.parametrize(("rounds", "goes_far"), [(80, True), (0, False)])
def test_a_prize_sixty_steps_away_needs_no_horizon(rounds, goes_far):
    """Each step to the right costs 0.01, and the left is free. The end at 1.5 pays 10."""

    def step(x, a, shocks):
        after = (x + 0.05 * (a[:, 1:] - a[:, :1])).clamp(min=-2)
        return 10 * (after[:, 0] > 1.5) - 0.01 * a[:, 1], after, (after[:, 0] <= 1.5).float()

    policy = solved(step, ActionSpec((2,)), 1, rounds, discount=0.99)
    assert policy(torch.linspace(-1.5, 1, 20)[:, None])[:, 1].tolist() == [goes_far] * 20


@pytest.mark.parametrize(("noisy", "gambles"), [(True, False), (False, True)])
def test_noise_that_depends_on_the_action_is_avoided(noisy, gambles):
    """Action 1 pays 0.1 more, but throws the state about, which costs its square."""

    def step(x, a, shocks):
        after = 0 * x if shocks is None else a[:, 1:] * shocks
        return 0.1 * a[:, 1] - x[:, 0].square(), after, torch.ones(len(x))

    assert solved(step, ActionSpec((2,)), 1, 30, noisy=noisy)(torch.zeros(1, 1))[0, 1] == gambles


def test_dials_that_do_one_job_do_not_overshoot():
    def step(x, a, shocks):
        return -(a.sum(1) - 0.6).square(), x, torch.zeros(len(x))

    assert solved(step, ActionSpec((), continuous_dims=3), 1, 0)(torch.zeros(1, 1)).sum() == pytest.approx(
        0.6, abs=1e-4
    )


@pytest.mark.parametrize("wild", [torch.nan, torch.inf, 1e38])
def test_a_model_that_diverges_gives_a_proper_action(wild):
    def step(x, a, shocks):
        broken = a[:, 2] != 0
        return torch.where(broken, wild * a[:, 2], x[:, 0]), x * 1e9 + wild * a[:, 2:], torch.where(broken, wild, 1.0)

    moves = solved(step, ActionSpec((2,), continuous_dims=2), 2, 4)(normal(np.random.default_rng(0), 50, 2))
    assert (moves[:, :2].sum(1) == 1).all()
    assert (moves.abs() <= 1).all()
