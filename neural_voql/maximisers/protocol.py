"""What every way of choosing an action has in common.

A function class reads a state and the continuous part of an action, and has a column for each discrete option. So a
maximiser proposes continuous parts, all of them are scored, and the best column of each group is read off.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from torch import Tensor

from neural_voql.devices import Array, to_numpy
from neural_voql.spaces import ActionSpec, Points, masked
from neural_voql.state import State

Proposer = Callable[[Points], Tensor]
"""Maps n states to continuous actions of the shape (n, proposals, dimensions), between −1 and 1."""
Objective = Callable[[Points], Tensor]
"""Maps n inputs of a function class to the values to be maximised, of the shape (n, objectives, columns)."""


class Maximiser(Protocol):
    def propose(self, states: Points) -> Tensor:
        """As a `Proposer`."""

    def explore(self, states: Points) -> Tensor:
        """The same for acting in training: with enough variety that values are learned around the best action too."""

    def improve(self, states: Points, forbidden: np.ndarray | None, objective: Objective) -> None:
        """Learn to propose better at such states. `forbidden` has the shape (states, columns)."""

    def snapshot(self) -> Proposer:
        """The proposals for the first objective, which later learning leaves alone."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


@dataclass(frozen=True)
class Candidates:
    """Each of n `states` with its `proposals`, and the columns that are `forbidden` there."""

    action_spec: ActionSpec
    states: Points
    proposals: Tensor
    forbidden: np.ndarray | None = None

    @cached_property
    def inputs(self) -> Points:
        """For a function class: n × proposals rows, state by state."""
        return self.states.with_actions(self.proposals)

    def allowed(self, values: Array) -> Array:
        """From values at `inputs`, the shape (n, proposals, k, columns), with −∞ where an action is forbidden."""
        return masked(values.reshape(len(self.states), -1, *values.shape[1:]), self.forbidden)

    def peaks(self, values: Tensor) -> Tensor:
        """From values at `inputs`, the maximum over all actions, of the shape (n, k)."""
        return self.action_spec.peak(self.allowed(values)).amax(1)

    def best(self, row: int, allowed: np.ndarray, rng: np.random.Generator | None = None) -> list[float]:
        """One state's best action, from its `allowed` values (proposals, columns). `rng` breaks ties."""
        if not self.action_spec.continuous_dims:
            return self.action_spec.best(allowed[0], rng)
        proposal = int(self.action_spec.peak(allowed).argmax())
        return self.action_spec.best(allowed[proposal], rng) + to_numpy(self.proposals[row, proposal]).tolist()
