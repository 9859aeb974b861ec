"""Any bonus, made to measure a memory-consistent class."""

from collections.abc import Callable

import torch
from torch import Tensor

from neural_voql.bonuses import Bonus, Layout, carries_on
from neural_voql.devices import to_device
from neural_voql.memory.function import blended
from neural_voql.memory.oracle import MemoryOracle, grown
from neural_voql.spaces import Points
from neural_voql.state import Stateful


class MemoryBonus(Stateful):
    """Two members differ by at most w · |Δy| + (1 − w) · |Δg|, so the width is the same blend as the function.

    A label's width is 1/√(1 + W), for the weight W that its memory has gathered. The network's is `inner`'s.
    """

    saved = ("inner", "gathered")

    def __init__(self, oracle: MemoryOracle, inner: Bonus) -> None:
        self.oracle, self.index, self.inner = oracle, oracle.index, inner

    def start(self, layout: Layout, seed: int) -> None:
        self.inner.start(layout, seed)
        self.gathered = torch.zeros(1, layout.actions, layout.weightings)

    def clear(self) -> None:
        self.inner.clear()
        self.gathered = torch.zeros_like(self.gathered)

    def carry_on(self, convert: Callable[[Tensor], Tensor]) -> bool:
        return carries_on(self.inner, convert)

    def add(self, points: Points, actions: Tensor, weights: Tensor) -> None:
        found = self.index.retrieve(points)
        self._gathered().index_put_((found.slots, actions), weights * found.closeness[:, None] ** 2, accumulate=True)
        if len(found.between):
            rows = to_device(found.between)
            self.inner.add(points[found.between], actions[rows], weights[rows])

    def width(self, points: Points) -> Tensor:
        found = self.index.retrieve(points)
        widths = (1 + self._gathered()[found.slots].mT).rsqrt()
        return blended(widths, found, lambda rows: self.inner.width(points[rows]))

    def _gathered(self) -> Tensor:
        self.gathered = grown(self.gathered, max(len(self.index), 1))
        return self.gathered
