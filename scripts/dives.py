"""Measures a learner on Deep Sea."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Record

import neural_voql  # noqa: F401 (registers the environments)

CHECK_EVERY = 10


class Dives(gym.Wrapper):
    """Notes when the share of episodes that strayed first falls below bsuite's 0.8, from the hundredth on."""

    def __init__(self, size: int, stochastic: bool, seed: int) -> None:
        super().__init__(gym.make("neural_voql/DeepSea-v0", size=size, stochastic=stochastic, mapping_seed=seed))
        self.episodes = self.strayed = 0
        self.solved_at: int | None = None

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        outcome = self.env.step(action)
        if outcome[2]:
            self.episodes, self.strayed = self.episodes + 1, self.strayed + outcome[4]["strayed"]
            if self.solved_at is None and self.episodes >= 100 and self.strayed < 0.8 * self.episodes:
                self.solved_at = self.episodes
        return outcome


def exact_return(sea: Any, policy: Callable[..., int]) -> float:
    """A policy's expected return, with no sampling: follows the chance of being in each cell down the grid."""
    chances, total = {0: 1.0}, 0.0
    for row in range(sea.size):
        below = dict.fromkeys(range(sea.size), 0.0)
        for column, chance in chances.items():
            observation = np.zeros((sea.size, sea.size), np.float32)
            observation[row, column] = 1
            if policy(observation, {}) == sea.right[row, column]:
                total += chance * ((column == sea.size - 1) - 0.01 / sea.size)
                below[min(column + 1, sea.size - 1)] += chance * (1 - sea.slip)
                below[column] += chance * sea.slip
            else:
                below[max(column - 1, 0)] += chance
        chances = {column: chance for column, chance in below.items() if chance > 1e-9}
    return total


def watch(env: Dives, budget: int, until: str, result: Record) -> Callable[[int, Callable[[], Any]], bool]:
    """A check that fills in `result`, and ends the run once it has the key `until`.

    Under noise, a policy counts as optimal within 0.01: the whole cost of moving, which no sample of this size shows.
    """
    sea = env.unwrapped
    result |= {"episodes": None, "bsuite": None}

    def check(steps: int, policy: Callable[[], Any]) -> bool:
        if until == "episodes":
            earned = exact_return(sea, policy())
            if math.isclose(earned, sea.optimal_return, abs_tol=0.01 if sea.stochastic else 1e-9):
                result["episodes"] = steps // sea.size
        result["bsuite"] = env.solved_at
        return result[until] is not None or steps >= budget * sea.size

    return check
