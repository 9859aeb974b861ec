"""The oracle's outputs, and the value estimates that are made of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neural_voql.agents.voql.equations import optimistic, overly_optimistic, overly_pessimistic
from neural_voql.agents.voql.scales import Scales
from neural_voql.regression import at

OUTPUTS = ("best_guess", "optimistic", "overly_optimistic", "overly_pessimistic", "noise", "reward", "reward_noise")
BEST, F1, F2, F_MINUS_2, NOISE, REWARD, REWARD_NOISE = range(len(OUTPUTS))
ESTIMATES = 4
"""The first outputs are values. Those of f₁, f₂ and f₋₂ are fitted as differences from the best guess, so the four
share one fitting error: acting on f₁ tests the best guess, and that error stays out of the gaps between them."""


@dataclass(frozen=True)
class Values:
    """Each tensor has the shape (points, k, actions)."""

    outputs: Tensor
    bonuses: Tensor
    """b₁ and b₂."""
    estimates: Tensor
    """The best guess, f₁, f₂ and f₋₂."""

    @staticmethod
    def of(outputs: Tensor, bonuses: Tensor, scales: Scales) -> "Values":
        best, (b1, b2) = outputs[:, BEST], bonuses.unbind(1)
        fit1, fit2, fit_minus_2 = (outputs[:, F1:ESTIMATES] + outputs[:, :F1]).unbind(1)
        estimates = (
            best.clamp(scales.floor, scales.ceiling),
            optimistic(fit1, b1, scales.ceiling),
            overly_optimistic(fit2, b1, b2, scales.ceiling),
            overly_pessimistic(fit_minus_2, b2, scales.floor),
        )
        return Values(outputs, bonuses, torch.stack(estimates, dim=1))

    def at(self, here: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """The outputs, bonuses and estimates of the actions taken, with k as the last axis."""
        return tuple(at(part, here, actions) for part in (self.outputs, self.bonuses, self.estimates))


def as_fits(outputs: Tensor) -> Tensor:
    """The four fits, from outputs on the last axis."""
    return torch.cat([outputs[..., :F1], outputs[..., F1:ESTIMATES] + outputs[..., :F1]], dim=-1)


def as_outputs(fits: Tensor) -> Tensor:
    """The inverse of `as_fits`."""
    return torch.cat([fits[..., :F1], fits[..., F1:] - fits[..., :F1]], dim=-1)
