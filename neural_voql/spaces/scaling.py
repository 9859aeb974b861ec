"""Standardises observations, so that their units and offsets do not matter."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.state import Stateful

_SPREADS_IN_RANGE = 12
_CHUNK_VALUES = 2**21


class Scaler(Stateful):
    """Subtracts the mean and divides by the spread, as of the last `fit`."""

    saved = ("mean", "gain")

    def __init__(self, size: int) -> None:
        self.mean, self.gain = np.zeros(size), np.ones(size)

    def __call__(self, raw: np.ndarray) -> Tensor:
        return torch.from_numpy(((raw - self.mean) * self.gain).astype(np.float32))

    def fit(self, observations: np.ndarray) -> None:
        mean = observations.mean(axis=0, dtype=np.float64)
        chunks = np.array_split(observations, observations.size // _CHUNK_VALUES + 1)
        std = np.sqrt(sum(np.square(chunk - mean).sum(axis=0) for chunk in chunks) / len(observations))
        extent = observations.max(axis=0).astype(np.float64) - observations.min(axis=0)
        # A rare flag has a tiny standard deviation, and dividing by that would make it drown the other features.
        spread = np.maximum(std, extent / _SPREADS_IN_RANGE)
        varies = extent > 0
        if varies.any():
            # A feature that has not moved yet is guessed to be like the widest, which is exact for one-hot codes.
            spread[~varies] = spread.max()
            # Bring the mean square to 1, however many features are rare or constant.
            spread *= np.sqrt(np.mean(np.square(std / spread)))
            self.gain = 1 / spread
        self.mean = mean
