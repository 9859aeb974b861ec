"""A plain network that can turn into a memory-consistent one, for when a task proves to be finite."""

from torch import Tensor

from neural_voql.memory.oracle import MemoryOracle
from neural_voql.regression import NeuralOracle, Oracle, Predictor, Regression
from neural_voql.spaces import Points
from neural_voql.state import Stateful


class OptionalMemory(Stateful):
    """`memory` while `tabulates` is set, and otherwise the network inside it."""

    saved = ("memory", "tabulates")

    def __init__(self, memory: MemoryOracle) -> None:
        self.memory, self.plain, self.index = memory, NeuralOracle(memory.network), memory.index
        self.network, self.tabulates = memory.network, False

    @property
    def _current(self) -> Oracle:
        return self.memory if self.tabulates else self.plain

    def admit(self, points: Points, finite: bool) -> None:
        self._current.admit(points, finite)

    def predict(self, points: Points) -> Tensor:
        return self._current.predict(points)

    def fit(self, points: Points, problem: Regression, updates: int) -> None:
        self._current.fit(points, problem, updates)

    def snapshot(self) -> Predictor:
        return self._current.snapshot()
