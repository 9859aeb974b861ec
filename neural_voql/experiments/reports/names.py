"""Names the tasks and settings of our own runs, by what differs between them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from neural_voql.experiments.reports.curves import UNNAMED
from neural_voql.runs.arguments import restored, without_credentials
from neural_voql.runs.files import slug
from neural_voql.runs.settings import WATCHING

_NO_SETTING = {"env", "env_arg", "wrapper", "agent", "seed", "target", "device", *WATCHING}


@dataclass(frozen=True)
class Run:
    """A run folder, the user's label for it if any, and its settings."""

    folder: Path
    label: str
    settings: dict[str, Any]

    @property
    def env(self) -> str:
        return self.settings["env"].rpartition(":")[2]

    @property
    def variant(self) -> dict[str, Any]:
        registered = gym.registry[self.env].kwargs if self.env in gym.registry else {}
        arguments = without_credentials(registered | self.settings["env_arg"])
        return arguments | {"wrapper": " ".join(self.settings["wrapper"]) or None}

    @property
    def name(self) -> str:
        """Its folder, without the credentials that an earlier release's sweep put in the path."""
        path, given = str(self.folder), restored(self.settings["env_arg"])
        for key, shown in without_credentials(self.settings["env_arg"]).items():
            if shown != given[key]:
                path = path.replace(f"{slug(key)}={slug(given[key])}", f"{slug(key)}=***")
        return path


def named(runs: list[Run]) -> list[tuple[str, str]]:
    """Each of `runs` gets a task, with the arguments in which it differs from its namesakes, and such a label."""
    arguments = _varying((run.env, run.variant) for run in runs)
    # Two modules may each register their own environment under one id.
    qualified = {(run.env, run.settings["env"]) for run in runs if run.settings["env"] != run.env}
    shared = {env for env, name in qualified if any(env == same and name != other for same, other in qualified)}
    envs = [run.settings["env"] if run.env in shared else run.env or UNNAMED for run in runs]
    tasks = [_described(env, run.variant, arguments) for env, run in zip(envs, runs, strict=True)]
    groups = (((task, run.label, run.settings["agent"]), run.settings) for run, task in zip(runs, tasks, strict=True))
    settings = _varying(groups) - _NO_SETTING
    labels = [_described(run.label or run.settings["agent"], run.settings, settings) for run in runs]
    return _told_apart(runs, list(zip(tasks, labels, strict=True)))


def _told_apart(runs: list[Run], names: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A config does not describe a Python object or a change of code. If a seed comes twice, folders name the runs."""
    seeds: dict[tuple[str, str], list[int]] = {}
    for run, name in zip(runs, names, strict=True):
        seeds.setdefault(name, []).append(run.settings["seed"])
    mixed = {name for name, found in seeds.items() if len(set(found)) < len(found)}
    return [
        (task, f"{label}, {_without_seed(run)}" if (task, label) in mixed else label)
        for run, (task, label) in zip(runs, names, strict=True)
    ]


def _without_seed(run: Run) -> str:
    return re.sub(rf"[/\\_-]*(?:seed[_=-]?)?(?<![\d.])(?<!\de-){run.settings['seed']}$", "", run.name)


def _varying(members: Iterable[tuple[object, dict[str, Any]]]) -> set[str]:
    """The keys whose values differ within some group."""
    first: dict[object, dict[str, Any]] = {}
    pairs = [(first.setdefault(group, values), values) for group, values in members]
    return {name for one, other in pairs for name in one | other if one.get(name) != other.get(name)}


def _described(name: str, values: dict[str, Any], shown: set[str]) -> str:
    return ", ".join([name, *(f"{key}={values[key]}" for key in sorted(shown) if values.get(key) is not None)])
