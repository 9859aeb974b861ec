"""Trains a history encoder: to serve whoever reads its summaries, and to foretell each step."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from neural_voql.devices import HOST, current_device, working_on
from neural_voql.recurrence.encoder import SUMMARY, WIDTH, HistoryEncoder
from neural_voql.recurrence.replay import Unrolled
from neural_voql.regression import Training
from neural_voql.regression.network import trained
from neural_voql.regression.optimiser import Optimiser
from neural_voql.spaces import Points
from neural_voql.state import State, Stateful, torch_seeded_by

_RATE = 0.1  # The share of the latest batch in the spread.


class RecurrentFit(Stateful):
    """A summary from which the reward and the next observation can be foretold is a sufficient state, and those two
    targets are there from the first step, while values are still wrong. So a small `model` predicts them.

    `spread` is a moving average of the rewards' standard deviation.
    """

    saved = ("encoder", "vector", "average", "optimiser", "spread", "fits")

    def __init__(self, encoder: HistoryEncoder, training: Training, rng: np.random.Generator) -> None:
        self.encoder, self.training, width = encoder, training, encoder.action_spec.width
        with working_on(HOST), torch_seeded_by(rng):
            layers = nn.Linear(WIDTH + SUMMARY + width, WIDTH), nn.SiLU(), nn.Linear(WIDTH, encoder.step_size)
        self.model = nn.Sequential(*layers).to(current_device())
        self.parameters = [*trained(encoder), *self.model.parameters()]
        self.vector = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(self.vector, self.parameters)
        self.average, self.spread, self.fits = self.vector.clone(), torch.zeros(()), 0
        self.optimiser = Optimiser(self.vector, [parameter.shape for parameter in self.parameters], training)

    def fit(self, batch: Unrolled, reader_loss: Callable[[Points], Tensor]) -> None:
        """One gradient step. `reader_loss` maps the transitions' own points to a share of unexplained variance."""
        self.fits += 1
        with torch.enable_grad():
            points = Points.standard(batch.points.x[: len(batch.summaries), :-SUMMARY]).with_summaries(batch.summaries)
            loss = reader_loss(points) + self._prediction_loss(batch)
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.optimiser.step(self.vector, list(gradients), self.training.share(self.fits), self.training.weight_decay)
        self.average.lerp_(self.vector, self.training.average_rate(self.fits))

    def snapshot(self) -> HistoryEncoder:
        """A frozen copy of the moving average, which belongs with the snapshots of the networks that read it."""
        encoder = copy.deepcopy(self.encoder)
        vector_to_parameters(self.average.clone(), trained(encoder))
        return encoder.requires_grad_(False)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        vector_to_parameters(self.vector, self.parameters)

    def _prediction_loss(self, batch: Unrolled) -> Tensor:
        actions, rewards = self.encoder.action_spec.vectors(batch.actions.flatten(0, 1)), batch.rewards.flatten()
        outputs = self.model(torch.cat([batch.read, batch.summaries, actions], dim=1))
        changes, by_action, shared = outputs.split([batch.changes.shape[1], actions.shape[1], 1], dim=1)
        self.spread = self.spread.lerp(rewards.std(), max(_RATE, 1 / self.fits))
        targets = (rewards - rewards.mean()) / self.spread.clamp(min=1e-30)
        reward_loss = ((by_action * actions).sum(1) + shared[:, 0] - targets).square().mean()
        return reward_loss + (changes - batch.changes).square().sum() / max(changes.numel(), 1)
