"""How much of a fit is remembered noise. Each new transition is a test of it, until it is first trained on."""

import numpy as np

from neural_voql.state import Stateful

_DECAY, _MOST_DECAY = 30.0, 1.0
_QUICK = 1 / 3  # A value that loses this share of its autocorrelation in a step counts as drawn anew.
_REMEMBERED_ROWS = 500


class Overfitting(Stateful):
    """Moving averages of the mean estimate's weighted squared errors on `new` and on `old` rows, as shares of the
    variance of their batch's targets, and of the share of steps that are `going_on`.
    """

    saved = ("new", "old", "going_on")

    def __init__(self) -> None:
        self.new = self.old = self.going_on = 0.0

    def weight_decay(self, persistence: float, least: float) -> float:
        """It grows with the gap between the two errors, as far as values are drawn anew at each step.

        Where they have `persistence`, new rows are harder because the policy has moved on, which decay does not mend.
        Even so, the share `least` of the gap counts.
        """
        renewal = min((1 - persistence * self.going_on) / _QUICK, 1)
        return min(_DECAY * max(self.new - self.old, 0) * max(renewal**3, least), _MOST_DECAY)

    def follow(
        self, targets: np.ndarray, fitted: np.ndarray, weights: np.ndarray, continues: np.ndarray, new: np.ndarray
    ) -> None:
        """Take a batch, before it is fitted. `new` marks the rows that have never been."""
        targets = targets.astype(float)
        errors = weights * (targets - fitted) ** 2
        variance = np.mean(weights * (targets - np.average(targets, weights=weights)) ** 2)
        if variance and not new.all():
            errors /= max(variance, errors.mean())
            self.new, self.old = followed(self.new, errors[new]), followed(self.old, errors[~new])
        self.going_on = followed(self.going_on, continues)


def followed(mean: float, values: np.ndarray) -> float:
    """A moving average, after these values."""
    return mean + float((values - mean).sum()) / (values.size + _REMEMBERED_ROWS)
