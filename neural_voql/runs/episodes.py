"""What training and evaluation share: each episode's seed, and the checked calls to an environment."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from neural_voql.errors import UsageError

TRAINING, EVALUATION = 0, 1
Seen = tuple[Any, dict[str, Any]]
Outcome = tuple[Any, Any, bool, bool, dict[str, Any]]


@dataclass(frozen=True)
class Episode:
    """A finished training episode: one row of `episodes.csv`."""

    number: int
    step: int
    total_reward: float
    length: int
    regret: float | None = None
    """The sum of `info["regret"]`, if the environment reports that."""


def episode_seed(stream: int, seed: int, number: int, lane: int = 0) -> int:
    """Each episode has a seed of its own, so that it can be replayed and the two streams never meet."""
    key = (stream, number, lane) if lane else (stream, number)
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0])


def clock(total_time: float | None) -> dict[str, Any]:
    """The options of a reset. A seed would rewind a clock that spans episodes, so that is set again."""
    return {} if total_time is None else {"total_time": total_time}


def reset(env: gym.Env[Any, Any], seed: int, total_time: float | None) -> Seen:
    options: dict[str, Any] = {} if total_time is None else {"options": clock(total_time)}
    return _of_length(2, env.reset(seed=seed, **options), "reset must return (observation, info)")


def step(env: gym.Env[Any, Any], action: Any) -> Outcome:
    return _of_length(5, env.step(action), "step must return (observation, reward, terminated, truncated, info)")


def _of_length(length: int, result: Any, rule: str) -> Any:
    if not isinstance(result, tuple) or len(result) != length:
        raise UsageError(f"The environment's {rule}, as in Gymnasium; it seems to follow the old gym API.")
    return result
