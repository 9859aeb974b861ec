"""The paper's constants assume returns in [0, 1]. These are their stand-ins, inferred from the rewards seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.equations import weight

_FLOOR, _RADIUS, _PRIOR = 1.5, 0.4, 3.0
_FINITE_FLOOR, _FINITE_RADIUS, _FINITE_PRIOR = 0.1, 2.0, 10.0
_SECOND_RADIUS = 1.5
_PRECISION = 1e-4


@dataclass(frozen=True)
class Scales:
    """All in the units of the reward, but for `radius`."""

    alpha: float = 1.0
    """α: the least σ̄."""
    radius: float = 1.0
    """β₁: after n visits, b₁ is about β₁ · σ̄ / √n."""
    prior: float = 1.0
    """b₁ where there is no data."""
    noise: float = 1.0
    """The one σ̄ that an unweighted regression has to assume for every row."""
    floor: float = 0.0
    ceiling: float = 0.0

    def evidence(self, sigma: Tensor) -> Tensor:
        """The weights that a bonus takes for rows of noise `sigma`: VOQL's own for b₁, and equal ones for b₂."""
        equal = torch.full_like(sigma, (self.alpha / self.noise / _SECOND_RADIUS) ** 2)
        return torch.stack([weight(sigma, self.alpha), equal], dim=1) * (self.prior / self.radius / self.alpha) ** 2


def typical_reward(rewards: np.ndarray) -> float:
    """The median size of the rewards that are not zero, or 0 if all are."""
    sizes = np.abs(rewards[rewards != 0])
    return float(np.median(sizes)) if len(sizes) else 0.0


def infer_scales(unit: float, lowest: float, highest: float, discount: float, finite_noise: float | None) -> Scales:
    """From the typical reward and the extreme ones. `finite_noise` is a finite task's largest σ, else None.

    Where observations never repeat, the network generalises much further than any width shows, and a large bonus only
    misleads it. Where they do, an untried action can hide anything, so the prior outweighs a whole horizon of costs;
    the weights then let the bonus collapse after one visit wherever the task has no noise.
    """
    unit, horizon = unit or 1.0, 1 / (1 - discount)
    if finite_noise is None:
        alpha, radius, prior = _FLOOR * unit, _RADIUS, _PRIOR * unit
    else:
        prior = max(_FINITE_PRIOR * unit * horizon, 2 * highest, -2 * lowest)
        alpha, radius = max(_FINITE_FLOOR * unit, _PRECISION * prior), _FINITE_RADIUS
    noise = max(alpha, finite_noise or 0.0)
    return Scales(alpha, radius, prior, noise, min(lowest, 0) * horizon - prior, max(highest, 0) * horizon + prior)
