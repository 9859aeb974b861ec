"""Numbers from `info` and from callbacks, and progress."""

import csv
import enum
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from ailments import Timed
from optional import needs_modules
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neural_voql as nv
from neural_voql.runs import progress
from neural_voql.runs.tables import METRICS

RANDOM = {"warmup": 10**6}
Phase = enum.IntEnum("Phase", "early")


class Telling(Timed):
    """Five steps. Every fourth episode of each copy is a success, though the steps before the last all say so."""

    observation_space, limit, played = gym.spaces.Box(0, 1, (1,)), 5, 0

    def __init__(self, **extra):
        self.extra = extra

    def first(self):
        return [0]

    def move(self, action):
        return 0

    def step(self, action):
        *outcome, _ = super().step(action)
        self.played += self.time == 5
        info = {"time": np.int8(self.time), "is_success": self.time < 5 or self.played % 4 == 0}
        return *outcome, info | self.extra


def trained(folder, env, steps, **options):
    nv.train(nv.VOQL(env, **RANDOM), env, steps, folder, **{"eval_episodes": 0, "animate": False} | options)


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_numbers_in_info_become_curves(tmp_path):
    odd = {"text": "3", "array": np.ones(2), "nan": np.nan, "none": None, "phase": Phase.early}
    trained(
        tmp_path, Telling(cost={"a b": torch.tensor([2.0])}, late=True, **odd), 600, eval_episodes=8, eval_every=600
    )
    found = curves(tmp_path)
    assert {tag for tag in found if tag.startswith("info/")} == {"info/time", "info/cost/a_b", "info/late"}
    assert found["info/time"] == [(250, 3), (500, 3), (600, 3)]
    assert found["final_info/time"] == [(250, 5), (500, 5), (600, 5)]
    assert found["success_rate/training"][2:4] == [(15, 0), (20, 0.25)]
    assert found["success_rate/training"][-1] == found["success_rate/evaluation"][-1] == (600, 0.25)


def test_names_are_capped_with_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="first 32 names") as said:
        trained(tmp_path, Telling(**{f"n{k}": k for k in range(100)}), 20)
    found = curves(tmp_path)
    assert len(said) == 1 and sum(tag.startswith("info/") for tag in found) == 32 and "success_rate/training" in found


def test_a_callback_sees_each_info_and_logs(tmp_path):
    seen, env = [], gym.vector.SyncVectorEnv([lambda: Telling(who=1), lambda: Telling(who=3)])

    def callback(moment):
        seen.append(moment)
        if moment.steps in (10, 20, 300):
            moment.log("mine", moment.steps)

    trained(tmp_path, env, 300, callbacks=callback)
    assert all({lane: info["who"] for lane, info in moment.infos.items()} == {0: 1, 1: 3} for moment in seen)
    assert curves(tmp_path)["custom/mine"] == [(20, 15), (300, 300)]
    wanted = {"custom/mine": 15, "info/who": 2, "run/steps": 250, "episode/length": 5}
    assert seen[124].scalars.items() >= wanted.items() and seen[125].scalars == {}
    with pytest.raises(nv.UsageError, match="one number"):
        seen[0].log("mine", "high")


def test_a_resumed_run_counts_each_value_once_and_keeps_its_rate(tmp_path):
    trained(tmp_path, env := Telling(), 15)
    with (tmp_path / "metrics.csv").open("a") as file:
        file.write("250,info/time,250,9.0\n300,info/ti")  # As a kill leaves it.
    nv.train(nv.load(tmp_path), env, 5, tmp_path, eval_episodes=0)
    assert [(row.step, row.count) for row in METRICS.read(tmp_path) if row.name == "info/time"] == [(15, 15), (20, 5)]
    assert curves(tmp_path)["success_rate/training"][-1] == (20, 0.25)


def test_a_report_has_their_columns(here):
    for folder, extra in (("a/1", {"x": 1}), ("a/2", {"x": 4}), ("b/1", {})):
        agent = nv.VOQL(Telling(), seed=int(folder[-1]), **RANDOM)
        nv.train(agent, Telling(**extra), 380, folder, eval_episodes=0)
    page = nv.report("A=a", "B=b").page.read_text(encoding="utf-8")
    summary, runs = (
        list(csv.DictReader(Path("report", f"{name}.csv").read_text().splitlines())) for name in ("summary", "runs")
    )
    assert [(row["info/x"], row["success_rate/training"]) for row in summary] == [("2.5", "0.25"), ("", "0.25")]
    assert [row["info/x"] for row in runs] == ["1.0", "4.0", ""] and "info/x" in page


@pytest.mark.parametrize(("seconds", "lines"), [(0, 11), (1e9, 1)])
def test_a_file_gets_plain_lines(capsys, monkeypatch, seconds, lines):
    monkeypatch.setattr(progress, "LINE_SECONDS", seconds)
    trained(None, Telling(), 10, progress=True)
    text = capsys.readouterr().err
    assert len(re.findall(r"^\d+/10 steps in ", text, re.MULTILINE)) == lines
    assert text.endswith("training return 0\n") and not {"\r", "\x1b", "━"} & set(text)


@needs_modules("nbclient", "ipykernel")
def test_a_notebook_gets_one_bar_that_updates(here):
    import nbclient
    import nbformat

    cell = "from neural_voql.runs.progress import progress_bar\nwith progress_bar(0, 9) as show:\n    show(7, '<b>')"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    (output,) = nbclient.execute(notebook, timeout=120).cells[0].outputs
    assert "7/9" in output.data["text/html"] and "&lt;b&gt;" in output.data["text/html"]
