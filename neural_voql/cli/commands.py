"""What each command does."""

import itertools
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from neural_voql.agents import agent_class, default_agent
from neural_voql.errors import UsageError
from neural_voql.runs.config import Config, read_toml, run_settings
from neural_voql.runs.environments import make_env
from neural_voql.runs.evaluation import evaluate
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.loop import Loop
from neural_voql.runs.settings import RunSettings
from neural_voql.runs.training import run


def train(out: Path | None = None, config: Path | None = None, **flags: Any) -> None:
    from_file = read_toml(config) if config else {}
    if "env_arg" in flags:
        flags["env_arg"] = RunSettings(env_arg=from_file.get("env_arg", {})).env_arg | flags["env_arg"]
    chosen = run_settings(from_file | flags)
    if not chosen.env:
        raise UsageError("Name an environment, as in: neural-voql train CartPole-v1")
    with closing(make_env(chosen)) as env:
        name = default_agent(env.action_space) if chosen.agent == "auto" else chosen.agent
        settings = Config.from_mapping(from_file | flags | {"agent": name})
        agent = agent_class(name)(env, **vars(settings.agent))
        _train(Loop(agent, env), settings, RunFolder(out or _new_folder(settings.run.env)))


def resume(folder: Path, **flags: Any) -> None:
    stored = RunFolder(folder)
    settings = _rebuildable(stored, **flags)
    with closing(make_env(settings.run)) as env:
        agent, loop_state = stored.restore(settings, env)
        if agent.steps > settings.run.steps:
            raise UsageError(f"The run already has {agent.steps:,} steps. --steps is the total, so give a larger one.")
        loop = Loop(agent, env)
        loop.load_state_dict(loop_state)
        _train(loop, settings, stored)


def eval_(folder: Path, env_arg: dict[str, Any] | None = None, as_json: bool = False, **flags: Any) -> None:
    stored = RunFolder(folder)
    settings = _rebuildable(stored)
    torch.set_num_threads(settings.run.threads)
    with closing(make_env(replace(settings.run, env_arg=settings.run.env_arg | (env_arg or {})))) as env:
        result = evaluate(stored.restore(settings)[0], env, **flags)
    print(json.dumps({"mean": result.mean, "std": result.std, **asdict(result)}) if as_json else f"Return: {result}")


def diagnose(folder: Path) -> None:
    from neural_voql.experiments.diagnosis import diagnose  # Imports matplotlib, which training should not wait for.

    print(diagnose(folder))


def _train(loop: Loop, settings: Config, folder: RunFolder) -> None:
    torch.set_num_threads(settings.run.threads)
    path = shlex.quote(str(folder.path))
    resume = f"{_command('neural-voql')} resume {path}"
    try:
        run(loop, settings, folder, progress=True)
    except (KeyboardInterrupt, SystemExit):
        print(f"Stopped. Carry on with: {resume}", file=sys.stderr)
        raise
    except OSError as error:
        place = Path(str(error.filename))
        if not (place.is_relative_to(folder.path) or place in folder.path.parents):
            raise  # The environment's own error, which needs its traceback.
        saved = f"The last checkpoint is whole. Mend that, then: {resume}" if folder.checkpoint.exists() else ""
        raise UsageError(f"Cannot write {place}: {error.strerror}. {saved or 'Choose another folder.'}") from error
    print(f"Return of the policy after {loop.agent.steps:,} steps: {evaluate(loop.agent, loop.env)}")
    print(f"The run is in {path}. See its curves with: {_command('tensorboard')} --logdir {path}")


def _rebuildable(folder: RunFolder, **flags: Any) -> Config:
    settings = folder.config(**flags)
    if not settings.run.env:
        raise UsageError(
            f"{folder.path} was trained on an environment built in Python. "
            "Use nv.load there, or set env and wrapper in its config.toml."
        )
    return settings


def _new_folder(env: str) -> Path:
    """Make the first free one of runs/ENV-1, -2, ...; making it is what keeps two commands from sharing it."""
    stem = re.sub(r"[^\w.-]+", "-", env)
    for number in itertools.count(1):
        path = Path("runs", f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"Cannot make {path}: {error.strerror}. Name a folder with --out.") from error
        return path
    raise AssertionError


def _command(name: str) -> str:
    """How to call a program of this Python environment, whether or not that has been activated."""
    program = Path(sys.executable).with_name(name)
    return name if shutil.which(name) or not program.exists() else shlex.quote(os.path.relpath(program))


COMMANDS: dict[str, Callable[..., None]] = {"train": train, "resume": resume, "eval": eval_, "diagnose": diagnose}
