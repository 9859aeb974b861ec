"""A run's complete settings, to and from the flat TOML of `config.toml` and `--config`."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from neural_voql.agents import AGENTS, settings_class
from neural_voql.errors import UsageError, unknown
from neural_voql.imports import import_path
from neural_voql.runs.migration.settings import upgraded
from neural_voql.runs.settings import RunSettings
from neural_voql.settings import Settings

FILE = "config.toml"
PARTS = ("network", "trunk", "bonus")
"""The agent's settings that may be Python objects."""
SETTING_NAMES = list(
    dict.fromkeys(RunSettings.names() + [name for kind, _ in AGENTS.values() for name in kind.names()])
)


@dataclass(frozen=True)
class Config:
    run: RunSettings
    agent: Settings

    @staticmethod
    def from_mapping(values: Mapping[str, Any]) -> Config:
        run = run_settings(values)
        agent_class = settings_class(run.agent)
        for name in values:
            if not Config.knows(run.agent, [name]):
                owners = " or ".join(agent for agent in AGENTS if Config.knows(agent, [name]))
                raise UsageError(f"{run.agent} has no setting {name}. Drop it, or choose the agent {owners}.")
        return Config(run, agent_class(**{name: values[name] for name in agent_class.names() if name in values}))

    @staticmethod
    def of_run(folder: Path, **overrides: Any) -> Config:
        if not (folder / FILE).is_file():
            raise UsageError(f"{folder} is not a run folder: it has no {FILE}.")
        return Config.from_mapping(read_config(folder / FILE) | overrides)

    @staticmethod
    def knows(agent: str, names: Iterable[str]) -> bool:
        return set(names) <= {*RunSettings.names(), *settings_class(agent).names()}

    def to_mapping(self) -> dict[str, Any]:
        values = vars(self.run) | vars(self.agent)
        return {name: import_path(value) if name in PARTS else value for name, value in values.items()}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_mapping())


def run_settings(values: Mapping[str, Any]) -> RunSettings:
    """The run's share of `values`, none of which may be unknown to every agent."""
    for name in values:
        if name not in SETTING_NAMES:
            raise unknown("setting", name, SETTING_NAMES)
    return RunSettings.split(values)[0]


def read_config(path: Path) -> dict[str, Any]:
    """The settings in the TOML file at `path`. Those that an earlier release wrote keep their meaning."""
    return upgraded(read_toml(path), path.parent)


def read_toml(path: Path) -> dict[str, Any]:
    """The keys of a TOML file, which may be spelt like flags, with hyphens."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    return {name.replace("-", "_"): value for name, value in values.items()}
