"""Encodes an observation, with its history and its action mask."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_voql.devices import Array, to_device
from neural_voql.errors import UsageError
from neural_voql.spaces.actions import Actions
from neural_voql.spaces.encoding import Encoder
from neural_voql.spaces.masks import Masks
from neural_voql.spaces.points import Points
from neural_voql.spaces.scaling import Scaler
from neural_voql.spaces.task import Task

_COUNTABLE = 8192


@dataclass(frozen=True)
class EncodedObservation:
    frames: np.ndarray
    """The latest encoded observations, the newest first. The first of an episode stands in for those before it."""
    forbidden: np.ndarray | None = None
    """The columns that the action mask rules out."""
    summary: np.ndarray | None = None
    """What a recurrent network remembers of the episode up to here."""


def points_of(observations: list[EncodedObservation], scaler: Scaler) -> Points:
    """As a function class reads them."""
    points = Points.of(scaler.obs_spec.merged(np.array([encoded.frames for encoded in observations])), scaler)
    if observations[0].summary is None:
        return points
    return points.with_summaries(to_device(np.array([encoded.summary for encoded in observations])))


def forbidden_at(observations: list[EncodedObservation]) -> np.ndarray | None:
    """A row for each observation, or None if nothing is ruled out at any."""
    masks = {row: encoded.forbidden for row, encoded in enumerate(observations) if encoded.forbidden is not None}
    if not masks:
        return None
    forbidden = np.zeros((len(observations), len(masks[min(masks)])), bool)
    forbidden[list(masks)] = list(masks.values())
    return forbidden


def masked(values: Array, forbidden: np.ndarray | None) -> Array:
    """Values of the shape (observations, ..., columns), at −∞ in the columns that are forbidden at each."""
    if forbidden is None:
        return values
    forbidden = forbidden.reshape(len(values), *[1] * (values.ndim - 2), -1)
    if isinstance(values, np.ndarray):
        return np.where(forbidden, -np.inf, values)
    return values.masked_fill(to_device(forbidden), -np.inf)


class Preprocessor:
    """Checks and encodes an observation and its action mask. It keeps nothing from step to step.

    With a history that `recalls` actions, each frame ends with the action that led to it. `differences` is
    `ObservationSpec`'s.
    """

    def __init__(self, task: Task, history: int, bins: int, recalls: bool = False, differences: bool = True) -> None:
        self.actions = Actions(task.action_space, bins)
        self.action_spec, self.masks = self.actions.action_spec, Masks(task.observation_space, self.actions)
        self.tail = self.action_spec.width if recalls and history > 1 else 0
        self.encode = Encoder(task.observation_space, history, self.tail, differences)
        self.obs_spec = self.encode.obs_spec
        self.countable = self.encode.count() <= _COUNTABLE ** (1 / history) and not self.action_spec.continuous_dims
        """Whether the spaces alone show that a table could hold the task."""

    def __call__(
        self, observation: Any, info: Any, earlier: np.ndarray, action: list[float], when: str, last: bool = False
    ) -> EncodedObservation:
        """The episode's `earlier` frames and its `action` led here. No action follows its `last` observation."""
        frames, history = self.encode(observation, when)[None], self.obs_spec.history
        if self.tail and len(earlier):
            frames[0, -self.tail :] = self.action_spec.vector(action)
        if history > 1:
            frames = np.concatenate([frames, earlier[: history - 1]]) if len(earlier) else frames.repeat(history, 0)
        forbidden = self.masks(observation, info, when)
        if self.actions.leaves_a_choice(forbidden):
            return EncodedObservation(frames, forbidden)
        if not last:
            raise UsageError(f"The action_mask {when} allows no action. Allow one, or end the episode there.")
        return EncodedObservation(frames)

    def no_frames(self) -> np.ndarray:
        return np.zeros((0, self.obs_spec.frame_size), self.obs_spec.frame_dtype)
