"""How a regression learns the variance of its own targets."""

import math
from typing import Any

from torch import Tensor

from neural_voql.devices import Array


def noise_level(residuals: Tensor, alpha: float | Tensor) -> Tensor:
    """The target of a variance regression, for residuals that matter from the size α.

    On this logarithmic scale, noise that is always there counts, while one surprise among many calm rows does not.
    """
    return (residuals / alpha).square().log1p()


def noise_variance(level: Array, alpha: Any) -> Array:
    """The variance that a fitted `noise_level` stands for."""
    return alpha**2 * (math.e ** level.clip(0, 30) - 1)
