"""The policy that PSRL has learned, for one observation at a time and as a torch module."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.psrl.states import StateCode
from neural_voql.agents.voql.caution import WithinSupport, unsupported
from neural_voql.agents.voql.module.estimates import Standardiser
from neural_voql.agents.voql.module.lookup import TableLookup
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.devices import to_device, to_numpy
from neural_voql.maximisers import Actor, Candidates
from neural_voql.recurrence import HistoryEncoder
from neural_voql.recurrence.acting import NOTHING, carry, recall
from neural_voql.regression import NetworkFit
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import EncodedObservation, Points, Scaler, forbidden_at, points_of

MEAN, DRAWN = MODELS = range(2)
"""The models that are solved, in the order of the critic's outputs."""


class NetworkPolicy:
    """Greedy for the mean model, on frozen moving averages of the critic and the actor.

    `history` is the recurrent network, if there is one.
    """

    def __init__(
        self, critic: NetworkFit, near: WithinSupport, code: StateCode, scaler: Scaler, history: HistoryEncoder | None
    ) -> None:
        self.critic, self.history = _Mean(critic.snapshot()), history
        self.actor = near.inner.module() if isinstance(near.inner, Actor) else None
        self.support = near.support(frozen=True) if near.caution else None
        self.action_spec, self.code, self.scaler = code.action_spec, copy.copy(code), copy.copy(scaler)

    def __call__(self, encoded: EncodedObservation, notes: dict[Any, Any]) -> list[float]:
        x = self.code(points_of([encoded], self.scaler))
        if not self.history:
            return self._best(x, forbidden_at([encoded]))
        (seen,), (kept,) = recall(self.history, self.scaler, [encoded], [notes.get("carried", NOTHING)], self.code)
        action = self._best(torch.cat([x, to_device(seen.summary)[None]], dim=1), forbidden_at([encoded]))
        notes["carried"] = carry(self.history, kept, action)
        return action

    def fill(self, module: PolicyModule) -> None:
        """Make a blank `module` do the same."""
        module.standardise, module.actor, module.support = _States(self.code, self.scaler), self.actor, self.support
        module.critic = self.critic if self.actor or self.history else nn.Sequential(module.standardise, self.critic)
        if self.history:
            module.remember_with(self.history)

    def _best(self, x: Tensor, forbidden: np.ndarray | None) -> list[float]:
        state, proposals = Points.standard(x), self.actor(x) if self.actor else x.new_zeros(1, 1, 0)
        if self.support:
            proposals, forbidden = self.support.placed(x, proposals), unsupported(self.support, state, forbidden)
        candidates = Candidates(self.action_spec, state, proposals, forbidden)
        return candidates.best(0, candidates.allowed(to_numpy(self.critic(candidates.inputs.x)))[0])


def add_table(module: PolicyModule, replay: ReplayBuffer, best: np.ndarray, usual: np.ndarray) -> None:
    """Make a blank `module` take the `best` column at each slot, and elsewhere go by the scores `usual` (columns,)."""
    module.standardise, module.critic, module.table = nn.Identity(), _Constant(usual), TableLookup(replay, best)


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
