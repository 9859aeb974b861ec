"""Posterior sampling with a recurrent network: the model and the policy read a summary of the episode so far."""

import copy
import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.psrl.continuous import ContinuousWorld
from neural_voql.classes import cell_factory
from neural_voql.devices import to_device
from neural_voql.networks import smooth_mlp
from neural_voql.planning import Model
from neural_voql.recurrence import SUMMARY, HistoryEncoder, RecurrentFit, RecurrentReplay
from neural_voql.recurrence.acting import NOTHING, carry, recall
from neural_voql.regression import Training
from neural_voql.replay import Transitions
from neural_voql.spaces import EncodedObservation, ObservationSpec

_TRAINING = Training(4e-3, 0.01, rotates=True)
_UPDATES_PER_STEP, _MOST_UPDATES = 0.4, 200
_ROWS, _LENGTHS, _CHANCES = 256, (16, 32, 64), (4 / 7, 2 / 7, 1 / 7)  # Of a batch, and of its segments.


class RecurrentWorld(ContinuousWorld):
    """A *situation* is a state, its summary, and the cell's state. The posterior predicts only the next state.

    The cell reads an imagined state as it does a real one. So its own dynamics are exact, and what an imagined
    observation reveals is remembered along the path.
    """

    saved = (*ContinuousWorld.saved, "recurrence")
    summary = SUMMARY
    replay: RecurrentReplay

    def recalled(
        self, observations: list[EncodedObservation], carried: list[np.ndarray]
    ) -> tuple[list[EncodedObservation], list[np.ndarray]]:
        """Each `summary` is all of the situation that follows the state."""
        seen, kept = recall(self.replay.encoder, self.replay.scaler, observations, carried, self.code)
        tails = np.hstack([[encoded.summary for encoded in seen], kept[:, : self.hidden]])
        return [replace(encoded, summary=tail) for encoded, tail in zip(seen, tails, strict=True)], list(kept)

    def carried_on(self, kept: np.ndarray, action: list[float]) -> np.ndarray:
        self.replay.remember(kept[: self.hidden])
        return carry(self.replay.encoder, kept, action)

    def note_given(self) -> None:
        self.replay.refresh()

    def _make_replay(self) -> RecurrentReplay:
        settings, (rng,), cell = self.settings, self.rng.spawn(1), cell_factory(self.settings.network)
        assert cell
        encoder = HistoryEncoder(cell, smooth_mlp, ObservationSpec(self.code.size), self.action_spec, rng)
        self.recurrence, self.hidden = RecurrentFit(encoder, _TRAINING, rng), encoder.state_size
        replay = RecurrentReplay(encoder, self.preprocessor.obs_spec, settings.capacity, settings.storage)
        replay.view = self.code
        return replay

    def _history(self) -> HistoryEncoder:
        return copy.deepcopy(self.replay.encoder).requires_grad_(False)

    def _learn_states(self, newest: int, fits: int) -> None:
        """The cell learns to foretell each step. It then holds still, so that the stored states stay true."""
        replay, since = self.replay, self.replay.added - self.scaled_at
        super()._learn_states(newest, fits)
        if self.code.projects:
            replay.refresh()
        for _ in range(min(math.ceil(_UPDATES_PER_STEP * self.work(since)), _MOST_UPDATES)):
            length = int(self.rng.choice(_LENGTHS, p=_CHANCES))
            self.recurrence.fit(replay.segments(self.rng, length, _ROWS // length, 0), lambda _: torch.zeros(()))
        replay.refresh()

    def _seen(self, observations: list[EncodedObservation]) -> Tensor:
        if observations[0].summary is None:
            observations, _ = self.recalled(observations, [NOTHING] * len(observations))
        states = super()._seen([replace(encoded, summary=None) for encoded in observations])
        return torch.cat([states, to_device(np.array([encoded.summary for encoded in observations]))], dim=1)

    def _stored(self, rows: np.ndarray) -> Tensor:
        return self._with_memory(super()._stored(rows), rows)

    def _ends(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        states, after = super()._ends(batch)
        here = self._with_memory(states, batch.rows)
        return here, self._advanced(here, self.action_spec.vectors(batch.actions), after)

    def _for_solver(self, model: Model) -> Model:
        return partial(self._step, model)

    def _step(self, model: Model, here: Tensor, moves: Tensor, shocks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        states, summaries, _ = here.split([self.code.size, SUMMARY, self.hidden], dim=1)
        shocks = None if shocks is None else shocks[:, : self.code.size]
        rewards, after, continues = model(states, torch.cat([summaries, moves], dim=1), shocks)
        return rewards, self._advanced(here, moves, after), continues

    @torch.no_grad()
    def _with_memory(self, states: Tensor, rows: np.ndarray) -> Tensor:
        return torch.cat([states, self.replay.summaries(rows), to_device(self.replay.remembered["state"][rows])], dim=1)

    @torch.no_grad()
    def _advanced(self, here: Tensor, moves: Tensor, after: Tensor) -> Tensor:
        """The situations once the states `after` have been seen."""
        encoder, (states, _, hidden) = self.replay.encoder, here.split([self.code.size, SUMMARY, self.hidden], dim=1)
        hidden = encoder(after, torch.cat([encoder.kept(hidden, states), moves, torch.ones(len(here), 1)], dim=1))
        return torch.cat([after, encoder.summary(hidden), hidden], dim=1)
