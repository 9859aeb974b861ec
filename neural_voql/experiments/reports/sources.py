"""Finds the runs under some folders, and names their tasks and settings."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from neural_voql.errors import UsageError, unknown
from neural_voql.experiments.reports.curves import TRAINING_WINDOW, Curve
from neural_voql.experiments.reports.monitors import PATTERN, read_monitors
from neural_voql.runs.config import FILE, Config
from neural_voql.runs.settings import WATCHING
from neural_voql.runs.tables import EPISODES, PROGRESS

_KINDS = ("auto", "evaluation", "training")
_NO_SETTING = {"env", "env_arg", "wrapper", "agent", "seed", "target", "device", *WATCHING}
_UNNAMED = "unnamed environment"


@dataclass(frozen=True)
class _Run:
    folder: Path
    label: str
    settings: dict[str, Any]

    @property
    def env(self) -> str:
        return self.settings["env"].rpartition(":")[2]

    @property
    def variant(self) -> dict[str, Any]:
        registered = gym.registry[self.env].kwargs if self.env in gym.registry else {}
        return registered | self.settings["env_arg"] | {"wrapper": " ".join(self.settings["wrapper"]) or None}


def read_runs(sources: Iterable[str | Path], kind: str = "auto") -> tuple[list[Curve], dict[str, float]]:
    """The curves, and the targets that the runs or Gymnasium state. A source may be NAME=DIR, to label its runs."""
    if kind not in _KINDS:
        raise unknown("kind of returns", kind, _KINDS)
    runs, monitors = _found(sources)
    marks = {run.folder: PROGRESS.read(run.folder) for run in runs}
    if kind == "evaluation" and monitors:
        raise UsageError("Monitor files hold training returns only. Compare on those, or leave the files out.")
    if kind == "auto":
        kind = "evaluation" if not monitors and all(run.settings["eval_episodes"] for run in runs) else "training"
        if not all((run.folder / PROGRESS.file).exists() for run in runs):
            kind = "training"
    curves, targets = [], {}
    for run, task, label in _named(runs):
        steps, seconds, means = np.array([[*vars(mark).values()] for mark in marks[run.folder]], float).reshape(-1, 3).T
        if kind == "evaluation":
            kept = ~np.isnan(means)
            curves.append(Curve(task, label, str(run.folder), steps[kept], means[kept], seconds[kept]))
        else:
            ends, returns = np.reshape([(row.step, row.total_reward) for row in EPISODES.read(run.folder)], (-1, 2)).T
            times = np.interp(ends, [0, *steps], [0, *seconds]) if len(steps) else None
            curves.append(Curve(task, label, str(run.folder), ends, returns, times, TRAINING_WINDOW))
        if np.isfinite(run.settings["target"]):
            targets[task] = run.settings["target"]
    tasks = {curve.task for curve in curves}
    usual_task = tasks.pop() if len(tasks) == 1 else _UNNAMED
    curves += [read_monitors(sorted(files), label, usual_task) for (_, label), files in monitors.items()]
    stated = {curve.task: gym.registry[curve.task].reward_threshold for curve in curves if curve.task in gym.registry}
    return _with_returns(curves, kind), {task: value for task, value in stated.items() if value is not None} | targets


def _found(sources: Iterable[str | Path]) -> tuple[list[_Run], dict[tuple[Path, str], list[Path]]]:
    """Our runs, and the monitor files by their folder and label."""
    runs, monitors = {}, dict[tuple[Path, str], dict[str, Path]]()
    for source in sources:
        label, path = "", Path(source).expanduser()
        if not path.exists() and "=" in str(source):
            label, _, place = str(source).partition("=")
            path = Path(place).expanduser()
        folders = sorted(file.parent for file in path.rglob(EPISODES.file) if file.with_name(FILE).exists())
        files = [path] if path.is_file() else sorted(path.rglob(PATTERN))
        if not (folders or files):
            raise UsageError(
                f"{path} holds no run folder and no monitor.csv." if path.exists() else f"{path} does not exist."
            )
        for folder in folders:
            runs[folder.resolve()] = _Run(folder, label, Config.of_run(folder).to_mapping())
        for file in files:
            monitors.setdefault((file.parent.resolve(), label), {})[file.name] = file
    return list(runs.values()), {run: list(files.values()) for run, files in monitors.items()}


def _named(runs: list[_Run]) -> Iterator[tuple[_Run, str, str]]:
    """A task is named by the arguments in which it differs from its namesakes, and a label by such settings."""
    arguments = _varying((run.env, run.variant) for run in runs)
    tasks = [_described(run.env or _UNNAMED, run.variant, arguments) for run in runs]
    groups = (((task, run.label, run.settings["agent"]), run.settings) for run, task in zip(runs, tasks, strict=True))
    settings = _varying(groups) - _NO_SETTING
    for run, task in zip(runs, tasks, strict=True):
        yield run, task, _described(run.label or run.settings["agent"], run.settings, settings)


def _varying(members: Iterable[tuple[object, dict[str, Any]]]) -> set[str]:
    """The keys whose values differ within some group."""
    first: dict[object, dict[str, Any]] = {}
    pairs = [(first.setdefault(group, values), values) for group, values in members]
    return {name for one, other in pairs for name in one | other if one.get(name) != other.get(name)}


def _described(name: str, values: dict[str, Any], shown: set[str]) -> str:
    return ", ".join([name, *(f"{key}={values[key]}" for key in sorted(shown) if values.get(key) is not None)])


def _with_returns(curves: list[Curve], kind: str) -> list[Curve]:
    empty = [curve.name for curve in curves if not len(curve.steps)]
    if len(empty) == len(curves):
        raise UsageError(f"None of these runs has any {kind} returns yet.")
    if empty:
        warnings.warn(f"Left out, as they have no {kind} returns yet: {', '.join(empty)}", stacklevel=2)
    return [curve for curve in curves if len(curve.steps)]
