"""Each function class's mean estimate. A module maps inputs (n, size), not yet standardised, to (n, columns)."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.voql.caution import cautious_fit
from neural_voql.agents.voql.episodic.functions import LinearClass, OracleFits
from neural_voql.agents.voql.values import F_MINUS_2, MEAN
from neural_voql.memory.function import MemoryFunction, blend
from neural_voql.memory.index import closeness_at, nearest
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
    codes: Tensor
    labels: Tensor
    bound: Tensor
    corrections: Tensor | None

    def __init__(self, oracle: MemoryOracle, scaler: Scaler, head: int) -> None:
        super().__init__()
        function, self.index = oracle.function(), oracle.index.frozen()
        self.standardise, self.network = Standardiser(scaler.mean, scaler.gain), oracle.network.snapshot()
        self.trunk, self.head = self.index.embedding.trunk, head
        self.register_buffer("memories", self.standardise(torch.from_numpy(self.index.table["value"])).float())
        self.register_buffer("codes", self.index.encode(self.memories))
        self.register_buffer("labels", function.labels[:, head].clone())
        self.register_buffer("bound", function.bound.clone())
        self.register_buffer("corrections", function.corrections)

    def forward(self, raw: Tensor) -> Tensor:
        function = MemoryFunction(self.index, self.labels, self.network, self.bound, self.corrections)
        x = inputs = self.standardise(raw).float()
        slots, distances = nearest(self.codes, self.index.encode(x), 1 if self.corrections is None else NEIGHBOURS)
        if self.corrections is not None:
            inputs = function.described(x, self.memories[slots] - x[:, None], slots, distances)
        blended = blend(
            self.labels[slots[:, 0]], closeness_at(distances[:, :1]), function.bounded(inputs)[:, self.head]
        )
        same, gaps = nearest(self.memories, x, 1)
        return torch.where(gaps == 0, self.labels[same[:, 0]], blended)
