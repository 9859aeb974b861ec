"""The files of a run, and who may write them."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import filelock
import tomli_w

from neural_voql.agents import agent_class
from neural_voql.agents.protocol import Agent
from neural_voql.errors import UsageError
from neural_voql.imports import refuse_code_from
from neural_voql.runs import checkpoint
from neural_voql.runs.config import PARTS, Config, read_toml
from neural_voql.spaces import Task
from neural_voql.state import State

_LIBRARIES = ("neural-voql", "torch", "numpy", "gymnasium", "tensorboard", "safetensors")
_LOCK = ".lock"

# The checksums of the checkpoints that each living agent wrote or came from. It may replace those, and no other.
_ancestry: WeakKeyDictionary[Agent, set[str]] = WeakKeyDictionary()


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.config_file = self.path / "config.toml"

    def config(self, **overrides: Any) -> Config:
        if not (self.checkpoint.is_file() and self.config_file.is_file()):
            raise UsageError(f"{self.path} is not a run folder: it needs config.toml and {self.checkpoint.name}.")
        values = read_toml(self.config_file) | overrides
        config = Config.from_mapping(values)
        for name in (config.run.env, *config.run.wrapper, *(values.get(part) for part in PARTS)):
            refuse_code_from(self.path, name)
        return config

    def restore(self, config: Config) -> tuple[Agent, State]:
        """The saved agent, and the state of the loop that was training it."""
        state, checksum = checkpoint.read(self.checkpoint)
        agent = agent_class(config.run.agent)(Task.from_json(state["task"]), **vars(config.agent))
        try:
            agent.load_state_dict(state["agent"])
        except (RuntimeError, KeyError) as error:
            raise UsageError(
                f"The checkpoint in {self.path} was trained with another network or bonus; use the same ones. {error}"
            ) from error
        _ancestry[agent] = {checksum}
        return agent, state["loop"]

    @contextmanager
    def claimed_by(self, agent: Agent) -> Iterator[None]:
        """Hold the folder for writing. It must be new, empty, or this agent's own."""
        self._require_available(agent)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout as error:
            raise UsageError(f"Another process is training in {self.path}. Stop it, or use another folder.") from error
        with held:
            self._require_available(agent)  # Another process may have come and gone since the first look.
            yield

    def _require_available(self, agent: Agent) -> None:
        if self.checkpoint.exists():
            if checkpoint.stored_checksum(self.checkpoint) not in _ancestry.get(agent, ()):
                raise UsageError(f"{self.path} already holds a run. Resume it, or choose another folder.")
        elif self.path.is_file() or any(entry.name != _LOCK for entry in self.path.glob("*")):
            raise UsageError(f"{self.path} exists and is not an empty folder. Choose another one.")

    def describe(self, config: Config) -> None:
        """Write the settings, and add the libraries' versions if they are not those last recorded."""
        replace_text(self.config_file, config.to_toml())
        versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
        path = self.path / "versions.toml"
        history = read_toml(path).get("versions", []) if path.exists() else []
        if versions not in history[-1:]:
            replace_text(path, tomli_w.dumps({"versions": [*history, versions]}))

    def save(self, agent: Agent, loop: State) -> None:
        state = {"task": agent.task.to_json(), "agent": agent.state_dict(), "loop": loop}
        _ancestry.setdefault(agent, set()).add(checkpoint.write(self.checkpoint, state))


def replace_text(path: Path, text: str) -> None:
    """Write a file so that a kill leaves either the old text or the new."""
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def load(folder: str | Path, **parts: Any) -> Agent:
    """The agent that a run folder holds. Pass `network`, `trunk` or `bonus` again if it had no import path."""
    run = RunFolder(folder)
    return run.restore(run.config(**parts))[0]
