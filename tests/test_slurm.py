"""Sweeps on a real Slurm. It needs Debian's slurmctld, slurmd, slurm-client and munge."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cluster import running, slurm
from toys import FLAGS, PROGRAM, needs, same_run, wait_for

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.sweeps.jobs import plan
from neural_voql.experiments.sweeps.slurm import Cluster

RUN_FLAGS = f"--steps 600 {FLAGS} --save-seconds 1000"
RUN = Path("out/fickle-Fickle-v0/default/seed-0")

pytestmark = [needs("munged", "slurmctld", "slurmd", "sbatch"), pytest.mark.usefixtures("here", "cluster")]


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        with running(Path(folder)):
            yield


def sweeping(flags=""):
    Path("slow").touch()
    command = [PROGRAM, *f"sweep fickle:Fickle-v0 --slurm --seeds 1 --out out {RUN_FLAGS} {flags}".split()]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


def saved_steps():
    return nv.load(RUN).steps if (RUN / "checkpoint.safetensors").exists() else 0


def require_exact_end(process):
    assert 0 < saved_steps() < 600
    Path("slow").unlink()
    assert process.wait(180) == 0
    assert len(Path("built").read_text().split()) == 2
    assert main(f"train fickle:Fickle-v0 --out alone {RUN_FLAGS}".split()) == 0
    assert same_run(RUN, "alone")


def test_the_folders_are_those_of_a_local_sweep_and_a_killed_job_is_named(capsys):
    Path("kill").touch()
    line = f"sweep fickle:Fickle-v0 --grid env_arg.fault=kill,none --seeds 1 {RUN_FLAGS}"
    assert main(f"{line} --out there --slurm".split()) == 1
    assert "Failed: there/fickle-Fickle-v0/fault=kill/seed-0" in capsys.readouterr().out
    assert main(f"{line} --out local".split()) == 1
    assert same_run(*(f"{out}/fickle-Fickle-v0/fault=none/seed-0" for out in ("there", "local")))


def test_a_preempted_job_saves_and_resumes_exactly():
    with sweeping() as first:
        wait_for(Path("crawling").exists)
        first.send_signal(signal.SIGINT)
    with sweeping() as process:  # It finds the job in the queue, and submits no other.
        assert slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
        wait_for(saved_steps)
        require_exact_end(process)


def test_a_job_that_runs_out_of_time_saves_and_resumes_exactly():
    with sweeping("--slurm-arg time=2 signal_delay_s=80") as process:
        wait_for(saved_steps, seconds=180)
        require_exact_end(process)
    assert "this job is timed-out" in "".join(log.read_text() for log in Path("out/.slurm").glob("*_log.*"))


def test_array_parallelism_caps_a_sweep_of_several_arrays_and_its_extension(monkeypatch):
    monkeypatch.setattr("neural_voql.experiments.sweeps.slurm._LARGEST_ARRAY", 2)
    jobs = plan(["CartPole-v1"], {}, 4, {"steps": 1, "eval_episodes": 0}, Path("out"))
    cluster = Cluster(Path("out"), {"array-parallelism": 1})
    next(cluster.follow(jobs[:3]))
    counts = {len(slurm("squeue", "--noheader", "--states=running").splitlines()) for _ in cluster.follow(jobs)}
    assert max(counts) == 1
    assert all(job.finished for job in jobs)


def test_a_refusal_by_slurm_is_passed_on(capsys):
    assert main(["sweep", "CartPole-v1", "--slurm", "--slurm-arg", "partition=absent", "--out", "out"]) == 2
    assert "invalid partition" in capsys.readouterr().err.lower()
