"""Each function class's mean estimate. A module maps inputs (n, size), not yet standardised, to (n, columns)."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.voql.caution import cautious_fit
from neural_voql.agents.voql.episodic.functions import LinearClass, OracleFits
from neural_voql.agents.voql.values import F_MINUS_2, MEAN
from neural_voql.memory.function import MemoryFunction, blend
from neural_voql.memory.index import MemoryIndex, closeness_at, with_ties
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.memory.reader import NEIGHBOURS
from neural_voql.regression import NeuralOracle
from neural_voql.spaces import Scaler


def mean_estimate(fit: object, scaler: Scaler, head: int = MEAN) -> nn.Module:
    """A frozen copy of that of `fit`, an oracle or a step's fits, whose inputs `scaler` standardises.

    An oracle may be asked for another `head`.
    """
    match fit:
        case OracleFits():
            return mean_estimate(fit.oracle, scaler)
        case MemoryOracle() if len(fit.index):
            return _Remembered(fit, scaler, head)
        case MemoryOracle():
            return _Linear(np.zeros((scaler.obs_spec.size, fit.labels.shape[2])), 1)
        case NeuralOracle():
            return _Neural(fit, scaler, head)
    assert isinstance(fit, LinearClass)
    return _Linear(fit.theta[:, :, MEAN].T, fit.rows)


class CautiousEstimate(nn.Module):
    """The `cautious_fit` of an oracle."""

    def __init__(self, oracle: object, scaler: Scaler, scale: float) -> None:
        super().__init__()
        self.mean, self.gap, self.scale = mean_estimate(oracle, scaler), mean_estimate(oracle, scaler, F_MINUS_2), scale

    def forward(self, raw: Tensor) -> Tensor:
        return cautious_fit(self.mean(raw), self.gap(raw), self.scale)


class Standardiser(nn.Module):
    """Subtracts `origin` and multiplies by `gain`, in float64."""

    origin: Tensor
    gain: Tensor

    def __init__(self, origin: np.ndarray, gain: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("origin", torch.tensor(origin, dtype=torch.float64))
        self.register_buffer("gain", torch.tensor(gain, dtype=torch.float64))

    def forward(self, raw: Tensor) -> Tensor:
        return (raw.double() - self.origin) * self.gain


class _Linear(nn.Module):
    theta: Tensor

    def __init__(self, theta: np.ndarray, rows: int) -> None:
        super().__init__()
        self.rows = rows
        self.register_buffer("theta", torch.tensor(theta))

    def forward(self, raw: Tensor) -> Tensor:
        return (raw.double().unflatten(1, (self.rows, -1)) @ self.theta).flatten(1)


class _Neural(nn.Module):
    def __init__(self, oracle: NeuralOracle, scaler: Scaler, head: int) -> None:
        super().__init__()
        self.head = head
        self.standardise, self.network = Standardiser(scaler.mean, scaler.gain), oracle.network.snapshot()

    def forward(self, raw: Tensor) -> Tensor:
        return self.network(self.standardise(raw).float())[:, self.head]


class _Remembered(nn.Module):
    """`MemoryFunction`, with a search that treats every input alike."""

    memories: Tensor
    labels: Tensor
    bound: Tensor
    corrections: Tensor | None

    def __init__(self, oracle: MemoryOracle, scaler: Scaler, head: int) -> None:
        super().__init__()
        self.head = head
        function, stored = oracle.function(), oracle.index.table["value"]
        self.standardise, self.centre = Standardiser(scaler.mean, scaler.gain), Standardiser(stored[0], scaler.gain)
        self.network, self.no_index = oracle.network.snapshot(), MemoryIndex(oracle.index.size, stored.dtype, 0)
        self.register_buffer("memories", self.centre(torch.from_numpy(stored)).float())
        self.register_buffer("labels", function.labels[:, head].clone())
        self.register_buffer("bound", function.bound.clone())
        self.register_buffer("corrections", function.corrections)

    def forward(self, raw: Tensor) -> Tensor:
        function = MemoryFunction(self.no_index, self.labels, self.network, self.bound, self.corrections)
        x, queries = self.standardise(raw).float(), self.centre(raw).float()
        count = 1 if self.corrections is None else NEIGHBOURS
        ranks, found = torch.arange(count, device=x.device), min(count, len(self.memories))
        scores = self.memories.square().sum(1) - 2 * queries @ self.memories.T
        nearest = with_ties(scores, queries).argmin(1, keepdim=True)
        slots = nearest if count == 1 else scores.topk(found, largest=False).indices[:, ranks % found]
        offsets = self.memories[slots] - queries[:, None]
        distances = offsets.square().mean(2).sqrt().masked_fill(ranks >= found, torch.inf)
        network = function.bounded(x if count == 1 else function.described(x, offsets, slots, distances))[:, self.head]
        label, distance = self.labels[nearest[:, 0]], distances[:, :1]
        return torch.where(distance == 0, label, blend(label, closeness_at(distance), network))
