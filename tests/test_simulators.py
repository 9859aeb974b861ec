"""Real simulators, alone and in vectors: their seeds, infos, values, signatures and processes."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from simulators import Device, Narrow, Ragged, Walk
from toys import PROGRAM, agents, quick, same_state, trained, wait_for

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs.tables import EPISODES
from neural_voql.spaces import Encoder

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("make", [Narrow, lambda: SyncVectorEnv([Narrow] * 3)])
def test_seeds_fit_a_c_int(make):
    assert nv.evaluate(trained(nv.VOQL, make(), 120), make()).mean == 10


def require_whole_infos(episodes):
    assert {(episode.total_reward, episode.regret) for episode in episodes} == {(0, 0), (10, 5)}


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv, lambda makers: DictInfoToList(SyncVectorEnv(makers))])
def test_infos_of_any_shape_come_through_a_vector(kind):
    env = kind([Ragged] * 3)
    require_whole_infos(nv.train(nv.VOQL(env), env, 200))
    env.close()


def test_infos_of_any_shape_come_through_the_commands_vector():
    assert (
        main(
            [
                "train",
                "simulators:Ragged-v0",
                "--num-envs",
                "2",
                "--steps",
                "200",
                "--eval-episodes",
                "0",
                "--out",
                "run",
            ]
        )
        == 0
    )
    require_whole_infos(EPISODES.read(Path("run")))


def children():
    """Those that still run. One whose parent was killed may wait a moment to be reaped."""
    states = [Path("/proc", path.name.removeprefix("child-"), "stat") for path in Path().glob("child-*")]
    assert states
    return [state for state in states if state.exists() and ") Z" not in state.read_text()]


linux = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")


@linux
def test_child_processes_end():
    assert main(["train", "simulators:Parent-v0", "--num-envs", "2", "--steps", "20", "--eval-episodes", "1"]) == 0
    assert not children()


@linux
def test_ctrl_c_gets_past_a_hung_copy_with_the_run_saved(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]))
    line = "train simulators:Parent-v0 --env-arg hang=true --num-envs 2 --eval-episodes 0 --out run"
    with subprocess.Popen([PROGRAM, *line.split()], start_new_session=True) as process:
        wait_for(lambda: Path("hanging").exists() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        os.killpg(process.pid, signal.SIGINT)
    assert (process.returncode, nv.load("run").steps) == (130, 58)
    wait_for(lambda: not children())


@linux
def test_a_copy_that_exits_is_named_and_the_run_is_saved(monkeypatch, capsys):
    step = Walk.step
    monkeypatch.setattr(Walk, "step", lambda self, action: sys.exit() if self.time == 4 else step(self, action))
    assert main(["train", "simulators:Walk-v0", "--num-envs", "2", "--eval-episodes", "0", "--out", "run"]) == 2
    assert "ended by itself" in capsys.readouterr().err
    assert nv.load("run").steps == 8


@linux
def test_copies_that_cannot_open_leave_no_process(monkeypatch):
    monkeypatch.setattr(Device, "opened", 0)
    assert main(["train", "simulators:Device-v0", "--num-envs", "2"]) == 2
    assert not [child for child in multiprocessing.active_children() if not child.daemon]


class Unusual(Walk):
    def __init__(self, convert):
        super().__init__()
        self.convert = convert

    def seen(self):
        return self.convert(super().seen())

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, torch.tensor([reward], requires_grad=True), *rest


@pytest.mark.parametrize("convert", [lambda x: x.astype(object), lambda x: torch.tensor(x, requires_grad=True)])
@pytest.mark.parametrize("vector", [lambda make: make(), lambda make: SyncVectorEnv([make] * 2)])
def test_rows_of_objects_and_tensors_count_as_their_numbers(convert, vector):
    states = (trained(nv.VOQL, vector(make), 30).state_dict() for make in (Walk, lambda: Unusual(convert)))
    assert same_state(*states)


def test_a_row_may_hold_a_bool_and_a_date_but_no_text():
    encode = Encoder(gym.spaces.Box(-np.inf, np.inf, (4,), np.float64))
    row = np.array([True, date(1970, 1, 2), datetime(1970, 1, 1, 0, 1), np.datetime64(5, "s")], object)
    assert encode(row, "now").tolist() == [1, 86400, 60, 5]
    with pytest.raises(nv.UsageError, match="holds 'ACME' at index 1"):
        encode(np.array([1, "ACME", 2, 3], object), "now")


def test_a_vector_of_stable_baselines_gets_its_own_hint():
    with pytest.raises(nv.UsageError, match=r"VecEnv.*venv\.envs\[0\]"):
        nv.VOQL(type("DummyVecEnv", (), {"env_method": None})())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("methods", "signature"),
    [
        ({"reset": lambda self: (np.zeros(2), {})}, "seed=None, options=None"),
        ({"reset": lambda self, seed=None: (np.zeros(2), {})}, "seed=None, options=None"),
        ({"step": lambda self, action: (self.seen(), 0, False, {})}, "terminated, truncated"),
    ],
)
def test_an_old_signature_gets_the_new_one(methods, signature):
    env = gym.make(gym.envs.registration.EnvSpec("Old-v0", type("Old", (Walk,), methods), max_episode_steps=5))
    with pytest.raises(nv.UsageError, match=signature):
        nv.train(nv.VOQL(env), env, 5, "run")


def test_an_environments_own_unpacking_error_keeps_its_traceback():
    class Wrong(Walk):
        def step(self, action):
            _, _ = 1, 2, action

    with pytest.raises(ValueError, match="too many values"):
        nv.train(nv.VOQL(Wrong()), Wrong(), 5)


def test_an_environment_that_prints_leaves_the_json_alone(capfd):
    assert main(["train", "simulators:Chatty-v0", "--steps", "5", "--eval-episodes", "0", "--out", "run"]) == 0
    capfd.readouterr()
    assert main(["eval", "run", "--json", "--episodes", "1"]) == 0
    printed = capfd.readouterr()
    assert json.loads(printed.out)["mean"] == 10
    assert "natively" in printed.err


def defaults():
    return torch.get_default_dtype(), torch.get_default_device()


@agents
@pytest.mark.parametrize(
    ("change", "value", "usual"),
    [(torch.set_default_dtype, torch.float64, torch.float32), (torch.set_default_device, "meta", None)],
)
def test_torchs_defaults_in_the_users_program_do_not_matter(agent, change, value, usual):
    expected, seen = trained(agent, Walk(), 100).state_dict(), set()
    change(value)
    theirs = defaults()
    try:
        learner = quick(agent, Walk())
        nv.train(
            learner,
            Walk(),
            100,
            "run",
            eval_every=100,
            eval_episodes=1,
            callbacks=lambda _: seen.add(defaults()),
        )
        loaded = nv.load("run")
        assert nv.diagnose("run").places > 1
    finally:
        change(usual)
    assert seen == {theirs}
    assert same_state(loaded.state_dict(), expected)
