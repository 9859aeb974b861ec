"""Every recorded return is that of the environment that the user handed over."""

import json
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from optional import needs_modules
from simulators import Device, Shared, Walk
from toys import PROGRAM, QUICK, same_state

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs.tables import EPISODES, PROGRESS, Result

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def _unopened(monkeypatch):
    for kind in (Walk, Shared, Device):
        monkeypatch.setattr(kind, "opened", 0)


def train(env, steps=45, **options):
    agent = nv.VOQL(env, **QUICK)
    nv.train(agent, env, steps, "run", **{"eval_every": 15, "animate": False} | options)
    return agent


def evaluations():
    return {mark.step: mark.mean for mark in PROGRESS.read(Path("run")) if mark.mean is not None}


@pytest.mark.parametrize(
    ("name", "steps"), [("Walk", [15, 30, 45]), ("Remade", [20, 30, 45]), ("Device", [20, 30, 45])]
)
def test_a_changed_environment_is_the_one_evaluated(name, steps):
    env = gym.make(f"{name}-v0")
    env.unwrapped.pay = 3.0
    train(env)
    assert evaluations() == dict.fromkeys(steps, 30)
    assert Result.read(Path("run")).best_return == 30


def test_a_change_during_training_reaches_the_evaluations_and_the_target():
    env = Walk()
    assert train(env, 100, target=20, callbacks=lambda now: setattr(env, "pay", 1 + (now.steps > 20))).steps == 30


def test_a_function_that_reads_the_original_is_not_copied():
    inner = Walk()
    train(gym.wrappers.TransformReward(inner, lambda reward: inner.time))
    assert set(evaluations().values()) == {55}


def test_the_users_own_records_hold_only_training():
    env = gym.wrappers.RecordEpisodeStatistics(Device())
    train(env)
    assert env.episode_count == 4 and evaluations()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_changed_vector_is_the_one_evaluated_and_learns_the_same(mode):
    agents = []
    for options in ({"out": "run", "eval_every": 26, "eval_episodes": 3}, {}):
        env = gym.make_vec("Walk-v0", 2, mode)
        env.set_attr("pay", 3.0)
        agents.append(nv.VOQL(env, **QUICK))
        nv.train(agents[-1], env, 78, **options)
        env.close()
    assert evaluations() == {26: 30, 52: 30, 78: 30}
    assert same_state(*(agent.state_dict() for agent in agents))
    assert main(["eval", "run"]) == 2


class Drifting(Walk):
    def seen(self):
        return np.float32([self.time, self.episodes])


@pytest.mark.parametrize(
    "make",
    [Drifting, pytest.param(lambda: gym.make("LunarLander-v3", max_episode_steps=12), marks=needs_modules("Box2D"))],
)
def test_evaluating_does_not_change_what_is_learned(make):
    unwatched = nv.VOQL(make(), **QUICK)
    nv.train(unwatched, make(), 100)
    assert same_state(train(make(), 100, eval_episodes=1).state_dict(), unwatched.state_dict())


@pytest.mark.parametrize("kind", [Shared, Device])
@pytest.mark.parametrize("episodes", ["auto", "0"])
def test_the_one_copy_is_enough(kind, episodes, capsys):
    line = f"train {kind.__name__}-v0 --steps 65 --eval-every 15 --out run --eval-episodes {episodes}"
    assert main(line.split()) == 0
    assert [episode.length for episode in EPISODES.read(Path("run"))] == [10] * 6
    assert evaluations() == ({} if episodes == "0" else dict.fromkeys([20, 30, 50, 60, 65], 10))
    assert ("10 ± 0 over 20 episodes (mean ± standard deviation)" in capsys.readouterr().out) == (episodes == "auto")
    assert kind.opened == 1


def test_with_evaluation_off_only_training_is_played():
    env = gym.make("Walk-v0")
    train(env, eval_episodes=0)
    assert (Walk.opened, env.unwrapped.episodes) == (1, 5)


def test_the_open_episode_outlasts_the_last_evaluation_on_the_one_copy(recwarn):
    assert main(["train", "Device-v0", "--steps", "25", "--out", "run"]) == 0
    Device.opened = 0
    assert main(["resume", "run", "--steps", "40"]) == 0
    assert [episode.step for episode in EPISODES.read(Path("run"))] == [10, 20, 30, 40]
    assert not recwarn


def test_cheap_evaluations_have_more_episodes():
    for every, expected in ((10, 5), (60, 12), (200, 20)):
        seen = []
        nv.train(nv.VOQL(Walk(), warmup=999), Walk(), every + 1, callbacks=seen.append, eval_every=every)
        assert [len(now.evaluation.returns) for now in seen if now.evaluation] == [expected, 20]


def flip_force(env):
    env.unwrapped.force_mag = -10


def replace_physics(env):
    env.unwrapped.__class__ = type(
        "Moon", (type(env.unwrapped),), {"step": lambda *_: (np.ones(4), 1, False, False, {})}
    )


@pytest.mark.parametrize(
    ("change", "cause"), [(flip_force, "another force_mag"), (replace_physics, "answered the same")]
)
def test_the_commands_refuse_an_unchanged_stand_in(change, cause, capsys):
    env = gym.make("CartPole-v1", max_episode_steps=20)
    change(env)
    train(env, eval_episodes=0)
    for line in ("eval run", "eval run --env-arg max_episode_steps=5", "resume run --steps 50", "watch run --gif"):
        assert main(line.split()) == 2
        assert cause in capsys.readouterr().err
    Path("run/environment.json").unlink()
    assert main(["eval", "run"]) == 0


@pytest.mark.parametrize(
    "name",
    ["CartPole-v1", "Taxi-v4", "Walk-v0", "Shared-v0", pytest.param("LunarLander-v3", marks=needs_modules("Box2D"))],
)
def test_an_environment_that_was_only_used_comes_back(name):
    env = gym.make(name)
    nv.evaluate(nv.VOQL(env), env, 2)
    train(env, eval_episodes=0)
    assert main(["eval", "run", "--episodes", "1"]) == 0


def test_arguments_and_a_modules_id_come_back_in_another_process(here):
    train(gym.make("Maze-v0", goal=(1, 1), prices={1: 2.0}, x=None), eval_episodes=0)
    printed = subprocess.check_output([PROGRAM, "eval", here / "run", "--json"], cwd=Path(__file__).parent)
    assert json.loads(printed)["mean"] == 10


def test_an_argument_that_no_file_can_hold_is_named(capsys):
    train(gym.make("Walk-v0", table=np.eye(2)))
    assert set(evaluations().values()) == {10}
    assert main(["eval", "run"]) == 2
    assert "its argument table is a ndarray" in capsys.readouterr().err
    with pytest.raises(nv.UsageError, match="the argument table"):
        nv.sweep("Walk-v0", "many", env_arg={"table": np.eye(2)})
