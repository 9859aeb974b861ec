"""The estimates behind VOQL's policy, for a user to look at."""

import numpy as np

from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.values import F1, F_MINUS_2, MEAN
from neural_voql.devices import to_device
from neural_voql.spaces import EncodedObservation


def shown(estimates: np.ndarray, b1: np.ndarray) -> np.ndarray:
    """What an `Estimator` returns, from the four estimates (n, 4, columns) and b₁ (n, columns)."""
    return np.concatenate([estimates[:, [MEAN, F1, F_MINUS_2]], b1[:, None]], axis=1)


class StationaryEstimator:
    """Reads the moving average of the network, as the policy does. It serves until the learner's next refit."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.predict, table = learner, learner.q.oracle.snapshot(), learner.table
        self.table = table.settled(self.predict) if table and len(table.estimates) and table.counts.open else None
        self._find = learner.replay.observations.finder() if self.table else lambda _: None

    def __call__(self, encoded: EncodedObservation, continuous: np.ndarray) -> np.ndarray:
        learner, table, slot = self.learner, self.table, self._find(encoded)
        inputs = learner.replay.seen([encoded]).with_actions(to_device(continuous)[None])
        _, bonuses, estimates = learner.q.on_host(inputs, self.predict)
        b1 = bonuses[:, 0]
        if table and slot is not None and table.knows(slot):
            estimates, b1 = table.at(slot, estimates[0, MEAN])[None], np.full(b1.shape, table.bonus)
            pairs = [pair for pair in table.counts.pairs_at[slot] if pair < len(table.b1)]
            b1[0, table.counts.pairs["action"][pairs, 0]] = table.b1[pairs]
        return shown(
            estimates.astype(float) - learner.calibration.terminal_value(learner.calibration.horizon.steps), b1
        )
