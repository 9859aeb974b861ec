"""Chooses memories online, and finds the nearest ones."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.regression import Embedding
from neural_voql.replay.table import Table
from neural_voql.spaces import Points, Scaler
from neural_voql.state import State, Stateful

SHARPNESS = 10.0
"""λ in the blend exp(−λd). A distance d is the root-mean-square difference of two observations' features."""
RADIUS = 0.4
"""An observation becomes a memory if none is this near."""
_CHUNK = 256


def closeness_at(distances: Tensor) -> Tensor:
    return torch.exp(-SHARPNESS * distances)


def nearest(codes: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The slots and distances (n, count) of the `codes` nearest to each of n `queries`. A missing one is at ∞."""
    ranks, found = torch.arange(count, device=codes.device), min(count, len(codes))
    codes, queries = codes - codes[:1], queries - codes[:1]  # That keeps precision under an offset.
    scores = torch.addmm(codes.square().sum(1), queries, codes.T, alpha=-2)
    slots = scores.topk(found, largest=False).indices[:, ranks % found]
    return slots, (codes[slots] - queries[:, None]).square().mean(2).sqrt().masked_fill(ranks >= found, torch.inf)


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
    """Holds up to `cap` memories, and never drops one. `codes` are their features. Search is exhaustive."""

    saved = ("table", "codes", "learned")
    _last: tuple[Points, Retrieval] | None  # A refit asks about the same points several times.

    def __init__(self, size: int, dtype: np.dtype, cap: int, embedding: Embedding) -> None:
        self.size, self.cap, self.embedding = size, cap, embedding
        self.table = Table(value=(dtype, (size,)), key=np.int64)
        self._slot_of: dict[int, int] = {}
        self.restart(learned=False)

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
            new = new[_spread_out(self.encode(new.x))] if len(new) else new
        new = new[: self.cap - len(self)]
        for key, value in zip(new.keys.tolist(), new.raw, strict=True):
            self.table.put(self._slot_of.setdefault(key, len(self)), value=value, key=key)
            self._last = None
        self._encode_new(points.scaler)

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
        if not len(self):
            return torch.zeros(len(points), count, dtype=torch.int64), torch.full((len(points), count), torch.inf)
        self._encode_new(points.scaler)
        return nearest(self.codes, self.encode(points.x), count)

    def refresh(self, points: Points) -> None:
        """Move the memories to the features that the network has now. `points` are a sample of the data."""
        self.embedding.refresh(points.x)
        self.restart(learned=True)
        self._encode_new(points.scaler)

    def restart(self, learned: bool) -> None:
        """Until features have been `learned`, distances are those between the inputs."""
        self.learned, self._last = learned, None
        self.codes = torch.zeros(0, self.embedding.size if learned else self.size)

    def encode(self, x: Tensor) -> Tensor:
        return self.embedding(x) if self.learned else x

    def frozen(self) -> MemoryIndex:
        """A copy that later memories do not reach. It shares the stored ones, which never change."""
        index = copy.copy(self)
        index.table, index._slot_of = copy.copy(self.table), dict(self._slot_of)
        index.embedding = self.embedding.frozen()
        return index

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._slot_of = {key: slot for slot, key in enumerate(self.table["key"].tolist())}
        self._last = None

    def _lookup(self, points: Points) -> np.ndarray:
        return np.array([self._slot_of.get(key, -1) for key in points.keys.tolist()], np.int64)

    def _encode_new(self, scaler: Scaler) -> None:
        if not (starts := range(len(self.codes), len(self), _CHUNK)):
            return
        chunks = (self.points(np.arange(start, min(start + _CHUNK, len(self))), scaler) for start in starts)
        self.codes = torch.cat([self.codes, *(self.encode(chunk.x) for chunk in chunks)])


def _spread_out(x: Tensor) -> np.ndarray:
    """Rows of `x`, taken in order, that are over `RADIUS` from every row taken before."""
    near = to_numpy(torch.cdist(x, x) <= RADIUS * x.shape[1] ** 0.5)
    taken = np.zeros(len(x), bool)
    for row in range(len(x)):
        taken[row] = not near[row, taken].any()
    return taken
