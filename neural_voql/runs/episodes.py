"""What training and evaluation share: each episode's seed, and the checked calls to an environment."""

import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from neural_voql.errors import UsageError

TRAINING, EVALUATION = 0, 1
Seen = tuple[Any, dict[str, Any]]
Outcome = tuple[Any, Any, bool, bool, dict[str, Any]]
_WRAPPERS = ("gymnasium.core", "gymnasium.wrappers", "gymnasium.utils")
_RESET = "reset(self, *, seed=None, options=None) -> (observation, info)"
_STEP = "step(self, action) -> (observation, reward, terminated, truncated, info)"
_WRONG_SIGNATURE = re.compile(
    r"unexpected keyword argument '(seed|options)'|values to unpack \(expected [25]|cannot unpack"
)


@dataclass(frozen=True)
class Episode:
    """A finished training episode: one row of `episodes.csv`."""

    number: int
    step: int
    total_reward: float
    length: int
    regret: float | None = None
    """The sum of `info["regret"]`, if the environment reports that."""

    def curves(self) -> dict[str, float]:
        """Its points, by their TensorBoard tags."""
        regret = {} if self.regret is None else {"regret/episode": self.regret}
        return {"return/training": self.total_reward, "episode/length": self.length} | regret


def episode_seed(stream: int, seed: int, bits: int, number: int, lane: int = 0) -> int:
    """Each episode has a seed of its own, of so many bits, so that it can be replayed apart from the others."""
    key = (stream, number, lane) if lane else (stream, number)
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0]) % 2**bits


def clock(total_time: float | None) -> dict[str, Any]:
    """The options of a reset. A seed would rewind a clock that spans episodes, so that is set again."""
    return {} if total_time is None else {"total_time": total_time}


def reset(env: gym.Env[Any, Any], seed: int | None, options: dict[str, Any] | None) -> Seen:
    return _checked(lambda: env.reset(seed=seed, **{"options": options} if options else {}), 2, _RESET)


def step(env: gym.Env[Any, Any], action: Any) -> Outcome:
    return _checked(lambda: env.step(action), 5, _STEP)


def _checked(call: Callable[[], Any], length: int, rule: str) -> Any:
    """Gymnasium's wrappers trip over a wrong signature before its result gets here."""
    message = f"The environment must have {rule}, as in Gymnasium; it seems to follow the old gym API."
    try:
        result = call()
    except (TypeError, ValueError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        by_caller = frame.f_globals.get("__name__", "").startswith((*_WRAPPERS, __name__))
        if by_caller and _WRONG_SIGNATURE.search(str(error)):
            raise UsageError(message) from error
        raise
    if not isinstance(result, tuple) or len(result) != length:
        raise UsageError(message)
    return result
