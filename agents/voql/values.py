"""The oracle's outputs, and the value estimates that are made of them."""

from typing import NamedTuple

import torch
from torch import Tensor

from neural_voql.agents.voql.equations import optimistic, overly_optimistic, overly_pessimistic
from neural_voql.devices import Array


class Heads[T](NamedTuple):
    """Something for each output of the function class.

    f₁, f₂ and f₋₂ are fitted as differences from the mean estimate, in units of the bonus. So the four share one
    fitting error: acting on f₁ tests the mean estimate, and that error stays out of the gaps between them.
    """

    mean: T
    optimistic: T
    overly_optimistic: T
    overly_pessimistic: T
    noise: T
    reward: T
    reward_noise: T


ESTIMATES = 4
MEAN, F1, F2, F_MINUS_2 = range(ESTIMATES)
NOISE, REWARD = map(Heads._fields.index, ("noise", "reward"))
TAGS = ("best_guess", *Heads._fields[1:])
"""What TensorBoard calls each head."""


def with_bonuses(fits: Array, b1: Array, b2: Array, floor: float, ceiling: float) -> Array:
    """Turns the four fits on the second axis into the four estimates, in place."""
    fits[:, MEAN] = fits[:, MEAN].clip(floor, ceiling)
    fits[:, F1] = optimistic(fits[:, F1], b1, ceiling)
    fits[:, F2] = overly_optimistic(fits[:, F2], b1, b2, ceiling)
    fits[:, F_MINUS_2] = overly_pessimistic(fits[:, F_MINUS_2], b2, floor)
    return fits


def as_fits(outputs: Array, bonus_size: float) -> Array:
    """The four fits, from the heads on the second axis.

    That of f₋₂ is kept below the mean's. Nothing else bounds it above, and a maximum over its errors feeds on itself.
    """
    fits = outputs[:, :ESTIMATES] * bonus_size
    fits[:, MEAN], fits[:, F_MINUS_2] = 0, fits[:, F_MINUS_2].clip(max=0)
    return fits + outputs[:, :F1]


def as_gaps(estimates: Tensor) -> Tensor:
    """Along the last axis: the mean estimate, and then each other one less that."""
    return torch.cat([estimates[..., :F1], estimates[..., F1:] - estimates[..., :F1]], dim=-1)
