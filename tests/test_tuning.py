import errno
import json
import os
import tomllib
from pathlib import Path

import pytest

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.sweeps import trials
from neural_voql.runs.tables import Result

pytestmark = pytest.mark.usefixtures("here")


def test_a_study_writes_a_config_checks_it_and_can_be_extended(capsys):
    line = "tune neural_voql/RiverSwim-v0 --horizon 8 --steps 160 --seeds 1 --fresh-seeds 1 --no-animate --out study"
    assert main(f"{line} --trials 1".split()) == 0
    assert "The defaults won" in capsys.readouterr().out
    first = Path("study/trials/defaults/seed-0/checkpoint.safetensors").stat().st_mtime
    assert main(f"{line} --trials 3".split()) == 0
    assert "3 trials" in capsys.readouterr().out
    assert Path("study/trials/defaults/seed-0/checkpoint.safetensors").stat().st_mtime == first
    assert {path.name for path in Path("study/checks").glob("*/*/")} >= {"seed-1"}
    assert main(["train", "--config", "study/best.toml", "--out", "run"]) == 0
    assert nv.load("run").settings.optimism == tomllib.loads(Path("study/best.toml").read_text())["optimism"]
    assert main(f"{line} --steps 999".split()) == 2
    assert "another steps" in capsys.readouterr().err


@pytest.fixture
def planted(monkeypatch):
    """Stands in for training: the return is highest at an optimism of 4. Lists the runs, and can break one off."""
    begun, breaks = [], []

    def working(job):
        begun.append(job)
        job.folder.mkdir(parents=True, exist_ok=True)
        rows = "step,seconds,return\n"
        for step in range(1, 11):
            rows += f"{step},{step},{-abs(job.values['optimism'] - 4)}\n"
            (job.folder / "progress.csv").write_text(rows)
            if len(begun) in breaks:
                raise KeyboardInterrupt
            yield job
        Result(10, 10, 0, 0).write(job.folder)

    for module in (trials.__name__, "neural_voql.experiments.sweeps.sweep"):
        monkeypatch.setattr(f"{module}.working", working)
    monkeypatch.setattr("neural_voql.experiments.sweeps.local._PAUSE", 0)
    return begun, breaks


def tuned(**settings):
    return nv.tune("neural_voql/RiverSwim-v0", "study", horizon=8, steps=10, jobs=1, **settings)


def test_the_search_finds_the_peak_and_prunes_laggards(planted):
    result = tuned()
    assert result.settings["optimism"] == pytest.approx(4, abs=0.7)
    assert 0 < result.pruned < result.trials == 20
    unfinished = [job for job in planted[0] if not job.finished]
    assert 0 < len(unfinished) <= result.pruned
    assert result.default_scores == [-3] * 5 and "It is better" in str(result)
    seeds = [{job.values["seed"] for job in planted[0] if place in job.folder.parts} for place in ("trials", "checks")]
    assert seeds == [{0, 1}, {2, 3, 4, 5, 6}]


def test_one_fresh_seed_gives_no_chance(planted):
    told = str(tuned(trials=8, seeds=1, fresh_seeds=1))
    assert "One seed cannot tell" in told and "chance" not in told


def test_the_defaults_run_with_auto_in_the_trial_and_on_the_fresh_seeds(planted):
    begun, breaks = planted
    breaks.append(1)
    with pytest.raises(KeyboardInterrupt):
        nv.tune("CartPole-v1", "study", steps=10, trials=1, jobs=1)
    result = nv.tune("CartPole-v1", "study", steps=10, trials=1, jobs=1)
    assert result.is_default and "The defaults won" in str(result)
    assert {job.folder.parts[1] for job in begun} == {"trials", "checks"}
    for values in (tomllib.loads(result.config.read_text()), *(job.values for job in begun)):
        assert {values[name] for name in ("learning_rate", "discount", "trace", "dither")} == {"auto"}


def test_a_setting_without_effect_is_not_searched(planted):
    result = nv.tune("FrozenLake-v1", "study", network="table", steps=10, trials=3)
    assert result.settings.keys() == {"optimism", "discount", "dither"}


def test_a_trial_that_was_broken_off_is_taken_up_again(planted):
    begun, breaks = planted
    breaks.append(4)
    with pytest.raises(KeyboardInterrupt):
        tuned(trials=3)
    assert tuned(trials=3).trials == 3
    assert begun[4] == begun[3]
    assert json.loads((begun[3].folder / "result.json").read_text())["steps"] == 10


def test_failed_trials_are_tried_again(planted, monkeypatch):
    def full(job):
        job.folder.mkdir(parents=True, exist_ok=True)
        job.log.write_text("No space left on device")
        failed.append(job)
        yield job

    failed = []
    with monkeypatch.context() as patch:
        patch.setattr(trials, "working", full)
        for _ in range(2):
            with pytest.raises(nv.UsageError, match=r"Every trial failed.*No space left"):
                tuned(trials=3, seeds=1)
    result = tuned(trials=3, seeds=1)
    assert (result.trials, result.failed) == (3, [])
    assert planted[0][:3] == failed[:3] == failed[3:]


@pytest.mark.parametrize("writes", range(1, 10))
def test_a_study_carries_on_after_the_disk_filled_in_the_middle_of_a_line(planted, monkeypatch, writes):
    def filling(descriptor):
        if next(left, None) is None:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
            raise OSError(errno.ENOSPC, "No space left on device")

    left = iter(range(1, writes))
    with monkeypatch.context() as patch, pytest.raises(nv.UsageError, match=r"study stopped.*No space left"):
        patch.setattr(os, "fsync", filling)
        tuned(trials=1)
    assert tuned(trials=1, fresh_seeds=1).is_default


@pytest.mark.parametrize("leave", [Path.touch, lambda lock: lock.symlink_to("study/study.jsonl")], ids=["file", "link"])
def test_a_lock_that_a_kill_left_is_no_obstacle(planted, monkeypatch, leave):
    Path("study").mkdir()
    leave(Path("study/study.jsonl.lock"))
    monkeypatch.delattr(os, "symlink")  # As for most users of Windows.
    assert tuned(trials=1, fresh_seeds=1).trials == 1
    assert not os.path.lexists("study/study.jsonl.lock")


@pytest.mark.parametrize(
    ("settings", "message"), [({"optimism": 2}, "given already"), ({"eval_episodes": 0}, "whole evaluation curves")]
)
def test_a_mistake_writes_nothing(here, settings, message):
    with pytest.raises(nv.UsageError, match=message):
        tuned(**settings)
    assert not list(here.iterdir())
