"""The exact solver for a finite model."""

from dataclasses import dataclass

import numpy as np

_TOLERANCE = 1e-5  # Of the largest value.
_MOST_SWEEPS = 5000


@dataclass(frozen=True)
class FiniteModel:
    rewards: np.ndarray
    """Of the shape (states, actions); −∞ where an action is not to be taken. Each state has one that is."""
    # The rest have one entry for each way to go on. What a pair's chances lack of 1 is its chance of terminating.
    pair: np.ndarray
    """state × actions + action."""
    after: np.ndarray
    chance: np.ndarray


def value_iteration(model: FiniteModel, discount: float) -> np.ndarray:
    """Q*, in the shape of the rewards."""
    rewards, carried = np.ascontiguousarray(model.rewards.T), discount * model.chance
    actions, states = rewards.shape  # With the actions first, their maximum is many times quicker.
    places, values = model.pair % actions * states + model.pair // actions, np.zeros(states)
    for _ in range(_MOST_SWEEPS):
        q = rewards + np.bincount(places, carried * values[model.after], rewards.size).reshape(rewards.shape)
        previous, values = values, q.max(0)
        if np.abs(values - previous).max() <= _TOLERANCE * np.abs(values).max():
            break
    return q.T
