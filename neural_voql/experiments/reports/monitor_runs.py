"""Which monitor files make up a run, and its task and setting, for which there is little but the path to go by."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import gymnasium as gym

from neural_voql.experiments.reports.curves import TRAINING_WINDOW, UNNAMED, Curve
from neural_voql.experiments.reports.monitors import SUFFIX, Monitor, merged

_ALGORITHMS = "a2c|ars|crossq|ddpg|dqn|ppo|sac|td3|tqc|trpo"
_NAMED_SEED = re.compile(r"(?:^|[/_,-]+)(?:seed|run)[/_=-]?\d+(?=$|[/_,-])", re.IGNORECASE)
_COPY = re.compile(r"(?:^|(?<=train)|(?<=eval)|(?:^|[._-])(?:env|rank|worker))[._-]?\d+$", re.IGNORECASE)


def monitor_curves(files: Iterable[tuple[Path, str]], tasks: Collection[str]) -> list[Curve]:
    """A curve for each run among `files`, which come with the user's label, if any. `tasks` are our own runs'."""
    places: dict[tuple[Path, str], list[Monitor]] = {}
    for file, label in files:
        stem = re.sub(rf"[._-]?{re.escape(SUFFIX)}$", "", file.name, flags=re.IGNORECASE)
        places.setdefault((file.parent / _COPY.sub("", stem), label), []).append(Monitor.read(file))
    known = {*tasks, *(monitor.task for monitors in places.values() for monitor in monitors if monitor.task)}
    curves = []
    for (place, label), monitors in places.items():
        usual = _only({monitor.task for monitor in monitors}) or _task_in(place, known) or _only(known) or UNNAMED
        for task in dict.fromkeys(monitor.task or usual for monitor in monitors):
            episodes = merged([monitor for monitor in monitors if (monitor.task or usual) == task])
            curves.append(Curve(task, label or _setting(place, task), str(place), *episodes, TRAINING_WINDOW))
    return curves


def _only(tasks: set[str]) -> str:
    named = tasks - {""}
    return named.pop() if len(named) == 1 else ""


def _task_in(place: Path, known: set[str]) -> str:
    return max((task for task in sorted({*known, *gym.registry}) if task in place.as_posix()), key=len, default="")


def _setting(place: Path, task: str) -> str:
    """The path without the task and the seed. A number that may be a setting's value, as in batch_64, stays."""
    path, seeds = _NAMED_SEED.subn("", place.as_posix())
    if not seeds:
        path = re.sub(rf"({re.escape(task)}|{_ALGORITHMS}|\d(?=/))[/_-]+\d+$", r"\1", path, flags=re.IGNORECASE)
    path = re.sub(rf"(?:^|[/_-]){re.escape(task)}(?=$|[/_-])", "", path).strip("/_-")
    return "monitor" if path in ("", ".") else path
