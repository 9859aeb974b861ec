"""The episodes in another agent's replay buffer."""

import numpy as np

from neural_voql.devices import to_numpy
from neural_voql.errors import UsageError
from neural_voql.logs.columns import encoded_actions, places
from neural_voql.logs.log import Log
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import Preprocessor


def stored_log(replay: ReplayBuffer, theirs: Preprocessor, ours: Preprocessor) -> Log:
    """All that `replay` holds, as `ours` encodes it. The two may differ in history, in bins and in bounds."""
    if (replay.rows["steps"] > 1).any():
        raise UsageError("That run stored held actions as single transitions, so its steps cannot be recovered.")
    episodes = replay.episodes()
    order, lengths = np.argsort(episodes, kind="stable"), np.unique(episodes, return_counts=True)[1]
    rows, ends, store = replay.rows_since(0)[order], lengths.cumsum(), replay.observations
    slots = np.insert(replay.rows["here"][rows], ends, replay.rows["after"][rows[ends - 1]])
    forbidden, size = store.forbidden(slots), ours.obs_spec.frame_size - ours.tail
    if forbidden is not None and theirs.action_spec.sizes != ours.action_spec.sizes:
        raise UsageError("That run's action masks are for other choices. Use the same bins as it did.")
    numbers = theirs.actions.numbers(replay.rows["action"][rows])
    if len(ours.actions.low) != numbers.shape[1]:
        raise UsageError(f"That run's actions are of {theirs.actions.space}, not of {ours.actions.space}.")
    numbers = np.where(theirs.actions.whole, numbers.round(), numbers)
    place = places(range(len(lengths)), "actions", lengths)

    def frames(seen: np.ndarray) -> np.ndarray:
        found = np.zeros((len(seen), ours.obs_spec.frame_size), ours.obs_spec.frame_dtype)
        found[:, :size] = to_numpy(store.stacks(slots[seen]))[:, 0, :size]
        return found

    actions = encoded_actions(ours.actions, np.split(numbers, ours.actions.ends[:-1], axis=1), place)
    return Log(
        lengths, ~replay.rows["continues"][rows[ends - 1]], actions, replay.rows["reward"][rows], frames, forbidden
    )
