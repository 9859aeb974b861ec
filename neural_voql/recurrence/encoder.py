"""From an episode so far to a few numbers, which a function class reads beside the observation."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.devices import HOST, current_device, working_on
from neural_voql.networks import Factory, build
from neural_voql.networks.cells import CellFactory, made_cell
from neural_voql.spaces import ActionSpec, ObservationSpec, Points
from neural_voql.state import torch_seeded_by

SUMMARY = 16
"""The values that a function class reads of the state. All of it would drown a short observation."""
WIDTH = 64
"""Of a cell's input."""
View = Callable[[Points], Tensor]
"""What an encoder is shown of some observations."""


def in_full(points: Points) -> Tensor:
    return points.x


class HistoryEncoder(nn.Module):
    """A cell reads the trunk's features of each observation, and the *step* that led there: its action and change.

    A change is that of the `plain` values, which are no part of an image, times their `gain`. So a velocity is seen at
    full size. An episode's first observation has a step of zeros.

    What is *carried* to the next observation is the cell's state, the plain values, the action and a 1, in one vector.
    An episode starts with zeros. `x` is always a batch of standardised observations (n, size).
    """

    plain: Tensor
    gain: Tensor

    def __init__(
        self,
        cell: CellFactory,
        trunk: Factory,
        obs_spec: ObservationSpec,
        action_spec: ActionSpec,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.trunk, features = build(trunk, obs_spec, rng)
        with working_on(HOST), torch_seeded_by(rng), torch.no_grad():
            self.register_buffer("plain", obs_spec.outside(obs_spec.images), persistent=False)
            self.register_buffer("gain", torch.ones(len(self.plain)))
            self.action_spec, self.step_size = action_spec, len(self.plain) + action_spec.width + 1
            self.from_features, self.from_step = nn.Linear(features, WIDTH), nn.Linear(self.step_size, WIDTH)
            self.cell, self.state_size = made_cell(cell, WIDTH)
            self.summary = nn.Linear(self.state_size, SUMMARY)
        self.carried_size = self.state_size + self.step_size
        self.to(current_device()).eval()

    def forward(self, x: Tensor, carried: Tensor) -> Tensor:
        """The cell's state (n, state size), once it has read `x`."""
        sizes = [self.state_size, len(self.plain), self.action_spec.width + 1]
        state, before, led = carried.split(sizes, dim=1)
        change = (x[:, self.plain] - before) * self.gain * led[:, -1:]
        return self.advanced(state, self.read(x), torch.cat([change, led], dim=1))

    def kept(self, state: Tensor, x: Tensor) -> Tensor:
        """The part of what is carried that does not depend on the action."""
        return torch.cat([state, x[:, self.plain]], dim=1)

    def carried(self, state: Tensor, x: Tensor, actions: Tensor) -> Tensor:
        """Of the shape (n, carried size), after `actions` (n, numbers) were taken at `x`."""
        return torch.cat([self.kept(state, x), self._led(actions)], dim=1)

    def read(self, x: Tensor) -> Tensor:
        """What the observation adds to the cell's input, as (n, `WIDTH`)."""
        return self.from_features(self.trunk(x))

    def steps(self, changes: Tensor, actions: Tensor) -> Tensor:
        """Of the shape (n, step size), from the `changes` of the plain values and the `actions` (n, numbers)."""
        return torch.cat([changes * self.gain, self._led(actions)], dim=1)

    def inputs(self, read: Tensor, steps: Tensor) -> Tensor:
        """The cell's, as (n, `WIDTH`)."""
        return read + self.from_step(steps)

    def advanced(self, state: Tensor, read: Tensor, steps: Tensor) -> Tensor:
        return self.cell(self.inputs(read, steps), state)

    def first(self, read: Tensor) -> Tensor:
        """The states at observations that begin episodes."""
        return self.advanced(read.new_zeros(len(read), self.state_size), read, read.new_zeros(1, self.step_size))

    def _led(self, actions: Tensor) -> Tensor:
        return nn.functional.pad(self.action_spec.vectors(actions), (0, 1), value=1)
