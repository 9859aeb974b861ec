"""What `q_values` returns, and the actions that it is about."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_voql.errors import UsageError
from neural_voql.spaces import Actions, EncodedObservation, masked

Estimator = Callable[[EncodedObservation, np.ndarray], np.ndarray]
"""Maps an observation and the continuous parts of n actions, as (n, dimensions), to the numbers in `QValues`, as
(n, 4, columns). With no continuous dimension, one row may stand for all n.
"""


@dataclass(frozen=True)
class QValues:
    """Each array has an entry for each of the `actions`, in the units of the task's own returns.

    An action that the mask forbids is worth −∞.
    """

    mean: np.ndarray
    """The estimate that `policy()` maximises."""
    optimistic: np.ndarray
    """f₁, which training maximises. It holds the action's `bonus`, and those that lie ahead."""
    pessimistic: np.ndarray
    """f₋₂."""
    bonus: np.ndarray
    """b₁: how uncertain this step's value is."""
    actions: list[Any]
    """As the environment defines them."""


def q_values(
    estimate: Estimator, encoded: EncodedObservation, space: Actions, actions: Iterable[Any] | None
) -> QValues:
    """Those of the environment's `actions`, or of all of them where they can be listed."""
    rows, groups = _encoded(space, actions), len(space.action_spec.sizes)
    found = estimate(encoded, rows[:, groups:].astype(np.float32))
    forbidden = None if encoded.forbidden is None else np.tile(encoded.forbidden, (len(found), 1))
    found = np.concatenate([masked(found[:, :-1], forbidden), found[:, -1:]], axis=1, dtype=float)
    columns = rows[:, :groups].astype(int) if groups else np.zeros((len(rows), 1), int)
    mean, optimistic, pessimistic, bonus = np.take_along_axis(found, columns[:, None], 2).mean(2).T
    return QValues(mean, optimistic, pessimistic, bonus, [space.decode(row.tolist()) for row in rows])


def _encoded(space: Actions, actions: Iterable[Any] | None) -> np.ndarray:
    """A row for each action, as a learner sees it."""
    spec = space.action_spec
    if actions is None:
        if spec.continuous_dims or len(spec.sizes) > 1:
            raise UsageError(f"{space.space} has too many actions to list. Name some, as in actions=[first, second].")
        return np.arange(spec.columns)[:, None]
    rows = [space.encode(action) for action in actions] if np.iterable(actions) else []
    if not rows:
        raise UsageError(f"actions must be a list of one or more actions, not {actions!r}.")
    return np.array(rows)
