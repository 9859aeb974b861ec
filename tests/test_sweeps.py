"""Sweeps on the local cores."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toys import FLAGS, PROGRAM, QUICK, same_run, wait_for

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.sweeps.jobs import plan
from neural_voql.experiments.sweeps.local import interleaved

pytestmark = pytest.mark.usefixtures("here")


def test_the_plan_has_a_folder_for_each_run():
    grid = {"optimism": [1, "1.0", 2], "env_arg.size": range(3, 5)}
    jobs = plan(["a/B-v0", "m:C-v0"], grid, 2, {"seed": "7", "env_arg": {"x": 1}}, Path("out"))
    assert len({job.folder for job in jobs}) == len(jobs) == 16
    assert jobs[-1].folder == Path("out/m-C-v0/optimism=2.0,size=4/seed-8")
    assert jobs[-1].values == {"env": "m:C-v0", "seed": 8, "optimism": 2.0, "env_arg": {"x": 1, "size": 4}}


def test_no_more_than_the_width_run_at_once():
    def task(number):
        yield from [number] * number

    assert list(interleaved(map(task, [3, 0, 1, 2]), 2)) == [[3, 1], [3, 2], [3, 2]]


def test_failures_spare_the_others_and_a_second_sweep_finishes_only_them(capsys):
    faults = [Path("raise"), Path("kill")]
    for fault in faults:
        fault.touch()
    line = (
        f"sweep fickle:Fickle-v0 --grid env_arg.fault=raise,kill,none --seeds 1 --steps 300 --out out {FLAGS}".split()
    )
    assert main(line) == 1
    printed, runs = capsys.readouterr().out, Path("out/fickle-Fickle-v0")
    assert f"{runs}/fault=raise/seed-0: ZeroDivisionError: the user's own" in printed
    assert f"{runs}/fault=kill/seed-0: It was killed by signal 9" in printed
    assert "1 of 3 runs are finished" in printed
    for fault in faults:
        fault.unlink()
    assert main(line) == main(line) == 0
    assert Path("built").read_text().split() == ["1"] * 5
    assert same_run(runs / "fault=none/seed-0", runs / "fault=kill/seed-0")
    assert main([*line, "--optimism", "3"]) == 2
    assert "was trained with optimism = 1.0, not 3.0" in capsys.readouterr().err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_carries_on_exactly_and_can_be_extended(stop, status):
    Path("slow").touch()
    Path("mine.py").write_bytes(Path(__file__).with_name("fickle.py").read_bytes())
    line = f"mine:Fickle-v0 --seed 4 --save-seconds 1000 {FLAGS}".split()
    command = [PROGRAM, "sweep", *line, "--seeds", "1", "--out", "out"]
    with subprocess.Popen([*command, "--steps", "300"], stderr=subprocess.PIPE, text=True) as process:
        wait_for(Path("crawling").exists)
        process.send_signal(stop)
        assert ("Carry on" in process.communicate()[1]) == (stop == signal.SIGINT)
    assert process.returncode == status
    wait_for(lambda: 100 < nv.load("out/mine-Fickle-v0/default/seed-4").steps < 300)
    Path("slow").unlink()
    subprocess.run([*command, "--steps", "400"], check=True)
    subprocess.run([PROGRAM, "train", *line, "--steps", "400", "--out", "alone"], check=True)
    assert same_run("alone", "out/mine-Fickle-v0/default/seed-4")


def test_from_python_a_setting_can_choose_the_agent():
    result = nv.sweep(["Pendulum-v1", "CartPol-v1"], "out", seeds=1, steps=20, effort=0.5, eval_episodes=0)
    assert [nv.load(folder).name for folder in result.finished] == ["psrl"]
    assert "Did you mean: `CartPole`" in result.failed[Path("out/CartPol-v1/default/seed-0")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": {"optimsm": [1]}}, "Did you mean 'optimism'"),
        ({"grid": {"discount": [0.9, 2]}}, "discount must be"),
        ({"grid": {"seed": [1]}}, "cannot hold seed"),
        ({"grid": {"optimism": []}}, "at least one value"),
        ({"grid": {"env_arg.name": ["a/b", "a:b"]}}, "share the folder"),
        ({"network": lambda shape: None}, "cannot import this network"),
        ({"seeds": 0}, "seeds must be"),
        ({"slurm_arg": {"time": 5}}, "without slurm"),
    ],
)
def test_a_mistake_writes_nothing(here, settings, message):
    with pytest.raises(nv.UsageError, match=message):
        nv.sweep("CartPole-v1", "out", **QUICK, **settings)
    assert not list(here.iterdir())


@pytest.mark.parametrize(
    ("module", "line"), [("submitit", "sweep X --slurm --out out"), ("optuna", "tune X"), ("onnxscript", "export run")]
)
def test_a_missing_extra_is_named(monkeypatch, capsys, module, line):
    monkeypatch.setitem(sys.modules, module, None)
    assert main(line.split()) == 2
    assert f'pip install "{module}"' in capsys.readouterr().err
