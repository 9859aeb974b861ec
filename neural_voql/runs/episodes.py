"""What training and evaluation share: each episode's seed, and the checked calls to an environment."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from neural_voql.errors import UsageError

TRAINING, EVALUATION = 0, 1


@dataclass(frozen=True)
class Episode:
    """A finished training episode: one row of `episodes.csv`."""

    number: int
    step: int
    total_reward: float
    length: int
    regret: float | None = None
    """The sum of `info["regret"]`, if the environment reports that."""


def reset(
    env: gym.Env[Any, Any], stream: int, seed: int, number: int, total_time: float | None
) -> tuple[Any, dict[str, Any]]:
    """Start an episode from a seed of its own, so that it can be replayed and the two streams never meet.

    The seed would rewind a clock that spans episodes, so that is set again.
    """
    state = np.random.SeedSequence(seed, spawn_key=(stream, number)).generate_state(1)
    clock: dict[str, Any] = {} if total_time is None else {"options": {"total_time": total_time}}
    return _of_length(2, env.reset(seed=int(state[0]), **clock), "reset must return (observation, info)")


def step(env: gym.Env[Any, Any], action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
    return _of_length(5, env.step(action), "step must return (observation, reward, terminated, truncated, info)")


def _of_length(length: int, result: Any, rule: str) -> Any:
    if not isinstance(result, tuple) or len(result) != length:
        raise UsageError(f"The environment's {rule}, as in Gymnasium; it seems to follow the old gym API.")
    return result
