"""The equations of PSRL's posterior, one function each. docs/psrl.md puts them together."""

import numpy as np
import torch
from torch import Tensor

_DEAD_ZONE = 0.9
_LARGEST_CORRECTION, _LEAST_HOPE = 4.0, 0.05
_LEAST_IMPORTANCE, _DECAY, _MOST_DECAY = 0.02, 0.01, 0.5


def termination_target(score: Tensor, terminated: Tensor) -> Tensor:
    """±1, or the score itself where it is beyond that. This is a squared hinge loss, whose minimum is at 2p − 1."""
    sign = 2.0 * terminated - 1
    return sign * (sign * score).clamp(min=1)


def termination_chance(score: Tensor, oversampling: float | Tensor) -> Tensor:
    """p from a fitted score, whose regression saw terminations `oversampling` times as often as they occur.

    Scores near ±1 count as certain: a slight chance of terminating at every step would be a second discount.
    """
    chance = (score / (2 * _DEAD_ZONE)).add_(0.5).clamp_(0, 1)
    return chance / (1 - chance).mul_(oversampling).add_(chance)


def variance_correction(squares: Tensor, variances: Tensor, counted: Tensor) -> Tensor:
    """The factor that makes each output's fitted variances match its squared residuals.

    A fit of `noise_level` understates Gaussian noise by up to 3.56. More than that would come from rare surprises.
    """
    ratios = (squares / variances * counted).sum(0) / counted.sum(0).clamp(min=1)
    return ratios.clamp(max=_LARGEST_CORRECTION)


def importance(unexplained: Tensor) -> Tensor:
    """How hard each value of the state pulls on the features, from the share of it that is `unexplained` on new steps.

    Fitting one that is only noise would fill the features with what tells the stored steps apart.
    """
    return (1 - unexplained).square().clamp(min=_LEAST_IMPORTANCE)


def added_decay(unexplained: Tensor) -> float:
    """The weight decay that noise in the state calls for: each value drawn anew is a means of memorising rewards."""
    return min(_DECAY * float(unexplained.square().sum()), _MOST_DECAY)


def evidence(prior: Tensor, variance: Tensor) -> Tensor:
    """A row's weight in a Gaussian posterior, next to a prior of the weight 1."""
    return prior.square() / variance


def typical_reward(rewards: Tensor, quantile: float) -> float:
    """The unit of a task's rewards: this quantile of the sizes of those that are not 0, or else 1."""
    sizes = rewards[rewards != 0].abs()
    return float(sizes.quantile(quantile)) if len(sizes) else 1.0


def guidance(own: Tensor, swapped: Tensor, variance: float) -> float:
    """From 0 to 1: how far the rewards already tell good states from bad.

    `own` are the model's errors in new rewards, and `swapped` its errors when it is shown other states with the same
    actions. It is 0 for rewards that are constant, are only noise, or are only the costs of actions.
    """
    blind = float(swapped.square().mean())
    return max(blind - float(own.square().mean()), 0) / max(blind, variance)


def hope(guidance: float) -> float:
    """What remains of `prize` and `doubt`. Where rewards point the way, a search of all the rest wastes steps."""
    return _LEAST_HOPE**guidance


def reward_doubt(unit: float, doubt: float) -> float:
    """The least noise that rewards are taken to have. Without it, a few features would soon be sure of every place."""
    return doubt * unit


def prize(deviation: Tensor) -> Tensor:
    """A reward's drawn error, folded upwards. A draw that hides nothing worth finding would waste its steps."""
    return torch.abs(deviation)


def concentration(visits: np.ndarray, outcomes: int) -> float:
    """α of a Dirichlet process over each pair's outcomes, from how many repeat visits brought a new one.

    In a deterministic task it tends to 0, so one visit settles a pair.
    """
    return (outcomes - len(visits) + 1) / (float(np.log(visits.clip(min=1)).sum()) + 1)
