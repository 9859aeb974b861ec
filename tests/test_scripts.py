"""The benchmarks' own measures."""

import math

import gymnasium as gym
import numpy as np
import pytest
from blackjack import expected_return
from dives import Dives, exact_return
from harness import median
from ours import UnevenNoise
from referee import Goal, Referee


def test_a_failed_seed_counts_as_infinite():
    assert median([{"steps": 1}, {"steps": 3}, {"steps": None}], "steps") == 3
    assert median([{"steps": 1}, {"steps": None}], "steps") == math.inf


def test_the_referee_takes_the_first_interval_that_reaches_the_target():
    def balance(observation, info):
        return int(observation @ [0.1, 0.5, 10, 2] > 0)

    referee = Referee(gym.make("CartPole-v1"), Goal(475, 1000), seed=0, budget=5000)
    assert not referee(1000, lambda: lambda *_: 0)
    assert referee(2000, lambda: balance)
    assert referee.result["steps"] == 2000


@pytest.mark.parametrize("stochastic", [False, True])
def test_exact_return(stochastic):
    sea = Dives(5, stochastic, seed=1).unwrapped

    def best(observation, info):
        row, column = np.argwhere(observation)[0]
        return sea.right[row, column] ^ (row != column)

    assert exact_return(sea, best) == pytest.approx(sea.optimal_return)
    assert exact_return(sea, lambda *seen: 1 - best(*seen)) < 0


def test_blackjacks_exact_return_matches_play():
    def hits(observation):
        return int(observation[0] < 17)

    env, total = gym.make("Blackjack-v1").unwrapped, 0
    env.reset(seed=0)
    for _ in range(20_000):
        observation, ended = env.reset()[0], False
        while not ended:
            observation, reward, ended, *_ = env.step(hits(observation))
        total += reward
    assert expected_return(hits) == pytest.approx(total / 20_000, abs=0.015)
    assert expected_return(lambda observation: 1) == pytest.approx(-1)


def test_uneven_noise_touches_a_fifth_and_has_no_bias():
    """On average over the bands' seeds: one seed's bands can hold much more or less of the states that are visited."""
    rng, noise = np.random.default_rng(0), []
    for seed in range(300):
        env = UnevenNoise(gym.make("Acrobot-v1"), seed)
        env.reset(seed=seed)
        noise += [env.step(int(rng.integers(3)))[1] + 1 for _ in range(20)]
    touched = np.array(noise)[np.nonzero(noise)]
    assert len(touched) / len(noise) == pytest.approx(0.2, abs=0.03)
    assert (touched.mean(), touched.std()) == pytest.approx((0, 30), abs=3)
