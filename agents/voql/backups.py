"""One round of Algorithm 1: from the current estimates to the next regression, with its weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neural_voql.agents.voql import equations as eq
from neural_voql.agents.voql.loops import after_toll
from neural_voql.agents.voql.recipes import Recipe
from neural_voql.agents.voql.scales import Scales
from neural_voql.agents.voql.values import (
    BEST,
    ESTIMATES,
    F1,
    F2,
    F_MINUS_2,
    NOISE,
    OUTPUTS,
    REWARD,
    REWARD_NOISE,
    Values,
    as_fits,
    as_outputs,
)
from neural_voql.devices import sent
from neural_voql.experience import Pairs, Segments
from neural_voql.planning.returns import lambda_returns
from neural_voql.regression import Regression
from neural_voql.regression.noise import noise_level, noise_variance

_RANGE_TERM, _USUAL_TERM, _GAP_TERM, _WIDTH_TERM = 0.0625, 2.0, 0.25, 1.0  # The multipliers of Eq. 4 and Eq. 12.
_FINITE_IMPORTANCE = (1.0, 1.0, 0.1, 0.1, 0.0, 0.0, 0.0)  # In place of the recipe's.


@dataclass(frozen=True)
class Backup:
    regression: Regression
    sigma: Tensor
    """σ̄ of each row."""
    noise: Tensor | float = 0.0
    """In a finite task, the largest estimated σ of any row, before any bound or floor."""
    trust: Tensor | float = 1.0
    """How much of each observed reward its target keeps."""


def sampled_backup(
    batch: Segments, values: Values, scales: Scales, hold: int, recipe: Recipe, weighted: bool
) -> Backup:
    """For observations that do not repeat: the noise of the reward and that of the whole target are both learned."""
    alpha, reward_alpha = scales.alpha, scales.reward_alpha
    outputs, bonuses, estimates = values.at(batch.here, batch.actions)
    after = values.peaks[batch.after]
    # Some actions, such as the warm-up's, lasted less than the usual hold. They cost less, and so must gain less.
    discounts = (scales.discount ** (batch.steps / hold) * batch.continues)[..., None]

    variance = noise_variance(outputs[..., NOISE], alpha)
    sigma = _sigma(variance, estimates, bonuses, scales, weighted)
    weights, trust = eq.weight(sigma, alpha), torch.ones_like(sigma)
    if weighted:
        trust = eq.reward_trust(noise_variance(outputs[..., REWARD_NOISE], reward_alpha), reward_alpha)
    ordinary = eq.is_ordinary(batch.continues)
    trust = trust.where(ordinary, 1)
    rewards = eq.trusted_reward(batch.rewards, outputs[..., REWARD], trust)

    # A trace is cut on entering a noisier row, so that calm rows do not inherit its noise.
    traces = recipe.trace**hold * batch.follows * (weights / weights.roll(1, 0)).clamp(max=1)
    traces *= eq.greediness(values.peaks[batch.here, F1] - estimates[..., F1])
    added = estimates - as_fits(outputs.mT).mT
    returns = lambda_returns(rewards[..., None], discounts, after, added, traces[..., None])
    residuals = rewards + discounts[..., 0] * after[..., BEST] - outputs[..., BEST]
    noises = (
        noise_level(residuals, alpha),
        batch.rewards,
        noise_level(batch.rewards - outputs[..., REWARD], reward_alpha),
    )

    equal = torch.ones_like(weights)
    by_output = weights, weights, equal, equal, equal, trust * ordinary, equal * ordinary
    regression = Regression(
        batch.here.flatten(),
        batch.actions.flatten(0, 1),
        targets=torch.cat([as_outputs(returns), torch.stack(noises, dim=2)], dim=2).flatten(0, 1),
        weights=torch.stack(by_output, dim=2).flatten(0, 1),
        fitted=outputs.flatten(0, 1),
        importance=sent([size * (weighted or k < ESTIMATES) for k, size in enumerate(recipe.importance)]),
        resolution=_resolution(scales),
    )
    return Backup(regression, sigma.flatten(), trust=trust.flatten())


def counted_backup(
    batch: Pairs, surprises: Tensor, values: Values, scales: Scales, weighted: bool, aliased: bool
) -> Backup:
    """For a finite task: each pair's target and variance are exact averages over all its visits.

    A weight is the same for every visit to a pair, so it cannot move that average. It acts through the bonus.
    In an `aliased` task, different states look the same.
    """
    after = values.peaks[batch.after]
    if aliased:
        after = after_toll(after, batch.share[:, None])
    returns = batch.rewards[:, None] + scales.discount * batch.continues[:, None] * after
    targets = batch.average(returns)
    deviations = returns[:, BEST] - targets[batch.pair, BEST]
    estimate = batch.average((deviations.square() + batch.reward_variance)[:, None])[:, 0]

    outputs, bonuses, estimates = values.at(batch.here, batch.actions)
    # Where most pairs are noisy, a few equal outcomes are more likely luck than calm.
    hidden = (_USUAL_TERM * estimate.mean()).clamp(min=_RANGE_TERM * scales.noise**2)
    variance = eq.variance_bound(estimate, 1 / batch.visits, hidden.maximum(surprises), scales.noise**2)
    regression = Regression(
        batch.here,
        batch.actions,
        targets=torch.cat([as_outputs(targets), outputs[:, ESTIMATES:]], dim=1),
        weights=torch.ones(len(targets), len(OUTPUTS)),
        fitted=outputs,
        importance=sent(_FINITE_IMPORTANCE),
        resolution=_resolution(scales),
    )
    return Backup(regression, _sigma(variance, estimates, bonuses, scales, weighted), estimate.max().sqrt())


def surprise(batch: Pairs) -> Tensor:
    """For each pair, the largest mean square by which any action's rewards at its observation differ from the median.

    One draw shows no variance. If it was an unusual reward, it may well have been noise, and is worth another try.
    """
    squares = (batch.rewards - batch.rewards.median()).square() + batch.reward_variance
    by_pair = batch.average(squares[:, None])[:, 0]
    return by_pair.new_zeros(len(batch.points)).scatter_reduce_(0, batch.here, by_pair, "amax")[batch.here]


def _sigma(variance: Tensor, estimates: Tensor, bonuses: Tensor, scales: Scales, weighted: bool) -> Tensor:
    if not weighted:
        return torch.full_like(variance, scales.noise)
    gap_per_step = (estimates[..., F2] - estimates[..., F_MINUS_2]) * (1 - scales.discount)
    alpha = scales.alpha
    return eq.sigma_bar(variance, gap_per_step, bonuses[..., 0], alpha, _GAP_TERM * alpha, _WIDTH_TERM * alpha)


def _resolution(scales: Scales) -> Tensor:
    """On a task without noise the last three targets are nearly constant, and should then ask nothing of the trunk."""
    return sent([scales.alpha / 100] * ESTIMATES + [1, scales.reward_alpha, 1])
