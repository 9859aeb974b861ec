"""Several environments at once."""

import itertools
import os
import signal
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from optional import needs_modules
from toys import FLAGS, PROGRAM, QUICK, Sign, Tiller, agents, quick, same_run, same_state

import neural_voql as nv
from neural_voql.cli import main


class Counting(gym.Env):
    """Shows its episode's name and step, for 1 to 5 steps. The mask leaves one action, and only that is accepted."""

    observation_space, action_space = gym.spaces.Box(0, 9, (2,)), gym.spaces.Discrete(2)

    def seen(self):
        return np.float32([self.name, self.time]), {"action_mask": np.int8([self.time % 2, 1 - self.time % 2])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name, self.time, self.length = self.np_random.random(), 0, self.np_random.integers(1, 6)
        return self.seen()

    def step(self, action):
        assert action != self.time % 2 and self.time < self.length
        self.time += 1
        observation, info = self.seen()
        return observation, float(self.time), self.time == self.length == 3, self.time == self.length, info


VECTORS = {
    "sync": lambda **mode: SyncVectorEnv([Counting] * 3, copy=False, **mode),
    "async": lambda **mode: AsyncVectorEnv([Counting] * 3, **mode),
    "async, unshared": lambda **mode: AsyncVectorEnv([Counting] * 3, shared_memory=False, **mode),
    "wrapped": lambda **mode: RecordEpisodeStatistics(SyncVectorEnv([Counting] * 3, **mode)),
}
UNSAFE = ("async, unshared", AutoresetMode.NEXT_STEP)


def test_a_vector_that_hides_its_resets_is_refused():
    env = VECTORS[UNSAFE[0]](autoreset_mode=UNSAFE[1])
    with pytest.raises(nv.UsageError, match="DISABLED"):
        nv.train(nv.VOQL(env), env, 10)
    env.close()


@pytest.mark.parametrize(
    ("kind", "mode"), [case for case in itertools.product(VECTORS, AutoresetMode) if case != UNSAFE]
)
def test_only_real_transitions_are_stored(kind, mode):
    env = VECTORS[kind](autoreset_mode=mode)
    agent = nv.VOQL(env, **QUICK, capacity=256)
    episodes = nv.train(agent, env, 400) + nv.train(agent, env, 50)
    env.close()
    assert 450 <= agent.steps < 456
    assert all(episode.total_reward == sum(range(episode.length + 1)) for episode in episodes)
    batch = agent.learner.replay.segments(np.random.default_rng(0), length=8, count=200, newest=8)
    here, after = (batch.points.raw[slots] for slots in (batch.here, batch.after))
    assert (after - here == [0, 1]).all() and (batch.rewards.numpy() == after[..., 1]).all()
    assert (after[~batch.continues, 1] == 3).all()
    follows = batch.follows.numpy()[1:]
    assert (here[1:] == after[:-1])[follows].all()
    assert follows.sum() > 0.9 * (here[1:, :, 1] > 0).sum()


@pytest.mark.parametrize("count", [1, 6, 80])
def test_any_number_of_lanes_gets_as_many_fits_for_its_steps(count):
    """Three rounds for every 30 steps."""
    env = SyncVectorEnv([Sign] * count)
    agent, fits = nv.VOQL(env, warmup=80, updates=1, refit_every=30), []
    for _ in range(2):
        nv.train(agent, env, 240)
        fits.append(agent.learner.q.oracle.network.fits)
    assert fits[1] - fits[0] == 24


def test_fitting_runs_beside_the_workers_and_changes_nothing_by_that(monkeypatch):
    envs = [VECTORS[kind]() for kind in ("sync", "async")]
    learners, pending = [nv.VOQL(env, **QUICK) for env in envs], []
    refit = learners[1].learner.refit
    monkeypatch.setattr(learners[1].learner, "refit", lambda how: (pending.append(envs[1]._state.value), refit(how)))
    for learner, env in zip(learners, envs, strict=True):
        nv.train(learner, env, 200)
    assert set(pending) == {"step"}
    assert same_state(*(learner.state_dict() for learner in learners))

    monkeypatch.setattr(learners[1].learner, "refit", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nv.train(learners[1], envs[1], 200)
    assert envs[1].reset()[0].shape == (3, 2)
    envs[1].close()


@agents
def test_a_task_is_learned_from_several(agent):
    env = SyncVectorEnv([Sign] * 4)
    learner = quick(agent, env)
    assert nv.evaluate(learner, Sign(), 100).mean < 0.7
    nv.train(learner, env, 400)
    assert nv.evaluate(learner, Sign(), 100).mean > 0.85


@pytest.mark.parametrize("mixed", [False, True])
def test_continuous_actions_are_learned_from_several(mixed):
    env = SyncVectorEnv([lambda: Tiller(mixed)] * 4)
    learner = nv.VOQL(env, warmup=64)
    assert nv.evaluate(learner, env, 100).mean < 0.8
    nv.train(learner, env, 600)
    assert nv.evaluate(learner, env, 100).mean > 0.95


@pytest.mark.parametrize("mode", [None, "sync"])
def test_a_vector_from_make_vec_is_recorded_and_evaluated(here, mode):
    env = gym.make_vec("CartPole-v1", 3, mode, max_episode_steps=9)
    agent = nv.VOQL(env, **QUICK)
    nv.train(agent, env, 100, "run", animate=False)
    assert agent.task.time_limit == max(nv.evaluate(agent, env).lengths) == 9
    with pytest.warns(match="did not repeat") if mode is None else nullcontext():
        assert main(["resume", "run", "--steps", "200"]) == 0
    assert nv.load("run").steps >= 200


@pytest.mark.parametrize(
    "line",
    [
        "Taxi-v4 --env-arg max_episode_steps=17 --warmup 32",
        pytest.param("LunarLander-v3 --warmup 32 --history 2 --no-asynchronous", marks=needs_modules("Box2D")),
        "Pendulum-v1 --warmup 32 --no-asynchronous",
        "neural_voql/HuntingGame-v0 --agent psrl --effort 0.05 --env-arg state_growth=linear",
    ],
)
def test_resuming_is_exact(here, line):
    line = f"train {line} --num-envs 3 --eval-episodes 0"
    for command in (f"{line} --steps 400 --out whole", f"{line} --steps 290 --out parts", "resume parts --steps 400"):
        assert main(command.split()) == 0
    assert same_run("whole", "parts")


def test_ctrl_c_reaches_the_workers_too_and_loses_nothing(here):
    line = f"train CartPole-v1 --num-envs 2 {FLAGS}"
    with subprocess.Popen([PROGRAM, *f"{line} --steps 1e7 --out stopped".split()], start_new_session=True) as process:
        while process.poll() is None and not any(path.stat().st_size > 60 for path in here.glob("*/episodes.csv")):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    total = nv.load("stopped").steps + 100
    assert main(f"resume stopped --steps {total}".split()) == main(f"{line} --steps {total} --out whole".split()) == 0
    assert same_run("whole", "stopped")


@pytest.mark.parametrize("settings", ["--horizon 5", "--agent psrl --no-redraw"])
def test_the_papers_own_forms_take_one_environment(here, capsys, settings):
    assert main(f"train CartPole-v1 --num-envs 2 --no-asynchronous {settings}".split()) == 2
    assert "se one" in capsys.readouterr().err
    assert not list(Path().iterdir())
