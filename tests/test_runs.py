"""Run folders, from Python."""

import copy
import csv
import errno
import json
import os
import tomllib
from importlib import metadata

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import BONUSES, NETWORKS, QUICK, Anything, Faulty, Sign, halved, same_state, tanh_network

import neural_voql as nv
from neural_voql.bonuses import Ensemble
from neural_voql.cli import main
from neural_voql.runs.folder import RunFolder
from neural_voql.spaces import Task


def start(folder, steps=200, env=None, options=None, **settings):
    env = env or gym.make("CartPole-v1")
    agent = nv.VOQL(env, **QUICK, **settings)
    episodes = nv.train(agent, env, steps, folder, **(options or {"eval_episodes": 0}))
    return agent, env, episodes


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_folder_explains_its_run(tmp_path):
    agent, _, episodes = start(tmp_path, 500, options={"eval_every": 250}, seed=3)
    config = tomllib.loads((tmp_path / "config.toml").read_text())
    assert {"env": "CartPole-v1", "steps": 500, "seed": 3, **vars(agent.settings)}.items() <= config.items()
    assert tomllib.loads((tmp_path / "versions.toml").read_text())["versions"][0]["torch"] == metadata.version("torch")
    with (tmp_path / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["episode"]) for row in rows] == list(range(1, len(episodes) + 1))
    assert [int(row["step"]) for row in rows] == np.cumsum([int(row["length"]) for row in rows]).tolist()
    assert [float(row["return"]) for row in rows] == [episode.length for episode in episodes]
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for event in events.Scalars("return/training")] == [float(row["return"]) for row in rows]
    estimates = ["best_guess", "optimistic", "overly_optimistic", "overly_pessimistic"]
    tags = [f"{group}/{name}" for group in ("loss", "value") for name in estimates]
    tags += ["loss/noise", "bonus/b1", "bonus/b2", "weights/spread", "switch/share_of_steps"]
    for tag in [*tags, "return/evaluation", "speed/steps_per_second"]:
        assert [event.step for event in events.Scalars(tag) if np.isfinite(event.value)] == [250, 500]


def test_without_a_folder_nothing_is_written(here):
    start(None)
    assert not list(here.iterdir())


def test_watching_a_run_does_not_change_it(tmp_path):
    watched = start(tmp_path, 300, options={"eval_every": 70, "save_seconds": 0.01})[0]
    assert same_state(watched.state_dict(), start(None, 300)[0].state_dict())


@pytest.mark.parametrize("task", ["CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("parts", [{"network": name} for name in NETWORKS] + [{"bonus": name} for name in BONUSES])
def test_a_loaded_agent_carries_on_as_the_original(tmp_path, task, parts):
    agent, env, _ = start(tmp_path, 150, gym.make(task), **parts)
    loaded = nv.load(tmp_path)
    assert nv.evaluate(loaded, env, 3) == nv.evaluate(agent, env, 3)
    assert nv.train(loaded, env, 150) == nv.train(agent, env, 150)
    assert same_state(loaded.state_dict(), agent.state_dict())


def test_a_budget_shorter_than_the_warmup(tmp_path):
    env = start(tmp_path, 3)[1]
    assert nv.evaluate(nv.load(tmp_path), env, 2).mean > 5


def test_only_its_own_agent_extends_a_folder(tmp_path):
    agent, env, first = start(tmp_path)
    stale = nv.load(tmp_path)
    second = nv.train(agent, env, 100, tmp_path)
    assert nv.load(tmp_path).steps == 300
    assert len((tmp_path / "episodes.csv").read_text().splitlines()) == 1 + len(first) + len(second)
    before = contents(tmp_path)
    for other in (nv.VOQL(env, **QUICK), stale):
        with pytest.raises(nv.UsageError, match="already holds a run"):
            nv.train(other, env, 10, tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    for target in (tmp_path, tmp_path / "config.toml"):
        with pytest.raises(nv.UsageError, match="not an empty folder"):
            start(target)
    assert contents(tmp_path) == {"config.toml": b"mine"}


def test_one_writer_at_a_time(tmp_path):
    agent, env, _ = start(tmp_path)
    with RunFolder(tmp_path).claimed_by(agent), pytest.raises(nv.UsageError, match="Another process"):
        nv.train(nv.load(tmp_path), env, 10, tmp_path)


def test_parts_without_an_import_path_are_asked_for(tmp_path):
    agent = start(tmp_path, network=lambda shape: tanh_network(shape), bonus=Ensemble(4))[0]
    with pytest.raises(nv.UsageError, match=r"nv.load\(folder, network=...\)"):
        nv.load(tmp_path)
    with pytest.raises(nv.UsageError, match=r"nv.load\(folder, bonus=...\)"):
        nv.load(tmp_path, network=tanh_network)
    with pytest.raises(nv.UsageError, match="another network or bonus"):
        nv.load(tmp_path, network="mlp", bonus=Ensemble(4))
    assert same_state(nv.load(tmp_path, network=tanh_network, bonus=Ensemble(4)).state_dict(), agent.state_dict())


def test_an_importable_factory_is_stored_by_name(tmp_path):
    start(tmp_path, network=tanh_network)
    assert nv.load(tmp_path).settings.network == "toys:tanh_network"


@pytest.mark.parametrize(("current", "module"), [("run", "planted"), (".", "run.planted")])
def test_no_code_is_imported_from_a_run_folder(tmp_path, monkeypatch, current, module):
    folder = tmp_path / "run"
    start(folder)
    (folder / "planted.py").write_text("raise SystemExit('imported')")
    config = folder / "config.toml"
    config.write_text(config.read_text().replace('network = "auto"', f'network = "{module}:factory"'))
    monkeypatch.syspath_prepend(tmp_path / current)
    with pytest.raises(nv.UsageError, match="code from the run folder"):
        nv.load(folder)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]]
)
def test_a_damaged_checkpoint_is_named(tmp_path, damage):
    start(tmp_path)
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(nv.UsageError, match=r"checkpoint\.safetensors is damaged"):
        nv.load(tmp_path)


def test_a_damaged_best_policy_does_not_stop_a_resume(tmp_path):
    start(tmp_path, 100, options={"eval_episodes": 1, "animate": False})
    (tmp_path / "best.safetensors").write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="best.damaged"):
        assert main(["resume", str(tmp_path), "--steps", "150"]) == 0
    assert nv.load(tmp_path).steps == 150
    assert nv.load(tmp_path, best=True).steps > 100
    assert (tmp_path / "best.damaged").read_bytes() == b"damaged"


def test_a_later_format_is_refused(tmp_path):
    start(tmp_path)
    path = tmp_path / "checkpoint.safetensors"
    with safe_open(path, "pt") as file:
        header = file.metadata()
    assert header["format"] == "5"
    save_file({name: tensor.clone() for name, tensor in load_file(path).items()}, path, header | {"format": "6"})
    with pytest.raises(nv.UsageError, match=r"format 6.*Upgrade"):
        nv.load(tmp_path)


def test_a_failed_save_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    agent, env, _ = start(tmp_path)

    sync = os.fsync

    def full_disk(file):
        if agent.steps > 200 and os.fstat(file).st_size > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*checkpoint\.safetensors"):
        nv.train(agent, env, 50, tmp_path)
    assert nv.load(tmp_path).steps == 200
    assert not list(tmp_path.glob("*.partial"))


def test_images_are_saved_once_in_blocks_that_both_checkpoints_share(tmp_path, monkeypatch):
    monkeypatch.setattr("neural_voql.replay.distinct_rows._BLOCK_BYTES", 2**16)
    env, folder = Anything(spaces.Box(0, 255, (32, 32), np.uint8), spaces.Discrete(2)), tmp_path / "checkpoint.blocks"
    agent = nv.VOQL(env, warmup=10**6, capacity=256)
    nv.train(agent, env, 200, tmp_path, eval_env=copy.deepcopy(env), eval_every=10**6)
    written = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    nv.train(agent, env, 10, tmp_path, eval_episodes=0)
    assert sum(path.stat().st_mtime_ns == time for path, time in written.items()) == len(written) == 4
    for _ in range(4):
        nv.train(agent, env, 400, tmp_path, eval_episodes=0)
    assert len(list(folder.iterdir())) <= 4 + 2 * 5
    assert nv.load(tmp_path, best=True).steps == 200
    frames = (each.learner.replay.observations.sample() for each in (agent, nv.load(tmp_path)))
    assert np.array_equal(*frames)
    for path in written:
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(nv.UsageError, match=r"checkpoint\.blocks.* is damaged"):
        nv.load(tmp_path, best=True)


def crash(outcome):
    raise ZeroDivisionError("the user's own")


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda o: (o[0] * [1, np.nan, 1, 1], *o[1:]), nv.UsageError, "observation at step 90 holds nan at index 1"),
        (lambda o: (o[0][:3], *o[1:]), nv.UsageError, "observation at step 90 has 3 values"),
        (lambda o: (o[0], np.inf, *o[2:]), nv.UsageError, "reward at step 90 is inf"),
        (lambda o: o[:4], nv.UsageError, "old gym API"),
        (crash, ZeroDivisionError, "the user's own"),
    ],
)
def test_a_faulty_step_is_named_and_loses_nothing(tmp_path, fault, error, message):
    with pytest.raises(error, match=message):
        start(tmp_path, env=Faulty(gym.make("CartPole-v1"), 90, fault))
    agent = nv.load(tmp_path)
    assert agent.steps == 89
    assert nv.train(agent, gym.make("CartPole-v1"), 100, tmp_path)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: gym.make("CartPole-v1", max_episode_steps=30), ("CartPole-v1", {"max_episode_steps": 30})),
        (lambda: gym.make("neural_voql/DeepSea-v0", size=4), ("neural_voql/DeepSea-v0", {"size": 4})),
        (lambda: halved(gym.make("CartPole-v1")), ("", {})),
        (lambda: gym.make("CartPole-v1").unwrapped, ("CartPole-v1", {"max_episode_steps": -1})),
        (Sign, ("", {})),
    ],
)
def test_an_environment_is_recorded_only_if_it_can_be_rebuilt(tmp_path, make, expected):
    start(tmp_path, 10, make())
    config = tomllib.loads((tmp_path / "config.toml").read_text())
    assert (config["env"], config["env_arg"]) == expected


def test_another_environment_is_refused():
    with pytest.raises(nv.UsageError, match="built for the observation_space"):
        nv.train(nv.VOQL(Sign()), gym.make("CartPole-v1"), 10)


def test_spaces_survive_a_checkpoint():
    parts = [spaces.MultiBinary(3), spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([[2, 3]], start=[[1, -1]])]
    space = spaces.Dict([("z", spaces.Box(-np.inf, 3, (), np.float64)), ("a", spaces.Tuple(parts))])
    task = Task(space, spaces.Discrete(3, start=-1), 7)
    restored = Task.from_json(json.loads(json.dumps(task.to_json())))
    assert restored == task
    assert list(restored.observation_space.keys()) == ["z", "a"]
    with pytest.raises(nv.UsageError, match=r"observation\['note'\], a Sequence space, whose size varies"):
        Task(spaces.Dict(note=spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2))
