"""A model of the actions in the data, and the region around them that a cautious agent keeps to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.networks import Factory, build
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import Stateful

_LEAST_SHARE, _FITTING_ERROR = 0.3, 0.1  # Of the chance of the likeliest choice.
_REACH = 1.25  # Mean absolute deviations: one standard deviation of a Gaussian.
_RESOLUTION, _DEVIATION_IMPORTANCE, _RATE = 0.1, 0.1, 0.05
# Noise in a few rows would be learned by heart. So weight decay is this over the rows, as far as actions are noisy.
_DECAY_ROWS, _MOST_DECAY = 1000, 0.5
_ENOUGH_ROWS = 5000


class Behaviour(Stateful):
    """Regresses each column's chance, and the mean and the mean absolute deviation of each continuous dimension.

    `predictability` is a moving average: 0 where choices are foretold no better than by lot, and 1 where exactly.
    """

    saved = ("network", "predictability")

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
        self.predictability = 0.0

    def least_share(self, rows: int) -> float:
        """How likely a choice has to be, beside the likeliest, to count as tried.

        A rule that always does the same at a state shows nothing of what else is worth. With few `rows` of such a
        rule, a second likely choice is only the model's own doubt.
        """
        doubt = min(2 * max(self.predictability, 0), 1) / (1 + (rows / _ENOUGH_ROWS) ** 2)
        return _LEAST_SHARE + (1 - _LEAST_SHARE) * doubt

    def fit(self, x: Tensor, actions: Tensor, updates: int, rows: int) -> None:
        """From standardised states (n, size), and the actions (n, numbers) that were taken there, out of `rows`."""
        spec, fitted = self.action_spec, self.network.predict(x).flatten(1)
        columns, continuous = actions.float().split([len(spec.sizes), spec.continuous_dims], dim=1)
        chosen = torch.zeros(len(x), spec.columns).scatter_(1, columns.long(), 1)
        targets = torch.cat([chosen, continuous, (continuous - fitted[:, spec.columns : spec.width]).abs()], dim=1)
        ones = torch.ones(targets.shape[1])
        importance = torch.cat([ones[: spec.width], _DEVIATION_IMPORTANCE * ones[spec.width :]])
        problem = Regression.plain(targets, torch.ones_like(targets), fitted, importance, _RESOLUTION * ones)
        errors = (continuous - fitted[:, spec.columns : spec.width]).square().mean(0)
        spreads = (continuous - continuous.mean(0)).square().mean(0).clamp(min=1e-12)
        noisy = spec.columns + float((errors / spreads).clamp(max=1).sum())
        decay = self.network.training.weight_decay + min(_DECAY_ROWS / rows, _MOST_DECAY) * noisy / spec.width
        self.network.fit(x, replace(problem, weight_decay=decay), updates)
        if spec.columns > len(spec.sizes):
            by_lot, foretold = (
                sum(1 / size for size in spec.sizes),
                float((fitted[:, : spec.columns] * chosen).sum(1).mean()),
            )
            self.predictability += _RATE * ((foretold - by_lot) / (len(spec.sizes) - by_lot) - self.predictability)


class Support(nn.Module):
    """At a `caution` of 1 it is the actions like the data's, and it widens to all actions at 0.

    `behaviour` maps standardised states `x` (n, size) to the outputs of a `Behaviour`.
    """

    def __init__(
        self, behaviour: Callable[[Tensor], Tensor], action_spec: ActionSpec, caution: float, least_share: float
    ) -> None:
        super().__init__()
        self.behaviour, self.action_spec, self.caution = behaviour, action_spec, caution
        self.least_share = least_share

    def forbidden(self, x: Tensor, masked: Tensor | None) -> Tensor | None:
        """The columns (n, columns) that are `masked`, or far rarer than their group's likeliest allowed one."""
        if not self.action_spec.sizes:
            return masked
        chances, share = self.behaviour(x).flatten(1)[:, : self.action_spec.columns], self.caution * self.least_share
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
