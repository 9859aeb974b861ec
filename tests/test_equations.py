"""Each equation against numbers worked by hand."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from neural_voql.agents.voql import equations as eq
from neural_voql.agents.voql.values import as_fits, with_bonuses
from neural_voql.planning.returns import lambda_returns
from neural_voql.regression.noise import noise_level, noise_variance


def test_three_estimates_and_their_clipping():
    fit, b1, b2 = tensor([0.2, 0.9]), tensor([0.1, 0.3]), tensor([0.5, 0.6])
    assert_close(eq.optimistic(fit, b1, ceiling=1), tensor([0.3, 1.0]))
    assert_close(eq.overly_optimistic(fit, b1, b2, ceiling=1), tensor([0.9, 2.0]))
    assert_close(eq.overly_pessimistic(fit, b2, floor=0), tensor([0.0, 0.3]))


def test_each_fit_is_the_mean_plus_a_difference_in_units_of_the_bonus():
    fits = as_fits(tensor([[5.0, 0.5, 1.5, -1, 9, 9, 9]]), bonus_size=2)
    assert fits.tolist() == [[5, 6, 8, 3]]
    assert with_bonuses(fits, tensor([0.5]), tensor([0.75]), -99, 99).tolist() == [[5, 6.5, 9.75, 2.25]]


def test_the_pessimistic_fit_is_never_above_the_mean():
    assert as_fits(tensor([[5.0, 0, 0, 1, 0, 0, 0]]), bonus_size=2).tolist() == [[5, 5, 5, 5]]


def test_a_target_looks_less_far_past_a_worse_action():
    assert_close(eq.greediness(tensor([0.0, 0, 6])), tensor([1, 1, math.exp(-1)]))
    assert eq.greediness(torch.zeros(2)).tolist() == [1, 1]


def test_variance_bound():
    found = eq.variance_bound(tensor([0.5, 3.99]), tensor([0.5, 0.5]), hidden=0.125, largest=4)
    assert_close(found, tensor([0.5625, 4.0]))


@pytest.mark.parametrize(
    ("variance", "gap", "b1", "expected"), [(25, 1, 1, 5), (1, 1, 1, 2), (1, 72, 1, 6), (1, 1, 4.5, 3)]
)
def test_each_term_of_sigma_bar_can_decide(variance, gap, b1, expected):
    assert eq.sigma_bar(
        *tensor([variance, gap, b1], dtype=torch.float32), alpha=2, per_gap=0.5, per_width=2
    ) == pytest.approx(expected)


def test_weight_is_the_inverse_variance_up_to_one():
    assert_close(eq.weight(tensor([0.0, 2, 4, 20]), alpha=2), tensor([1, 1, 0.25, 0.01]))


def test_switching_needs_a_gap_over_the_threshold():
    assert [eq.switches(1.0, f2, threshold=0.5) for f2 in (1.25, 1.5, 1.75)] == [False, False, True]


def test_noise_level_and_its_inverse():
    level = noise_level(tensor([0.0, -6.0]), alpha=2)
    assert_close(level, tensor([0, math.log(10)]))
    assert_close(noise_variance(level, alpha=2), tensor([0.0, 36.0]))


def test_one_surprise_is_not_noise():
    steady, rare = torch.full((100,), 10.0), tensor([100.0] + [0.0] * 99)  # The same mean square.
    assert noise_variance(noise_level(steady, 1).mean(), 1) == pytest.approx(100, rel=1e-4)
    assert noise_variance(noise_level(rare, 1).mean(), 1) < 0.1


def test_trusted_reward():
    assert_close(eq.reward_trust(tensor([1.0, 16]), alpha=2), tensor([1, 1 / 16]))
    assert_close(eq.trusted_reward(tensor([30.0, 30]), tensor([-2.0, -2]), tensor([1, 0.25])), tensor([30.0, 6]))


@pytest.mark.parametrize(
    ("traces", "expected"),
    [
        ([0, 0, 0], [6, 12, 3]),
        ([1, 1, 1], [3.125, 4, 3]),  # 2 + ½(3 + 1) = 4, and 1 + ½(4 + ¼) = 3.125
        ([0, 0.5, 0], [6.5625, 12, 3]),  # 1 + ½(½ · 10 + ½(12 + ¼))
    ],
)
def test_lambda_returns(traces, expected):
    rewards, discounts, values = tensor([1.0, 2, 3]), tensor([0.5, 0.5, 0]), tensor([10.0, 20, 30])
    returns = lambda_returns(rewards, discounts, values, tensor([9, 0.25, 1]), tensor(traces, dtype=torch.float32))
    assert returns.tolist() == expected


def test_a_termination_forgoes_the_usual_reward_for_a_horizon():
    assert eq.reward_excess(3, False, usual=1, horizon=10) == 2
    assert eq.reward_excess(3, True, usual=1, horizon=10) == -7
    assert eq.reward_excess(-1, True, usual=-1, horizon=10) == 9


@pytest.mark.parametrize(("change", "expected"), [(0, 1), (2, 0.75), (8, 0), (16, 0)])
def test_persistence_is_the_autocorrelation_down_to_zero(change, expected):
    """The mean square of a change is 2 · variance · (1 − ρ)."""
    assert eq.persistence(change, variance=4) == expected


def test_the_radius_grows_with_the_logarithm_of_the_visits():
    assert [eq.radius_growth(visits) for visits in (1, math.e**2, math.e**6)] == pytest.approx([1, 1, 3])


def test_gains_count_as_noise_only_as_far_as_losses_match_them():
    """The residuals 3 and −1 have the levels ln 10 and ln 2."""
    gain, loss = math.log(10), math.log(2)
    assert eq.matched_noise(torch.tensor([3.0, -3]), 1).tolist() == pytest.approx([gain, gain])
    assert eq.matched_noise(torch.tensor([3.0, 3, -1]), 1).tolist() == pytest.approx([loss / 2, loss / 2, loss])
    assert eq.matched_noise(torch.tensor([-3.0, 1]), 1).tolist() == pytest.approx([gain, loss])


def test_the_margin_is_in_deviations_of_the_residual():
    assert float(eq.margin(tensor(10.0).log(), 2, 0.5)) == pytest.approx(0.5 * 2 * 3)
