"""The hunting game."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import FLAGS, QUICK

import neural_voql as nv
from neural_voql.cli import main


def game(**arguments):
    return gym.make("neural_voql/HuntingGame-v0", **arguments)


def played(env, choose, episodes):
    """Each step's reward and regret, by episode."""
    rows = []
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        for _ in range(env.unwrapped.rules.steps):
            observation, reward, terminated, truncated, info = env.step(choose(observation))
            rows.append((reward, info["regret"]))
        assert truncated and not terminated
    return np.reshape(rows, (episodes, -1, 2))


@pytest.mark.filterwarnings("ignore:.*infinity", "error")
def test_passes_the_checker_and_draws_the_chase():
    env = game(render_mode="rgb_array", state_growth="sqrt")
    with pytest.warns(match="infinity"):  # The state is unbounded on purpose.
        check_env(env.unwrapped)
    env.reset(seed=0)
    first = env.render()
    env.step(1)
    assert (env.render() != first).any()


@pytest.mark.parametrize("arguments", [{}, {"interval": 1.0, "reward_growth": lambda time: 50}, {"tails": "heavy"}])
def test_rewards_lie_above_0_and_at_most_1(arguments):
    def chase(target):
        return 0 if abs(target).max() < 0.3 else 1 + int(np.argmax([*target, *-target]))

    rewards = np.concatenate([played(game(**arguments), choose, 30)[..., 0] for choose in (chase, lambda _: 0)])
    assert 0 < rewards.min() < rewards.max() / 10 and rewards.max() <= 1


def test_return_and_regret_add_up_to_the_reference():
    env, rng = game(), np.random.default_rng(0)
    reference, totals = env.unwrapped.reference(), played(env, lambda _: int(rng.integers(5)), 300).sum(1)
    assert reference.error < 0.01 * reference.value
    assert totals[:, 0].mean() < reference.value / 3
    assert totals.sum(1).mean() == pytest.approx(reference.value, abs=0.1)


def test_heavy_tails_have_the_same_variance_and_more_surprises():
    rng = np.random.default_rng(0)
    light, heavy = (game(tails=tails).unwrapped.rules.shocks(rng, 400_000) for tails in ("gaussian", "heavy"))
    assert heavy.std() == pytest.approx(light.std(), rel=0.1)
    assert (abs(heavy) > 5 * light.std()).sum() > 100 * max((abs(light) > 5 * light.std()).sum(), 1)


@pytest.mark.parametrize(
    ("growth", "factor"),
    [("constant", 1), ("log", 1 + math.log(4)), ("sqrt", 2), ("linear", 4), (lambda t: t + 1, 301)],
)
def test_growth_bounds_the_mean_state(growth, factor):
    env = game(state_growth=growth, noise=0)
    env.reset(seed=0, options={"total_time": 300})
    assert env.unwrapped.bounds(300) == pytest.approx((2 * factor, 0.5))
    assert max(np.linalg.norm(env.step(1)[0]) for _ in range(20)) == pytest.approx(2 * factor, rel=1e-5)


@pytest.mark.parametrize("growth", [lambda t: math.exp(t * 100), lambda t: math.nan if t else 1, lambda t: 1 - t])
def test_a_broken_growth_is_named(growth):
    env = game(state_growth=growth)
    with pytest.raises(nv.UsageError, match=r"state_growth .* at the time 10"):
        nv.train(nv.VOQL(env), env, 30)


def test_growth_goes_on_in_training_resuming_and_evaluation(here):
    line = f"train neural_voql/HuntingGame-v0 --env-arg state_growth=linear {FLAGS}"
    for command in (f"{line} --steps 300 --out whole", f"{line} --steps 130 --out parts", "resume parts --steps 300"):
        assert main(command.split()) == 0
    assert Path("whole/episodes.csv").read_text() == Path("parts/episodes.csv").read_text()
    agent, env = nv.load("parts"), game(state_growth="linear")
    assert agent.total_time == 150
    nv.evaluate(agent, env, 3)
    assert (env.unwrapped.radius, agent.total_time) == (5, 150)


def test_deciding_more_often_shrinks_each_jump():
    slow, fast = (game(interval=interval).unwrapped.rules for interval in (1.0, 0.25))
    jumps = [np.linalg.norm(rules.means(np.array([[0.3, 0.1]]), 9) - [0.3, 0.1]) for rules in (slow, fast)]
    assert (fast.steps / slow.steps, jumps[0] / jumps[1]) == pytest.approx((4, 4))


def test_the_game_is_learned_and_leaving_alone_loses():
    env = game()
    agent = nv.VOQL(env, warmup=QUICK["warmup"])
    nv.train(agent, env, 1000)
    assert nv.evaluate(agent, env).mean > 0.8 * env.unwrapped.reference().value
    assert played(env, lambda _: 0, 20)[..., 0].sum(1).mean() < 0.3 * env.unwrapped.reference().value
