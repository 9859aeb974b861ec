"""The files of a run, and who may write them."""

import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import tomli_w

from neural_voql.agents import agent_class
from neural_voql.agents.protocol import Agent
from neural_voql.devices import has_device
from neural_voql.errors import UsageError
from neural_voql.imports import refuse_code_from
from neural_voql.runs import checkpoint, identity, trust
from neural_voql.runs.config import FILE, PARTS, Config, read_toml
from neural_voql.runs.files import LOCK, locked, replace_file
from neural_voql.runs.migration.loading import load_earlier
from neural_voql.runs.settings import RunSettings
from neural_voql.spaces import Env, Task
from neural_voql.state import State

_LIBRARIES = ("neural-voql", "torch", "numpy", "gymnasium", "tensorboard", "safetensors")
_UNSAVED = "unsaved"

# The checksums of the checkpoints that each living agent wrote or came from. It may replace those, and no other.
_ancestry: WeakKeyDictionary[Agent, set[str]] = WeakKeyDictionary()


class RunFolder:
    """With `trust`, the code that its config names may be imported, whoever wrote that."""

    def __init__(self, path: str | Path, trust: bool = False) -> None:
        self.path, self.trust = Path(path).expanduser(), trust
        self.checkpoint = self.path / f"{checkpoint.LAST}.safetensors"
        self.best = self.checkpoint.with_stem(checkpoint.BEST)
        self.config_file = self.path / FILE

    def config(self, used: Sequence[str] = PARTS, **overrides: Any) -> Config:
        """The config, for a caller that imports what the settings in `used` name."""
        stored, used = Config.of_run(self.path), [name for name in used if name not in overrides]
        values = stored.to_mapping()
        if not self.trust:
            trust.require_trusted(self.path, values, used)
        for _, name in trust.named_code(values, used):
            refuse_code_from(self.path, name)
        return Config.from_mapping(values | overrides)

    @contextmanager
    def rebuilt[E: Env](
        self, make: Callable[[RunSettings], E], env_arg: dict[str, Any] | None = None, **overrides: Any
    ) -> Iterator[tuple[Config, E]]:
        """The config, and the environment that `make` builds from it. `env_arg` adds to the run's own."""
        config = self.config((*trust.ENVIRONMENT, *PARTS), **overrides)
        stored = config.run
        if not stored.env:
            raise UsageError(
                f"{self.path} was trained on an environment built in Python, and "
                f"{identity.obstacle(self.path) or 'its settings are unknown'}. "
                "Use nv.load there, or set env and wrapper in its config.toml."
            )
        config = replace(config, run=replace(stored, env_arg=stored.env_arg | (env_arg or {})))
        if env_arg:
            identity.require_same(self.path, stored, None)
        with closing(make(config.run)) as env:
            if not env_arg:
                identity.require_same(self.path, stored, env)
            yield config, env

    def restore(self, config: Config, env: Env | None = None, best: bool = False) -> tuple[Agent, State]:
        """The last or the best saved agent, and the state of the loop that was training it.

        With `env`, a run that was killed before its first checkpoint gives a new agent.
        """
        path = self.best if best else self.checkpoint
        if best and not path.is_file():
            raise UsageError(
                f"{self.path} has no best policy, as it was never evaluated in training. Use the last one."
            )
        if not path.is_file():
            if env is None or not self._holds_only(self.config_file.name):
                raise UsageError(f"{self.path} is not a whole run folder: it has no {self.checkpoint.name}.")
            agent = agent_class(config.run.agent)(env, **vars(config.agent))
            _ancestry[agent] = {_UNSAVED}
            return agent, {"plays": []}
        state, checksum, stored_format = checkpoint.read(path)
        agent = agent_class(config.run.agent)(Task.from_json(state["task"]), **vars(config.agent))
        try:
            if stored_format < checkpoint.FORMAT_VERSION:
                load_earlier(agent, state, stored_format)
            else:
                agent.load_state_dict(state["agent"])
        except (RuntimeError, KeyError, ValueError) as error:
            raise UsageError(
                f"The checkpoint in {self.path} was trained with another network or bonus; use the same ones. {error}"
            ) from error
        _ancestry[agent] = {checksum}
        return agent, state["loop"]

    @contextmanager
    def claimed_by(self, agent: Agent) -> Iterator[None]:
        """Hold the folder for writing. It must be new, empty, or this agent's own."""
        self._require_available(agent)
        with locked(self.path):
            self._require_available(agent)  # Another process may have come and gone since the first look.
            yield

    def _require_available(self, agent: Agent) -> None:
        if self.checkpoint.exists():
            if checkpoint.stored_checksum(self.checkpoint) not in _ancestry.get(agent, ()):
                raise UsageError(f"{self.path} already holds a run. Resume it, or choose another folder.")
        elif self.path.is_file() or not (self._holds_only() or _UNSAVED in _ancestry.get(agent, ())):
            raise UsageError(f"{self.path} exists and is not an empty folder. Choose another one.")

    def _holds_only(self, *names: str) -> bool:
        """Apart from what a kill during the first save can leave."""
        leftovers = {LOCK, "config.partial", "checkpoint.partial", trust.FILE, f"{trust.FILE}.partial", *names}
        return all(entry.name in leftovers for entry in self.path.glob("*"))

    def configure(self, config: Config) -> None:
        trust.sign(self.path, config.to_mapping())
        replace_file(self.config_file, config.to_toml().encode())

    def record_versions(self) -> None:
        """Add the libraries' versions, if they are not those last recorded."""
        versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
        path = self.path / "versions.toml"
        history = read_toml(path).get("versions", []) if path.exists() else []
        if versions not in history[-1:]:
            replace_file(path, tomli_w.dumps({"versions": [*history, versions]}).encode())

    def save(self, agent: Agent, loop: State) -> None:
        _ancestry.setdefault(agent, set()).add(checkpoint.write(self.checkpoint, _state(agent, loop)))

    def save_best(self, agent: Agent, mean: float) -> None:
        checkpoint.write(self.best, _state(agent, {"plays": []}) | {"return": mean})

    def best_return(self) -> float | None:
        """A damaged best policy is set aside, so that it cannot stop a run whose last checkpoint is whole."""
        try:
            return checkpoint.stored_value(self.best, "return") if self.best.exists() else None
        except UsageError:
            aside = self.best.replace(self.best.with_suffix(".damaged"))
            warnings.warn(f"{self.best} cannot be read. It is now {aside.name}, and the run goes on.", stacklevel=2)
            return None


def _state(agent: Agent, loop: State) -> State:
    return {"task": agent.task.to_json(), "agent": agent.state_dict(), "loop": loop}


def load(folder: str | Path, best: bool = False, *, trust: bool = False, **parts: Any) -> Agent:
    """The agent that a run folder holds, ready to act or to train further.

    Args:
        folder: The run folder.
        best: Whether to take the agent of the highest evaluation, and not the last.
        trust: Whether to import a `module:name` that someone else's folder names as its network or bonus.
        **parts: The `network`, `trunk` or `bonus` again, if it had no import path, and a `device`. The default is the
            run's own device, or the CPU if this machine lacks that.
    """
    run = RunFolder(folder, trust)
    config = run.config(**parts)
    if "device" not in parts and not has_device(vars(config.agent)["device"]):
        config = run.config(**parts, device="cpu")
    return run.restore(config, best=best)[0]


def as_data(source: Any, trust: bool = False) -> Any:
    """For `add_episodes`: the agent of a `source` that is a run folder, and any other source as it is."""
    is_run = isinstance(source, str | PathLike) and (Path(source).expanduser() / FILE).is_file()
    return load(source, trust=trust, device="cpu") if is_run else source
