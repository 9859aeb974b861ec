"""A run folder is safe to open and to share."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from toys import PROGRAM, tanh_network

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.sweeps.jobs import Job, checked
from neural_voql.experiments.sweeps.worker import work
from neural_voql.runs.arguments import stored, without_credentials

pytestmark = pytest.mark.usefixtures("here")
TRAIN = "train CartPole-v1 --steps 25 --eval-episodes 0 --out run"
PLANTED = "open('ran', 'w').close()\nwrap = lambda env: env\n"


def edit(old, new):
    config = Path("run/config.toml")
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("wrapper = []", 'wrapper = ["helper:wrap"]', "helper:wrap"),
        ('"CartPole', '"helper:CartPole', "helper:CartPole-v1"),
    ],
)
def test_named_code_runs_only_with_trust(old, new, named, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    Path("helper.py").write_text(PLANTED)
    assert main(TRAIN.split()) == 0
    edit(old, new)
    for line in ("eval run", "resume run --steps 30", "watch run --gif", "train --config run/config.toml"):
        capsys.readouterr()
        assert main(line.split()) == 2
        (error,) = capsys.readouterr().err.splitlines()
        assert named in error and "--trust" in error
    assert nv.load("run").steps == 25
    assert not Path("ran").exists()
    assert main(["resume", "run", "--steps", "30", "--trust"]) == 0
    assert Path("ran").exists()
    assert main(["eval", "run"]) == 0


def test_ones_own_run_needs_no_flag_and_anothers_does(here, monkeypatch):
    assert main(f"{TRAIN} --network toys:tanh_network --wrapper toys:halved".split()) == 0
    shutil.move("run", "moved")
    assert main(["eval", "moved"]) == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(here / "someone-else"))
    for command in ("eval", "export", "diagnose"):
        assert main([command, "moved"]) == 2
    with pytest.raises(nv.UsageError, match=r"network = 'toys:tanh_network'.*trust=True"):
        nv.load("moved")
    assert nv.load("moved", trust=True).steps == nv.load("moved", network=tanh_network).steps == 25
    assert main(["diagnose", "moved", "--trust"]) == 0


def test_a_signature_covers_the_arguments():
    assert main(f"{TRAIN} --wrapper toys:halved --env-arg max_episode_steps=7".split()) == 0
    edit("max_episode_steps = 7", "max_episode_steps = 8")
    assert main(["eval", "run"]) == 2


def test_a_job_resumes_its_own_folder_on_any_machine_and_no_other(here, monkeypatch):
    def job(steps):
        return Job(
            here / "run", checked({"env": "CartPole-v1", "wrapper": "toys:halved", "steps": steps, "eval_episodes": 0})
        )

    assert work(job(5))
    monkeypatch.setenv("XDG_STATE_HOME", str(here / "another-node"))
    assert work(job(10))
    edit("toys:halved", "helper:wrap")
    assert not work(job(15))
    assert "was trained with wrapper" in job(15).failure()


def test_a_module_beside_a_folder_cannot_stand_in_for_a_library():
    assert main(TRAIN.split()) == 0
    edit("CartPole-v1", "MinAtar/Breakout-v1")
    for name in ("minatar", "dill", "optree"):
        Path(f"{name}.py").write_text(PLANTED)
    assert subprocess.run([PROGRAM, "eval", "run"], capture_output=True, check=False).returncode == 2
    assert not Path("ran").exists()


def test_credentials_stay_out_of_tensorboard():
    env = gym.make("simulators:Walk-v0", api_key="hunter2", server={"password": "hunter2", "port": None}, size=77)
    nv.train(nv.VOQL(env), env, 5, "run", eval_episodes=0)
    (events,) = (path.read_bytes() for path in Path("run").glob("events.*"))
    assert b"hunter2" not in events + Path("run/environment.json").read_bytes()
    assert b"'size': 77" in events


def test_only_credentials_are_masked():
    secret = dict.fromkeys(["token", "HF_TOKEN", "apiKey", "api-key", "db_password", "client_secret"], "x")
    plain = {"max_tokens": 3, "key_position": (1, 2), "author": "me"}
    shown = without_credentials(stored(secret | plain | {"url": "db://me:x@host/a"}))
    assert shown == dict.fromkeys(secret, "***") | plain | {"url": "db://***@host/a"}
