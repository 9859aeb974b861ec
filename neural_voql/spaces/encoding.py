"""Checks what an environment returns, and flattens observations."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_voql.errors import UsageError
from neural_voql.spaces.task import Task


class Encoder:
    """Turns an observation into a new flat array. `Discrete` parts become one-hot."""

    def __init__(self, task: Task) -> None:
        task.to_json()  # Names any part of the spaces that cannot be encoded.
        self.space = task.observation_space
        flat = spaces.flatten_space(self.space)
        assert isinstance(flat, spaces.Box)
        self.size = flat.shape[0]
        self.dtype = np.dtype(np.float32 if isinstance(self.space, spaces.Discrete) else flat.dtype)

    def __call__(self, observation: Any, when: str) -> np.ndarray:
        try:
            flat = np.asarray(spaces.flatten(self.space, observation), self.dtype)
        except (ValueError, TypeError, IndexError, KeyError) as error:
            raise UsageError(f"The observation {when} does not fit {self.space}: {error}.") from error
        if flat.size != self.size:
            raise UsageError(f"The observation {when} has {flat.size} values, but its space has {self.size}.")
        if not np.isfinite(flat).all():
            index = int(np.argmin(np.isfinite(flat)))
            raise UsageError(f"The observation {when} holds {flat[index]} at index {index}; values must be finite.")
        return flat


def checked_reward(reward: Any, when: str) -> float:
    """A reward as a float, from a Python number, a NumPy scalar or an array of one element."""
    try:
        value = float(np.asarray(reward).item())
    except (ValueError, TypeError):
        value = math.nan
    if not math.isfinite(value):
        raise UsageError(f"The reward {when} is {reward!r}; it must be one finite number.")
    return value
