"""Finds a potential that is hidden in the rewards, and takes it out again."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.psrl.rows import Rows
from neural_voql.devices import to_device
from neural_voql.networks import build
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import Stateful

_HIDDEN, _FITTING, _FIT_STEPS = 64, Training(1e-2, 0.01), 16
_GAIN = 10.0  # Successive states are near, so their features differ little.
_MEMORY, _BETTER, _NEGLIGIBLE = 0.7, 0.6, 0.05


class _Change(nn.Module):
    """Features of (state, next state, move) in which Φ(next state) − Φ(state) + a cost of the move is linear."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.size = size
        self.potential = nn.Sequential(nn.Linear(size, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU())
        self.cost = nn.Sequential(nn.Linear(width, _HIDDEN // 4), nn.ReLU())

    def forward(self, inputs: Tensor) -> Tensor:
        before, after = self.potential(inputs[:, : 2 * self.size].unflatten(1, (2, -1))).unbind(1)
        return torch.cat([(after - before) * _GAIN, self.cost(inputs[:, 2 * self.size :])], dim=1)


class Shaping(Stateful):
    """Many rewards are mostly the change in a measure of progress, Φ. Such terms cancel along a real path, but a
    model's errors in them add up, and swamp the small differences between actions. Adding Φ(x) − γΦ(x′) to each reward
    removes them, and changes no policy's rank, whatever Φ is (Ng, Harada and Russell, 1999).

    It is `active` from when Φ explains new rewards clearly better than the model does.
    """

    saved = ("network", "errors", "active", "centre", "rng")

    def __init__(self, size: int, width: int, discount: float, rng: np.random.Generator) -> None:
        self.width, self.discount, self.rng = width, discount, rng
        module, features = build(lambda _: _Change(size, width), ObservationSpec(2 * size + width), rng)
        self.network = NetworkFit(module, features, 1, ActionSpec((1,)), _FITTING, rng)
        self.errors, self.active, self.centre = [0.0, 0.0], False, 0.0

    def compare(self, new: Rows, predicted: Tensor, unit: float) -> None:
        """Score Φ beside the rewards that the model `predicted`, on rows that neither has been fitted to."""
        predictions = torch.stack([self.network.snapshot()(_inputs(new)).view(-1), predicted])
        latest = ((predictions - new.rewards).abs() * ~new.terminated).mean(1) / unit
        self.errors = (_MEMORY * to_device(self.errors) + (1 - _MEMORY) * latest).tolist()
        self.active |= self.errors[0] + _NEGLIGIBLE < _BETTER * self.errors[1]

    def fit(self, rows: Rows, fits: int, unit: float) -> None:
        inputs, rewards = _inputs(rows)[~rows.terminated], rows.rewards[~rows.terminated, None]
        for _ in range(fits if len(inputs) else 0):
            picked = to_device(self.rng.integers(len(inputs), size=_FIT_STEPS * _FITTING.batch_size))
            x, targets, one = inputs[picked], rewards[picked], torch.ones(1)
            problem = Regression.plain(
                targets, torch.ones_like(targets), self.network.predict(x)[:, 0], one, one * unit / 1e3
            )
            self.network.fit(x, problem, _FIT_STEPS)
        self.network.require_finite()
        self.centre += float(self.potential(rows.states).mean())

    def potential(self, states: Tensor) -> Tensor:
        """Φ, with a mean of 0 on the data; 0 while shaping is not active."""
        if not self.active:
            return torch.zeros(len(states))
        inputs = nn.functional.pad(states, (states.shape[1], self.width))
        return self.network.snapshot()(inputs).view(-1) - self.centre

    def rewards(self, rows: Rows) -> Tensor:
        return (
            rows.rewards + self.potential(rows.states) - self.discount * self.potential(rows.after) * ~rows.terminated
        )


def _inputs(rows: Rows) -> Tensor:
    return torch.cat([rows.states, rows.after, rows.moves], dim=1)
