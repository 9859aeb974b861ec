"""The regression oracle: all that an agent knows of its function class."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from neural_voql.regression.embedding import Embedding
from neural_voql.regression.network import NetworkFit
from neural_voql.regression.problem import Regression
from neural_voql.spaces import Points
from neural_voql.state import State, Stateful

Predictor = Callable[[Points], Tensor]
"""Maps n points to values of the shape (n, outputs, columns)."""


class Oracle(Protocol):
    tabulates: bool
    """Whether it can solve a regression over all the pairs of a finite task exactly, and cheaply."""
    network: NetworkFit
    embedding: Embedding

    def refresh(self, points: Points) -> None:
        """Bring the `embedding` up to date, given a sample of the data."""

    def admit(self, points: Points, finite: bool) -> None:
        """Meet the points of the coming regression. `finite` says that they will come again, exactly."""

    def predict(self, points: Points) -> Tensor: ...

    def fit(self, points: Points, problem: Regression, updates: int) -> None:
        """Move towards the problem's solution, with `updates` gradient steps where it cannot be solved."""

    def snapshot(self) -> Predictor:
        """The best estimate so far, which later fits leave alone."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class NeuralOracle(Stateful):
    """A plain network on standardised observations."""

    saved = ("network", "embedding")
    tabulates = False

    def __init__(self, network: NetworkFit, embedding: Embedding) -> None:
        self.network, self.embedding = network, embedding

    def refresh(self, points: Points) -> None:
        self.embedding.refresh(points.x)

    def admit(self, points: Points, finite: bool) -> None:
        """A plain network keeps nothing for particular points."""

    def predict(self, points: Points) -> Tensor:
        return self.network.predict(points.x)

    def fit(self, points: Points, problem: Regression, updates: int) -> None:
        self.network.fit(points.x, problem, updates)

    def snapshot(self) -> Predictor:
        predict = self.network.snapshot()
        return lambda points: predict(points.x)
