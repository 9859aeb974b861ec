"""Makes what environments return reach the agent whole: masks in `info`, and nothing bent to fit a vector."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from neural_voql.errors import UsageError
from neural_voql.runs.episodes import Outcome, Seen, reset, step
from neural_voql.runs.vector_infos import add_info
from neural_voql.spaces import checked_reward
from neural_voql.spaces.masks import METHOD, has_mask_method
from neural_voql.spaces.parts import ABSENT, assemble, is_text, leaf_values, leaves
from neural_voql.spaces.values import as_array


class Checked(gym.Wrapper[Any, Any, Any, Any]):
    """Checks the signatures, and passes the result of an `action_masks()` method on in `info`."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.masked = has_mask_method(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Seen:
        observation, info = reset(self.env, seed, options)
        return observation, self._with_mask(info)

    def step(self, action: Any) -> Outcome:
        observation, reward, terminated, truncated, info = step(self.env, action)
        if terminated or truncated:
            with suppress(Exception):  # Other libraries never ask after the end, so the method may have no answer.
                info = self._with_mask(info)
        else:
            info = self._with_mask(info)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        if not self.masked:
            return info
        method = self.env.get_wrapper_attr(METHOD)
        return {**(info or {}), METHOD: method() if callable(method) else method}


class Stackable(Checked):
    """One environment of a vector, which can stack only arrays and plain rewards."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Seen:
        observation, info = super().reset(seed=seed, options=options)
        return self._arrays(observation), info

    def step(self, action: Any) -> Outcome:
        observation, reward, terminated, truncated, info = super().step(action)
        return self._arrays(observation), checked_reward(reward, "of a copy"), bool(terminated), bool(truncated), info

    def _arrays(self, observation: Any) -> Any:
        space = self.observation_space
        parts = zip(leaves(space, "observation"), leaf_values(space, observation), strict=True)
        return assemble(space, (_array(leaf, name, part) for (leaf, name), part in parts))


def _array(space: gym.Space[Any], name: str, part: Any) -> Any:
    try:
        return part if part is ABSENT or is_text(space) or np.isscalar(part) else as_array(part)
    except ValueError as error:
        raise UsageError(f"The {name} of a copy {error}.") from error


@contextmanager
def lossless(env: VectorEnv) -> Iterator[None]:
    """For one call of Gymnasium's own vectors. They would cast each info to the first copy's dtype and shape."""
    base: Any = env.unwrapped
    with ExitStack() as stack:
        if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
            vars(base)["_add_info"] = partial(add_info, base.num_envs)
            stack.callback(delattr, base, "_add_info")
        if isinstance(base, SyncVectorEnv):
            stack.callback(setattr, base, "envs", base.envs)
            base.envs = [Stackable(each) for each in base.envs]
        yield
