"""The space in which a function class tells inputs apart: that of its network's features."""

import copy

from torch import Tensor, nn

from neural_voql.state import Stateful

_TINY = 1e-6


class Embedding(Stateful):
    """A frozen copy of a trunk. Widths and distances are measured on it, so they hold still between refreshes.

    Its `size` features are scaled by one `gain`, to a mean variance of 1 over the data.
    """

    saved = ("trunk", "gain")

    def __init__(self, source: nn.Module, size: int) -> None:
        self.source, self.size, self.gain = source, size, 1.0
        self.trunk = copy.deepcopy(source).requires_grad_(False)

    def __call__(self, x: Tensor) -> Tensor:
        """From standardised inputs (n, inputs) to (n, size)."""
        return self.trunk(x) * self.gain

    def refresh(self, x: Tensor) -> None:
        """Catch up with what the trunk has learned. `x` is a sample of the data."""
        self.trunk.load_state_dict(self.source.state_dict())
        spread = float(self.trunk(x).var(0, correction=0).mean().sqrt())
        self.gain = 1 / spread if spread > _TINY else self.gain

    def frozen(self) -> Embedding:
        """A copy that later refreshes do not reach."""
        frozen = copy.copy(self)
        frozen.source = frozen.trunk = copy.deepcopy(self.trunk)
        return frozen
