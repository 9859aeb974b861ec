"""Standardises observations, so that their units and offsets do not matter."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device
from neural_voql.spaces.observation_spec import ObservationSpec
from neural_voql.state import State, Stateful

_SPREADS_IN_RANGE = 12
_UNLIKE = 4
_ROUNDING = 1e-14  # A spread this far below the mean is the rounding error of a constant.
_CHUNK_VALUES = 2**21


class Scaler(Stateful):
    """Subtracts the mean and divides by the spread, as of the last `fit`."""

    saved = ("mean", "gain")

    def __init__(self, obs_spec: ObservationSpec) -> None:
        self.obs_spec, self.mean, self.gain = obs_spec, np.zeros(obs_spec.size), np.ones(obs_spec.size)
        self._former = self.mean, self.gain
        self._cast: dict[type, list[Any]] = {}

    def __call__(self, raw: np.ndarray | Tensor) -> Tensor:
        """An array is standardised on the host, which is quicker for the few rows that an agent acts on."""
        mean, gain = self._terms(type(raw))
        x = (raw.to(mean.dtype) if isinstance(raw, Tensor) else raw) - mean  # torch subtracts from no bool.
        x *= gain
        return to_device(x).float()

    def gathered(self, gather: Callable[[np.ndarray], np.ndarray | Tensor], rows: np.ndarray) -> Tensor:
        """Standardises `gather(rows)` a piece at a time, since the copies on the way are larger than the result."""
        step = _CHUNK_VALUES // self.obs_spec.size + 1
        if len(rows) <= step:
            return self(gather(rows))
        x = torch.empty(len(rows), self.obs_spec.size, dtype=torch.float32)
        for start in range(0, len(rows), step):
            x[start : start + step] = self(gather(rows[start : start + step]))
        return x

    def converted(self, x: Tensor) -> Tensor:
        """Inputs that were standardised before the last `fit`, as they are after it. Any further values stay."""
        (mean, gain), size = self._former, self.obs_spec.size
        stretch, shift = to_device(self.gain / gain).float(), to_device((mean - self.mean) * self.gain).float()
        return torch.cat([x[:, :size] * stretch + shift, x[:, size:]], dim=1)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._cast = {}

    def fit(self, observations: np.ndarray, slack: float = 0.0) -> None:
        """From inputs of the shape (n, size). Whole frames share the newest one's scale, so they can be compared.

        Any change shifts all that a network has learned. So a mean may stay `slack` spreads from its true value, and a
        gain the factor exp(`slack`).
        """
        self._former = self.mean, self.gain
        copies = 1 if self.obs_spec.differences else self.obs_spec.history
        observations = observations[:, : observations.shape[1] // copies]
        mean = observations.mean(axis=0, dtype=np.float64)
        chunks = np.array_split(observations, observations.size // _CHUNK_VALUES + 1)
        std = np.sqrt(sum(np.square(chunk - mean).sum(axis=0) for chunk in chunks) / len(observations))
        extent = observations.max(axis=0).astype(np.float64) - observations.min(axis=0)
        mean, std, extent = (np.tile(part, copies) for part in (mean, std, extent))
        # A rare flag has a tiny standard deviation, and dividing by that would make it drown the other features.
        spread = np.maximum(std, extent / _SPREADS_IN_RANGE)
        self._share_within_channels(spread)
        self._share_within_lists(mean, spread)
        varies = spread > _ROUNDING * np.abs(mean)
        if varies.any():
            # A feature that has not moved yet is guessed to be like the widest, which is exact for one-hot codes.
            spread[~varies] = spread[varies].max()
            # Bring the mean square to 1, however many features are rare or constant.
            spread *= np.sqrt(np.mean(np.square(std / spread)))
            self.gain = self.gain.clip(np.exp(-slack) / spread, np.exp(slack) / spread)
            mean = self.mean.clip(mean - slack * spread, mean + slack * spread)
        self.mean, self._cast = mean, {}

    def _terms(self, kind: type) -> list[Any]:
        """The mean and the gain, as arrays or as tensors. Images are many values, and need no double precision."""
        if kind not in self._cast:
            dtype = np.float32 if self.obs_spec.frame_dtype.itemsize == 1 else np.float64
            terms = [term.astype(dtype) for term in (self.mean, self.gain)]
            self._cast[kind] = terms if kind is np.ndarray else [to_device(term) for term in terms]
        return self._cast[kind]

    def _share_within_channels(self, spread: np.ndarray) -> None:
        """Give all the pixels of a channel their largest spread, so that an object looks the same anywhere."""
        for frame in spread.reshape(self.obs_spec.history, -1):
            for grid in self.obs_spec.images:
                pixels = frame[grid.columns].reshape(grid.stored_shape)
                pixels[:] = pixels.max(axis=(0, 1) if grid.channels_last else (1, 2), keepdims=True)

    def _share_within_lists(self, mean: np.ndarray, spread: np.ndarray) -> None:
        """Give the rows of a list one scale, as far as the data show them alike, so an item looks the same in any.

        A row in other units keeps a scale near its own.
        """
        for frames in zip(*(part.reshape(self.obs_spec.history, -1) for part in (mean, spread)), strict=True):
            for grid in self.obs_spec.lists:
                means, spreads = (frame[grid.columns].reshape(grid.stored_shape[1:]) for frame in frames)
                centre, shared = means.mean(0), np.sqrt(np.square(spreads).mean(0) + means.var(0))
                reach = np.where(spreads > 0, _UNLIKE * spreads, np.inf)
                means[:], spreads[:] = centre.clip(means - reach, means + reach), np.minimum(shared, reach)


class Unscaled(Scaler):
    """For inputs that are standardised already."""

    @staticmethod
    @cache
    def of_size(size: int) -> Unscaled:
        return Unscaled(ObservationSpec(size))

    def __call__(self, raw: np.ndarray | Tensor) -> Tensor:
        return to_device(raw)
