import re

import gymnasium as gym
import numpy as np
import pytest
from ailments import Cue, Grid, Lock, Patience, Signs
from PIL import Image
from toys import QUICK, Drip, write_run

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.trend import Trend


class Drifting(Drip):
    """Each step shows a place further out than any before, and pays `rise` more than the last."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, rise):
        super().__init__(terminates=True, repeats=False)
        self.rise, self.time = rise, 0

    def draw(self):
        return np.float32([self.time])

    def step(self, action):
        self.time += 1
        return self.draw(), 1 + self.rise * self.time, True, False, {}


@pytest.mark.parametrize(
    ("env", "novelty", "verdict"),
    [(Drip(True, repeats=False), False, "Unlikely"), (Drifting(0), True, "Possibly"), (Drifting(0.01), True, "Likely")],
)
def test_known_answers(tmp_path, env, novelty, verdict):
    nv.train(nv.VOQL(env, **QUICK), env, 600, tmp_path, eval_episodes=0)
    found = nv.diagnose(tmp_path)
    assert (found.novelty_arrives, found.verdict.partition(":")[0]) == (novelty, verdict)
    assert 0 < found.width < 1 < found.eluder


@pytest.mark.parametrize(
    "line",
    [
        "Pendulum-v1 --effort 0.05",
        "FrozenLake-v1 --agent psrl",
        "Taxi-v4 --warmup 64",
        "CartPole-v1 --warmup 64 --network mcnn --history 2",
        "neural_voql/RiverSwim-v0 --horizon 8",
        "CartPole-v1",
    ],
)
def test_every_agent_is_diagnosed(here, capsys, line):
    assert main(f"train {line} --steps 120 --eval-episodes 0 --out run".split()) == 0
    capsys.readouterr()
    assert main(["diagnose", "run"]) == 0
    printed = capsys.readouterr().out
    assert "Too few steps" in printed or "No reward" in printed or "has learned" in printed
    assert "nan" not in printed and "at least" in printed
    assert Image.open("run/diagnosis.png").width > 1000


def diagnosed(folder, env, steps, **settings):
    agent = nv.VOQL(env, **QUICK | settings)
    nv.train(agent, env, steps, folder, eval_episodes=4, eval_every=steps // 8, animate=False)
    return nv.diagnose(folder)


def pushing():
    """Its flag is out of reach in 30 steps, so all that it pays is the cost of a push."""
    return gym.make("MountainCarContinuous-v0", max_episode_steps=30)


@pytest.mark.parametrize(
    ("env", "steps", "settings", "name", "words"),
    [
        (Cue(), 960, {"warmup": 900}, "hidden state", 'history=4 .* network="gru"'),
        (Lock(), 320, {}, "no reward", "has been 0.* optimism=3"),
        (pushing(), 240, {"bonus": "none"}, "no reward", "avoid costs.* the default bonus"),
        (Lock(cost=0.01), 600, {"warmup": 700}, "no reward", "avoid costs"),
        (Signs(5), 560, {}, "noise", "9\\d% of the rewards.* eval_episodes"),
        (Patience(), 480, {"discount": 0.3}, "horizon", "too short.* discount=0.92"),
        (gym.make("Pendulum-v1", max_episode_steps=20), 160, {"warmup": 200}, "too few steps", "--steps 640"),
    ],
    ids=["hidden state", "no reward", "only costs", "costs by state", "noise", "short horizon", "too few steps"],
)
def test_each_ailment_is_named_alone_with_its_option(tmp_path, env, steps, settings, name, words):
    found = diagnosed(tmp_path, env, steps, **settings)
    assert {name} <= {finding.name for finding in found.findings} <= {name, "too few steps"}
    assert re.search(words, str(found))


@pytest.mark.parametrize(("discount", "blamed"), [(0.999, True), (0.5, False)])
def test_a_horizon_far_longer_than_the_state_lasts(tmp_path, discount, blamed):
    found = diagnosed(tmp_path, Signs(0), 1200, discount=discount, warmup=1300)
    assert ("too far" in str(found)) == blamed


@pytest.mark.parametrize(("env", "steps"), [(Grid(), 1600), (Patience(), 480)], ids=["grid", "patience"])
def test_a_healthy_run_has_no_finding(tmp_path, env, steps):
    found = diagnosed(tmp_path, env, steps, network="table", discount=0.95, updates=5, batch_size=128)
    assert found.findings == [] and found.summary.startswith("It has learned")
    assert "No fault was found" in str(found) and "growing" not in str(found)


@pytest.mark.parametrize(
    ("returns", "change"),
    [
        ([0, 1, 2, 3, 4, 5, 6, 7], 2),
        ([0, 9, 9, 9, 9, 9, 9, 9], 0),
        ([0, 9, 1, 8, 0, 7, 2, 9], 0),
        ([0, 90, 99, 99, 99, 99, 100, 100], 0),
        ([9] * 12 + [0] * 4, -9),
    ],
)
def test_a_trend_is_told_from_chance(tmp_path, returns, change):
    write_run(tmp_path / "run", returns)
    assert Trend.of(tmp_path / "run", 10_000).change == change


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Pendulum-v1", "CartPole-v1"])
def test_the_values_drawn_are_those_of_q_values(name):
    env, steps = gym.make(name), []
    agent, (seen, _) = nv.VOQL(env, **QUICK), env.reset(seed=0)
    for _ in range(100):
        steps.append((seen, agent.act(seen)))
        agent.observe(*(outcome := env.step(steps[-1][1])))
        seen = env.reset()[0] if outcome[2] else outcome[0]
    wanted = [agent.q_values(seen, actions=[action]).mean[0] for seen, action in steps]
    assert agent.values_along(agent.trajectory(100)) == pytest.approx(wanted, abs=1e-3)


def test_a_run_that_has_barely_begun(tmp_path):
    env = gym.make("CartPole-v1")
    nv.train(nv.VOQL(env), env, 3, tmp_path, eval_episodes=0)
    with pytest.raises(nv.UsageError, match="only 3 steps"):
        nv.diagnose(tmp_path)
