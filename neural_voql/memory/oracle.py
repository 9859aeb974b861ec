"""Weighted regression over a memory-consistent class."""

from dataclasses import replace

import torch
from torch import Tensor

from neural_voql.devices import to_numpy
from neural_voql.memory.function import MemoryFunction, blend
from neural_voql.memory.index import MemoryIndex
from neural_voql.regression import NetworkFit, Regression, at
from neural_voql.spaces import Points
from neural_voql.state import Stateful

_HEADROOM = 2.0  # The network's bound L is this multiple of the largest target so far.
_RETENTION = 0.5  # What remains of a memory's sums when a batch adds to them.
_REFRESHED = 256


def grown(table: Tensor, rows: int) -> Tensor:
    """`table`, with rows of zeros added to make `rows`."""
    return table if len(table) == rows else torch.cat([table, table.new_zeros(rows - len(table), *table.shape[1:])])


class MemoryOracle(Stateful):
    """Fits the network by gradient steps, then solves for the labels of the memories near the data.

    A label is the ridge solution around the network's value at the memory: `network + pull / (1 + mass)`. So a label
    without data, or whose data has not been drawn lately, still moves with the targets. The sums `pull` and `mass`
    fade as they are added to, which averages noise but forgets old targets. When a finite task's pairs are all
    memories, the labels are the whole function, and are solved exactly.
    """

    saved = ("index", "network", "embedding", "labels", "pull", "mass", "bound", "finite")
    tabulates = True

    def __init__(self, index: MemoryIndex, network: NetworkFit, reads_neighbours: bool) -> None:
        self.index, self.network, self.reads_neighbours = index, network, reads_neighbours
        outputs, actions = len(network.scale), network.action_spec.columns
        self.labels, self.pull, self.mass = (torch.zeros(0, outputs, actions) for _ in range(3))
        self.bound = torch.zeros(outputs)
        self.embedding, self.finite = index.embedding, False

    def refresh(self, points: Points) -> None:
        self.index.refresh(points)

    def admit(self, points: Points, finite: bool) -> None:
        known, self.finite = len(self.index), finite
        self.index.admit(points, everything=finite)
        self.labels, self.pull, self.mass = (grown(old, len(self.index)) for old in (self.labels, self.pull, self.mass))
        if not finite and len(self.index) > known:
            self.labels[known:] = self._network_at(torch.arange(known, len(self.index)), points)

    def predict(self, points: Points) -> Tensor:
        return self.function()(points)

    def function(self) -> MemoryFunction:
        corrections = None
        if self.reads_neighbours:
            corrections = (self.pull / (1 + self.mass) / self.bound[:, None]).nan_to_num_(0, 0, 0)
        return MemoryFunction(self.index, self.labels, self.network.predict, self.bound, corrections)

    def snapshot(self) -> MemoryFunction:
        frozen = {"index": self.index.frozen(), "labels": self.labels.clone(), "network": self.network.snapshot()}
        return replace(self.function(), **frozen)  # type: ignore[arg-type]

    def fit(self, points: Points, problem: Regression, updates: int) -> None:
        found = self.index.retrieve(points)
        slots = found.slots[problem.here]
        self.bound = self.bound.maximum(_HEADROOM * problem.targets.abs().amax(0))
        if self.finite and not len(found.between):
            # Each column is fitted to what the action's other columns leave, which is all of it if there are none.
            own, weights = self.labels[slots[:, None], :, problem.actions], problem.weights[:, None]
            mass = self._sums(slots, problem, weights)
            means = self._sums(slots, problem, weights * (problem.targets[:, None] + (own - own.mean(1, True)))) / mass
            self.labels = torch.where(mass > 0, means, self.labels)
            return

        inputs = self.function().inputs(points)
        fitted = at(self.network.predict(inputs), problem.here, problem.actions)
        self.network.fit(inputs, replace(problem, fitted=fitted), updates)

        # Besides the memories near this data, a slice of the others catches up with the network at each fit.
        turn = (self.network.fits * _REFRESHED + torch.arange(_REFRESHED)) % len(self.index)
        touched, stale = slots.unique(), torch.cat([slots, turn]).unique()
        self.labels[stale] = self._network_at(stale, points)
        closeness = found.closeness[problem.here, None]
        network = at(self.function().bounded(inputs), problem.here, problem.actions)
        residuals = problem.targets - blend(at(self.labels, slots, problem.actions), closeness, network)
        for sums, terms in ((self.pull, closeness * residuals), (self.mass, closeness.square())):
            sums[touched] *= _RETENTION
            sums += self._sums(slots, problem, (problem.weights * terms)[:, None])
        self.labels[stale] += self.pull[stale] / (1 + self.mass[stale])

    def _network_at(self, slots: Tensor, like: Points) -> Tensor:
        function = self.function()
        return function.bounded(function.inputs(self.index.points(to_numpy(slots), like.scaler)))

    def _sums(self, slots: Tensor, problem: Regression, terms: Tensor) -> Tensor:
        """Adds up each row's terms at its memory and its action's columns, in the shape of the labels."""
        memories, outputs, actions = self.labels.shape
        places, terms = slots[:, None] * actions + problem.actions, terms.expand(*problem.actions.shape, outputs)
        sums = torch.zeros(memories * actions, outputs).index_add_(0, places.flatten(), terms.flatten(0, 1))
        return sums.view(memories, actions, outputs).mT
