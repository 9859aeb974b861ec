"""The control and exploration tasks of the benchmarks, as the published figures have them."""

from typing import Any

import gymnasium as gym
import numpy as np

from neural_voql.runs.environments import make_env
from neural_voql.runs.settings import RunSettings


class Twice(gym.Wrapper):
    """An action repeat of 2."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        _, first, *_ = self.env.step(action)
        observation, second, *rest = self.env.step(action)
        return observation, first + second, *rest


def with_noise_sensors(env: gym.Env, count: int, seed: int) -> gym.Env:
    rng, size = np.random.default_rng(seed), env.observation_space.shape[0] + count
    space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
    return gym.wrappers.TransformObservation(env, lambda seen: np.append(seen, rng.standard_normal(count)), space)


def as_pictures(sea: gym.Env, seed: int, noise: float = 0.1) -> gym.Env:
    """Shows each cell of Deep Sea as its own picture of 12 × 12 uniform pixels, under fresh Gaussian `noise`."""
    pictures = np.random.default_rng(0).random((*sea.observation_space.shape, 12, 12, 1))
    rng = np.random.default_rng(seed)

    def shown(cell: np.ndarray) -> np.ndarray:
        picture = np.tensordot(cell, pictures, 2) + noise * rng.standard_normal((12, 12, 1))
        return (255 * picture.clip(0, 1)).astype(np.uint8)

    return gym.wrappers.TransformObservation(sea, shown, gym.spaces.Box(0, 255, (12, 12, 1), np.uint8))


def make(task: str, seed: int = 0) -> gym.Env:
    """A Gymnasium id, or a DeepMind Control task such as cheetah-run. " + noise" after that adds 32 sensors."""
    name, _, noise = task.partition(" + ")
    if "-v" in name:
        return make_env(RunSettings(env=name))
    env = Twice(gym.wrappers.FlattenObservation(make_env(RunSettings(env=f"dm_control/{name}-v0"))))
    return with_noise_sensors(env, 32, seed) if noise else env
