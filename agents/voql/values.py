"""The oracle's outputs, and the value estimates that are made of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.equations import optimistic, overly_optimistic, overly_pessimistic
from neural_voql.agents.voql.scales import Scales
from neural_voql.devices import Array
from neural_voql.regression import at
from neural_voql.spaces import Choices, masked

OUTPUTS = ("best_guess", "optimistic", "overly_optimistic", "overly_pessimistic", "noise", "reward", "reward_noise")
BEST, F1, F2, F_MINUS_2, NOISE, REWARD, REWARD_NOISE = range(len(OUTPUTS))
ESTIMATES = 4
"""The first outputs are values. Those of f₁, f₂ and f₋₂ are fitted as differences from the best guess, so the four
share one fitting error: acting on f₁ tests the best guess, and that error stays out of the gaps between them."""


@dataclass(frozen=True)
class Values:
    """The first three have the shape (points, k, columns)."""

    outputs: Tensor
    bonuses: Tensor
    """b₁ and b₂."""
    estimates: Tensor
    """The best guess, f₁, f₂ and f₋₂. They are −∞ in a column that the action mask rules out."""
    peaks: Tensor
    """Their maxima over the actions."""

    @staticmethod
    def of(outputs: Tensor, bonuses: Tensor, scales: Scales, choices: Choices, mask: np.ndarray | None) -> "Values":
        estimates = estimates_of(outputs, bonuses, scales, mask)
        return Values(outputs, bonuses, estimates, choices.peak(estimates))

    def at(self, here: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """The outputs, bonuses and estimates of the actions taken, with k as the last axis."""
        return tuple(at(part, here, actions) for part in (self.outputs, self.bonuses, self.estimates))


def with_bonuses(fits: Array, b1: Array, b2: Array, floor: float, ceiling: float) -> Array:
    """Turns the four fits on the second axis into the four estimates, in place."""
    fits[:, BEST] = fits[:, BEST].clip(floor, ceiling)
    fits[:, F1] = optimistic(fits[:, F1], b1, ceiling)
    fits[:, F2] = overly_optimistic(fits[:, F2], b1, b2, ceiling)
    fits[:, F_MINUS_2] = overly_pessimistic(fits[:, F_MINUS_2], b2, floor)
    return fits


def estimates_of(outputs: Array, bonuses: Array, scales: Scales, mask: np.ndarray | None) -> Array:
    return masked(with_bonuses(as_fits(outputs), bonuses[:, 0], bonuses[:, 1], scales.floor, scales.ceiling), mask)


def as_fits(outputs: Array) -> Array:
    """The four fits, from outputs on the second axis."""
    fits = outputs[:, :ESTIMATES] + outputs[:, :F1]
    fits[:, BEST] = outputs[:, BEST]
    return fits


def as_outputs(fits: Tensor) -> Tensor:
    """The inverse of `as_fits`, on the last axis."""
    return torch.cat([fits[..., :F1], fits[..., F1:] - fits[..., :F1]], dim=-1)
