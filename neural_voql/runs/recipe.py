"""From an environment back to the settings that build it."""

import pickle
import sys
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorWrapper

from neural_voql.runs.arguments import stored, unstorable
from neural_voql.runs.environments import DM_CONTROL
from neural_voql.spaces import Env, single_spec

_ALWAYS_REGISTERED = ("gymnasium", "neural_voql", "minatar")


@dataclass(frozen=True)
class Recipe:
    """The settings from which `make_env` builds an environment as it was made, or the `obstacle` to that."""

    env: str
    env_arg: dict[str, Any]
    obstacle: str = ""

    @staticmethod
    def of(env: Env) -> Recipe:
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
    except pickle.PicklingError, TypeError, AttributeError:
        return False


def _importable_id(spec: EnvSpec) -> str:
    """With the module of its entry point, whose import registers the id in another process."""
    if spec.id.startswith(DM_CONTROL):
        return spec.id
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    importable = module != "__main__" and getattr(sys.modules.get(module), "__spec__", None)
    return f"{module}:{spec.id}" if importable and module.partition(".")[0] not in _ALWAYS_REGISTERED else spec.id
