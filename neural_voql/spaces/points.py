"""A batch of observations, as function classes and bonuses receive it."""

import hashlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.spaces.scaling import Scaler, Unscaled


def fingerprint(observation: np.ndarray) -> int:
    """A 64-bit key for an encoded observation, the same in every process."""
    return int.from_bytes(hashlib.sha256(observation.data).digest()[:8], "little", signed=True)


def followed_by(x: Tensor, actions: Tensor) -> Tensor:
    """The n × k inputs of a critic, from `x` (n, size) and `actions` (n, k, dimensions)."""
    return torch.cat([x[:, None].expand(-1, actions.shape[1], -1), actions], dim=2).flatten(0, 1)


class Points:
    """Encoded observations: `keys` tell repeats, and `x` is the standardised input, one row for each.

    Both are worked out only on demand: a class with a memory for each point needs only the keys, and a plain network
    only the inputs. `gather` gives the raw values of some `rows` of a store.
    """

    def __init__(
        self,
        gather: Callable[[np.ndarray], np.ndarray | Tensor],
        rows: np.ndarray,
        scaler: Scaler,
        keys: np.ndarray | None = None,
    ) -> None:
        self._gather, self._rows, self.scaler, self._keys = gather, rows, scaler, keys

    @staticmethod
    def of(observations: np.ndarray, scaler: Scaler) -> Points:
        return Points(observations.__getitem__, np.arange(len(observations)), scaler)

    @staticmethod
    def standard(x: Tensor, imagined: bool = False) -> Points:
        """Points from inputs that are standardised already. `imagined` ones repeat nothing, so they need no keys."""
        keys = np.zeros(len(x), np.int64) if imagined else None
        points = Points(lambda rows: x[to_device(rows)], np.arange(len(x)), Unscaled.of_size(x.shape[1]), keys)
        points.x = x
        return points

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: np.ndarray | slice) -> Points:
        return Points(self._gather, self._rows[index], self.scaler, None if self._keys is None else self._keys[index])

    def with_actions(self, actions: Tensor) -> Points:
        """Each of the n points followed by each of its continuous `actions`, of the shape (n, k, dimensions)."""
        return Points.standard(followed_by(self.x, actions)) if actions.shape[2] else self

    def with_summaries(self, summaries: Tensor) -> Points:
        """Each of the n points followed by what is remembered there, of the shape (n, values)."""
        return Points.standard(torch.cat([self.x, summaries], dim=1))

    @property
    def keys(self) -> np.ndarray:
        if self._keys is None:
            self._keys = np.array([fingerprint(row) for row in np.ascontiguousarray(self.raw)], np.int64)
        return self._keys

    @property
    def raw(self) -> np.ndarray:
        return to_numpy(self._gather(self._rows))

    @cached_property
    def x(self) -> Tensor:
        return self.scaler.gathered(self._gather, self._rows)
