"""The spaces and the time limit of an environment, in a form that a checkpoint can hold."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from neural_voql.errors import UsageError


@dataclass(frozen=True)
class Task:
    """All that an agent reads from an environment."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None = None

    @staticmethod
    def of(env: "gym.Env[Any, Any] | Task") -> "Task":
        if isinstance(env, Task):
            return env
        if not isinstance(env, gym.Env):
            raise UsageError(f"Expected one Gymnasium environment, as gymnasium.make returns, not {env!r}.")
        return Task(env.observation_space, env.action_space, env.spec.max_episode_steps if env.spec else None)

    def require_fit(self, env: gym.Env[Any, Any]) -> None:
        """Refuse an environment whose observations or actions are laid out differently from this task's."""
        other = Task.of(env)
        for name in ("observation_space", "action_space"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if _describe(ours, name, bounds=False) != _describe(theirs, name, bounds=False):
                raise UsageError(f"The agent was built for the {name} {ours}, but this environment has {theirs}.")

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _describe(self.observation_space, "observation"),
            "action_space": _describe(self.action_space, "action"),
            "time_limit": self.time_limit,
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Task":
        return Task(_build(data["observation_space"]), _build(data["action_space"]), data["time_limit"])


def _describe(space: gym.Space[Any], where: str, bounds: bool = True) -> dict[str, Any]:
    match space:
        case spaces.Box():
            limits = {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}
            return {"kind": "Box", "shape": list(space.shape), **(limits if bounds else {})}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            parts = [_describe(part, f"{where}[{index}]", bounds) for index, part in enumerate(space.spaces)]
            return {"kind": "Tuple", "parts": parts}
        case spaces.Dict():
            items = [[key, _describe(part, f"{where}[{key!r}]", bounds)] for key, part in space.spaces.items()]
            return {"kind": "Dict", "parts": items}
    raise UsageError(f"Cannot encode {where}, a {type(space).__name__} space. Drop or convert it with a wrapper.")


def _build(data: dict[str, Any]) -> gym.Space[Any]:
    match data["kind"]:
        case "Box":
            low, high = (np.array(data[end], data["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([_build(part) for part in data["parts"]])
        case _:
            return spaces.Dict([(key, _build(part)) for key, part in data["parts"]])
