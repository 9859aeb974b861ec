"""The oracle's outputs, and the value estimates that are made of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neural_voql.agents.voql.equations import optimistic, overly_optimistic, overly_pessimistic
from neural_voql.agents.voql.scales import Scales
from neural_voql.regression import at
from neural_voql.spaces import Choices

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
    def of(outputs: Tensor, bonuses: Tensor, scales: Scales, choices: Choices, forbidden: Tensor | None) -> "Values":
        best, (b1, b2) = outputs[:, BEST], bonuses.unbind(1)
        fit1, fit2, fit_minus_2 = (outputs[:, F1:ESTIMATES] + outputs[:, :F1]).unbind(1)
        rows = (
            best.clamp(scales.floor, scales.ceiling),
            optimistic(fit1, b1, scales.ceiling),
            overly_optimistic(fit2, b1, b2, scales.ceiling),
            overly_pessimistic(fit_minus_2, b2, scales.floor),
        )
        estimates = torch.stack(rows, dim=1)
        if forbidden is not None:
            estimates.masked_fill_(forbidden[:, None], -torch.inf)
        return Values(outputs, bonuses, estimates, choices.peak(estimates))

    def at(self, here: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """The outputs, bonuses and estimates of the actions taken, with k as the last axis."""
        return tuple(at(part, here, actions) for part in (self.outputs, self.bonuses, self.estimates))


def as_fits(outputs: Tensor) -> Tensor:
    """The four fits, from outputs on the last axis."""
    return torch.cat([outputs[..., :F1], outputs[..., F1:ESTIMATES] + outputs[..., :F1]], dim=-1)


def as_outputs(fits: Tensor) -> Tensor:
    """The inverse of `as_fits`."""
    return torch.cat([fits[..., :F1], fits[..., F1:] - fits[..., :F1]], dim=-1)
