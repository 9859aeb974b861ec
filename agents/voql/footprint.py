"""The memory that VOQL's learner works in, besides its stored observations."""

import math

from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.spaces.limits import ACTOR_VALUES, MIXED_ACTOR_VALUES, require_within

# Bytes, as measured with the default settings: for each value of an input in a batch, for each one that a dense layer
# reads, with the optimiser's state, and for each column of the heads and the bonus.
_BATCH, _DENSE, _COLUMN = 3600, 3000, 130_000
_ACTOR_COPIES, _MIXED_COPIES = 5, 17  # An input is scored with each of the actor's proposals.
_UNROLLED_COPIES, _RECURRENT_NETWORKS = 4, 2  # The cell has a trunk, and reads and foretells each value's change.
_ALLOWED = 2**29


def working_excess(obs_spec: ObservationSpec, action_spec: ActionSpec, recurrent: bool = False) -> int:
    """The bytes by which it exceeds half a GiB, which `storage` gives up. Refuses what that could not make up for."""
    copies = networks = 1
    if action_spec.continuous_dims:
        copies, limit = (_MIXED_COPIES, MIXED_ACTOR_VALUES) if action_spec.sizes else (_ACTOR_COPIES, ACTOR_VALUES)
        mend = "Shrink it with a wrapper, or set bins to cut the actions into levels."
        require_within(obs_spec.size, limit, "With continuous actions, an encoded observation", "values", mend)
        networks = 2
    copies, networks = copies + recurrent * _UNROLLED_COPIES, networks + recurrent * _RECURRENT_NETWORKS
    pixels = obs_spec.history * sum(math.prod(image.shape) for image in obs_spec.images)
    inputs = copies * _BATCH * obs_spec.size + networks * _DENSE * (obs_spec.size - pixels)
    return max(inputs + _COLUMN * action_spec.columns - _ALLOWED, 0)
