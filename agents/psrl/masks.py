"""Predicts a task's action mask, for states that are only imagined."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.networks import build, mlp
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import Stateful

_TRAINING, _UPDATES, _WIDTH = Training(6e-3, 0.01, rotates=True), 16, 64


class MaskModel(Stateful):
    """A regression of whether each choice is forbidden. It rules out those that more likely are than not."""

    saved = ("network",)

    def __init__(self, size: int, action_spec: ActionSpec, rng: np.random.Generator) -> None:
        """`size` is that of a state."""
        self.action_spec = action_spec
        trunk, features = build(lambda shape: mlp(shape, _WIDTH), ObservationSpec(size), rng)
        self.network = NetworkFit(trunk, features, action_spec.scored.columns, ActionSpec((1,)), _TRAINING, rng)

    def fit(self, states: Tensor, forbidden: np.ndarray, fits: int) -> None:
        """`forbidden` has the shape (states, columns)."""
        targets, ones = to_device(forbidden).float(), torch.ones(forbidden.shape[1])
        for _ in range(fits):
            fitted = self.network.predict(states)[:, :, 0]
            problem = Regression.plain(targets, torch.ones_like(targets), fitted, ones, ones / 10)
            self.network.fit(states, problem, _UPDATES)

    def __call__(self, states: Tensor) -> np.ndarray | None:
        """Of the shape (states, columns), with a choice left in each group. None if no mask has been seen."""
        if not self.network.fits:
            return None
        chances = to_numpy(self.network.predict(states)[:, :, 0])
        groups = (chances[:, group] for group in self.action_spec.groups)
        return np.concatenate([own > np.maximum(own.min(1, keepdims=True), 0.5) for own in groups], axis=1)
