"""One weighted least-squares problem for each output."""

from dataclasses import dataclass

import torch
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
    weight_decay: float | None = None
    """In place of the oracle's own."""

    @property
    def shares(self) -> Tensor:
        """The weights, scaled to add up to 1 for each output that has any."""
        return self.weights / self.weights.sum(0).clamp(min=1e-30)

    @staticmethod
    def plain(targets: Tensor, weights: Tensor, fitted: Tensor, importance: Tensor, resolution: Tensor) -> Regression:
        """Row i is about input i, and the outputs have one column."""
        here = torch.arange(len(targets))
        return Regression(here, torch.zeros_like(here)[:, None], targets, weights, fitted, importance, resolution)


def at(values: Tensor, here: Tensor, actions: Tensor) -> Tensor:
    """From values of the shape (points, k, columns), the k values of each pair of a point and an action.

    `actions` has one more axis than `here`, with a column for each group. An action's value is the mean of theirs.
    """
    if actions.shape[-1] == 1:
        return values[here, :, actions[..., 0]]
    return values[here[..., None], :, actions].mean(-2)
