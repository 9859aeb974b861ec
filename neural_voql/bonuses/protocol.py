"""The bonus oracle (Definition 5 of the VOQL paper)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from neural_voql.regression import Embedding
from neural_voql.spaces import Points
from neural_voql.state import State


@dataclass(frozen=True)
class Layout:
    size: int
    """Values in an encoded observation."""
    actions: int
    """Columns: the choices of all of an action's groups. A row comes once for each group, with that group's column."""
    weightings: int
    """How many sets of weights the same data comes with. VOQL has two: its own, and equal ones."""
    linear: bool = False
    """Whether the fit is an exact one over functions that are linear in the input, whose widths are then wanted."""
    embedding: Embedding | None = None
    """From `points.x` to the features that the network has learned. They change only just before a `clear`."""


@runtime_checkable
class Bonus(Protocol):
    """How wrong a fit can still be, as a share of how wrong it could be with no data.

    A width is about 1 where there is no data, and about 1/√(1 + W) at a pair that has gathered the weight W.
    The agent multiplies it by the size of its prior.
    """

    def start(self, layout: Layout, seed: int) -> None:
        """Called once, before anything else. All randomness comes from `seed`."""

    def clear(self) -> None:
        """Forget the data. The agent does this now and then, and adds it all again with better weights."""

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        """Take n more rows. `weights` has the shape (n, weightings)."""

    def width(self, points: Points) -> Tensor:
        """The widths, of the shape (n, weightings, actions)."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


def is_differentiable(bonus: Bonus) -> bool:
    """Whether it says, by an attribute `differentiable`, that an actor may follow the gradient of its widths."""
    return getattr(bonus, "differentiable", False)


def carries_on(bonus: Bonus, convert: Callable[[Tensor], Tensor]) -> bool:
    """Whether its method `carry_on` has rebuilt it from rows that it keeps, in place of a `clear` and all the data.

    `convert` takes a `points.x` that it was given earlier to what that would be now.
    """
    return hasattr(bonus, "carry_on") and bool(bonus.carry_on(convert))


@runtime_checkable
class Sampler(Protocol):
    """A bonus whose widths are the spread of a Gaussian over functions that are linear in features. PSRL needs one."""

    def featurise(self, x: Tensor) -> Tensor: ...

    def sample(self, rng: np.random.Generator, count: int) -> Tensor:
        """Draws of a fit's error, as weights of the features, in the shape (weightings, actions, features, count)."""
