import json
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from toys import BONUSES, FLAGS, NETWORKS, PROGRAM, same_run

import neural_voql as nv
from neural_voql.cli import main

QUICK = f"{FLAGS} --batch-size 32"

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def cli(capsys):
    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def config(folder):
    return tomllib.loads(Path(folder, "config.toml").read_text())


def test_train_then_eval(cli):
    printed = cli(f"train CartPole-v1 --steps 2e2 {QUICK} --eval-episodes auto")
    assert "200/200" in printed.err
    assert "tensorboard --logdir runs/CartPole-v1-1" in printed.out
    result = json.loads(cli("eval runs/CartPole-v1-1 --json").out)
    assert len(result["returns"]) == 20
    assert f"after 200 steps: {result['mean']:.5g} ±" in printed.out
    assert "Return: 5 ± 0 over 3" in cli("eval runs/CartPole-v1-1 --episodes 3 --env-arg max_episode_steps=5").out


def test_a_second_run_gets_its_own_folder_and_a_config_repeats_it(cli):
    cli(f"train CartPole-v1 --steps 150 --seed 5 --no-weighted --wrapper toys:halved {QUICK}")
    cli("train --config runs/CartPole-v1-1/config.toml")
    assert same_run("runs/CartPole-v1-1", "runs/CartPole-v1-2")
    *_, total, length, _ = Path("runs/CartPole-v1-2/episodes.csv").read_text().splitlines()[1].split(",")
    assert float(total) == int(length) / 2
    assert "already holds a run" in cli("train CartPole-v1 --out runs/CartPole-v1-1", status=2).err


def test_settings_as_people_type_them(cli):
    text = 'env = "FrozenLake-v1"\r\nsteps = 1e2\r\nbatch-size = 32\r\nseed = 1\r\n[env_arg]\r\nmap_name = "8x8"\r\n'
    Path("mine.toml").write_bytes(text.encode("utf-8-sig"))
    cli("train --config mine.toml --out run --seed 1_000 --weighted False --env-arg is_slippery=False")
    expected = {"steps": 100, "batch_size": 32, "seed": 1000, "weighted": False}
    assert (expected | {"env_arg": {"map_name": "8x8", "is_slippery": False}}).items() <= config("run").items()


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("bonus", BONUSES)
def test_every_network_with_every_bonus(cli, network, bonus):
    parts = f"--network {network} --bonus {bonus}"
    cli(f"train neural_voql/DeepSea-v0 --env-arg size=3 --steps 700 --out run {parts} {QUICK}")
    assert json.loads(cli("eval run --json --episodes 1").out)["mean"] == pytest.approx(0.99)


@pytest.mark.parametrize(
    "task",
    [
        "CartPole-v1",
        "CartPole-v1 --hold 5",
        "neural_voql/CartpoleSwingup-v0",
        "neural_voql/DeepSeaStochastic-v0",
        "Pendulum-v1",
        "Pendulum-v1 --wrapper toys:geared",
    ],
)
def test_resume_mid_episode_equals_one_run(cli, task):
    cli(f"train {task} --steps 400 --out whole {QUICK}")
    cli(f"train {task} --steps 171 --out parts {QUICK}")
    assert nv.load("parts").lanes[0].length > 0
    cli("resume parts --steps 400")
    assert same_run("whole", "parts")
    assert config("parts")["steps"] == 400
    assert "already has 400 steps" in cli("resume parts --steps 300", status=2).err


def test_a_table_alone_resumes_exactly(cli):
    line = "train Taxi-v4 --network table --warmup 64 --eval-episodes 0"
    for command in (f"{line} --steps 900 --out whole", f"{line} --steps 571 --out parts", "resume parts --steps 900"):
        cli(command)
    assert nv.load("parts").describe()["table"]["in_use"]
    assert same_run("whole", "parts")


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_process_resumes_exactly(cli, stop, status):
    command = [PROGRAM, *f"train CartPole-v1 --steps 1e7 --out stopped --save-seconds 0.3 {QUICK}".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            table = Path("stopped/episodes.csv")
            while process.poll() is None and not (table.exists() and len(table.read_text().splitlines()) > 12):
                time.sleep(0.05)
            process.send_signal(stop)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert "Traceback" not in errors
    assert ("resume stopped" in errors) == (stop != signal.SIGKILL)
    total = nv.load("stopped").steps + 200
    cli(f"resume stopped --steps {total}")
    cli(f"train CartPole-v1 --steps {total} --out whole {QUICK}")
    assert same_run("whole", "stopped")


@pytest.mark.parametrize(("flags", "agent"), [("--effort 0.05", "psrl"), ("--warmup 50 --prize 9", "voql")])
def test_auto_is_voql_unless_a_setting_is_psrls_and_both_resume_exactly(cli, flags, agent):
    line = f"train Pendulum-v1 {flags} --eval-episodes 0 --env-arg max_episode_steps=40"
    cli(f"{line} --steps 150 --out whole")
    cli(f"{line} --steps 93 --out parts")
    cli("resume parts --steps 150")
    assert config("parts")["agent"] == agent
    assert same_run("whole", "parts")


def test_a_run_says_what_it_chose_and_what_it_inferred(cli):
    printed = cli(f"train FrozenLake-v1 --steps 300 --trace 0.5 --memories 9 --out run {QUICK}")
    found, (parts, inferred, unused, *_) = nv.load("run").describe(), printed.err.splitlines()
    assert parts.startswith("Training voql: network mlp, bonus ensemble, maximiser enumeration, and a table")
    assert "discount" in inferred and "trace" not in inferred
    assert "memories has no effect without the network mcnn" in unused
    assert f"Inferred: discount {found['discount']:.4g}, " in printed.out
    assert f"A table holds {found['table']['pairs']} " in printed.out


def test_a_run_that_was_killed_before_its_first_checkpoint_resumes(cli):
    cli(f"train CartPole-v1 --steps 100 --out whole {QUICK}")
    Path("killed").mkdir()
    shutil.copy("whole/config.toml", "killed")
    cli("resume killed")
    assert same_run("whole", "killed")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_the_run_carries_on(cli):
    cli(f"train CartPole-v1 --steps 100 --out run {QUICK}")
    Path("run/checkpoint.partial").symlink_to("/dev/full")
    assert "No space left on device. The last checkpoint is whole" in cli("resume run --steps 200", status=2).err
    assert nv.load("run").steps == 100
    assert "after 200 steps" in cli("resume run").out


USERS_MODULE = """
import gymnasium as gym, torch
from gymnasium.envs.classic_control import CartPoleEnv

class Unseeded(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        return super().reset()

def network(shape):
    return torch.nn.Linear(shape[0], 8)

gym.register("Mine-v0", Unseeded, max_episode_steps=50)
"""


def test_a_users_module_in_the_current_folder():
    Path("mine.py").write_text(USERS_MODULE)
    for line in (f"train mine:Mine-v0 --network mine:network --steps 3 --out run {QUICK}", "resume run --steps 100"):
        done = subprocess.run([PROGRAM, *line.split()], capture_output=True, text=True, check=True)
    assert "did not repeat the saved episode" in done.stderr
    assert "after 100 steps" in done.stdout
    assert config("run")["env"] == "mine:Mine-v0"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train CartPol-v1", "Did you mean: `CartPole`"),
        ("train LunarLander-v2", "LunarLander-v3"),
        ("train nowhere:Mine-v0", "Cannot import 'nowhere:Mine-v0'"),
        ("train CartPole-v1 --network cnn", "cnn needs an image"),
        ("train", "Name an environment"),
        ("train CartPole-v1 --agent vogl", "Unknown agent 'vogl'. Did you mean 'voql'?"),
        ("train CartPole-v1 --network resnet", "Unknown network 'resnet'. Choose from: auto, cnn, gru, items"),
        ("train CartPole-v1 --bonus ensamble", "Did you mean 'ensemble'?"),
        ("train CartPole-v1 --stpes 5", "Did you mean '--steps'?"),
        ("train CartPole-v1 --steps 0", "steps must be a whole number, at least 1"),
        ("train CartPole-v1 --discount nan", "discount must be a number"),
        ("train CartPole-v1 --weighted maybe", "true or false"),
        ("train CartPole-v1 --env-arg gravity", "KEY=VALUE"),
        ("train CartPole-v1 --env-arg gravity=3", "does not accept the arguments"),
        ("train CartPole-v1 --wrapper toys:absent", "Cannot import the wrapper"),
        ("train CartPole-v1 --config absent.toml", "Cannot read absent.toml"),
        ("train CartPole-v1 --bins 3", "bins has no effect without a continuous action"),
        ("train Pendulum-v1 --effort 1 --optimism 2", "psrl has no setting optimism"),
        ("resume absent", "not a run folder"),
        ("eval .", "not a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(cli, here, line, message):
    (error,) = cli(line, status=2).err.splitlines()
    assert message in error
    assert not list(here.iterdir())


def test_a_missing_extra_is_named(cli, here, monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    (error,) = cli("train LunarLander-v3", status=2).err.splitlines()
    assert 'pip install "gymnasium[box2d]"' in error
    assert not list(here.iterdir())


def test_a_folder_that_cannot_be_made_is_named(cli):
    Path("file").touch()
    assert "Cannot write file/run" in cli("train CartPole-v1 --out file/run", status=2).err


def test_an_unknown_key_names_the_nearest(cli):
    Path("mine.toml").write_text("learning_rat = 0.1")
    assert "Did you mean 'learning_rate'?" in cli("train CartPole-v1 --config mine.toml", status=2).err


def test_help_does_not_wait_for_torch():
    code = "import sys; sys.modules['torch'] = None; from neural_voql.cli import main; main(['train', '--help'])"
    assert "--learning-rate" in subprocess.check_output([sys.executable, "-c", code], text=True)
