"""All that a solver asks of a model with continuous states."""

from typing import Protocol

from torch import Tensor

_FARTHEST, _LARGEST_REWARD = 1e4, 1e15


class Model(Protocol):
    def __call__(self, states: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's reward, next state, and chance that the episode goes on.

        States are standardised, and `moves` are `ActionSpec.vectors`. `shocks` are standard normal, one for each value
        of a state that is not hidden. None asks for no noise.
        """


def is_sound(rewards: Tensor, after: Tensor, continues: Tensor) -> Tensor:
    """For each row of a model's step, whether it has not diverged. A NaN fails every comparison."""
    return (rewards.abs() < _LARGEST_REWARD) & (after.abs().amax(1) < _FARTHEST) & ((continues - 0.5).abs() <= 0.5)
