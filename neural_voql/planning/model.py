"""All that a solver asks of a model with continuous states."""

from typing import Protocol

import torch
from torch import Tensor

from neural_voql.spaces import ActionSpec

_FARTHEST, _LARGEST_REWARD = 1e4, 1e15


class Model(Protocol):
    def __call__(self, states: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's reward, next state, and chance that the episode goes on.

        States are standardised. `shocks` are standard normal, in the shape of `states`; None asks for no noise.
        """


def as_moves(action_spec: ActionSpec, actions: Tensor) -> Tensor:
    """A batch of `actions` as a model reads them: each group's choice one-hot, and then the continuous part."""
    groups = len(action_spec.sizes)
    if not groups:
        return actions.float()
    chosen = torch.zeros(len(actions), action_spec.columns).scatter_(1, actions[:, :groups].long(), 1)
    return torch.cat([chosen, actions[:, groups:].float()], dim=1)


def is_sound(rewards: Tensor, after: Tensor, continues: Tensor) -> Tensor:
    """For each row of a model's step, whether it has not diverged. A NaN fails every comparison."""
    return (rewards.abs() < _LARGEST_REWARD) & (after.abs().amax(1) < _FARTHEST) & ((continues - 0.5).abs() <= 0.5)
