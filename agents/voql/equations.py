"""VOQL's equations, one function each. Numbers refer to the paper; docs/voql.md lists the departures from it.

Both forms of the agent use them: the default one on tensors, and the paper's on arrays.
"""

import math
from typing import Any

from torch import Tensor

from neural_voql.devices import Array
from neural_voql.regression.noise import noise_level, noise_variance

SECOND_RADIUS = 1.5
"""β₂ over β₁."""
_GAPS, _RARE = 3.0, 0.25
_CALM = 0.01  # A square root is too steep to climb below this.


def optimistic(fit: Array, b1: Array, ceiling: float) -> Array:
    """f₁, which acts (Algorithm 1, line 10). Each bonus includes the misspecification ε."""
    return (fit + b1).clip(max=ceiling)


def overly_optimistic(fit: Array, b1: Array, b2: Array, ceiling: float) -> Array:
    """f₂ (line 14)."""
    return (fit + b2 + 2 * b1).clip(max=2 * ceiling)


def overly_pessimistic(fit: Array, b2: Array, floor: float) -> Array:
    """f₋₂ (line 15)."""
    return (fit - b2).clip(min=floor)


def matched_noise(residuals: Tensor, alpha: float) -> Tensor:
    """The `noise_level` of a batch's residuals, in which gains count only as far as the batch has losses to match.

    Noise goes both ways. A rare gain that passed for noise would lose its weight, and never be fitted.
    """
    levels, gains = noise_level(residuals, alpha), residuals > 0
    matched = (levels * ~gains).sum() / (levels * gains).sum().clamp(min=1e-30)
    return levels.where(~gains, levels * matched.clamp(max=1))


def margin(level: Array, alpha: float, pessimism: float) -> Array:
    """So many standard deviations of the one-step residual, from its fitted `noise_level`."""
    return pessimism * noise_variance(level.clip(min=_CALM), alpha) ** 0.5


def variance_bound(estimate: Array, width: Array, hidden: Array | float, largest: float) -> Array:
    """σ² (Eq. 4): the estimated variance, plus what the unweighted `width` may hide, up to the `largest` there is."""
    return (estimate + hidden * width).clip(max=largest)


def sigma_bar(variance: Array, gap: Array, width: Array, alpha: float, per_gap: float, per_width: float) -> Array:
    """σ̄ (Eq. 8 and 12): the largest of σ, the floor α, and multiples of √(f₂ − f₋₂) and of √(the weighted width)."""
    return variance.clip(min=per_gap * gap).clip(min=per_width * width).clip(min=alpha**2) ** 0.5


def weight(sigma: Array, alpha: float) -> Array:
    """1/σ̄² (line 8), scaled so that a row no noisier than the floor α has the weight 1."""
    return (alpha / sigma.clip(min=alpha)) ** 2


def radius_growth(visits: float) -> float:
    """β grows with the logarithm of a pair's mean visits, so that no run of bad luck shuts one out for good."""
    return max(math.log(visits) / 2, 1)


def switches(f1: float, f2: float, threshold: float) -> bool:
    """Whether to act on f₂ from here to the end of the episode (Eq. 9), given a state's two values."""
    return f1 < f2 - threshold


def greediness(gaps: Tensor) -> Tensor:
    """How far a target may look past each action, given what f₁ says that it lost against the best one.

    Otherwise the cost of exploring, such as a crash after a random action, is blamed on the sound actions before it.
    """
    return (-gaps / (_GAPS * gaps.mean()).clamp(min=1e-30)).exp()


def reward_trust(variance: Tensor, alpha: float) -> Tensor:
    """The weight of a reward with this variance. Squared, since a fitted `noise_level` understates large noise."""
    return weight(variance.sqrt(), alpha).square()


def is_ordinary(continues: Tensor) -> Tensor:
    """Whether a reward is fitted, and so may be replaced. Where endings are rare, theirs are taken as they come.

    Such a reward is often a prize, which would pass for noise among its neighbours and be smoothed away.
    """
    return continues | (continues.float().mean() < 1 - _RARE)


def trusted_reward(reward: Tensor, fitted: Tensor, trust: Tensor) -> Tensor:
    """A reward counts by its weight, and the weighted fit of all rewards stands in for the rest of it."""
    return fitted.lerp(reward, trust)


def reward_excess(reward: Any, terminated: Any, usual: float, horizon: float) -> Any:
    """How much more than the `usual` reward a step pays. One that terminates forgoes that for a whole horizon."""
    return reward - usual * (1 + terminated * (horizon - 1))


def persistence(change: float, variance: float) -> float:
    """A quantity's autocorrelation, at least 0, from its variance and the mean square of its change in one step."""
    return max(1 - change / (2 * variance), 0)
