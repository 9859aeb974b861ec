"""One weighted least-squares problem for each output."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Regression:
    """Minimise, for each output j, Σᵢ weights[i, j] · (fⱼ(inputs[here[i]], actions[i]) − targets[i, j])²."""

    here: Tensor
    actions: Tensor
    targets: Tensor
    weights: Tensor
    fitted: Tensor
    """What the oracle predicts for these rows now. The caller has it already, from making the targets."""
    importance: Tensor
    """How hard each output pulls on the features that all of them share."""
    resolution: Tensor
    """For each output, a spread of targets so small that it should not be magnified. Above zero."""


def at(values: Tensor, here: Tensor, actions: Tensor) -> Tensor:
    """From values of the shape (points, k, actions), the k values of each pair of a point and an action."""
    return values[here, :, actions]
