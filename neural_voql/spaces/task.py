"""The spaces and the time limit of an environment, in a form that a checkpoint can hold."""

from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from neural_voql.errors import UsageError
from neural_voql.spaces.goals import Goals
from neural_voql.spaces.parts import is_text, leaves
from neural_voql.spaces.serialising import space_from_json, space_to_json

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
    def of(env: Env | Task) -> Task:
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

    def require_fit(self, env: Env | Task) -> None:
        """Refuse an environment whose observations or actions are laid out differently from this task's."""
        other = Task.of(env)
        for name, bounds in (("observation_space", False), ("action_space", True)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if space_to_json(ours, bounds) != space_to_json(theirs, bounds):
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
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "time_limit": self.time_limit,
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Task:
        return Task(
            space_from_json(data["observation_space"]), space_from_json(data["action_space"]), data["time_limit"]
        )
