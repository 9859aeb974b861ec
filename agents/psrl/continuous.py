"""Posterior sampling where states do not repeat: a neural posterior, solved by a critic and a maximiser."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.base import Decide
from neural_voql.agents.psrl.equations import guidance, typical_reward
from neural_voql.agents.psrl.masks import MaskModel
from neural_voql.agents.psrl.policy import DRAWN, MODELS, NetworkPolicy, add_networks
from neural_voql.agents.psrl.posterior import UPDATES, Posterior
from neural_voql.agents.psrl.rows import Rows
from neural_voql.agents.psrl.schedule import pace
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.psrl.shaping import Shaping
from neural_voql.agents.psrl.states import StateCode
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.devices import to_device, to_numpy
from neural_voql.planning import ActorCritic, Steps, as_moves
from neural_voql.replay import ReplayBuffer, Transitions
from neural_voql.spaces import EncodedObservation, Preprocessor, forbidden_at
from neural_voql.state import Stateful

_UPDATES_PER_STEP, _ROUNDS_PER_STEP = 2.0, 0.2
_FITS_AT_FIRST_TERMINATION, _FITS_AT_MORE_TERMINATIONS, _MORE_TERMINATIONS = 20, 8, 1.5
_ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**17, 2048, 8192
_SHAPING_SHARE = 0.4
_FAINT = 0.05  # Of a typical reward: differences that guide nothing.
_SIDE_SHARE = 0.25  # Fits of the masks, and of the features of a wide observation, for each of the model.
_UNIT_QUANTILE = 0.8  # A high one stays put when the agent learns to avoid a cost.
_GROWTH = 1.05  # Observations are standardised again whenever the data has grown by this factor.
_PRESENT_SHARE, _OPENING_SHARE = 16, 8  # One imagined path in so many starts where the agent is, or an episode did.


class ContinuousWorld(Stateful):
    saved = ("code", "posterior", "shaping", "masks", "solver", "real", "rounds", "scaled_at", "terminations", "rng")

    def __init__(
        self,
        preprocessor: Preprocessor,
        replay: ReplayBuffer,
        settings: PSRLSettings,
        discount: float,
        rng: np.random.Generator,
    ) -> None:
        self.preprocessor, self.replay, self.effort = preprocessor, replay, settings.effort
        self.rng, solver_rng, mask_rng = rng.spawn(3)
        self.action_spec, self.curves = preprocessor.action_spec, dict[str, float]()
        self.code = StateCode(preprocessor.obs_spec, self.action_spec, self.rng)
        size, width = self.code.size, self.action_spec.width
        self.posterior = Posterior(preprocessor.obs_spec, self.code, width, settings, self.rng)
        self.shaping = Shaping(size, width, discount, self.rng.spawn(1)[0])
        self.masks = MaskModel(size, self.action_spec, mask_rng)
        self.solver = ActorCritic(size, self.action_spec, len(MODELS), discount, solver_rng)
        self.real = torch.zeros(0)
        """The `Steps` of the last refit, side by side."""
        self.rounds, self.scaled_at, self.terminations = 0.0, 0, 0

    def work(self, steps: float) -> float:
        """The computation that so many more steps earn."""
        return self.effort * pace(self.replay.added, self.code.size + self.action_spec.width) * steps

    def earn(self, steps: int) -> None:
        """Save up rounds of solving, for the next draw."""
        self.rounds += _ROUNDS_PER_STEP * self.work(steps)

    def refit(self, newest: int) -> None:
        replay = self.replay
        newest = min(newest, self._most_rows() // 4)
        fits = max(round(_UPDATES_PER_STEP * self.work(newest) / UPDATES), 2)
        if self.scaled_at:
            self._score(self._rows(replay.transitions(self.rng, 4 * newest, newest)), newest)
        if replay.added >= _GROWTH * self.scaled_at:
            replay.restandardise()
            self.code.fit(replay, newest, math.ceil(_SIDE_SHARE * fits))
            self.scaled_at = replay.added
        batch = self.replay.transitions(self.rng, self._most_rows(), newest)
        rows = self._rows(batch)
        terminations = round(float(rows.stands_for[rows.terminated].sum()))
        # A few rows have to draw a sharp border, which takes many steps.
        if terminations > _MORE_TERMINATIONS * self.terminations:
            needed = _FITS_AT_MORE_TERMINATIONS if self.terminations else _FITS_AT_FIRST_TERMINATION
            fits, self.terminations = max(fits, math.ceil(self.effort * needed)), terminations
        unit = typical_reward(rows.rewards, _UNIT_QUANTILE)
        if not self.posterior.exact:
            self.shaping.fit(rows, math.ceil(_SHAPING_SHARE * fits), unit)
        rows = replace(rows, rewards=self.shaping.rewards(rows))
        self.posterior.refit(rows, newest, fits, unit, self._bounds())
        self._keep(rows, batch, math.ceil(_SIDE_SHARE * fits))

    def rebuild(self, mask_fits: int) -> None:
        """Derive from the model's weights and the stored steps all else that a draw needs."""
        batch = self.replay.transitions(self.rng, self._most_rows(), 1)
        rows = self._rows(batch)
        rows = replace(rows, rewards=self.shaping.rewards(rows))
        self.posterior.measure_spread(rows)
        self._keep(rows, batch, mask_fits)

    def draw(self, encoded: EncodedObservation) -> None:
        """Draw a model. Spend the rounds that have been earned on solving it, and the mean model beside it."""
        rounds, self.rounds = divmod(self.rounds, 1)
        if not rounds:
            return
        size, posterior = self.code.size, self.posterior
        states, actions, rewards, after, continues = self.real.tensor_split([size, -size - 2, -size - 1, -1], dim=1)
        real = Steps(states, actions, rewards[:, 0], after, continues[:, 0])
        present = self._states([encoded]).expand(len(states) // _PRESENT_SHARE + 1, -1)
        starts = torch.cat([states, present, self._openings(len(states) // _OPENING_SHARE + 1)])
        models = posterior.mean_model(self.rng), posterior.model(posterior.draw(self.rng))
        self.solver.solve(models, starts, int(rounds), real, self.masks, 1e-4 * posterior.facts.unit)

    def choose(self, observations: list[EncodedObservation], slots: list[int]) -> list[list[float]]:
        candidates, values = self.solver.scored(self._states(observations), forbidden_at(observations), explores=True)
        return [candidates.best(row, own, self.rng) for row, own in enumerate(to_numpy(values[:, :, DRAWN]))]

    def value(self, encoded: EncodedObservation, slot: int) -> float:
        state = self._states([encoded])
        values = self.solver.scored(state, forbidden_at([encoded]), explores=False)[1][:, :, DRAWN]
        return float(self.action_spec.peak(values).max() - self.shaping.potential(state))

    def widths(self, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
        states, moves = self.code(self.replay.points(slots)), as_moves(self.action_spec, to_device(actions))
        return to_numpy(self.posterior.widths(torch.cat([states, moves], dim=1)))

    def is_outdated(self, slot: int, action: list[float]) -> bool:
        """The schedule alone decides when to draw again."""
        return False

    def mean_policy(self) -> Decide:
        return NetworkPolicy(self.solver, self.code, self.replay.scaler)

    def fill(self, module: PolicyModule) -> None:
        """Make a blank `module` do what the `mean_policy` does."""
        add_networks(module, self.solver, self.code, self.replay.scaler)

    def _states(self, observations: list[EncodedObservation]) -> Tensor:
        return self.code(self.replay.seen(observations))

    def _openings(self, count: int) -> Tensor:
        """A sample of the first stored states of episodes."""
        replay = self.replay
        slots = replay.rows["here"][~replay.follows(np.arange(len(replay.rows)))]
        return self.code(replay.points(self.rng.choice(slots, count)))

    def _most_rows(self) -> int:
        return min(max(_ROW_VALUES // self.posterior.targets, _FEWEST_ROWS), _MOST_ROWS)

    def _keep(self, rows: Rows, batch: Transitions, mask_fits: int) -> None:
        """Keep the `rows` of a `batch` for the solver, and learn the masks."""
        replay = self.replay
        self.real = torch.column_stack([rows.states, batch.actions, rows.rewards, rows.after, batch.continues])
        if len(replay.observations.masks):
            slots = self.rng.choice(replay.rows["here"], _FEWEST_ROWS)
            forbidden = replay.observations.forbidden(slots)
            assert forbidden is not None
            self.masks.fit(self.code(replay.points(slots)), forbidden, mask_fits)

    def _bounds(self) -> Tensor:
        if self.code.projects:
            return to_device([[-torch.inf], [torch.inf]]).repeat(1, self.code.size)
        return self.replay.scaler(self.preprocessor.encode.bounds().clip(-1e30, 1e30))

    def _rows(self, batch: Transitions) -> Rows:
        moves, after = as_moves(self.action_spec, batch.actions), self.code(batch.after)
        return Rows(self.code(batch.here), moves, batch.rewards, after, ~batch.continues, batch.stands_for)

    def _score(self, rows: Rows, newest: int) -> None:
        """Measure the model on the `newest` of these rows, before it is fitted to them."""
        new, posterior = rows.newest(newest), self.posterior
        predicted, reached, _ = posterior.model()(new.states, new.moves, None)
        widths, rewards = posterior.widths(new.inputs), self.shaping.rewards(new)
        if not (posterior.exact or new.terminated.all()):
            others, goes_on = rows.states[to_device(self.rng.integers(len(rows.states), size=len(rewards)))], ~new.terminated
            own, swapped = (posterior.model().usual_reward(states, new.moves) for states in (new.states, others))
            variance = float(rows.rewards[~rows.terminated].var(correction=0))
            variance += (_FAINT * posterior.facts.unit) ** 2
            posterior.note_guidance(guidance((own - rewards)[goes_on], (swapped - new.rewards)[goes_on], variance))
        if not (self.shaping.active or self.posterior.exact):
            self.shaping.compare(new, predicted, self.posterior.facts.unit)
        self.curves = {
            "model/state_error": float(((reached - new.after) * ~new.terminated[:, None]).square().mean().sqrt()),
            "model/reward_error": float((predicted - rewards).square().mean().sqrt()),
            "model/noise": self.posterior.facts.noise,
            "posterior/guidance": posterior.guidance,
            "posterior/width": float(widths.mean()),
        }
