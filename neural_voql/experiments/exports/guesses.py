"""Each function class's best guess, as operations that ONNX has: no hashing, and no branch on the data."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.episodic.functions import LinearClass, OracleFits
from neural_voql.agents.voql.values import MEAN
from neural_voql.memory.function import MemoryFunction, blend
from neural_voql.memory.index import closeness_at, with_ties
from neural_voql.memory.optional import OptionalMemory
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.memory.reader import NEIGHBOURS
from neural_voql.regression import NeuralOracle
from neural_voql.spaces import Scaler

Guess = Callable[[Tensor], Tensor]
"""Maps encoded inputs, in float64 and not yet standardised, to the value of each column."""


def guess_of(fit: object, scaler: Scaler) -> Guess:
    match fit:
        case OracleFits():
            return guess_of(fit.oracle, scaler)
        case OptionalMemory():
            return guess_of(fit.memory if fit.tabulates else fit.plain, scaler)
        case NeuralOracle():
            network, standardise = fit.network.snapshot(), _standardiser(scaler.mean, scaler)
            return lambda raw: network(standardise(raw))[:, MEAN]
        case MemoryOracle():
            return _remembered(fit.snapshot(), scaler)
    assert isinstance(fit, LinearClass)
    theta, rows = torch.tensor(fit.theta[:, :, MEAN].T), fit.rows
    return lambda raw: (raw.unflatten(1, (rows, -1)) @ theta).flatten(1)


def _standardiser(origin: np.ndarray, scaler: Scaler) -> Callable[[Tensor], Tensor]:
    mean, gain = torch.tensor(origin, dtype=torch.float64), torch.tensor(scaler.gain)
    return lambda raw: ((raw - mean) * gain).float()


def _remembered(function: MemoryFunction, scaler: Scaler) -> Guess:
    stored, labels = function.index.table["value"], function.labels[:, MEAN].clone()
    if not len(stored):
        return lambda raw: raw.new_zeros(raw.shape[0], labels.shape[1]).float()
    standardise, centre = _standardiser(scaler.mean, scaler), _standardiser(stored[0], scaler)
    memories, count = centre(torch.from_numpy(stored)), 1 if function.corrections is None else NEIGHBOURS
    norms, found = memories.square().sum(1), min(count, len(stored))
    ranks = torch.arange(count)

    def guess(raw: Tensor) -> Tensor:
        x, queries = standardise(raw), centre(raw)
        scores = norms - 2 * queries @ memories.T
        nearest = with_ties(scores, queries).argmin(1, keepdim=True)
        slots = nearest if count == 1 else scores.topk(found, largest=False).indices[:, ranks % found]
        offsets = memories[slots] - queries[:, None]
        distances = offsets.square().mean(2).sqrt().masked_fill(ranks >= found, torch.inf)
        network = function.bounded(x if count == 1 else function.described(x, offsets, slots, distances))[:, MEAN]
        label, distance = labels[nearest[:, 0]], distances[:, :1]
        return torch.where(distance == 0, label, blend(label, closeness_at(distance), network))

    return guess
