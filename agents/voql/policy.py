"""The policy that VOQL has learned: greedy on the mean estimate or, while it is cautious, on a lower one."""

import copy
from typing import Any

import numpy as np

from neural_voql.agents.voql.caution import NearData, cautious_fit, unsupported
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.values import F_MINUS_2, MEAN
from neural_voql.devices import to_numpy
from neural_voql.maximisers import Candidates
from neural_voql.spaces import EncodedObservation, forbidden_at, points_of


class GreedyPolicy:
    """Frozen moving averages of the critic and the actor. `tabled` is the table's column for each slot, or −1."""

    def __init__(self, learner: Learner) -> None:
        self.predict, self.propose = learner.q.oracle.snapshot(), learner.maximiser.snapshot()
        self.action_spec, self.scaler = learner.action_spec, copy.copy(learner.replay.scaler)
        self.tabled = learner.table.policy(self.predict) if learner.table else np.full(0, -1)
        self._find = learner.replay.observations.finder() if (self.tabled >= 0).any() else lambda _: None
        self.support, self.pessimism = None, 0.0
        if isinstance(near := learner.maximiser, NearData) and near.caution:
            self.support, self.pessimism = near.support(frozen=True), near.pessimism

    def __call__(self, encoded: EncodedObservation, notes: dict[Any, Any]) -> list[float]:
        slot = self._find(encoded)
        if slot is not None and self.tabled[slot] >= 0:
            return [int(self.tabled[slot])]
        state = points_of([encoded], self.scaler)
        forbidden = forbidden_at([encoded])
        forbidden = unsupported(self.support, state, forbidden) if self.support else forbidden
        candidates = Candidates(self.action_spec, state, self.propose(state), forbidden)
        outputs = self.predict(candidates.inputs)
        values = outputs[:, MEAN]
        if self.support:
            values = cautious_fit(values, outputs[:, F_MINUS_2], self.pessimism)
        return candidates.best(0, candidates.allowed(to_numpy(values))[0])
