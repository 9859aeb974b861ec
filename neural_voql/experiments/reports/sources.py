"""Finds the runs under some folders, and reads the returns on which each task is compared."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import gymnasium as gym
import numpy as np

from neural_voql.errors import UsageError, unknown
from neural_voql.experiments.reports.columns import final_metrics
from neural_voql.experiments.reports.curves import TRAINING_WINDOW, Curve
from neural_voql.experiments.reports.monitor_runs import monitor_curves
from neural_voql.experiments.reports.monitors import SUFFIX
from neural_voql.experiments.reports.names import Run, named
from neural_voql.runs.config import FILE, Config
from neural_voql.runs.tables import EPISODES, PROGRESS

_KINDS = ("auto", "evaluation", "training")


def read_runs(sources: Iterable[str | Path], kind: str = "auto") -> tuple[list[Curve], dict[str, float]]:
    """The curves of this `kind` of returns, and the targets that the runs or Gymnasium state.

    One of `sources` may be NAME=DIR, to label its runs.
    """
    if kind not in _KINDS:
        raise unknown("kind of returns", kind, _KINDS)
    runs, files = _found(sources)
    if kind == "evaluation" and files:
        raise UsageError("Monitor files hold training returns only. Compare on those, or leave the files out.")
    ours = [(run, task, label) for run, (task, label) in zip(runs, named(runs), strict=True)]
    theirs = monitor_curves(files, {task for _, task, _ in ours})
    unevaluated = {task for run, task, _ in ours if not _is_evaluated(run)}
    unevaluated |= {curve.task for curve in theirs if len(curve.steps)}
    curves = [
        _curve(run, task, label, training=kind == "training" or (kind == "auto" and task in unevaluated))
        for run, task, label in ours
    ] + theirs
    stated = {curve.task: gym.registry[curve.task].reward_threshold for curve in curves if curve.task in gym.registry}
    targets = {task: run.settings["target"] for run, task, _ in ours if np.isfinite(run.settings["target"])}
    return _with_returns(curves), {task: value for task, value in stated.items() if value is not None} | targets


def _found(sources: Iterable[str | Path]) -> tuple[list[Run], list[tuple[Path, str]]]:
    """Our runs, and the monitor files with their labels."""
    runs, monitors = {}, {}
    for source in sources:
        label, path = "", Path(source).expanduser()
        if not path.exists() and "=" in str(source):
            label, _, place = str(source).partition("=")
            path = Path(place).expanduser()
        below = sorted(path.rglob("*.[cC][sS][vV]"))
        folders = [file.parent for file in below if file.name == EPISODES.file and file.with_name(FILE).exists()]
        files = [path] if path.is_file() else [file for file in below if file.name.lower().endswith(SUFFIX)]
        if not (folders or files):
            raise UsageError(
                f"{path} holds no run folder and no monitor.csv." if path.exists() else f"{path} does not exist."
            )
        for folder in folders:
            runs[folder.resolve()] = Run(folder, label, Config.of_run(folder).to_mapping())
        for file in files:
            monitors[file.resolve()] = file, label
    return list(runs.values()), list(monitors.values())


def _is_evaluated(run: Run) -> bool:
    return bool(run.settings["eval_episodes"]) and (run.folder / PROGRESS.file).exists()


def _curve(run: Run, task: str, label: str, training: bool) -> Curve:
    marks = [[*vars(mark).values()] for mark in PROGRESS.read(run.folder)]
    steps, seconds, means = np.array(marks, float).reshape(-1, 3).T
    if not training:
        kept = ~np.isnan(means)
        return Curve(task, label, run.name, steps[kept], means[kept], seconds[kept], metrics=final_metrics(run.folder))
    ends, returns = np.reshape([(row.step, row.total_reward) for row in EPISODES.read(run.folder)], (-1, 2)).T
    times = np.interp(ends, [0, *steps], [0, *seconds]) if len(steps) else None
    return Curve(task, label, run.name, ends, returns, times, TRAINING_WINDOW, final_metrics(run.folder))


def _with_returns(curves: list[Curve]) -> list[Curve]:
    empty = [curve for curve in curves if not len(curve.steps)]
    kinds = " or ".join(sorted({curve.kind for curve in empty}))
    if len(empty) == len(curves):
        raise UsageError(f"None of these runs has any {kinds} returns yet.")
    if empty:
        names = ", ".join(curve.name for curve in empty)
        warnings.warn(f"Left out, as they have no {kinds} returns yet: {names}", stacklevel=2)
    return [curve for curve in curves if len(curve.steps)]
