"""The default form with a recurrent network: every estimate reads a summary of the episode beside the observation."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from neural_voql.agents.action_values import Estimator
from neural_voql.agents.base import Decide, TrajectorySample
from neural_voql.agents.voql.recurrent_learner import RecurrentLearner
from neural_voql.agents.voql.stationary import StationaryEpisode, StationaryVOQL
from neural_voql.devices import to_numpy
from neural_voql.recurrence.acting import NOTHING, carry, recall
from neural_voql.spaces import EncodedObservation, Preprocessor


class RecurrentEpisode(StationaryEpisode):
    """`carried` came from the last step. `kept` is of the observation that the action answers."""

    saved = (*StationaryEpisode.saved, "carried", "kept")

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__(preprocessor)
        self.carried = self.kept = NOTHING


class RecurrentVOQL(StationaryVOQL):
    Episode = RecurrentEpisode
    remembers = True
    learner: RecurrentLearner

    def idle_settings(self) -> dict[str, str]:
        """A new goal would change what was remembered of all the steps before."""
        return {"hindsight": "with a recurrent network"} | super().idle_settings()

    def _choose(self, observations: dict[Any, EncodedObservation]) -> None:
        replay, carried = self.learner.replay, [episode.carried for episode in observations]
        seen, kept = recall(replay.encoder, replay.scaler, list(observations.values()), carried)
        for episode, row in zip(observations, kept, strict=True):
            episode.kept = row
        super()._choose(dict(zip(observations, seen, strict=True)))

    def _learn(self, episode: Any, after: EncodedObservation, reward: float, terminated: bool, ended: bool) -> None:
        replay = self.learner.replay
        replay.remember(episode.kept[: replay.encoder.state_size])
        episode.carried = carry(replay.encoder, episode.kept, episode.action)
        super()._learn(episode, after, reward, terminated, ended)

    def _greedy_policy(self) -> Decide:
        greedy, encoder = super()._greedy_policy(), self.learner.recurrence.snapshot()
        scaler = copy.copy(self.learner.replay.scaler)

        def decide(encoded: EncodedObservation, notes: dict[Any, Any]) -> list[float]:
            (seen,), (kept,) = recall(encoder, scaler, [encoded], [notes.get("carried", NOTHING)])
            action = greedy(seen, notes)
            notes["carried"] = carry(encoder, kept, action)
            return action

        return decide

    def _estimator(self) -> Estimator:
        """An observation that comes without a summary is an episode's first."""
        estimate, encoder, scaler = super()._estimator(), self.learner.recurrence.snapshot(), self.learner.replay.scaler

        def estimator(encoded: EncodedObservation, continuous: np.ndarray) -> np.ndarray:
            if encoded.summary is None:
                (encoded,), _ = recall(encoder, scaler, [encoded], [NOTHING])
            return estimate(encoded, continuous)

        return estimator

    def _trajectory(self, most: int) -> TrajectorySample:
        replay = self.learner.replay
        summaries = replay.summaries(replay.spaced(most)[0] % replay.capacity)
        return replace(super()._trajectory(most), summaries=to_numpy(summaries))
