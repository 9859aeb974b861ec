"""The policy that PSRL has learned, for one observation at a time and as a torch module."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.psrl.states import StateCode
from neural_voql.agents.voql.module.estimates import Standardiser
from neural_voql.agents.voql.module.lookup import TableLookup
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.devices import to_numpy
from neural_voql.maximisers import Actor, Candidates
from neural_voql.planning import ActorCritic
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import EncodedObservation, Points, Scaler, forbidden_at

MEAN, DRAWN = MODELS = range(2)
"""The models that are solved, in the order of the critic's outputs."""


class NetworkPolicy:
    """Greedy for the mean model, on frozen moving averages of the critic and the actor."""

    def __init__(self, solver: ActorCritic, code: StateCode, scaler: Scaler) -> None:
        self.critic, self.propose = solver.critic.snapshot(), solver.maximiser.snapshot()
        self.action_spec, self.code, self.scaler = solver.action_spec, code.frozen(), copy.copy(scaler)

    def __call__(self, encoded: EncodedObservation, notes: dict[Any, Any]) -> list[float]:
        state = Points.standard(self.code(Points.of(self.scaler.obs_spec.merged(encoded.frames[None]), self.scaler)))
        candidates = Candidates(self.action_spec, state, self.propose(state), forbidden_at([encoded]))
        return candidates.best(0, candidates.allowed(to_numpy(self.critic(candidates.inputs.x)[:, MEAN]))[0])


def add_networks(module: PolicyModule, solver: ActorCritic, code: StateCode, scaler: Scaler) -> None:
    """Make a blank `module` do what the `NetworkPolicy` does."""
    states, critic = _States(code, scaler), _Mean(solver.critic.snapshot())
    if isinstance(solver.maximiser, Actor):
        module.standardise, module.actor, module.critic = states, solver.maximiser.module(), critic
    else:
        module.critic = nn.Sequential(states, critic)


def add_table(module: PolicyModule, replay: ReplayBuffer, best: np.ndarray, usual: np.ndarray) -> None:
    """Make a blank `module` take the `best` column at each slot, and elsewhere go by the scores `usual` (columns,)."""
    module.critic, module.table = _Constant(usual), TableLookup(replay, best)


class _States(Standardiser):
    """From encoded observations to the model's states."""

    basis: Tensor | None

    def __init__(self, code: StateCode, scaler: Scaler) -> None:
        super().__init__(scaler.mean, scaler.gain)
        self.register_buffer("basis", code.basis * code.gain if code.projects else None)

    def forward(self, raw: Tensor) -> Tensor:
        x = super().forward(raw).float()
        return x if self.basis is None else x @ self.basis


class _Mean(nn.Module):
    def __init__(self, critic: nn.Module) -> None:
        super().__init__()
        self.critic = critic

    def forward(self, inputs: Tensor) -> Tensor:
        return self.critic(inputs)[:, MEAN]


class _Constant(nn.Module):
    scores: Tensor

    def __init__(self, scores: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("scores", torch.tensor(scores, dtype=torch.float32))

    def forward(self, raw: Tensor) -> Tensor:
        return self.scores.expand(raw.shape[0], -1)
