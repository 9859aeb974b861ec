"""From a run's settings to its environment, and back."""

import importlib
import pickle
import sys
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

from neural_voql.errors import UsageError
from neural_voql.imports import missing_extra, resolve
from neural_voql.runs.arguments import restored, stored, unstorable, without_credentials
from neural_voql.runs.screens import default_variables, has_screen
from neural_voql.runs.settings import RunSettings
from neural_voql.runs.workers import Workers
from neural_voql.spaces import Env, single_spec

_ALWAYS_REGISTERED = ("gymnasium", "neural_voql", "minatar")
_EXTRAS = ("box2d", "mujoco")
_DM_CONTROL = "dm_control/"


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
    if name.removeprefix("shimmy:").startswith(_DM_CONTROL):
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


@dataclass(frozen=True)
class Recipe:
    """The settings from which `make_env` builds an environment as it was made, or the `obstacle` to that."""

    env: str
    env_arg: dict[str, Any]
    obstacle: str = ""

    @staticmethod
    def of(env: Env) -> "Recipe":
        spec = single_spec(env)
        registered = gym.registry.get(spec.id) if spec else None
        if spec is None or registered is None:
            return Recipe("", {}, "it does not come from one registered id")
        if isinstance(env, VectorWrapper) or spec.additional_wrappers != registered.additional_wrappers:
            return Recipe("", {}, "it has wrappers")
        arguments = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
        for name in unstorable(arguments):
            value = arguments.pop(name)
            if name not in registered.kwargs or not _is_copy(value, registered.kwargs[name]):
                return Recipe("", {}, f"its argument {name} is a {type(value).__name__} that no file can hold")
        if spec.max_episode_steps != registered.max_episode_steps:
            arguments["max_episode_steps"] = spec.max_episode_steps or -1
        return Recipe(_importable_id(registered), stored(arguments))


def _is_copy(value: Any, registered: Any) -> bool:
    """`gymnasium.make` copies the registered arguments, and many objects have no equality to tell that by."""
    try:
        return value is registered or pickle.dumps(value) == pickle.dumps(registered)
    except (pickle.PicklingError, TypeError, AttributeError):
        return False


def _importable_id(spec: EnvSpec) -> str:
    """With the module of its entry point, whose import registers the id in another process."""
    if spec.id.startswith(_DM_CONTROL):
        return spec.id
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    importable = module != "__main__" and getattr(sys.modules.get(module), "__spec__", None)
    return f"{module}:{spec.id}" if importable and module.partition(".")[0] not in _ALWAYS_REGISTERED else spec.id
