"""The solvers alone, on models whose best policies are known."""

import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from neural_voql.planning import ActorCritic, FiniteModel, Steps, value_iteration
from neural_voql.spaces import ActionSpec
from neural_voql.state import normal

DIAL, SWITCH = ActionSpec((), continuous_dims=1), ActionSpec((2,))


def solved(models, action_spec, size, rounds, discount=0.9, **options):
    rng = np.random.default_rng(0)
    solver = ActorCritic(size, action_spec, len(models), discount, rng)
    solver.solve(models, normal(rng, 500, size), rounds, **options)
    return solver


def greedy(solver, states, model=0):
    """The best actions at the states, and their values."""
    candidates, values = solver.scored(states, None, explores=False)
    actions = [candidates.best(row, own.numpy()) for row, own in enumerate(values[:, :, model])]
    return tensor(actions), values[:, :, model].amax((1, 2))


def test_value_iteration_by_hand():
    """State 0 can end with 1, or go on to state 1 half of the time. State 1 pays 2 for ever, and has one action."""
    model = FiniteModel(np.array([[1, 0], [2, -np.inf]]), np.array([1, 2]), np.array([1, 1]), np.array([0.5, 1]))
    assert value_iteration(model, 0.75) == pytest.approx(np.array([[1, 3], [8, -np.inf]]), rel=1e-4)


def test_it_finds_the_linear_quadratic_regulator():
    def step(x, a, shocks):
        return -(x.square() + a.square()).sum(1), x + a / 2, torch.ones(len(x))

    cost = 0.0
    for _ in range(200):  # Riccati's equation, for V(x) = −cost · x².
        gain = 0.9 * cost / 2 / (1 + 0.9 * cost / 4)
        cost = 1 + gain**2 + 0.9 * cost * (1 - gain / 2) ** 2
    x = torch.linspace(-1, 1, 9)[:, None]
    actions, values = greedy(solved([step], DIAL, 1, 100), x)
    assert_close(actions, -gain * x, atol=0.12, rtol=0)
    assert_close(values - values[4], -cost * x[:, 0].square(), atol=0.2, rtol=0)  # Exploring costs all states alike.


def test_each_model_gets_its_own_peak_however_sharp():
    def peak_at(best):
        return lambda x, a, shocks: (-(a[:, 0] - best).abs().sqrt(), x, torch.zeros(len(x)))

    solver = solved([peak_at(-0.6), peak_at(0.8)], DIAL, 1, 40)
    assert [greedy(solver, torch.zeros(1, 1), k)[0].item() for k in (0, 1)] == pytest.approx([-0.6, 0.8], abs=0.06)


@pytest.mark.parametrize(("rounds", "goes_far"), [(80, True), (0, False)])
def test_a_prize_sixty_steps_away_needs_no_horizon(rounds, goes_far):
    """Each step to the right costs 0.01, and the left is free. The end at 1.5 pays 10."""

    def step(x, a, shocks):
        after = (x + 0.05 * (a[:, 1:] - a[:, :1])).clamp(min=-2)
        return 10 * (after[:, 0] > 1.5) - 0.01 * a[:, 1], after, (after[:, 0] <= 1.5).float()

    solver = solved([step], SWITCH, 1, rounds, discount=0.99)
    assert greedy(solver, torch.linspace(-1.5, 1, 20)[:, None])[0].flatten().tolist() == [goes_far] * 20


@pytest.mark.parametrize(("noisy", "gambles"), [(True, False), (False, True)])
def test_noise_that_depends_on_the_action_is_avoided(noisy, gambles):
    """Action 1 pays 0.1 more, but throws the state about, which costs its square."""

    def step(x, a, shocks):
        after = noisy * a[:, 1:] * shocks
        return 0.1 * a[:, 1] - x[:, 0].square(), after, torch.ones(len(x))

    assert greedy(solved([step], SWITCH, 1, 30), torch.zeros(1, 1))[0] == gambles


def test_dials_that_do_one_job_do_not_overshoot():
    def step(x, a, shocks):
        return -(a.sum(1) - 0.6).square(), x, torch.zeros(len(x))

    actions, _ = greedy(solved([step], ActionSpec((), continuous_dims=3), 1, 30), torch.zeros(1, 1))
    assert actions.sum() == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(("masks", "value"), [(True, 0), (False, 2)])
def test_a_forbidden_choice_is_not_imagined(masks, value):
    def step(x, a, shocks):
        return a[:, 1], x, torch.ones(len(x))

    def forbids(states):
        return np.tile([False, masks], (len(states), 1))

    solver = solved([step], SWITCH, 1, 30, discount=0.5, forbids=forbids)
    assert solver.scored(torch.zeros(1, 1), forbids([0]), False)[1].max() == pytest.approx(value, abs=0.1)


def test_real_steps_correct_the_first_model_alone():
    def step(x, a, shocks):
        return 0.1 * a[:, 0], x, torch.zeros(len(x))

    x, ones = normal(np.random.default_rng(1), 200, 1), torch.ones(200)
    solver = solved([step, step], SWITCH, 1, 40, real=Steps(x, ones[:, None], 5 * ones, x, 0 * ones))
    assert [greedy(solver, torch.zeros(1, 1), k)[0].item() for k in (0, 1)] == [1, 0]


@pytest.mark.parametrize("wild", [torch.nan, torch.inf, 1e38])
def test_steps_that_diverge_reach_neither_the_critic_nor_the_action(wild):
    """Each step pays 1, but the model breaks down on a third of them, in each of its three outputs in turn."""

    def step(x, a, shocks):
        broken = (shocks[:, 0] * 1000).long() % 9
        rewards, continues = (torch.where(broken == k, wild, 1.0) for k in (0, 1))
        return rewards, torch.where(broken[:, None] == 2, wild, x), continues

    actions, values = greedy(solved([step], ActionSpec((2,), 2), 2, 25, discount=0.5), torch.zeros(1, 2))
    assert values.item() == pytest.approx(2, abs=0.1)
    assert (actions.abs() <= 1).all()
