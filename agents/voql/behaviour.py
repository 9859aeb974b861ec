"""A model of the actions in the data, and the region around them that a cautious agent keeps to."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.networks import Factory, build
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import Stateful

_LEAST_SHARE, _FITTING_ERROR = 0.3, 0.1  # Of the chance of the likeliest choice.
_REACH = 1.25  # Mean absolute deviations: one standard deviation of a Gaussian.
_RESOLUTION = 0.1


class Behaviour(Stateful):
    """Regresses each column's chance, and the mean and the mean absolute deviation of each continuous dimension."""

    saved = ("network",)

    def __init__(
        self,
        factory: Factory,
        obs_spec: ObservationSpec,
        action_spec: ActionSpec,
        training: Training,
        rng: np.random.Generator,
    ) -> None:
        self.action_spec, outputs = action_spec, action_spec.width + action_spec.continuous_dims
        self.network = NetworkFit(*build(factory, obs_spec, rng), outputs, ActionSpec((1,)), training, rng)

    def fit(self, x: Tensor, actions: Tensor, updates: int) -> None:
        """From standardised states (n, size), and the actions (n, numbers) that were taken there."""
        spec, fitted = self.action_spec, self.network.predict(x).flatten(1)
        columns, continuous = actions.split([len(spec.sizes), spec.continuous_dims], dim=1)
        chosen = torch.zeros(len(x), spec.columns).scatter_(1, columns.long(), 1)
        targets = torch.cat([chosen, continuous, (continuous - fitted[:, spec.columns : spec.width]).abs()], dim=1)
        ones = torch.ones(targets.shape[1])
        importance = torch.cat([ones[: spec.width], 0.1 * ones[spec.width :]])
        problem = Regression.plain(targets, torch.ones_like(targets), fitted, importance, _RESOLUTION * ones)
        self.network.fit(x, problem, updates)


class Support(nn.Module):
    """At a `caution` of 1 it is the actions like the data's, and it widens to all actions at 0.

    `behaviour` maps standardised states `x` (n, size) to the outputs of a `Behaviour`.
    """

    def __init__(self, behaviour: Callable[[Tensor], Tensor], action_spec: ActionSpec, caution: float) -> None:
        super().__init__()
        self.behaviour, self.action_spec, self.caution = behaviour, action_spec, caution

    def forbidden(self, x: Tensor, masked: Tensor | None) -> Tensor | None:
        """The columns (n, columns) that are `masked`, or far rarer than their group's likeliest allowed one."""
        if not self.action_spec.sizes:
            return masked
        chances, share = self.behaviour(x).flatten(1)[:, : self.action_spec.columns], self.caution * _LEAST_SHARE
        chances = chances if masked is None else chances.masked_fill(masked, -torch.inf)
        rare = []
        for group in self.action_spec.groups:
            best = chances[:, group].amax(1, keepdim=True)
            rare.append(chances[:, group] < best.minimum(best * share - (1 - self.caution) * _FITTING_ERROR))
        return torch.cat(rare, dim=1)

    def placed(self, x: Tensor, proposals: Tensor) -> Tensor:
        """Maps `proposals` (n, k, dimensions), between −1 and 1, into a box around the data's mean action."""
        if not self.action_spec.continuous_dims:
            return proposals
        mean, deviation = self.behaviour(x).flatten(1)[:, None, self.action_spec.columns :].chunk(2, dim=2)
        near = mean + _REACH * deviation.clamp(min=0) * proposals
        return (self.caution * near + (1 - self.caution) * proposals).clamp(-1, 1)
