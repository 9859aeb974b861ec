"""Nothing is lost to an exception, a long episode, an edited table or the operating system."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from simulators import Walk
from toys import Anything, Faulty

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs import checkpoint
from neural_voql.runs.episodes import TRAINING, episode_seed
from neural_voql.runs.files import replace_file
from neural_voql.runs.loop import Loop
from neural_voql.runs.tables import EPISODES

pytestmark = pytest.mark.usefixtures("here")
TRAIN = "train simulators:Walk-v0 --steps 30 --eval-episodes 0 --out run"


def raising(error):
    def fail(*_):
        raise error("on purpose")

    return fail


@pytest.mark.parametrize("error", [FloatingPointError, SystemExit, KeyboardInterrupt])
def test_any_exception_in_a_step_saves_the_run(error):
    with pytest.raises(error, match="on purpose"):
        nv.train(nv.VOQL(Walk()), Faulty(Walk(), 25, raising(error)), 30, "run", eval_episodes=0)
    assert nv.load("run").steps == 24


@pytest.mark.parametrize("error", [FloatingPointError, KeyboardInterrupt])
def test_an_agent_that_was_broken_off_does_not_replace_its_checkpoint(error):
    agent = nv.VOQL(Walk(), warmup=20)
    nv.train(agent, Walk(), 5, "run", eval_episodes=0)
    agent.catch_up = lambda: agent.steps > 9 and raising(error)()
    with pytest.raises(error):
        nv.train(agent, Walk(), 30, "run", eval_episodes=0)
    assert nv.load("run").steps == 5


def test_only_the_agents_floating_point_error_loses_its_traceback(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(FloatingPointError):
        patch.setattr(Walk, "step", raising(FloatingPointError))
        main(TRAIN.split())
    monkeypatch.setattr(nv.VOQL, "observe", lambda *_, **__: raising(FloatingPointError)())
    assert main(["resume", "run"]) == 2


def test_a_long_episode_does_not_grow_the_header():
    env = Anything(gym.spaces.Discrete(2), gym.spaces.Box(-1, 1, (17,)))
    loop = Loop(nv.VOQL(env), env)
    loop.begin()
    action = np.linspace(-1, 1, 17)
    for _ in range(5000):
        loop.plays[0].record(action, (0, 0.0, False, False, {}))
    checkpoint.write(Path("long"), loop.state_dict())
    assert int.from_bytes(Path("long").read_bytes()[:8], "little") < 1000
    assert (checkpoint.read(Path("long"))[0]["plays"][0]["actions"].numpy() == [action] * 5000).all()


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b"\r\n").rstrip(),
        lambda data: data + b"4,4",
        lambda data: data + b"\xff",
        lambda data: data.replace(b"\n", b",caf\xe9\n"),
    ],
)
def test_an_edited_table_keeps_its_rows(edit):
    assert main(TRAIN.split()) == 0
    table = Path("run/episodes.csv")
    table.write_bytes(edited := edit(table.read_bytes()))
    assert main(["resume", "run", "--steps", "50"]) == 0
    assert [episode.step for episode in EPISODES.read(Path("run"))] == [10, 20, 30, 40, 50]
    assert table.read_bytes().count(b"\xe9") == edited.count(b"\xe9")


def test_a_spoiled_number_is_named_and_left_alone(capsys):
    assert main(TRAIN.split()) == 0
    table = Path("run/episodes.csv")
    table.write_bytes(spoiled := table.read_bytes().replace(b",20,", b",2\xff,"))
    assert main(["resume", "run", "--steps", "50"]) == 2
    assert "Line 3 of run/episodes.csv" in capsys.readouterr().err
    assert table.read_bytes() == spoiled


def test_an_earlier_run_keeps_its_seeds():
    agent = nv.load(Path(__file__).with_name("fixtures") / "format-4" / "voql")
    seeds = [episode_seed(TRAINING, agent.seed, agent.seed_bits, number) for number in range(20)]
    assert seeds == [np.random.SeedSequence(0, spawn_key=(0, number)).generate_state(1)[0] for number in range(20)]


def test_a_rename_waits_for_a_reader_and_is_synced(monkeypatch):
    events, rename = [], Path.replace

    def busy_at_first(source, target):
        events.append("rename")
        return rename(source, target) if events.count("rename") > 2 else raising(PermissionError)()

    monkeypatch.setattr(Path, "replace", busy_at_first)
    monkeypatch.setattr(
        os, "fsync", lambda file: events.append("folder" if stat.S_ISDIR(os.fstat(file).st_mode) else "file")
    )
    replace_file(Path("a"), b"new")
    assert (events, Path("a").read_bytes()) == (["file", "rename", "rename", "rename", "folder"], b"new")


def test_a_clone_without_symlinks_imports(here):
    root = Path(__file__).parent.parent
    shutil.copytree(root / "neural_voql", "neural_voql", ignore=shutil.ignore_patterns("agents", "envs"))
    for name in ("agents", "envs"):
        shutil.copytree(root / name, name)
        Path("neural_voql", name).write_text(f"../{name}")
    code = "import neural_voql.agents as agents; print(agents.__file__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(here / "agents/__init__.py")
