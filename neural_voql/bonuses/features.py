"""The features on which widths are solved."""

import math

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.protocol import Layout
from neural_voql.devices import to_device
from neural_voql.regression import Embedding
from neural_voql.state import Stateful, normal

FREQUENCY = 2.0
"""Two standardised vectors are alike if their root-mean-square difference is below about 1 / FREQUENCY."""
_FEWEST, _MOST = 128, 512
_GRAM_VALUES = 2**24
_WIDEST, _SKETCH = 4096, 1021  # A prime, so that pixels which share a sum lie in no pattern.


def gaussian_kernel(x: Tensor, y: Tensor) -> Tensor:
    return torch.cdist(x, y).square_().mul_(-(FREQUENCY**2) / (2 * x.shape[1])).exp_()


class FourierFeatures(Stateful):
    """A frozen random layer of cosines, whose inner products approach `gaussian_kernel` (Rahimi and Recht, 2007).

    It reads `size` values: those of an `embedding`, or else the input itself. On a trunk it restores what a last layer
    lacks for this purpose: inputs with different features become nearly independent, and all have the same prior.

    Very many values would cost far more here than in a network. So they are first summed, with random signs, into
    fewer, which keeps distances on average (a count sketch; Charikar et al., 2002).
    """

    saved = ("frequencies", "phases")

    def __init__(self, size: int, count: int, rng: np.random.Generator, embedding: Embedding | None = None) -> None:
        self.count, self.embedding = count, embedding
        self.frequencies = normal(rng, size if size <= _WIDEST else _SKETCH, count) * (FREQUENCY / math.sqrt(size))
        self.signs = normal(np.random.default_rng(0), size if size > _WIDEST else 0).sign()
        self.phases = to_device(rng.uniform(0, math.tau, count)).float()

    def __call__(self, x: Tensor) -> Tensor:
        x, width = self.embedding(x) if self.embedding else x, len(self.frequencies)
        if x.shape[1] > width:
            pieces = zip(x.split(width, dim=1), self.signs.split(width), strict=True)
            x = x.new_zeros(len(x), width)
            for values, signs in pieces:
                x[:, : len(signs)].addcmul_(values, signs)
        return torch.addmm(self.phases, x, self.frequencies).cos_().mul_(math.sqrt(2 / self.count))


class LinearFeatures(Stateful):
    """The standardised input and a constant, scaled to a length of about 1."""

    def __init__(self, size: int) -> None:
        self.count = size + 1

    def __call__(self, x: Tensor) -> Tensor:
        return torch.nn.functional.pad(x, (0, 1), value=1).mul_(self.count**-0.5)


def features_for(layout: Layout, fixed: bool, rng: np.random.Generator) -> FourierFeatures | LinearFeatures:
    """On the network's learned features, unless they are to be `fixed`.

    A wide input gets more of them, since a one-hot code needs one for each state that it can show. Thousands of
    actions get fewer, since each keeps a square matrix of them.
    """
    if layout.linear:
        return LinearFeatures(layout.size)
    count = min(max(layout.size, _FEWEST), _MOST, math.isqrt(_GRAM_VALUES // layout.actions))
    embedding = None if fixed else layout.embedding
    return FourierFeatures(embedding.size if embedding else layout.size, count, rng, embedding)
