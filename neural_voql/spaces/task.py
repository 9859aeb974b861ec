"""The spaces and the time limit of an environment, in a form that a checkpoint can hold."""

from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from neural_voql.errors import UsageError
from neural_voql.spaces.goals import Goals
from neural_voql.spaces.parts import is_text, leaves

Env = gym.Env | VectorEnv
_FIXED_SIZE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def single_spec(env: Env) -> EnvSpec | None:
    """That of one environment of a vector, if all are alike."""
    if not isinstance(env, VectorEnv):
        return env.spec
    if hasattr(env.unwrapped, "get_attr"):
        specs = env.unwrapped.get_attr("spec")
        return specs[0] if len(set(map(repr, specs))) == 1 else None
    if env.spec is None:
        return None
    arguments = {
        name: value for name, value in env.spec.kwargs.items() if name not in ("num_envs", "vectorization_mode")
    }
    limit = arguments.pop("max_episode_steps", env.spec.max_episode_steps)
    return replace(env.spec, kwargs=arguments, max_episode_steps=limit)


@dataclass(frozen=True)
class Task:
    """All that an agent reads from an environment. It can stand in for one, to learn from logs.

    Args:
        observation_space: That of a single environment.
        action_space: Likewise.
        time_limit: The most steps in an episode, if there is a limit.
    """

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None = None
    goals: Goals | None = field(default=None, compare=False)
    """A goal task's reward function. It is code, so a checkpoint leaves it out."""

    @staticmethod
    def of(env: "Env | Task") -> "Task":
        if isinstance(env, Task):
            return env
        if not isinstance(env, Env):
            if hasattr(env, "env_method"):
                raise UsageError(
                    "This is a Stable-Baselines3 VecEnv. Pass one of its environments, as in venv.envs[0], "
                    "or a Gymnasium vector, as from gymnasium.make_vec."
                )
            raise UsageError(
                f"Expected a Gymnasium environment, not {env!r}. Use gymnasium.make, or subclass gymnasium.Env; "
                "one written for the old gym package has to be ported."
            )
        prefix, spec = "single_" * isinstance(env, VectorEnv), single_spec(env)
        observations, actions = (getattr(env, f"{prefix}{name}_space", None) for name in ("observation", "action"))
        if not (isinstance(observations, gym.Space) and isinstance(actions, gym.Space)):
            raise UsageError("The environment must set observation_space and action_space, from gymnasium.spaces.")
        return Task(observations, actions, spec.max_episode_steps if spec else None, Goals.of(env, observations))

    def require_fit(self, env: "Env | Task") -> None:
        """Refuse an environment whose observations or actions are laid out differently from this task's."""
        other = Task.of(env)
        for name, bounds in (("observation_space", False), ("action_space", True)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if _describe(ours, bounds) != _describe(theirs, bounds):
                raise UsageError(f"The agent was built for the {name} {ours}, but this environment has {theirs}.")

    def __post_init__(self) -> None:
        for where, space in (("observation", self.observation_space), ("action", self.action_space)):
            for leaf, name in leaves(space, where):
                if not (isinstance(leaf, _FIXED_SIZE) or is_text(leaf)):
                    kind = type(leaf).__name__
                    reason = ", whose size varies" if isinstance(leaf, spaces.Sequence | spaces.Graph) else ""
                    raise UsageError(f"Cannot encode {name}, a {kind} space{reason}. Pad or drop it with a wrapper.")

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _describe(self.observation_space),
            "action_space": _describe(self.action_space),
            "time_limit": self.time_limit,
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Task":
        return Task(_build(data["observation_space"]), _build(data["action_space"]), data["time_limit"])


def _describe(space: gym.Space[Any], bounds: bool = True) -> dict[str, Any]:
    dtype = {"dtype": str(space.dtype)} if bounds else {}
    match space:
        case spaces.Box():
            limits = {"low": _compact(space.low), "high": _compact(space.high), **dtype}
            return {"kind": "Box", "shape": list(space.shape), **(limits if bounds else {})}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), **dtype}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"kind": kind, "parts": [_describe(part, bounds) for part in space.spaces]}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[key, _describe(part, bounds)] for key, part in space.spaces.items()]}
    return {"kind": "Text"}


def _compact(bound: np.ndarray) -> Any:
    """One number, if that is all there is to say: an image has many thousands of bounds."""
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


def _build(data: dict[str, Any]) -> gym.Space[Any]:
    match data["kind"]:
        case "Box":
            low, high = (np.full(data["shape"], data[end], data["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data.get("dtype", np.int64), start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([_build(part) for part in data["parts"]])
        case "OneOf":
            return spaces.OneOf([_build(part) for part in data["parts"]])
        case "Text":
            return spaces.Text(2**16)
        case _:
            return spaces.Dict([(key, _build(part)) for key, part in data["parts"]])
