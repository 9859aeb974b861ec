"""The width of any function class, from its regression oracle alone (Kong et al., 2021, Algorithm 3)."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from neural_voql.bonuses.kept import KeptRows
from neural_voql.bonuses.neural import NetworkRegression
from neural_voql.bonuses.protocol import Layout
from neural_voql.spaces import Points

Regress = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, float]]
"""Takes inputs, targets and weights. Returns the fit's values at the inputs, and the penalty that it paid.

The class is that of differences between two functions. The penalty is λ‖g‖² for a ridge, and 0 without one.
"""

_REACH = 2.0
_HALVINGS = 24
_PULLS = (-20.0, 20.0)


def largest_gap(regress: Regress, x: Tensor, weights: Tensor, query: Tensor, radius: float = 1.0) -> float:
    """The largest g(query) among differences g with Σ weights · g(x)² + penalty ≤ radius², up to 2 · radius.

    One more row asks for a large value at the query while the data asks for 0. The more weight that row has, the
    further the fit strays from the data, so bisection on its logarithm finds the fit that just stays within the radius.
    """
    inputs = torch.cat([x, query[None]])
    targets = torch.cat([torch.zeros_like(weights), weights.new_tensor([_REACH * radius])])
    (low, high), gap = _PULLS, 0.0
    for _ in range(_HALVINGS):
        pull = (low + high) / 2
        values, penalty = regress(inputs, targets, torch.cat([weights, weights.new_tensor([pull]).exp()]))
        if float(weights @ values[:-1].square()) + penalty <= radius**2:
            low, gap = pull, float(values[-1])
        else:
            high = pull
    return gap


class BisectedWidth(KeptRows):
    """The paper's general route. Each width takes 24 regressions, so it suits studies rather than training.

    `regress` is the oracle: by default a `NetworkRegression`, which fits the agent's own network.
    """

    def __init__(self, regress: Regress | None = None) -> None:
        self.regress = regress or NetworkRegression()

    def start(self, layout: Layout, seed: int) -> None:
        super().start(layout, seed)
        if isinstance(self.regress, NetworkRegression):
            self.regress.start(layout, seed)

    def width(self, points: Points) -> Tensor:
        shape = (self.layout.weightings, self.layout.actions)
        parts = [self.of(*part) for part in itertools.product(range(shape[0]), range(shape[1]))]
        gaps = [largest_gap(self.regress, *part, query) for query in points.x.double() for part in parts]
        return torch.tensor(gaps).view(-1, *shape)
