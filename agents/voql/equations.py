"""VOQL's equations, one function each. Numbers refer to the paper; docs/voql.md lists the departures from it."""

import torch
from torch import Tensor

RANGE_TERM, GAP_TERM, WIDTH_TERM = 0.0625, 0.25, 1.0
"""The practical values of the multiplier in Eq. 4, and of the two in Eq. 12."""


def optimistic(fit: Tensor, b1: Tensor, ceiling: float) -> Tensor:
    """f₁, which acts (Algorithm 1, line 10)."""
    return (fit + b1).clamp_(max=ceiling)


def overly_optimistic(fit: Tensor, b1: Tensor, b2: Tensor, ceiling: float) -> Tensor:
    """f₂ (line 14)."""
    return (fit + b2).add_(b1, alpha=2).clamp_(max=2 * ceiling)


def overly_pessimistic(fit: Tensor, b2: Tensor, floor: float) -> Tensor:
    """f₋₂ (line 15)."""
    return (fit - b2).clamp_(min=floor)


def variance_bound(estimate: Tensor, width: Tensor, largest: float) -> Tensor:
    """σ² (Eq. 4): the estimated variance, plus what the unweighted `width` may hide, up to the `largest` there is."""
    return (estimate + RANGE_TERM * largest * width.square()).clamp(max=largest)


def sigma_bar(variance: Tensor, gap: Tensor, b1: Tensor, alpha: float) -> Tensor:
    """σ̄ (Eq. 8 and 12): the largest of σ, the floor α, and multiples of √(f₂ − f₋₂) and of √b₁."""
    doubt = alpha * torch.maximum(GAP_TERM * gap, WIDTH_TERM * b1)
    return torch.maximum(variance, doubt).clamp(min=alpha**2).sqrt()


def weight(sigma: Tensor, alpha: float) -> Tensor:
    """1/σ̄² (line 8), scaled so that a row no noisier than the floor α has the weight 1."""
    return (alpha / sigma.clamp(min=alpha)).square()


def switches(f1: float, f2: float, threshold: float) -> bool:
    """Whether to act on f₂ from here to the end of the episode (Eq. 9), given a state's two values."""
    return f1 < f2 - threshold


def noise_level(residuals: Tensor, alpha: float) -> Tensor:
    """The target of a variance regression, in place of the second moment of line 17.

    On this logarithmic scale, noise that is always there counts, while one surprise among many calm rows does not.
    """
    return (residuals / alpha).square().log1p()


def noise_variance(level: Tensor, alpha: float) -> Tensor:
    """The variance that a fitted `noise_level` stands for."""
    return alpha**2 * level.clamp(0, 30).expm1()


def reward_trust(variance: Tensor, alpha: float) -> Tensor:
    """The weight of a reward with this variance. Squared, since a fitted `noise_level` understates large noise."""
    return weight(variance.sqrt(), alpha).square()


def trusted_reward(reward: Tensor, fitted: Tensor, trust: Tensor) -> Tensor:
    """A reward counts by its weight, and the weighted fit of all rewards stands in for the rest of it."""
    return fitted.lerp(reward, trust)


def lambda_returns(rewards: Tensor, discounts: Tensor, values: Tensor, bonuses: Tensor, traces: Tensor) -> Tensor:
    """The targets r + γ · max f(x′) of lines 8 and 12, looking further ahead along the first axis (Peng's Q(λ)).

    `values[t]` is max f after step t, and `bonuses[t]` is what f adds to its fit at step t. `traces[t]` is how far
    step t's own return and bonus replace `values[t − 1]`. With traces of 0, these are the paper's targets.
    """
    returns = rewards + discounts * values
    carried = discounts[:-1] * traces[1:]
    returns[:-1] += carried * (bonuses[1:] - values[:-1])
    steps, shares = returns.unbind(), carried.unbind()
    for t in reversed(range(len(shares))):
        steps[t].addcmul_(shares[t], steps[t + 1])
    return returns
