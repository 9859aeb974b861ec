"""How much of a fit is remembered noise. Each new transition is a test of it, until it is first trained on."""

import numpy as np

from neural_voql.state import Stateful

_DECAY, _MOST_DECAY = 20.0, 1.0
_POWER = 2
_REMEMBERED_ROWS, _RATE = 500, 0.05


class Overfitting(Stateful):
    """Moving averages of the mean estimate's weighted squared errors, and of the `variance` of its targets."""

    saved = ("new", "old", "one_step", "variance")

    def __init__(self) -> None:
        self.new = self.old = self.one_step = self.variance = 0.0

    @property
    def weight_decay(self) -> float:
        """It grows with the gap between the errors on new rows and on old ones, and with the noise in one step.

        So it is near 0 where steps are predictable, and new rows are harder only because the policy has moved on.
        """
        if not self.variance:
            return 0.0
        gap, noise = max(self.new - self.old, 0) / self.variance, min(self.one_step / self.variance, 1)
        return min(_DECAY * gap * noise**_POWER, _MOST_DECAY)

    def follow(
        self, targets: np.ndarray, fitted: np.ndarray, residuals: np.ndarray, weights: np.ndarray, new: np.ndarray
    ) -> None:
        """Take a batch, before it is fitted. `residuals` are of one-step targets, and `new` marks untrained rows."""
        targets = targets.astype(float)
        errors = weights * (targets - fitted) ** 2
        self.new, self.old = followed(self.new, errors[new]), followed(self.old, errors[~new])
        variance = np.mean(weights * (targets - np.average(targets, weights=weights)) ** 2)
        self.one_step += _RATE * (float(np.mean(weights * residuals.astype(float) ** 2)) - self.one_step)
        self.variance += _RATE * (float(variance) - self.variance)


def followed(mean: float, values: np.ndarray) -> float:
    """A moving average, after these values."""
    return mean + float((values - mean).sum()) / (len(values) + _REMEMBERED_ROWS)
