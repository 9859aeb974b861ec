"""The policy that a model and a value function make together."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from neural_voql.planning.model import Model, guarded_step
from neural_voql.planning.moves import Moves


@dataclass(frozen=True)
class Greedy:
    """Takes the move with the most r + γ V(x′) in the model. V stands for all later steps, so there is no horizon."""

    model: Model
    value: Callable[[Tensor], Tensor]
    moves: Moves
    discount: float
    shocks: Tensor
    """A noisy model is averaged over these, the same for every candidate."""

    def scores(self, states: Tensor, candidates: Tensor) -> Tensor:
        shocks, tries = None, len(self.shocks) if self.model.noisy else 1
        moves = candidates.flatten(0, 1)
        if self.model.noisy:
            shocks, moves = self.shocks.repeat(len(moves), 1), moves.repeat_interleave(tries, 0)
        states = states.repeat_interleave(candidates.shape[1] * tries, 0)
        rewards, after, continues = guarded_step(self.model, states, moves, shocks)
        scores = torch.addcmul(rewards, continues, self.value(after).view(-1), value=self.discount)
        return scores.view(*candidates.shape[:2], tries).mean(2)

    def improve(self, states: Tensor, moves: Tensor, forbidden: Tensor | None = None) -> Tensor:
        return self.moves.search(lambda candidates: self.scores(states, candidates), moves, forbidden)

    def __call__(self, states: Tensor, forbidden: Tensor | None = None) -> Tensor:
        """The best moves. Each dimension is searched alone, so with several, their combination is checked too."""
        moves, action_spec = self.improve(states, self.moves.first(len(states)), forbidden), self.moves.action_spec
        if len(action_spec.sizes) + action_spec.continuous_dims == 1:
            return moves
        candidates = [moves, self.improve(states, moves, forbidden)] if len(action_spec.sizes) > 1 else [moves]
        if action_spec.continuous_dims > 1:  # Dimensions that do the same job would together overshoot.
            is_continuous = torch.arange(self.moves.width) >= action_spec.columns
            candidates += [
                torch.where(is_continuous, moves / parts, moves) for parts in {1.4, 2, action_spec.continuous_dims}
            ]
        stacked = torch.stack(candidates, dim=1)
        return stacked[torch.arange(len(states)), self.scores(states, stacked).argmax(1)]
