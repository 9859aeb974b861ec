"""The bounds of "Hunting Games". `steps` is T, `horizon` is τ, and `dimension` is an eluder dimension."""

import math
from dataclasses import dataclass

from neural_voql.theory.confidence import beta_star


def wide_steps_bound(beta: float, epsilon: float, horizon: int, dimension: float) -> float:
    """Lemma 6.4: the most steps at which the width can be above ε, for the dimension at ε."""
    return (4 * beta / epsilon**2 + horizon) * dimension


def total_width_bound(beta: float, steps: int, horizon: int, growth: float, dimension: float) -> float:
    """Lemma 6.6: the largest sum of widths, for members no larger than `growth` and the dimension at 1/T."""
    return 1 + 2 * horizon * growth * dimension + 4 * math.sqrt(beta * dimension * steps)


@dataclass(frozen=True)
class Difficulty:
    """Of the rewards, or of the dynamics."""

    growth: float
    """g at the last episode."""
    sigma: float
    dimension: float


def regret_bound(steps: int, horizon: int, rewards: Difficulty, dynamics: Difficulty, lipschitz: float) -> float:
    """Eq. 3: PSRL's expected regret, where the future value changes by at most `lipschitz` for a unit of mean state."""
    reward_width, state_width = (
        total_width_bound(beta_star(part.sigma, 1 / (8 * steps)), steps, horizon, part.growth, part.dimension)
        for part in (rewards, dynamics)
    )
    return rewards.growth + dynamics.growth + reward_width + lipschitz * (1 + 1 / (steps - 1)) * state_width
