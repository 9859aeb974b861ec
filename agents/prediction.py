"""Policies behind the calling convention of Stable-Baselines3's `predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from neural_voql.agents.protocol import Policy
from neural_voql.errors import UsageError
from neural_voql.spaces import Task
from neural_voql.spaces.masks import INFO
from neural_voql.spaces.parts import MISFITS, leaf_values, leaves


def predict(
    task: Task, new_policy: Callable[[], Policy], observation: Any, state: list[Policy] | None, starts: Any, masks: Any
) -> tuple[Any, list[Policy]]:
    """The `state` is the policy of each environment's open episode."""
    count = _batch_size(task, observation)
    observations = list(iterate(batch_space(task.observation_space, count), observation)) if count else [observation]
    starts = [state is None] * len(observations) if starts is None else np.ravel(starts)
    infos = [None] * len(observations) if masks is None else [{INFO: mask} for mask in (masks if count else [masks])]
    for name, each in (("state", state), ("episode_start", starts), ("action_masks", infos)):
        if each is not None and len(each) != len(observations):
            raise UsageError(f"predict() got {len(observations)} observations, but its {name} is for {len(each)}.")
    policies = [new_policy() if state is None or start else state[lane] for lane, start in enumerate(starts)]
    actions = [policy(*seen) for policy, *seen in zip(policies, observations, infos, strict=True)]
    if not count:
        return actions[0], policies
    batch: Any = create_empty_array(task.action_space, count)
    return concatenate(task.action_space, actions, batch), policies


def _batch_size(task: Task, observation: Any) -> int:
    """0 for a single observation, and for a malformed one, whose fault the policy then names."""
    space = task.observation_space
    try:
        shape = np.shape(leaf_values(space, observation)[0])
    except MISFITS:
        return 0
    leaf, _ = next(leaves(space, "observation"))
    return shape[0] if shape and shape[1:] == (leaf.shape or ()) else 0
