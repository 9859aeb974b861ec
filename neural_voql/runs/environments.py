"""From a run's settings to its environment."""

import importlib
import warnings
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from neural_voql.errors import UsageError
from neural_voql.imports import missing_extra, resolve
from neural_voql.runs.arguments import restored, without_credentials
from neural_voql.runs.screens import default_variables, has_screen
from neural_voql.runs.settings import RunSettings
from neural_voql.runs.workers import Workers
from neural_voql.spaces import Env

_EXTRAS = ("box2d", "mujoco")
DM_CONTROL = "dm_control/"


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
    if run.asynchronous:
        return Workers(partial(make_env, run), run.num_envs)
    return SyncVectorEnv([partial(make_env, run)] * run.num_envs, autoreset_mode=AutoresetMode.DISABLED)


def _make(name: str, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    values = {"disable_env_checker": True} | restored(arguments)  # We check too, and its checks trip on tensors.
    if name.removeprefix("shimmy:").startswith(DM_CONTROL):
        _register_dm_control(name)
    try:
        if name.startswith("MinAtar/") and name not in gym.registry:  # Importing it does not register its games.
            importlib.import_module("minatar.gym").register_envs()
        return gym.make(name, **values)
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
        cause = error.__cause__ or error  # Gymnasium's own message repeats the arguments, credentials and all.
        raise UsageError(f"{name} does not accept the arguments {without_credentials(arguments)}: {cause}") from error


def _register_dm_control(name: str) -> None:
    """dm_control chooses its OpenGL as it is imported, and by default one that needs a screen."""
    with default_variables({} if has_screen() else {"MUJOCO_GL": "disable"}):
        try:
            importlib.import_module("shimmy.dm_control_compatibility")
        except ImportError as error:
            raise UsageError(
                f"{name} needs the dm-control extra, and then: pip install --no-deps dm-control ({error})"
            ) from error
