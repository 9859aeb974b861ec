"""Trains our agents for the benchmarks, through their public names."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np


def train_agent(
    algorithm: Any,
    env: gym.Env,
    settings: dict[str, Any],
    seed: int,
    interval: int,
    check: Callable[[int, Callable[[], Any]], bool],
) -> None:
    """Train, calling `check(steps, agent.policy)` every `interval` steps until it returns true."""
    agent = algorithm(env, seed=seed, **settings)
    observation, info = env.reset(seed=seed)
    while True:
        outcome = env.step(agent.act(observation, info))
        agent.observe(*outcome)
        observation, _, terminated, truncated, info = outcome
        if agent.steps % interval == 0 and check(agent.steps, agent.policy):
            return
        if terminated or truncated:
            observation, info = env.reset()


class UnevenNoise(gym.Wrapper):
    """Adds zero-mean reward noise of size 30 on a fifth of the states and actions.

    That fifth is a set of parallel bands across the observation space, in a direction drawn from `seed`, and shifted
    for each action.
    """

    def __init__(self, env: gym.Env, seed: int) -> None:
        super().__init__(env)
        self.rng = np.random.default_rng(seed)
        extent = env.observation_space.high - env.observation_space.low
        self.direction = 3.5 * self.rng.standard_normal(len(extent)) / extent / np.sqrt(len(extent))
        self.shifts = self.rng.random(env.action_space.n)

    def reset(self, **options: Any) -> tuple[Any, dict]:
        self.observation, info = self.env.reset(**options)
        return self.observation, info

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        noisy = (self.observation @ self.direction + self.shifts[action]) % 1 < 0.2
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        return self.observation, reward + noisy * 30 * self.rng.standard_normal(), terminated, truncated, info
