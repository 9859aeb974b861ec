"""Goal tasks, by the convention of Gymnasium-Robotics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from neural_voql.errors import UsageError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_KINDS = (spaces.Box, spaces.MultiBinary, spaces.Discrete, spaces.MultiDiscrete)


def has_goals(space: gym.Space[Any]) -> bool:
    """Whether observations hold an achieved and a desired goal, of which one can stand in for the other."""
    if not (isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= set(space.spaces)):
        return False
    achieved, desired = space[ACHIEVED], space[DESIRED]
    if isinstance(achieved, spaces.Box) and isinstance(desired, spaces.Box):
        return achieved.shape == desired.shape
    return isinstance(achieved, _KINDS) and achieved == desired


@dataclass(frozen=True)
class Goals:
    """An environment's `compute_reward` and, if it has one, its `compute_terminated`. Both get empty infos."""

    compute_reward: Callable[..., Any]
    compute_terminated: Callable[..., Any] | None = None

    @staticmethod
    def of(env: Any, observations: gym.Space[Any]) -> Goals | None:
        reward = _method(env, "compute_reward") if has_goals(observations) else None
        return Goals(reward, _method(env, "compute_terminated")) if reward else None

    def rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """For a batch of n pairs of goals, of the shape (n,)."""
        try:
            found = self.compute_reward(achieved, desired, np.array([{} for _ in achieved]))
            rewards = np.asarray(found, np.float32).reshape(len(achieved))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise UsageError(
                f"compute_reward must give a reward for each of a batch of goals, with empty infos: {error!r}. "
                "Make it do so, or set hindsight to 0."
            ) from error
        if not np.isfinite(rewards).all():
            raise UsageError("compute_reward gave a reward that is not finite. Mend it, or set hindsight to 0.")
        return rewards

    def terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """One pair at a time, as the convention asks no more of it."""
        assert self.compute_terminated
        return np.array([bool(self.compute_terminated(*pair, {})) for pair in zip(achieved, desired, strict=True)])


def _method(env: Any, name: str) -> Callable[..., Any] | None:
    """The outermost of that name. In a vector it is the first environment's, or that of one made like it."""
    if isinstance(env, gym.Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv):
        return _method(base.envs[0], name)
    if isinstance(base, AsyncVectorEnv):
        local = cache(lambda: _closed(base.env_fns[0]()).get_wrapper_attr(name))  # A refit runs while workers are busy.
        return (lambda *arguments: local()(*arguments)) if all(base.call("has_wrapper_attr", name)) else None
    return getattr(base, name, None)


def _closed(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    env.close()
    return env
