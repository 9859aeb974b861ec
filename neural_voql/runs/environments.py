"""From a run's settings to its environment, and back."""

import importlib
import json
import multiprocessing
import signal
import warnings
from functools import partial
from typing import Any

import gymnasium as gym
import tomli_w
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from neural_voql.errors import UsageError
from neural_voql.imports import missing_extra, resolve
from neural_voql.runs.interrupts import REQUEUES, STOPS
from neural_voql.runs.settings import RunSettings
from neural_voql.spaces import Env, single_spec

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


def make_envs(run: RunSettings) -> Env:
    """What is trained on: one environment, or a vector whose episodes the loop seeds and resets itself."""
    if run.num_envs == 1:
        return make_env(run)
    makers = [partial(_make_lane, run, multiprocessing.current_process().pid)] * run.num_envs
    if run.asynchronous:
        return AsyncVectorEnv(makers, shared_memory=False, autoreset_mode=AutoresetMode.DISABLED)
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)


def _make_lane(run: RunSettings, trainer: int | None) -> gym.Env[Any, Any]:
    if multiprocessing.current_process().pid != trainer:  # It has to outlive a stop, until the run is saved.
        for number in STOPS + REQUEUES:
            signal.signal(number, signal.SIG_IGN)
    return make_env(run)


def _make(name: str, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        if name.startswith("MinAtar/") and name not in gym.registry:  # Importing it does not register its games.
            importlib.import_module("minatar.gym").register_envs()
        return gym.make(name, **arguments)
    except gym.error.DependencyNotInstalled as error:
        for extra in _EXTRAS:
            if extra in str(error).lower():
                raise missing_extra(name, extra, f"gymnasium[{extra}]") from error
        raise UsageError(f"{name} needs a package that is missing: {error}") from error
    except gym.error.Error as error:
        raise UsageError(f"Unknown environment {name!r}: {error} Give a Gymnasium id, or module:Id.") from error
    except ImportError as error:
        raise UsageError(f"Cannot import {name!r}: {error} Install the module, or run from its folder.") from error
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        if not arguments:
            raise
        raise UsageError(f"{name} does not accept the arguments {arguments}: {error}") from error


def recipe(env: Env) -> dict[str, Any]:
    """The settings from which `make_env` builds the same environment; none if that cannot be promised."""
    spec = None if isinstance(env, VectorWrapper) else single_spec(env)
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
