"""A batch of observations, as function classes and bonuses receive it."""

import hashlib
from functools import cached_property

import numpy as np
from torch import Tensor

from neural_voql.spaces.scaling import Scaler


def fingerprint(observation: np.ndarray) -> int:
    """A 64-bit key for an encoded observation, the same in every process."""
    return int.from_bytes(hashlib.sha256(observation.data).digest()[:8], "little", signed=True)


class Points:
    """Encoded observations: `keys` tell repeats, and `x` is the standardised input, one row for each.

    The values are gathered only on demand, because a class with a memory for each point needs only the keys.
    """

    def __init__(self, keys: np.ndarray, table: np.ndarray, rows: np.ndarray, scaler: Scaler) -> None:
        self.keys, self._table, self._rows, self.scaler = keys, table, rows, scaler

    @staticmethod
    def of(observations: np.ndarray, scaler: Scaler) -> "Points":
        keys = np.array([fingerprint(row) for row in observations], np.int64)
        return Points(keys, observations, np.arange(len(keys)), scaler)

    @staticmethod
    def standard(x: Tensor) -> "Points":
        """Points from inputs that are standardised already."""
        return Points.of(x.contiguous().numpy(), Scaler(x.shape[1]))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: np.ndarray | slice) -> "Points":
        return Points(self.keys[index], self._table, self._rows[index], self.scaler)

    @property
    def raw(self) -> np.ndarray:
        return self._table.take(self._rows, axis=0)

    @cached_property
    def x(self) -> Tensor:
        return self.scaler(self.raw)
