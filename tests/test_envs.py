"""Our environments against values worked by hand. scripts/exploration.py also compares them with bsuite's."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import neural_voql  # noqa: F401 (registers the environments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["DeepSea", "DeepSeaStochastic", "CartpoleSwingup"])
def test_passes_the_checker_and_draws_its_state(name):
    env = gym.make(f"neural_voql/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=0)
    first = env.render()
    for _ in range(9):
        env.step(0)
    assert (env.render() != first).any()
    with pytest.raises(ValueError, match="action 7"):
        env.step(7)


def dive(env, seed, mistake_at=None):
    sea, total = env.unwrapped, 0.0
    env.reset(seed=seed)
    for row in range(sea.size):
        right = sea.row == sea.column and row != mistake_at
        observation, reward, terminated, _, info = env.step(int(sea.right[sea.row, sea.column] ^ (not right)))
        total += reward
        assert terminated == (row == sea.size - 1) == (not observation.any())
    return total, info["strayed"]


def test_deep_sea_pays_only_for_the_whole_dive():
    env = gym.make("neural_voql/DeepSea-v0", size=10)
    assert dive(env, 0) == (pytest.approx(0.99), False)
    assert dive(env, 0, mistake_at=9) == (pytest.approx(-0.009), True)
    assert dive(env, 0, mistake_at=0) == (0, True)
    assert env.unwrapped.optimal_return == pytest.approx(0.99)


def test_stochastic_deep_sea_knows_its_optimum():
    env = gym.make("neural_voql/DeepSeaStochastic-v0", size=4)
    returns, strayed = zip(*(dive(env, seed) for seed in range(5000)), strict=True)
    assert env.unwrapped.optimal_return == pytest.approx(27 / 64 - 0.0025 * (1 + 3 / 4 + 9 / 16 + 27 / 64))
    assert np.mean(returns) == pytest.approx(env.unwrapped.optimal_return, abs=0.05)
    assert np.std(returns) > 0.8
    assert not any(strayed)


@pytest.mark.parametrize(
    ("state", "action", "reward"),
    [({}, 1, 1), ({}, 2, 0.9), ({"x": 0.6}, 1, 0), ({"angle": 1.1}, 0, -0.1), ({"spin": 1.5}, 1, 0)],
)
def test_swingup_rewards(state, action, reward):
    env = gym.make("neural_voql/CartpoleSwingup-v0", height=10).unwrapped
    vars(env).update(state)
    assert env.step(action)[1] == pytest.approx(reward)


def test_swingup_dynamics_and_length():
    env = gym.make("neural_voql/CartpoleSwingup-v0").unwrapped
    env.step(2)  # From upright rest: spin' = −(10/1.1) / (2/3 − 1/22) = −600/41, and speed' = 400/41.
    assert (env.spin, env.speed) == pytest.approx((-6 / 41, 4 / 41))
    env.reset(seed=0)
    outcomes = [env.step(1) for _ in range(1001)]
    assert [outcome[2] for outcome in outcomes] == [False] * 1000 + [True]
    assert sum(outcome[1] for outcome in outcomes) == 0
