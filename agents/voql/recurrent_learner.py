"""VOQL's learner with a recurrent network: the usual round on unrolled segments, and one step for the memory."""

from typing import Any

import numpy as np
from torch import Tensor

from neural_voql.agents.voql.backups import Backup
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.values import MEAN
from neural_voql.recurrence import RecurrentFit, RecurrentReplay, Unrolled
from neural_voql.regression import at
from neural_voql.replay import Segments
from neural_voql.spaces import Points

_LENGTHS = np.array([16, 32, 64])
_RESOLUTION = 0.01  # Of α: a spread of targets so small that it should not be magnified.


class RecurrentLearner(Learner):
    saved = (*Learner.saved, "recurrence")
    replay: RecurrentReplay

    def __init__(self, recurrence: RecurrentFit, *parts: Any) -> None:
        """`parts` are those of a `Learner`."""
        super().__init__(*parts)
        self.recurrence = recurrence

    def segment_length(self) -> int:
        """A gradient reaches back no further. Long segments cost more and are less varied, so they are drawn less."""
        return int(self.rng.choice(_LENGTHS, p=1 / _LENGTHS / (1 / _LENGTHS).sum()))

    def update(self, batch: Segments) -> Backup:
        assert isinstance(batch, Unrolled)
        found, (columns, continuous) = super().update(batch), self.action_spec.split(batch.actions)
        targets, shares = found.targets.mean, found.weights.mean / found.weights.mean.sum()
        variance = (shares * (targets - (shares * targets).sum()).square()).sum()
        variance += (_RESOLUTION * self.calibration.alpha) ** 2

        def unexplained(points: Points) -> Tensor:
            outputs = self.q.oracle.predict(points.with_actions(continuous.flatten(0, 1)[:, None]))
            return (shares * (at(outputs, batch.here, columns)[..., MEAN] - targets).square()).sum() / variance

        self.recurrence.fit(batch, unexplained)
        return found
