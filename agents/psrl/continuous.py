"""Posterior sampling where states do not repeat: a neural posterior, solved by fitted value iteration."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.base import Decide
from neural_voql.agents.psrl.equations import typical_reward
from neural_voql.agents.psrl.posterior import UPDATES, Posterior
from neural_voql.agents.psrl.rows import Rows
from neural_voql.agents.psrl.schedule import pace
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.psrl.shaping import Shaping
from neural_voql.agents.psrl.states import StateCode
from neural_voql.devices import to_device, to_numpy
from neural_voql.planning import FittedValues, Moves
from neural_voql.planning.greedy import Greedy
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import EncodedObservation, Points, Preprocessor, forbidden_at
from neural_voql.state import State, Stateful

_UPDATES_PER_STEP, _ROUNDS_PER_STEP = 2.0, 0.15
_FITS_AT_FIRST_TERMINATION, _FITS_AT_MORE_TERMINATIONS, _MORE_TERMINATIONS = 20, 8, 1.5
_ROUNDS_PER_VALUE, _FEWEST_ROUNDS, _MOST_ROUNDS = 12, 40, 160  # To turn a draw's values into the mean model's.
_ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**17, 2048, 8192
_SHAPING_SHARE = 0.4
_UNIT_QUANTILE = 0.8  # A high one stays put when the agent learns to avoid a cost.
_GROWTH = 1.05  # Observations are standardised again whenever the data has grown by this factor.
_PRESENT_SHARE = 16  # One imagined path in this many starts where the agent is.


class ContinuousWorld(Stateful):
    saved = ("code", "posterior", "shaping", "solver", "errors", "starts", "rounds", "scaled_at", "terminations", "rng")

    def __init__(
        self,
        preprocessor: Preprocessor,
        replay: ReplayBuffer,
        settings: PSRLSettings,
        discount: float,
        rng: np.random.Generator,
    ) -> None:
        self.preprocessor, self.replay, self.effort = preprocessor, replay, settings.effort
        self.rng, solver_rng = rng.spawn(2)
        self.code, self.moves = StateCode(preprocessor.obs_spec, self.rng), Moves(preprocessor.action_spec)
        self.posterior = Posterior(preprocessor.obs_spec, self.code, self.moves.width, settings, self.rng)
        self.shaping = Shaping(self.code.size, self.moves.width, discount, self.rng.spawn(1)[0])
        self.solver = FittedValues(self.code.size, self.moves, discount, solver_rng)
        self.errors, self.starts = self.posterior.draw(self.rng), torch.zeros(1, self.code.size)
        self.rounds, self.scaled_at, self.terminations = 0.0, 0, 0
        self.curves: dict[str, float] = {}
        self._greedy: Greedy | None = None

    def refit(self, newest: int) -> None:
        replay = self.replay
        most = min(max(_ROW_VALUES // self.posterior.targets, _FEWEST_ROWS), _MOST_ROWS)
        newest = min(newest, most // 4)
        if self.scaled_at:
            self._score(self._rows(self.rng, 4 * newest, newest).newest(newest))
        if replay.added >= _GROWTH * self.scaled_at:
            replay.restandardise()
            self.code.fit(replay.points(np.arange(len(replay.observations))))
            self.scaled_at = replay.added
        rows = self._rows(self.rng, most, newest)
        work = self.effort * pace(replay.added) * newest
        fits = max(round(_UPDATES_PER_STEP * work / UPDATES), 2)
        terminations = round(float(rows.stands_for[rows.terminated].sum()))
        # A few rows have to draw a sharp border, which takes many steps.
        if terminations > _MORE_TERMINATIONS * self.terminations:
            needed = _FITS_AT_MORE_TERMINATIONS if self.terminations else _FITS_AT_FIRST_TERMINATION
            fits, self.terminations = max(fits, math.ceil(self.effort * needed)), terminations
        unit = typical_reward(rows.rewards, _UNIT_QUANTILE)
        if not self.posterior.exact:
            self.shaping.fit(rows, math.ceil(_SHAPING_SHARE * fits), unit)
        self.posterior.refit(replace(rows, rewards=self.shaping.rewards(rows)), newest, fits, unit, self._bounds())
        self.starts, self.rounds = rows.states, self.rounds + _ROUNDS_PER_STEP * work

    def draw(self, encoded: EncodedObservation) -> None:
        """Draw a model, and spend on solving it the rounds that the data since the last draw has earned."""
        self.errors, self._greedy = self.posterior.draw(self.rng), None
        rounds, self.rounds = divmod(self.rounds, 1)
        if rounds:
            present = self._state(encoded).expand(len(self.starts) // _PRESENT_SHARE + 1, -1)
            model, starts = self.posterior.model(self.errors), torch.cat([self.starts, present])
            self.solver.solve(model, starts, int(rounds), self._resolution())

    def choose(self, observations: list[EncodedObservation], slots: list[int]) -> list[list[float]]:
        return _decide(self._policy(), self.code(self.replay.seen(observations)), observations)

    def value(self, encoded: EncodedObservation, slot: int) -> float:
        state = self._state(encoded)
        return float(self._policy().value(state) - self.shaping.potential(state))

    def widths(self, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
        states, moves = self.code(self.replay.points(slots)), self.moves.encode(to_device(actions))
        return to_numpy(self.posterior.widths(torch.cat([states, moves], dim=1)))

    def is_outdated(self, slot: int, action: list[float]) -> bool:
        """The schedule alone decides when to draw again."""
        return False

    def mean_policy(self) -> Decide:
        """Solve the mean model, in a copy of the solver that starts from the last draw's values."""
        solver = FittedValues(self.code.size, self.moves, self.solver.discount, np.random.default_rng(0))
        solver.load_state_dict(self.solver.state_dict())
        model = self.posterior.mean_model(solver.rng)
        rounds = self.effort * min(max(_ROUNDS_PER_VALUE * self.code.size, _FEWEST_ROUNDS), _MOST_ROUNDS)
        solver.solve(model, self.starts, math.ceil(rounds) if self.scaled_at else 0, self._resolution())
        greedy, code, obs_spec = solver.policy(model), self.code.frozen(), self.preprocessor.obs_spec
        scaler = copy.copy(self.replay.scaler)
        return lambda encoded, _: _decide(
            greedy, code(Points.of(obs_spec.merged(encoded.frames[None]), scaler)), [encoded]
        )[0]

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._greedy = None

    def _policy(self) -> Greedy:
        self._greedy = self._greedy or self.solver.policy(self.posterior.model(self.errors))
        return self._greedy

    def _state(self, encoded: EncodedObservation) -> Tensor:
        return self.code(self.replay.seen([encoded]))

    def _resolution(self) -> float:
        return 1e-4 * self.posterior.facts.unit

    def _bounds(self) -> Tensor:
        if self.code.projects:
            return to_device([[-torch.inf], [torch.inf]]).repeat(1, self.code.size)
        return self.replay.scaler(self.preprocessor.encode.bounds().clip(-1e30, 1e30))

    def _rows(self, rng: np.random.Generator, most: int, newest: int) -> Rows:
        batch = self.replay.transitions(rng, most, newest)
        moves, after = self.moves.encode(batch.actions), self.code(batch.after)
        return Rows(self.code(batch.here), moves, batch.rewards, after, ~batch.continues, batch.stands_for)

    def _score(self, new: Rows) -> None:
        """Measure the model on new rows, before it is fitted to them."""
        predicted, reached, _ = self.posterior.model(torch.zeros_like(self.errors))(new.states, new.moves, None)
        widths, rewards = self.posterior.widths(new.inputs), self.shaping.rewards(new)
        if not (self.shaping.active or self.posterior.exact):
            self.shaping.compare(new, predicted, self.posterior.facts.unit)
        self.curves = {
            "model/state_error": float(((reached - new.after) * ~new.terminated[:, None]).square().mean().sqrt()),
            "model/reward_error": float((predicted - rewards).square().mean().sqrt()),
            "model/noise": self.posterior.facts.noise,
            "posterior/width": float(widths.mean()),
        }


def _decide(greedy: Greedy, states: Tensor, observations: list[EncodedObservation]) -> list[list[float]]:
    forbidden = forbidden_at(observations)
    return greedy.moves.decode(greedy(states, None if forbidden is None else to_device(forbidden)))
