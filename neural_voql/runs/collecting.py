"""Plays a controller, and keeps its episodes for an agent to start from."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from neural_voql.agents.protocol import Agent, Policy
from neural_voql.errors import UsageError
from neural_voql.runs.episodes import episode_seed
from neural_voql.runs.evaluation import player_of
from neural_voql.runs.lanes import OneLane
from neural_voql.runs.loop import borrow
from neural_voql.runs.settings import EvalSettings
from neural_voql.spaces import Env, Task, checked_reward
from neural_voql.spaces.masks import INFO, source_in
from neural_voql.spaces.parts import is_text
from neural_voql.spaces.values import as_array

_COLLECTION = 2  # A stream of seeds apart from those of training and of evaluation.


def collect(
    controller: Agent | Policy,
    env: Env,
    episodes: int = EvalSettings.episodes,
    *,
    seed: int = EvalSettings.seed,
    max_steps: int = EvalSettings.max_steps,
) -> list[dict[str, Any]]:
    """Play episodes, and return them as `add_episodes` takes them, with Minari's fields.

    Args:
        controller: An agent, whose `policy()` plays, or any function from an observation and its info to an action.
        env: A single environment. Of its `info`, only action masks are kept.
        episodes: How many to play.
        seed: Decides the episodes' seeds, which are not those of `evaluate`.
        max_steps: Where an episode is cut, if the environment has no time limit.
    """
    settings, task = EvalSettings(episodes=episodes, seed=seed, max_steps=max_steps), Task.of(env)
    if isinstance(env, VectorEnv):
        raise UsageError("collect plays a single environment, not a vector. Pass one from gymnasium.make.")
    player = player_of(controller, env)
    player.task.require_fit(env)
    borrow(env)
    lane, limit = OneLane(env), task.time_limit or settings.max_steps
    seeds = (episode_seed(_COLLECTION, settings.seed, player.seed_bits, number) for number in range(settings.episodes))
    return [_played(lane, task, player.policy(), each, limit) for each in seeds]


def _played(lane: OneLane, task: Task, policy: Policy, seed: int, limit: int) -> dict[str, Any]:
    observation, info = lane.begin({0: seed}, None)[0]
    observations, masks, actions, rewards, terminated, truncated = [], [], list[Any](), [], False, False
    while True:  # All is copied, as environments and controllers may reuse their arrays.
        observations.append(copy.deepcopy(observation))
        masks.append(copy.deepcopy(info[source]) if (source := source_in(info)) else None)
        if terminated or truncated or len(actions) == limit:
            break
        actions.append(copy.deepcopy(action := policy(observation, info)))
        observation, reward, terminated, truncated, info = lane.env.step(action)
        rewards.append(checked_reward(reward, "in collect"))
    last = np.arange(len(actions)) == len(actions) - 1
    episode = {
        "observations": _stacked(task.observation_space, observations),
        "actions": _stacked(task.action_space, actions),
        "rewards": np.array(rewards),
        "terminations": last & bool(terminated),
        "truncations": last & bool(truncated or not terminated),
    }
    return episode | ({"infos": {INFO: masks}} if any(mask is not None for mask in masks) else {})


def _stacked(space: spaces.Space, values: list[Any]) -> Any:
    """Arrays that are nested as the space is. Text, and the values of a `OneOf`, stay lists."""
    if isinstance(space, spaces.Dict):
        return {key: _stacked(part, [value[key] for value in values]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [value[index] for value in values]) for index, part in enumerate(space))
    if isinstance(space, spaces.OneOf) or is_text(space):
        return values
    try:
        return np.stack([as_array(value).reshape(space.shape or ()) for value in values])
    except ValueError as error:
        raise UsageError(f"A value that was collected does not fit {space}: {error}.") from error
