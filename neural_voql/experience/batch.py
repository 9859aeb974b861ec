"""The forms in which experience is handed to a learner. Beside `points`, `here` and `after` are rows of them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from neural_voql.spaces import Points


@dataclass(frozen=True)
class Segments:
    """Short runs of consecutive transitions. Each field has the shape (length, segments), and actions one more axis."""

    points: Points
    forbidden: np.ndarray | None
    """For each point, the columns that its action mask rules out."""
    rows: np.ndarray
    """Where the transitions are stored."""
    here: Tensor
    actions: Tensor
    rewards: Tensor
    after: Tensor
    continues: Tensor
    """False where the episode terminated. A time limit is no termination."""
    follows: Tensor
    """Whether a transition carries on from the one before it in the segment."""
    steps: Tensor
    """For how many steps of the environment the action was held."""


@dataclass(frozen=True)
class Transitions:
    """A sample of single transitions, the newest last."""

    here: Points
    actions: Tensor
    rewards: Tensor
    after: Points
    continues: Tensor
    stands_for: Tensor
    """How many stored transitions each one represents."""


@dataclass(frozen=True)
class Pairs:
    """Distinct pairs of an observation and an action, each with every outcome that it has had."""

    points: Points
    forbidden: np.ndarray | None
    numbers: np.ndarray
    """The pairs' numbers in the tally."""
    here: Tensor
    actions: Tensor
    visits: Tensor
    # The rest have one entry for each outcome.
    pair: Tensor
    share: Tensor
    """The outcome's share of its pair's visits."""
    rewards: Tensor
    reward_variance: Tensor
    after: Tensor
    continues: Tensor

    def average(self, values: Tensor) -> Tensor:
        """Each pair's mean of `values`, which has the shape (outcomes, k)."""
        return values.new_zeros(len(self.here), values.shape[1]).index_add_(0, self.pair, values * self.share[:, None])
