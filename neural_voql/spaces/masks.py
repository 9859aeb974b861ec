"""Finds an action mask where the ecosystem puts it: in `info`, behind a method, or in the observation."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from neural_voql.errors import UsageError
from neural_voql.spaces.actions import Actions
from neural_voql.spaces.parts import leaf_sizes

INFO, METHOD = "action_mask", "action_masks"
"""Keys of `info`: Gymnasium's, and the one under which the result of the method of that name is passed on."""


def has_mask_method(env: object) -> bool:
    """Whether an environment, or each one of a vector, has `action_masks()` under any wrappers."""
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr(METHOD)
    base = getattr(env, "unwrapped", None)
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        return all(base.call("has_wrapper_attr", METHOD))
    return hasattr(base, METHOD)


class Masks:
    """Reads masks for these observations and actions. One in `info` comes before one in the observation."""

    def __init__(self, observations: gym.Space[Any], actions: Actions) -> None:
        self.actions, self.key = actions, None
        """`key` names the part of a `Dict` observation that is the mask. A plain "mask" has to fit the actions."""
        if isinstance(observations, spaces.Dict) and not any(isinstance(leaf, spaces.Box) for leaf in actions.leaves):
            if INFO in observations.spaces:
                self.key = INFO
            elif "mask" in observations.spaces and sum(leaf_sizes(observations["mask"])) == sum(actions.shape):
                self.key = "mask"

    def __call__(self, observation: Any, info: Any, when: str) -> np.ndarray | None:
        """The columns that are ruled out, or None if there are none."""
        source = source_in(info)
        mask = info[source] if source else observation[self.key] if self.key else None
        return self.actions.forbidden(mask, when)

    def require(self, source: str, info: Any) -> None:
        """Refuse to choose an action blindly, in a task whose masks come from `source`."""
        if self.key:
            return
        if source == METHOD and not (isinstance(info, Mapping) and (INFO in info or METHOD in info)):
            raise UsageError(
                "This task masks actions by its action_masks() method. Pass the mask beside the observation: "
                'info | {"action_mask": env.get_wrapper_attr("action_masks")()}.'
            )
        if source == INFO and info is None:
            raise UsageError(
                "This task masks actions in its info. Pass that beside the observation, as in "
                "policy(observation, info), or pass {} to allow every action."
            )


def source_in(info: Any) -> str:
    """The key under which `info` holds a mask, or ""."""
    return next((key for key in (INFO, METHOD) if isinstance(info, Mapping) and info.get(key) is not None), "")
