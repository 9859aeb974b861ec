"""How a regression learns the variance of its own targets."""

from torch import Tensor


def noise_level(residuals: Tensor, alpha: float | Tensor) -> Tensor:
    """The target of a variance regression, for residuals that matter from the size α.

    On this logarithmic scale, noise that is always there counts, while one surprise among many calm rows does not.
    """
    return (residuals / alpha).square().log1p()


def noise_variance(level: Tensor, alpha: float | Tensor) -> Tensor:
    """The variance that a fitted `noise_level` stands for."""
    return alpha**2 * level.clamp(0, 30).expm1()
