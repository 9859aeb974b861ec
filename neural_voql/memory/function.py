"""A member of a memory-consistent class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device, to_numpy
from neural_voql.memory.index import MemoryIndex, Retrieval, closeness_at
from neural_voql.memory.reader import NEIGHBOURS
from neural_voql.spaces import Points


def blend(labels: Tensor, closeness: Tensor, network: Tensor) -> Tensor:
    """f(x) = w · y + (1 − w) · g(x), for the nearest memory's label y and a network g with |g| ≤ L.

    Two members with the same memories differ by at most w · |Δy| + 2L(1 − w).
    """
    return network.lerp(labels, closeness)


def blended(labels: Tensor, found: Retrieval, network: Callable[[np.ndarray], Tensor]) -> Tensor:
    """`blend`, in place. At a memory w = 1 and the `network` has no say, so it is asked only for the other rows."""
    if len(found.between):
        rows = to_device(found.between)
        labels[rows] = blend(labels[rows], found.closeness[rows, None, None], network(found.between))
    return labels


def description_size(size: int, outputs: int, actions: int) -> int:
    """A neighbour is described by its offset from the observation, its closeness, and its corrections."""
    return size + 1 + outputs * actions


@dataclass(frozen=True)
class MemoryFunction:
    index: MemoryIndex
    labels: Tensor
    """Of the shape (memories, outputs, actions)."""
    network: Callable[[Tensor], Tensor]
    bound: Tensor
    """L, for each output."""
    corrections: Tensor | None
    """Each label less the network's value there, over L. Only a network that reads its neighbours has them."""

    def __call__(self, points: Points) -> Tensor:
        if not len(self.index):
            return self.bounded(self.inputs(points))
        found = self.index.retrieve(points)
        return blended(self.labels[found.slots], found, lambda rows: self.bounded(self.inputs(points[rows])))

    def bounded(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).clamp(-self.bound[:, None], self.bound[:, None])

    def inputs(self, points: Points) -> Tensor:
        """What the network is shown."""
        if self.corrections is None:
            return points.x
        if not len(self.index):
            blank = NEIGHBOURS * description_size(self.index.size, *self.labels.shape[1:])
            return torch.cat([points.x, torch.zeros(len(points), blank)], dim=1)
        slots, distances = self.index.search(points, NEIGHBOURS)
        neighbours = self.index.points(to_numpy(slots.flatten()), points.scaler).x.view(*slots.shape, -1)
        return self.described(points.x, neighbours - points.x[:, None], slots, distances)

    def described(self, x: Tensor, offsets: Tensor, slots: Tensor, distances: Tensor) -> Tensor:
        """`x`, followed by a description of each of its neighbours."""
        assert self.corrections is not None
        closeness = closeness_at(distances)[:, :, None]
        descriptions = torch.cat([offsets, closeness, self.corrections[slots].flatten(2)], dim=2)
        return torch.cat([x, (descriptions * distances.isfinite()[:, :, None]).flatten(1)], dim=1)
