"""The paper's constants assume returns in [0, 1]. These are their stand-ins, in the units of the rewards seen."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from neural_voql.agents.voql.equations import weight

_SMALL, _LARGE = (2.5, 0.1, 1.8), (1.5, 0.4, 3.0)  # α, β₁ and the prior, where α and the prior are in units.
_REWARD_FLOOR = 1.5
_FINITE_FLOOR, _FINITE_RADIUS, _FINITE_PRIOR, _NOISE_PRIOR = 0.1, 2.0, 10.0, 30.0
_SECOND_RADIUS = 1.5
_PRECISION = 1e-4


@dataclass(frozen=True)
class Scales:
    discount: float = 0.99
    """From one decision to the next."""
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
    reward_alpha: float = 1.0
    """α for a reward alone. A whole target also holds the errors of the next value, which should not pass for noise."""

    def evidence(self, sigma: Tensor) -> Tensor:
        """The weights that a bonus takes for rows of noise `sigma`: VOQL's own for b₁, and equal ones for b₂."""
        equal = torch.full_like(sigma, (self.alpha / self.noise / _SECOND_RADIUS) ** 2)
        return torch.stack([weight(sigma, self.alpha), equal], dim=1) * (self.prior / self.radius / self.alpha) ** 2


@lru_cache
def continuous_scales(unit: float, lowest: float, highest: float, discount: float, large: bool) -> Scales:
    """From the typical reward and the extreme ones.

    The network generalises much further than any width shows, so the bonus is kept to the size of a few rewards.
    A `large` one also lasts longer. It is for pictures, and for sparse tasks, where nothing else explores.
    """
    floor, radius, units = _LARGE if large else _SMALL
    alpha, prior, horizon = floor * unit, units * unit, 1 / (1 - discount)
    limits = (lowest - prior) * horizon, (highest + prior) * horizon
    return Scales(discount, alpha, radius, prior, alpha, *limits, _REWARD_FLOOR * unit)


@lru_cache
def finite_scales(unit: float, lowest: float, highest: float, discount: float, noise: float) -> Scales:
    """The same where observations repeat, given also the largest σ of any pair.

    An untried action can hide anything, so the prior outweighs a whole horizon of costs or of noise. The weights
    then let the bonus collapse after one visit wherever the task has no noise.
    """
    horizon = 1 / (1 - discount)
    prior = max(_FINITE_PRIOR * unit * horizon, 2 * highest, -2 * lowest, _NOISE_PRIOR * noise)
    alpha = max(_FINITE_FLOOR * unit, _PRECISION * prior)  # Keeps the weights within what float64 can solve.
    limits = lowest * horizon - prior, highest * horizon + prior
    return Scales(discount, alpha, _FINITE_RADIUS, prior, max(alpha, noise), *limits, alpha)
