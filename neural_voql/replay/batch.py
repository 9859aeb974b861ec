"""The batches that a learner is handed. Beside `points`, `here` and `after` are rows of them."""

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
    """The steps of the environment that each transition spans."""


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
    rows: np.ndarray
    """Where they are stored."""
