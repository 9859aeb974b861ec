"""The layout of an encoded observation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from neural_voql.devices import Array, torch_dtype

_LEAST_SIDE, _MOST_COLOURS = 4, 4


@dataclass(frozen=True)
class Grid:
    """A run of values that is an image, or any other array of two or three dimensions."""

    start: int
    stored_shape: tuple[int, int, int]
    channels_last: bool
    is_image: bool
    """Whether convolutions suit it by default. A flat table of floats is more often a list of features."""

    @staticmethod
    def of(space: spaces.Space, start: int) -> Grid | None:
        if not isinstance(space, spaces.Box | spaces.MultiBinary) or len(space.shape) < 2:
            return None
        shape = [side for side in space.shape if side > 1] if len(space.shape) > 3 else space.shape
        if len(shape) == 2:
            is_image = min(shape) >= _LEAST_SIDE and space.dtype is not None and space.dtype.kind != "f"
            return Grid(start, (1, shape[0], shape[1]), False, is_image)
        if len(shape) != 3:
            return None
        first, middle, last = shape
        if (first == middle) != (middle == last) and middle > _MOST_COLOURS:
            channels_last = first == middle  # The square is the picture, even if it has more channels than rows.
        else:
            channels_last = last <= first
        is_image = min(middle, first if channels_last else last) >= _LEAST_SIDE
        return Grid(start, (first, middle, last), channels_last, is_image)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + math.prod(self.stored_shape))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        first, middle, last = self.stored_shape
        return (last, first, middle) if self.channels_last else self.stored_shape


@dataclass(frozen=True)
class Part:
    """The run of a frame that holds one part of an observation, and its shape once it is encoded."""

    name: str
    start: int
    shape: tuple[int, ...]

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


@dataclass(frozen=True)
class ObservationSpec:
    """A frame is one flat observation. An input holds the latest `history` frames, the newest first."""

    frame_size: int
    frame_dtype: np.dtype = np.dtype(np.float32)  # noqa: RUF009 (a dtype is immutable)
    grids: tuple[Grid, ...] = ()
    byte_runs: tuple[tuple[int, int], ...] = ()
    """The starts and ends of the parts that are stored in one byte for each value."""
    history: int = 1
    extra: int = 0
    """Values that follow the frames in an input, such as an action."""
    parts: tuple[Part, ...] = ()
    differences: bool = True
    """Whether each frame after the newest is given as the change that followed it, and not as it is."""
    summary: int = 0
    """How many of the `extra` values, at their start, are a recurrent network's summary of the episode."""

    @property
    def size(self) -> int:
        return self.frame_size * self.history + self.extra

    @property
    def images(self) -> list[Grid]:
        return [grid for grid in self.grids if grid.is_image]

    @property
    def lists(self) -> list[Grid]:
        """The tables that are no images. Each row may be one of several like items."""
        return [grid for grid in self.grids if not grid.is_image and grid.stored_shape[0] == 1 < grid.stored_shape[1]]

    @property
    def dtype(self) -> np.dtype:
        return self.frame_dtype if self.history == 1 else np.result_type(self.frame_dtype, np.float32)

    def merged(self, frames: Array) -> Array:
        """Inputs from frames of the shape (n, history, frame size), the newest first.

        Successive frames are nearly alike. Their differences, once standardised, show a velocity at full size.
        """
        if self.history == 1:
            return frames[:, 0]
        if isinstance(frames, np.ndarray):
            merged = frames.astype(self.dtype)
        else:
            merged = frames.to(torch_dtype(self.dtype), copy=True)
        if self.differences:
            merged[:, 1:] = merged[:, :-1] - merged[:, 1:]
        return merged.reshape(-1, self.history * self.frame_size)

    def frames(self, inputs: Tensor) -> Tensor:
        """A view of the shape (n, history, frame size), without the `extra` values."""
        return inputs[:, : self.size - self.extra].unflatten(1, (self.history, -1))

    def outside(self, grids: list[Grid]) -> Tensor:
        """The positions in an input that belong to none of these grids."""
        rest = torch.ones(1, self.size, dtype=torch.bool)
        for grid in grids:
            self.frames(rest)[..., grid.columns] = False
        return rest[0].nonzero()[:, 0]

    def followed_by(self, extra: int) -> ObservationSpec:
        """Standardised inputs with `extra` more values."""
        return replace(self, frame_dtype=np.dtype(np.float32), byte_runs=(), extra=self.summary + extra)

    def with_summary(self, summary: int) -> ObservationSpec:
        return replace(self, summary=summary).followed_by(0)
