"""All that a solver asks of a model with continuous states."""

from typing import Protocol

from torch import Tensor

_FARTHEST, _LARGEST_REWARD = 1e4, 1e15


class Model(Protocol):
    noisy: bool
    """Whether the noise in its next states is large enough to bear on the choice of an action."""

    def __call__(self, states: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's reward, next state, and chance that the episode goes on.

        States are standardised. `shocks` are standard normal, in the shape of `states`; None asks for no noise.
        """


def guarded_step(model: Model, states: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """One step of a model, kept finite whatever the model does."""
    rewards, after, continues = model(states, moves, shocks)
    return (
        rewards.nan_to_num().clamp_(-_LARGEST_REWARD, _LARGEST_REWARD),
        after.nan_to_num().clamp_(-_FARTHEST, _FARTHEST),
        continues.nan_to_num().clamp_(0, 1),
    )
