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
from neural_voql.spaces import checked_reward
from neural_voql.spaces.masks import INFO, METHOD, has_mask_method
from neural_voql.spaces.parts import ABSENT, assemble, is_text, leaf_values, leaves
from neural_voql.spaces.values import as_array

_NUMERIC = (int, float, np.number, np.bool_, np.ndarray)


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
            vars(base)["_add_info"] = partial(_add_info, base.num_envs)
            stack.callback(delattr, base, "_add_info")
        if isinstance(base, SyncVectorEnv):
            stack.callback(setattr, base, "envs", base.envs)
            base.envs = [Stackable(each) for each in base.envs]
        yield


def _add_info(count: int, columns: dict[str, Any], info: dict[str, Any], lane: int) -> dict[str, Any]:
    """Gymnasium's layout, but a column becomes one of objects as soon as two copies' values differ in kind."""
    for key, value in info.items():
        if key not in columns:
            columns[key] = np.full(count, None) if key == "final_obs" else _column_for(value, count)
            columns[f"_{key}"] = np.zeros(count, bool)
        if isinstance(value, dict) and isinstance(columns[key], dict):
            _add_info(count, columns[key], value, lane)
        else:
            if not _fits(value, columns[key]):
                earlier, columns[key] = columns[key], np.full(count, None)
                for other in np.flatnonzero(columns[f"_{key}"]).tolist():
                    columns[key][other] = _entry(earlier, other)
            columns[key][lane] = value
        columns[f"_{key}"][lane] = True
    return columns


def _column_for(value: Any, count: int) -> Any:
    if isinstance(value, _NUMERIC) and (array := np.asarray(value)).dtype != object:
        return np.zeros((count, *array.shape), array.dtype)
    return {} if isinstance(value, dict) else np.full(count, None)


def _fits(value: Any, column: Any) -> bool:
    if isinstance(column, dict):
        return False
    array = np.asarray(value if isinstance(value, _NUMERIC) else None)
    return column.dtype == object or (array.dtype, array.shape) == (column.dtype, column.shape[1:])


def info_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    """A vector's info has a column for each key, and under `_key` the lanes that gave it."""
    return {
        key: _entry(column, lane)
        for key, column in infos.items()
        if (infos[f"_{key}"][lane] if f"_{key}" in infos else key in (INFO, METHOD, "final_obs"))
    }


def _entry(column: Any, lane: int) -> Any:
    return info_of(column, lane) if isinstance(column, dict) else column[lane]
