"""Online sensitivity subsampling with weights (Algorithm 2 of the VOQL paper)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neural_voql.bonuses.kept import KeptRows
from neural_voql.bonuses.protocol import Bonus, Layout, is_differentiable
from neural_voql.bonuses.ridge import Elliptical
from neural_voql.devices import to_device, to_numpy
from neural_voql.errors import UsageError
from neural_voql.regression import at
from neural_voql.spaces import Points
from neural_voql.state import Stateful

_FIRST_CHUNK = 64


def sensitivity(weights: Tensor, widths: Tensor) -> Tensor:
    """How much a new row tells functions apart, next to the kept rows. For features, its ridge leverage score."""
    return (weights * widths.square()).clamp(max=1)


def copies(scores: Tensor, oversampling: float) -> Tensor:
    """1/p, for the smallest p ≥ min(1, oversampling · score) whose inverse is an integer (line 3)."""
    return (1 / (oversampling * scores)).floor().clamp(min=1)


class Sensitivity(Stateful):
    """Keeps each row with probability p and weight 1/p, and takes widths from the kept rows alone.

    `widths` gives the exact widths of a function class: `Elliptical()` for features (the default), `KernelWidth()`
    or `BisectedWidth(regress)`. `oversampling` stands for the paper's C · log(TN/δ). Whenever over `cap` rows are
    kept, it is halved and the kept rows are subsampled again, so new data always has its chance.
    `lazy` asks an agent to refit only when the kept rows have changed (Kong et al., 2021).
    """

    saved = ("widths", "kept", "rate", "seen", "rng")

    def __init__(
        self, widths: Bonus | None = None, oversampling: float = 2.0, cap: int = 4096, lazy: bool = False
    ) -> None:
        if not (oversampling > 0 and cap >= _FIRST_CHUNK):
            raise UsageError(f"Sensitivity needs an oversampling above 0 and a cap of at least {_FIRST_CHUNK}.")
        self.widths = Elliptical() if widths is None else widths
        self.oversampling, self.cap, self.lazy, self.kept = oversampling, cap, lazy, KeptRows()
        self.differentiable = is_differentiable(self.widths)

    def start(self, layout: Layout, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 1])
        self.widths.start(layout, seed)
        self.kept.start(layout, seed)
        self.rate, self.seen = self.oversampling, 0

    def clear(self) -> None:
        self.widths.clear()
        self.kept.clear()
        self.rate, self.seen = self.oversampling, 0

    def carry_on(self, convert: Callable[[Tensor], Tensor]) -> bool:
        """Measure the kept rows on the present features. They stand for all the others, which are not read again."""
        if not len(self.kept):
            return False
        self.kept.x = convert(self.kept.x)
        self.widths.clear()
        self.widths.add(Points.standard(self.kept.x), self.kept.actions, self.kept.weights)
        return True

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        # Rows are scored in chunks, against the rows kept before the chunk. That can only raise a score, which
        # Proposition 13 allows. A chunk is no larger than the data before it, so it raises few of them by much.
        start = 0
        while start < len(points):
            rows = slice(start, start + max(_FIRST_CHUNK, self.seen))
            chunk = points[rows]
            widths = at(self.widths.width(chunk), torch.arange(len(chunk)), actions[rows, None])
            self._keep(chunk, actions[rows], weights[rows], copies(sensitivity(weights[rows], widths), self.rate))
            self.seen, start = self.seen + len(chunk), rows.stop
            while len(self.kept) > self.cap:
                self._thin()

    def width(self, points: Points) -> Tensor:
        return self.widths.width(points)

    def version(self) -> tuple[int, float]:
        """Differs from what it was before an `add` exactly if that changed the kept rows."""
        return len(self.kept), self.rate

    def _keep(self, points: Points, actions: Tensor, weights: Tensor, repeats: Tensor) -> None:
        # One draw serves all the weightings of a row, so that they keep mostly the same rows.
        lucky = to_device(self.rng.random((len(points), 1))) * repeats < 1
        rows = (lucky & (weights > 0)).any(1)
        if rows.any():
            kept = points[to_numpy(rows)], actions[rows], torch.where(lucky, weights * repeats, 0)[rows]
            self.widths.add(*kept)
            self.kept.add(*kept)

    def _thin(self) -> None:
        points, actions, weights = Points.standard(self.kept.x), self.kept.actions, self.kept.weights
        self.widths.clear()
        self.kept.clear()
        self.rate /= 2
        self._keep(points, actions, weights, torch.full_like(weights, 2))
