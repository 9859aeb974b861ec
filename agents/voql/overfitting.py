"""How much of a fit is remembered noise. Each new transition is a test of it, until it is first trained on."""

import numpy as np

from neural_voql.state import Stateful

_DECAY, _MOST_DECAY = 20.0, 1.0
_REMEMBERED_ROWS, _RATE = 500, 0.05


class Overfitting(Stateful):
    """Moving averages of the mean estimate's weighted absolute errors, and of the `spread` of its targets."""

    saved = ("new", "old", "one_step", "spread")

    def __init__(self) -> None:
        self.new = self.old = self.one_step = self.spread = 0.0

    @property
    def weight_decay(self) -> float:
        """It grows with the gap between the errors on new rows and on old ones, and with the noise in one step.

        So it is near 0 where steps are predictable, and new rows are harder only because the policy has moved on.
        """
        if not self.spread:
            return 0.0
        gap = max((self.new / self.spread) ** 2 - (self.old / self.spread) ** 2, 0)
        return min(_DECAY * gap * min(self.one_step / self.spread, 1) ** 2, _MOST_DECAY)

    def follow(
        self, targets: np.ndarray, fitted: np.ndarray, residuals: np.ndarray, weights: np.ndarray, new: np.ndarray
    ) -> None:
        """Take a batch, before it is fitted. `residuals` are of one-step targets, and `new` marks untrained rows."""
        targets, roots = targets.astype(float), np.sqrt(weights)
        errors = np.abs(targets - fitted) * roots
        self.new, self.old = followed(self.new, errors[new]), followed(self.old, errors[~new])
        spread = np.sqrt(np.mean(weights * (targets - np.average(targets, weights=weights)) ** 2))
        self.one_step += _RATE * (float(np.mean(np.abs(residuals) * roots)) - self.one_step)
        self.spread += _RATE * (float(spread) - self.spread)


def followed(mean: float, values: np.ndarray) -> float:
    """A moving average, after these values."""
    return mean + float((values - mean).sum()) / (len(values) + _REMEMBERED_ROWS)
