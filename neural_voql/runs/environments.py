"""From a run's settings to its environment, and back."""

import json
import shlex
import sys
import warnings
from typing import Any

import gymnasium as gym
import tomli_w

from neural_voql.errors import UsageError
from neural_voql.imports import resolve
from neural_voql.runs.settings import RunSettings

_EXTRAS = ("box2d", "mujoco")


def make_env(run: RunSettings) -> gym.Env[Any, Any]:
    wrappers = [resolve("wrapper", name, {}) for name in run.wrapper]
    # Gymnasium warns before it fails on an old version; its error says the same, so hold warnings until it succeeds.
    with warnings.catch_warnings(record=True) as held:
        env = _make(run.env, run.env_arg)
    for warning in held:
        warnings.warn(warning.message, stacklevel=2)
    for wrap in wrappers:
        env = wrap(env)
    return env


def _make(name: str, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        return gym.make(name, **arguments)
    except gym.error.DependencyNotInstalled as error:
        for extra in _EXTRAS:
            if extra in str(error).lower():
                mend = f'{shlex.quote(sys.executable)} -m pip install "gymnasium[{extra}]"'
                raise UsageError(f"{name} needs the {extra} extra, which is missing. Run: {mend}") from error
        raise UsageError(f"{name} needs a package that is missing: {error}") from error
    except gym.error.Error as error:
        raise UsageError(f"Unknown environment {name!r}: {error} Give a Gymnasium id, or module:Id.") from error
    except ImportError as error:
        raise UsageError(f"Cannot import {name!r}: {error} Install the module, or run from its folder.") from error
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        if not arguments:
            raise
        raise UsageError(f"{name} does not accept the arguments {arguments}: {error}") from error


def recipe(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """The settings from which `make_env` builds the same environment; none if that cannot be promised."""
    spec = env.spec
    registered = gym.registry.get(spec.id) if spec else None
    if spec is None or registered is None or spec.additional_wrappers != registered.additional_wrappers:
        return {}
    arguments = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    if spec.max_episode_steps != registered.max_episode_steps:
        arguments["max_episode_steps"] = spec.max_episode_steps or -1
    try:
        tomli_w.dumps(json.loads(json.dumps(arguments)))
    except TypeError:
        return {}
    return {"env": spec.id, "env_arg": arguments}
