"""From a batch of observations to actions, for each form of VOQL."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.voql.caution import NearData
from neural_voql.agents.voql.episodic.learner import EpisodicLearner
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.module.estimates import CautiousEstimate, Standardiser, mean_estimate
from neural_voql.agents.voql.module.lookup import TableLookup
from neural_voql.agents.voql.module.spaces import ActionDecoder, ObservationEncoder, TensorSpec
from neural_voql.agents.voql.policy import GreedyPolicy
from neural_voql.agents.voql.recurrent_learner import RecurrentLearner
from neural_voql.errors import UsageError
from neural_voql.maximisers import Actor
from neural_voql.recurrence import HistoryEncoder
from neural_voql.spaces import Preprocessor
from neural_voql.spaces.points import followed_by
from neural_voql.spaces.scaling import Unscaled

_STEP = TensorSpec("step", (), np.dtype(np.int64))


class PolicyModule(nn.Module):
    """A frozen copy of what `policy()` does, which shares nothing that the agent changes.

    `inputs` are the parts of the observation, and then the keywords of `forward` that it needs. `outputs` are the
    parts of the action. With a recurrent network, each list ends with the state.
    """

    def __init__(self, preprocessor: Preprocessor, learner: Learner | EpisodicLearner | None, needs_mask: bool) -> None:
        """Without a `learner` it is blank, and the caller gives it a `critic` and any other parts."""
        super().__init__()
        self.encode, self.decode = ObservationEncoder(preprocessor.encode), ActionDecoder(preprocessor.actions)
        self.action_spec, self.needs_mask, key = preprocessor.action_spec, needs_mask, preprocessor.masks.key
        names = [field.name for field in self.encode.fields]
        self.mask_parts = [k for k, name in enumerate(names) if key and name.startswith(f"observation[{key!r}]")]
        self.inputs, self.outputs = list(self.encode.specs), list(self.decode.specs)
        self.steps = self.critic = self.actor = self.table = self.support = self.history = None
        self.standardise: nn.Module
        if isinstance(learner, EpisodicLearner):
            self.steps = nn.ModuleList(mean_estimate(step.fits, learner.scaler) for step in learner.steps)
            self.inputs.append(_STEP)
        elif learner:
            scaler, policy, maximiser = learner.replay.scaler, GreedyPolicy(learner), learner.maximiser
            maximiser = maximiser.inner if isinstance(maximiser, NearData) else maximiser
            self.standardise, self.support, tabled = (
                Standardiser(scaler.mean, scaler.gain),
                policy.support,
                policy.tabled,
            )
            if isinstance(maximiser, Actor):
                self.actor = maximiser.module()
            if isinstance(learner, RecurrentLearner):
                self.history = learner.recurrence.snapshot()
            if self.actor or self.history:
                scaler = Unscaled.of_size(learner.replay.input_spec.size + self.action_spec.continuous_dims)
            oracle = learner.q.oracle
            self.critic = (
                CautiousEstimate(oracle, scaler, policy.pessimism) if self.support else mean_estimate(oracle, scaler)
            )
            self.table = TableLookup(learner.replay, tabled) if (tabled >= 0).any() else None
        self.inputs += [self.decode.mask_spec] * needs_mask
        if self.history:
            self.remember_with(self.history)
        self.eval()

    def remember_with(self, history: HistoryEncoder) -> None:
        """Read the observations with this recurrent network, whose state is then the last input and output."""
        self.history = history
        self.inputs.append(TensorSpec("state", (history.carried_size,), np.dtype(np.float32)))
        self.outputs.append(replace(self.inputs[-1], name="next_state"))

    def forward(self, observation: Any, action_mask: Any = None, step: Any = None, state: Any = None) -> Any:
        """The actions, as a tensor, or as a dict or a tuple of them. Each argument is a batch of n, too.

        `observation` holds tensors or arrays, nested as its space is. With a history they have the shape
        (n, history, ...), the newest first. `action_mask` (n, choices) is 1 for each allowed choice, dimension after
        dimension. `step` (n,) counts the steps so far in the episode, for an agent with a horizon.

        With a recurrent network it returns the actions and the next `state` (n, size), to be passed back with the next
        observations. A row of zeros begins an episode, and None begins all of them.
        """
        parts = self.encode.parts(observation)
        raw, masked, continuous = self.encode(parts), self._forbidden(parts, action_mask), None
        seen = x = raw if self.steps is not None else self.standardise(raw).float()
        if self.history:
            remembered = self.history(seen, self._carried(state, seen))
            x = torch.cat([seen, self.history.summary(remembered)], dim=1)
        elif state is not None:
            raise UsageError("This policy has no recurrent network, so it takes no state.")
        forbidden = self.support.forbidden(x, masked) if self.support else masked
        if self.steps is not None:
            values = self._at_step(self.steps, raw, _STEP.checked(step, raw.device))
        elif self.actor is not None:
            values, continuous = self._best_proposal(self.actor, x, forbidden)
        else:
            assert self.critic is not None
            values = self.critic(x if self.history else raw)
        if forbidden is not None:
            values = values.masked_fill(forbidden, -torch.inf)
        columns = [group.start + values[:, group].argmax(1) for group in self.action_spec.groups]
        if self.table is not None:
            columns = [self.table(raw, masked, *columns)]
        actions = self.decode(columns, continuous)
        if not self.history:
            return actions
        numbers = [column[:, None].float() for column in columns] + ([] if continuous is None else [continuous])
        return actions, self.history.carried(remembered, seen, torch.cat(numbers, dim=1))

    def train(self, mode: bool = True) -> PolicyModule:
        """It stays in evaluation mode, even inside a module that is trained."""
        return super().train(False)

    def _forbidden(self, parts: list[Tensor], mask: Any) -> Tensor | None:
        if mask is not None or self.needs_mask:
            return self.decode.forbidden(self.decode.mask_spec.checked(mask, parts[0].device))
        if self.mask_parts:
            return self.decode.forbidden(torch.cat([parts[k][:, 0].long() for k in self.mask_parts], dim=1))
        return None

    def _carried(self, state: Any, x: Tensor) -> Tensor:
        spec = self.inputs[-1]
        carried = x.new_zeros(x.shape[0], *spec.shape) if state is None else spec.checked(state, x.device)
        if carried.shape[0] != x.shape[0]:
            raise UsageError(f"This policy got {len(x)} observations, but its state is for {len(carried)}.")
        return carried

    def _at_step(self, estimates: nn.ModuleList, raw: Tensor, step: Tensor) -> Tensor:
        values = torch.stack([estimate(raw).double() for estimate in estimates], dim=1)
        return _picked(values, step % len(estimates))

    def _best_proposal(self, actor: nn.Module, x: Tensor, forbidden: Tensor | None) -> tuple[Tensor, Tensor]:
        """Its values (n, columns), and itself (n, dimensions)."""
        assert self.critic is not None
        proposals = self.support.placed(x, actor(x)) if self.support else actor(x)
        values = self.critic(followed_by(x, proposals)).float().unflatten(0, proposals.shape[:2])
        allowed = values if forbidden is None else values.masked_fill(forbidden[:, None], -torch.inf)
        best = self.action_spec.peak(allowed).argmax(1)
        return _picked(values, best), _picked(proposals, best)


def _picked(rows: Tensor, index: Tensor) -> Tensor:
    """From `rows` (n, k, m), the one (n, m) that each `index` (n,) names."""
    return rows.gather(1, index[:, None, None].expand(-1, 1, rows.shape[2]))[:, 0]
