"""Keeps a table of values from walking in circles where different states look the same.

A table takes such a look-alike for a fair gamble, which it may pay to try again, though the outcome never changes.
"""

import numpy as np
from torch import Tensor

from neural_voql.devices import Array
from neural_voql.experience import Experience

_LEAST_EVIDENCE, _RARER = 5.0, 0.5
_STEPS_LOST, _TOLL = 3, 0.9


def hides_state(experience: Experience) -> bool:
    """Whether a pair's outcome changes much less often within an episode than its outcomes' shares would have it."""
    rows = experience.rows_since(0)
    here, action, after = (experience.rows[name][rows] for name in ("here", "action", "after"))
    pair = np.unique(np.column_stack([here, action]), axis=0, return_inverse=True)[1]
    outcome = np.unique(pair * (after.max() + 1) + after, return_inverse=True)[1]
    share = np.bincount(outcome)[outcome] / np.bincount(pair)[pair]
    episode = experience.beginnings()[rows]
    order = np.lexsort((episode, pair))
    first, second = order[:-1], order[1:]
    again = (pair[first] == pair[second]) & (episode[first] == episode[second])
    expected, changes = (1 - share[first])[again].sum(), (outcome[first] != outcome[second])[again].sum()
    return bool(expected > _LEAST_EVIDENCE and changes < _RARER * expected)


def after_toll(values: Tensor, shares: Tensor) -> Tensor:
    """An outcome's value counts for less the rarer it is for its pair, so that sure ways are preferred."""
    return values - _TOLL * (1 - shares) * values.abs()


def avoiding(values: np.ndarray, taken: list[float], discount: float) -> np.ndarray:
    """Each time that a column was `taken` at this sight in this episode costs it a few steps' discount."""
    times = np.bincount(np.array(taken, np.int64), minlength=len(values))
    return values - times * cost_of_a_repeat(values.max(), discount)


def cost_of_a_repeat(peak: Array, discount: float) -> Array:
    return _STEPS_LOST * (1 - discount) * abs(peak)
