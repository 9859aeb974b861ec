"""Copies of a living environment, with whatever was done to it since it was made, where they can be trusted."""

import copy
import inspect
import io
import pickle
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from neural_voql.agents.protocol import Policy
from neural_voql.runs.episodes import Outcome
from neural_voql.runs.lanes import rollout
from neural_voql.spaces import Actions, Encoder, Env, Task, checked_reward, fingerprint
from neural_voql.spaces.masks import Masks

_RECORDERS = ("Monitor", "RecordEpisodeStatistics", "RecordVideo")
_FEWEST_STEPS, _TRIAL_STEPS = 10, 100


def unrecorded(env: Env) -> Env:
    """Without the outer wrappers that only keep records, which are the user's records of training."""
    inner: Any = env
    while type(inner).__name__ in _RECORDERS and isinstance(inner, gym.Wrapper | gym.vector.VectorWrapper):
        inner = inner.env
    return inner


def copy_of(env: Env, as_made: bool) -> Env | None:
    """A deep copy, unless it would lose something or hold on to the original. It needs no closing.

    Many simulators copy themselves by calling their constructor, which is faithful only if `env` is still `as_made`.
    """
    try:
        _Inspector(as_made).dump(env)
        twin = copy.deepcopy(env)
    except Exception:  # Sockets, locks and simulators each refuse in their own way.
        return None
    if twin.render_mode == "human":
        twin.unwrapped.render_mode = None
    return twin


class _Inspector(pickle.Pickler):
    """Walks through all that a deep copy would take, and raises at what it would get wrong."""

    def __init__(self, as_made: bool) -> None:
        super().__init__(io.BytesIO())
        self.as_made = as_made

    def persistent_id(self, part: Any) -> str | None:
        if inspect.isfunction(part):
            found = inspect.getclosurevars(part)
            used = [*found.nonlocals.values(), *found.globals.values(), *(part.__defaults__ or ())]
            if any(isinstance(getattr(value, "__self__", value), Env) for value in used):
                raise pickle.PicklingError("A copy's function would still read the original.")
        if inspect.isfunction(part) or inspect.isclass(part):
            return "shared"
        if hasattr(type(part), "__del__"):
            raise pickle.PicklingError("A copy would release what the original still uses.")
        picks_its_state = isinstance(part, Env | EzPickle) and type(part).__getstate__ is not object.__getstate__
        if picks_its_state and not self.as_made:
            raise pickle.PicklingError("A copy would lose what was changed since it was made.")
        return None


def copies_stand_alone(env: Env, as_made: bool, total_time: float | None) -> bool:
    """Whether a copy plays the same episode while another one is played too. Handles on one simulator do not.

    Only copies are played, so the original is disturbed only if they do share something with it.
    """

    def trial(seed: int) -> Iterator[dict[int, Outcome]]:
        twin, task = copy_of(env, as_made), Task.of(env)
        assert twin is not None
        return rollout(twin, lambda lane: seed + lane, total_time, lambda: _random_policy(task, seed))

    encode = Encoder(Task.of(env).observation_space)

    def summary(outcomes: dict[int, Outcome]) -> list[Any]:
        return [
            (fingerprint(encode(observation, "")), checked_reward(reward, ""), bool(terminated or truncated))
            for observation, reward, terminated, truncated, _ in outcomes.values()
        ]

    try:
        with warnings.catch_warnings(action="ignore"):
            alone = []
            for outcomes in islice(trial(0), _TRIAL_STEPS):
                alone.append(summary(outcomes))
                if len(alone) > _FEWEST_STEPS and any(ended for *_, ended in alone[-1]):
                    break
            return all(
                first == second for first, second, _ in zip(alone, map(summary, trial(0)), trial(1), strict=False)
            )
    except Exception:  # A device may refuse a second user. A fault of any other kind will show in training.
        return False


def _random_policy(task: Task, seed: int) -> Policy:
    actions, rng = Actions(task.action_space), np.random.default_rng(seed)
    masks = Masks(task.observation_space, actions)

    def policy(observation: Any, info: dict[str, Any] | None = None) -> Any:
        return actions.decode(actions.action_spec.random(rng, masks(observation, info, "")))

    return policy
