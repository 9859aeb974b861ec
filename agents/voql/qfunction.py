"""VOQL's estimates at any state and action: the oracle's fits, and the bonus's widths around them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.calibration import Calibration
from neural_voql.agents.voql.equations import SECOND_RADIUS, margin, optimistic, weight
from neural_voql.agents.voql.values import F1, MEAN, NOISE, as_fits, with_bonuses
from neural_voql.bonuses import Bonus, carries_on, is_differentiable
from neural_voql.devices import Array, to_device, to_numpy
from neural_voql.regression import Oracle, Predictor
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import ActionSpec, Points
from neural_voql.state import Stateful

_SHARE, _LAG = 1 / 32, 512  # The bonus is solved again after this share of new data, or this many rows.
_SAMPLED = 512
OBJECTIVES = 2
"""What an actor maximises: the mean estimate, and f₁."""


class Values[Array: (Tensor, np.ndarray)](NamedTuple):
    """Each has the shape (inputs, k, columns). They are values of centred rewards."""

    outputs: Array
    """The `Heads`."""
    bonuses: Array
    """b₁ and b₂."""
    estimates: Array
    """The mean estimate, f₁, f₂ and f₋₂."""


class QFunction(Stateful):
    """An input is a state, followed by the continuous part of an action. The bonus has seen `rows` transitions."""

    saved = ("oracle", "bonus", "rows")

    def __init__(self, oracle: Oracle, bonus: Bonus, action_spec: ActionSpec, calibration: Calibration) -> None:
        self.oracle, self.bonus, self.action_spec, self.calibration, self.rows = (
            oracle,
            bonus,
            action_spec,
            calibration,
            0,
        )

    def __call__(self, inputs: Points) -> Values[Tensor]:
        return self._values(self.oracle.predict(inputs), self.bonus.width(inputs))

    def on_host(self, inputs: Points, predict: Predictor | None = None) -> Values[np.ndarray]:
        """For acting. So few numbers are quicker as arrays. `predict` stands in for the latest fit."""
        return self._values(to_numpy((predict or self.oracle.predict)(inputs)), to_numpy(self.bonus.width(inputs)))

    def objectives(self, inputs: Points) -> Tensor:
        """Of the shape (inputs, `OBJECTIVES`, columns), and differentiable in the inputs."""
        outputs, size = self.oracle.predict(inputs), self.calibration.bonus_size
        widths = self.bonus.width(inputs if is_differentiable(self.bonus) else Points.standard(inputs.x.detach()))
        mean = outputs[:, MEAN] - self._margin(outputs)[:, 0]
        return torch.stack([mean, optimistic(mean + size * outputs[:, F1], size * widths[:, 0], math.inf)], dim=1)

    def rebuild_bonus(self, replay: ReplayBuffer) -> None:
        """On what the network has learned by now, in the present units, and with each row's latest weight."""
        rows = replay.rows_since(0)[:: len(replay.rows) // _SAMPLED + 1]
        self.oracle.refresh(self._inputs(replay, rows[:: len(replay.in_chunks(rows))])[0])
        if not carries_on(self.bonus, replay.scaler.converted):
            self.rows = 0
            self.bonus.clear()
        self.extend_bonus(replay)

    def extend_bonus(self, replay: ReplayBuffer) -> None:
        """Add the new transitions, if there are enough of them."""
        if replay.added - self.rows < min(_SHARE * replay.added, _LAG):
            return
        rows, new, self.rows = replay.rows, replay.rows_since(self.rows), replay.added
        for part in replay.in_chunks(new):
            inputs, columns = self._inputs(replay, part)
            weights = weight(to_device(rows["sigma"][part]), self.calibration.alpha)
            both = torch.stack([weights, torch.full_like(weights, SECOND_RADIUS**-2)], dim=1)
            both *= to_device(replay.weights(part))[:, None]
            for group in columns.unbind(1):
                self.bonus.add(inputs, group, both * self.calibration.recipe.evidence)

    def _inputs(self, replay: ReplayBuffer, rows: np.ndarray) -> tuple[Points, Tensor]:
        """Of stored transitions, with their actions' columns."""
        columns, continuous = self.action_spec.split(to_device(replay.rows["action"][rows]))
        return replay.inputs(rows).with_actions(continuous[:, None]), columns

    def _values(self, outputs: Array, widths: Array) -> Values[Array]:
        size = self.calibration.bonus_size
        bonuses, limits = widths * size, self.calibration.limits(size, self.calibration.horizon.longest)
        fits = as_fits(outputs, size)
        if self.action_spec.continuous_dims:
            fits -= self._margin(outputs)
        return Values(outputs, bonuses, with_bonuses(fits, bonuses[:, 0], bonuses[:, 1], *limits))

    def _margin(self, outputs: Array) -> Array:
        """What is taken off every estimate, as (inputs, 1, columns), since an actor seeks out the fit's errors."""
        return margin(outputs[:, NOISE, None], self.calibration.alpha, self.calibration.pessimism)
