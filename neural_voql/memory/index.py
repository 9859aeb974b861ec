"""Chooses memories online, and finds the nearest ones."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.replay.table import Table
from neural_voql.spaces import Points, Scaler
from neural_voql.state import State, Stateful

SHARPNESS = 10.0
"""λ in the blend exp(−λd). A distance d is the root-mean-square difference of two standardised observations."""
RADIUS = 0.4
"""An observation becomes a memory if none is this near."""
_ROUNDING = 1e-5
_SPARSE = 16  # Picking out columns pays when fewer than one in this many are in use.


def closeness_at(distances: Tensor) -> Tensor:
    return torch.exp(-SHARPNESS * distances)


def with_ties(scores: Tensor, queries: Tensor) -> Tensor:
    """Makes the scores that are least, up to rounding, equal. A new one-hot code is equally far from every memory."""
    rounding = _ROUNDING * (queries.square().sum(1, keepdim=True) + queries.shape[1])
    return scores.maximum(scores.amin(1, keepdim=True) + rounding)


@dataclass(frozen=True)
class Retrieval:
    """For each point: its nearest memory, and that memory's share w of the blend."""

    slots: Tensor
    distances: Tensor
    between: np.ndarray
    """The rows of the points that are not memories themselves."""

    @property
    def closeness(self) -> Tensor:
        return closeness_at(self.distances)


class MemoryIndex(Stateful):
    """Holds up to `cap` memories, and never drops one. Search is exhaustive, so it is exact."""

    saved = ("table",)
    _last: tuple[Points, Retrieval] | None  # A refit asks about the same points several times.

    def __init__(self, size: int, dtype: np.dtype, cap: int) -> None:
        self.size, self.cap = size, cap
        self.table = Table(value=(dtype, (size,)), key=np.int64)
        self._slot_of: dict[int, int] = {}
        self._forget_searches()

    def __len__(self) -> int:
        return len(self.table)

    def points(self, slots: np.ndarray, scaler: Scaler) -> Points:
        return Points(self.table["value"].__getitem__, slots, scaler, self.table["key"][slots])

    def admit(self, points: Points, everything: bool) -> None:
        """Make memories of the points that are far from all others, or of every new one."""
        if len(self) == self.cap:
            return
        if everything:
            new = points[self._lookup(points) < 0]
        else:
            new = points[to_numpy(self.retrieve(points).distances > RADIUS)]
            new = new[_spread_out(new.x)]
        new = new[: self.cap - len(self)]
        for key, value in zip(new.keys.tolist(), new.raw, strict=True):
            self.table.put(self._slot_of.setdefault(key, len(self)), value=value, key=key)
            self._last = None

    def retrieve(self, points: Points) -> Retrieval:
        if self._last is None or self._last[0] is not points:
            known = self._lookup(points)
            slots, distances, between = to_device(known), torch.zeros(len(points)), np.flatnonzero(known < 0)
            if len(between):
                found, rows = self.search(points[between], 1), to_device(between)
                slots[rows], distances[rows] = found[0][:, 0], found[1][:, 0]
            self._last = points, Retrieval(slots, distances, between)
        return self._last[1]

    def search(self, points: Points, count: int) -> tuple[Tensor, Tensor]:
        """The slots and distances of each point's `count` nearest memories. A missing one is infinitely far."""
        slots, squares = torch.zeros(len(points), count, dtype=torch.int64), torch.full((len(points), count), torch.inf)
        if len(self):
            centred = self._centred(points.raw, points.scaler)
            queries, scores = to_device(centred), self._scores(centred, points.scaler)
            if count == 1:
                tied = with_ties(scores, queries)  # NumPy finds the least several times faster than torch's CPU code.
                nearest = (to_device(to_numpy(tied).argmin(1)) if tied.is_cpu else tied.argmin(1))[:, None]
            else:
                nearest = scores.topk(min(count, len(self)), largest=False).indices
            slots[:, : nearest.shape[1]] = nearest
            squares[:, : nearest.shape[1]] = scores.gather(1, nearest) + queries.square().sum(1, keepdim=True)
        return slots, (squares.clamp_(min=0) / self.size).sqrt_()

    def frozen(self) -> "MemoryIndex":
        """A copy that later memories do not reach. It shares the stored ones, which never change."""
        index = copy.copy(self)
        index.table, index._slot_of = copy.copy(self.table), dict(self._slot_of)
        return index

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._slot_of = {key: slot for slot, key in enumerate(self.table["key"].tolist())}
        self._forget_searches()

    def _forget_searches(self) -> None:
        self._last = None
        self._norms, self._norms_gain = torch.zeros(0), np.zeros(0)

    def _lookup(self, points: Points) -> np.ndarray:
        return np.array([self._slot_of.get(key, -1) for key in points.keys.tolist()], np.int64)

    def _centred(self, raw: np.ndarray, scaler: Scaler, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Standardised, but about the first memory: that keeps precision under an offset, and sparse codes sparse."""
        origin = self.table["value"][0, columns].astype(np.float64)
        return ((raw[:, columns] - origin) * scaler.gain[columns]).astype(np.float32)

    def _scores(self, queries: np.ndarray, scaler: Scaler) -> Tensor:
        """|memory|² − 2 · memory · query, over the columns in which some query is not zero."""
        memories = self.table["value"]
        if self._norms_gain is not scaler.gain:
            self._norms, self._norms_gain = torch.zeros(0), scaler.gain
        for start in range(len(self._norms), len(self), 256):
            new = to_device(self._centred(memories[start : start + 256], scaler))
            self._norms = torch.cat([self._norms, new.square().sum(1)])
        used = np.flatnonzero(queries.any(0))
        columns = used if len(used) * _SPARSE < self.size else slice(None)
        stored = to_device(self._centred(memories, scaler, columns))
        return torch.addmm(self._norms, to_device(queries[:, columns]), stored.T, alpha=-2)


def _spread_out(x: Tensor) -> np.ndarray:
    """Rows of `x`, taken in order, that are over `RADIUS` from every row taken before."""
    near = to_numpy(torch.cdist(x, x) <= RADIUS * x.shape[1] ** 0.5)
    taken = np.zeros(len(x), bool)
    for row in range(len(x)):
        taken[row] = not near[row, taken].any()
    return taken
