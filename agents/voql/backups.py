"""One round of Algorithm 1: from the current estimates to the next regression's targets and weights."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from neural_voql.agents.voql import equations as eq
from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.qfunction import Values
from neural_voql.agents.voql.values import ESTIMATES, F1, F2, F_MINUS_2, MEAN, Heads, as_fits, as_gaps
from neural_voql.planning.returns import lambda_returns
from neural_voql.regression.noise import noise_variance
from neural_voql.replay import Segments

_GAP_TERM, _WIDTH_TERM = 0.25, 1.0  # The multipliers of Eq. 12, in units of α.


@dataclass(frozen=True)
class Backup:
    """Each head's loss is Σ weights · (fitted − targets)². Tensors have the shape (time, batch), and then any k."""

    fitted: Heads[Tensor]
    targets: Heads[Tensor]
    weights: Heads[Tensor]
    sigma: Tensor
    """σ̄."""
    trust: Tensor
    """How much of each observed reward its target keeps."""
    bonuses: Tensor
    """b₁ and b₂ of the actions taken."""
    here: Tensor
    """The four values of each state."""
    after: Tensor
    """Those of its next state."""
    best_rewards: Tensor
    """The highest fitted reward at each state."""


def backup(batch: Segments, taken: Values[Tensor], peaks: Tensor, task: Calibration) -> Backup:
    """`taken` are the values of the batch's actions, as (time, batch, k).

    `peaks` are the maxima at its points, as (points, 5): of the four estimates, and of the fitted reward.
    """
    peaks, best_rewards = peaks[:, :ESTIMATES], peaks[batch.here, ESTIMATES]
    alpha, reward_alpha, size, horizon = task.alpha, task.reward_alpha, task.bonus_size, task.horizon.steps
    fitted, estimates = Heads(*taken.outputs.unbind(2)), taken.estimates
    observed, discounts = batch.rewards - task.rewards.centre * batch.steps, task.horizon.discount**batch.steps
    here, after = peaks[batch.here], peaks[batch.after].where(batch.continues[..., None], task.terminal_value(horizon))

    equal, ordinary = torch.ones_like(observed), eq.is_ordinary(batch.continues)
    sigma, trust = alpha * equal, equal
    if task.settings.weighted:
        variance = noise_variance(fitted.noise, alpha)
        gap = (estimates[..., F2] - estimates[..., F_MINUS_2]) / task.horizon.longest
        sigma = eq.sigma_bar(variance, gap, taken.bonuses[..., 0], alpha, _GAP_TERM * alpha, _WIDTH_TERM * alpha)
        trust = eq.reward_trust(noise_variance(fitted.reward_noise, reward_alpha), reward_alpha).where(ordinary, 1)
    weights, rewards = eq.weight(sigma, alpha), eq.trusted_reward(observed, fitted.reward, trust)

    # A trace is cut on entering a noisier row, so that calm rows do not inherit its noise.
    traces = task.trace**batch.steps * batch.follows * (weights / weights.roll(1, 0)).clamp(max=1)
    traces *= eq.greediness((here[..., F1] - estimates[..., F1]).clamp(min=0))
    # Rewards cancel in the gaps. These look furthest, since the way to the unknown may be long whatever rewards say.
    added, far = estimates - as_fits(taken.outputs.mT, size).mT, (1 - 1 / task.horizon.longest) ** batch.steps
    pays, worth = pad(rewards[..., None], (0, ESTIMATES - 1)), torch.stack([discounts, far, far, far], dim=2)
    returns = lambda_returns(pays, worth, as_gaps(after), as_gaps(added), traces[..., None])
    mean, gaps = returns[..., MEAN], returns / (size or 1)
    residuals = rewards + discounts * after[..., MEAN] - fitted.mean

    targets = Heads(
        mean=mean,
        optimistic=gaps[..., F1],
        overly_optimistic=gaps[..., F2],
        overly_pessimistic=gaps[..., F_MINUS_2],
        noise=eq.matched_noise(residuals, alpha),
        reward=observed,
        reward_noise=eq.matched_noise(observed - fitted.reward, reward_alpha),
    )
    by_head = Heads(
        mean=weights,
        optimistic=weights,
        overly_optimistic=equal,
        overly_pessimistic=equal,
        noise=equal,
        reward=trust.sqrt() * ordinary,  # With less, a large reward that is not yet fitted never would be.
        reward_noise=equal * ordinary,
    )
    return Backup(fitted, targets, by_head, sigma, trust, taken.bonuses, here, after, best_rewards)
