"""Plays our environments and bsuite's side by side, and raises at the first difference."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import neural_voql  # noqa: F401 (registers the environments)


class _SharedDraws:
    """Gives our environment the draws that bsuite's takes from a generator with the same seed."""

    def __init__(self, seed: int) -> None:
        legacy = np.random.RandomState(seed)
        self.random, self.standard_normal, self.uniform = legacy.rand, legacy.randn, legacy.uniform


def _play(ours: Any, theirs: Any, choose: Callable[[], int], episodes: int) -> tuple[int, int]:
    steps = rewarded = 0
    ours.np_random = _SharedDraws(0)
    for _ in range(episodes):
        np.testing.assert_allclose(ours.reset()[0].ravel(), theirs.reset().observation.ravel())
        terminated = False
        while not terminated:
            action = choose()
            (observation, reward, terminated, *_), expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(observation.ravel(), expected.observation.ravel(), atol=1e-4)
            np.testing.assert_allclose([reward, terminated], [expected.reward, expected.last()])
            steps, rewarded = steps + 1, rewarded + (reward > 0.5)
    return steps, rewarded


def compare() -> list[tuple[str, int, int]]:
    """For each environment: the steps that matched, and how many of them were rewarded."""
    from bsuite.environments.deep_sea import DeepSea
    from bsuite.experiments.cartpole_swingup.cartpole_swingup import CartpoleSwingup

    rng, rows = np.random.default_rng(0), []
    for name, noisy in (("DeepSea", False), ("DeepSeaStochastic", True)):
        sea = gym.make(f"neural_voql/{name}-v0", size=5, mapping_seed=3).unwrapped
        theirs = DeepSea(5, deterministic=not noisy, seed=0, mapping_seed=3)
        rows.append((name, *_play(sea, theirs, lambda: int(rng.integers(2)), 2000)))
    for height in (0, 10):
        cart = gym.make("neural_voql/CartpoleSwingup-v0", height=height).unwrapped
        theirs = CartpoleSwingup(height_threshold=height / 20, x_reward_threshold=1 - height / 20, seed=0)

        def pump(cart: Any = cart) -> int:
            """Swings the pole up, so that rewarded states are compared too."""
            swing = np.sign(-cart.spin * np.cos(cart.angle)) * (cart.spin**2 / 3 + 4.9 * np.cos(cart.angle) < 4.9)
            return int(np.clip(np.round(swing - 0.4 * cart.x - 0.3 * cart.speed + rng.normal() / 2), -1, 1)) + 1

        rows.append((f"CartpoleSwingup, height {height}", *_play(cart, theirs, pump, 10)))
    return rows
