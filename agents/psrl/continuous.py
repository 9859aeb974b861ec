"""Posterior sampling where states do not repeat: a neural posterior, solved by a critic and a maximiser."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.psrl.equations import guidance, typical_reward
from neural_voql.agents.psrl.masks import MaskModel
from neural_voql.agents.psrl.policy import DRAWN, MODELS, NetworkPolicy
from neural_voql.agents.psrl.posterior import UPDATES, Posterior
from neural_voql.agents.psrl.rows import Rows
from neural_voql.agents.psrl.schedule import pace
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.psrl.shaping import Shaping
from neural_voql.agents.psrl.states import StateCode
from neural_voql.agents.voql.behaviour import Behaviour
from neural_voql.agents.voql.caution import WithinSupport, unsupported
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.devices import to_device, to_numpy
from neural_voql.networks import mlp
from neural_voql.planning import ActorCritic, Model, Steps
from neural_voql.recurrence import HistoryEncoder
from neural_voql.regression import Training
from neural_voql.replay import ReplayBuffer, Transitions
from neural_voql.replay.hindsight import Hindsight
from neural_voql.spaces import EncodedObservation, ObservationSpec, Points, Preprocessor, forbidden_at
from neural_voql.state import Stateful

_UPDATES_PER_STEP, _ROUNDS_PER_STEP = 2.0, 0.2
_FITS_AT_FIRST_TERMINATION, _FITS_AT_MORE_TERMINATIONS, _MORE_TERMINATIONS = 20, 8, 1.5
_ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**17, 2048, 8192
_SHAPING_SHARE = 0.4
_SIDE_SHARE = 0.25  # Fits of the masks, the behaviour and the features of a wide observation, for each of the model.
_BEHAVIOUR = Training(4e-3, 0.01, rotates=True)
_UNIT_QUANTILE = 0.8  # A high one stays put when the agent learns to avoid a cost.
_FAINT = 0.05  # Of a typical reward: differences that guide nothing.
_GROWTH = 1.05  # Observations are standardised again whenever the data has grown by this factor.
_PRESENT_SHARE, _OPENING_SHARE = 16, 8  # One imagined path in so many starts where the agent is, or an episode did.


class ContinuousWorld(Stateful):
    """The solver moves among *situations*. Here each is a state; a subclass adds what is remembered.

    The networks read a situation's state and its `summary` values, and not the `hidden` ones that follow.
    """

    saved: ClassVar[tuple[str, ...]] = (
        *("code", "posterior", "shaping", "masks", "solver", "hindsight"),
        *("real", "rounds", "scaled_at", "terminations", "rng"),
    )
    summary = hidden = 0

    def __init__(
        self, preprocessor: Preprocessor, settings: PSRLSettings, discount: float, rng: np.random.Generator
    ) -> None:
        self.preprocessor, self.settings = preprocessor, settings
        self.rng, solver_rng, mask_rng, behaviour_rng = rng.spawn(4)
        self.action_spec, self.curves = preprocessor.action_spec, dict[str, float]()
        self.code = StateCode(preprocessor.obs_spec, self.action_spec, self.rng)
        self.replay = self._make_replay()
        self.size, width = self.code.size + self.summary, self.summary + self.action_spec.width
        self.posterior = Posterior(preprocessor.obs_spec, self.code, width, settings, self.rng)
        self.shaping = Shaping(self.code.size, width, discount, self.rng.spawn(1)[0])
        self.masks = MaskModel(self.size, self.action_spec, mask_rng)
        self.solver = ActorCritic(self.size, self.action_spec, len(MODELS), discount, solver_rng, self.hidden)
        behaviour = Behaviour(mlp, ObservationSpec(self.size), self.action_spec, _BEHAVIOUR, behaviour_rng)
        self.solver.maximiser = self.near = WithinSupport(
            self.solver.maximiser, behaviour, self.replay, settings.caution
        )
        self.hindsight: Hindsight | None = None
        self.real = torch.zeros(0)
        """The `Steps` of the last refit, side by side."""
        self.rounds, self.scaled_at, self.terminations = 0.0, 0, 0

    def work(self, steps: float) -> float:
        """The computation that so many more steps earn."""
        return self.settings.effort * pace(self.replay.added, self.code.size + self.action_spec.width) * steps

    def earn(self, steps: int) -> None:
        """Save up rounds of solving, for the next draw."""
        self.rounds += _ROUNDS_PER_STEP * self.work(steps)

    def recalled(
        self, observations: list[EncodedObservation], carried: list[np.ndarray]
    ) -> tuple[list[EncodedObservation], list[np.ndarray]]:
        """The observations with what is remembered at each, and what their episodes keep until the action is taken."""
        return observations, carried

    def carried_on(self, kept: np.ndarray, action: list[float]) -> np.ndarray:
        """What an episode carries to its next observation. This comes just before the transition is stored."""
        return kept

    def note_given(self) -> None:
        """Steps have been stored that the agent did not take."""

    def refit(self, newest: int) -> None:
        replay = self.replay
        newest = min(newest, self._most_rows() // 4)
        fits = max(round(_UPDATES_PER_STEP * self.work(newest) / UPDATES), 2)
        if self.scaled_at:
            self._score(self._sample(4 * newest, newest)[0], newest)
        if replay.added >= _GROWTH * self.scaled_at:
            self._learn_states(newest, math.ceil(_SIDE_SHARE * fits))
            self.scaled_at = replay.added
        rows, steps = self._sample(self._most_rows(), newest)
        terminations = round(float(rows.stands_for[rows.terminated].sum()))
        # A few rows have to draw a sharp border, which takes many steps.
        if terminations > _MORE_TERMINATIONS * self.terminations:
            needed = _FITS_AT_MORE_TERMINATIONS if self.terminations else _FITS_AT_FIRST_TERMINATION
            fits, self.terminations = max(fits, math.ceil(self.settings.effort * needed)), terminations
        unit = typical_reward(rows.rewards, _UNIT_QUANTILE)
        if not self.posterior.exact:
            self.shaping.fit(rows, math.ceil(_SHAPING_SHARE * fits), unit)
        rows = replace(rows, rewards=self.shaping.rewards(rows))
        self.posterior.refit(rows, newest, fits, unit, self._bounds())
        self._keep(steps._replace(rewards=rows.rewards), math.ceil(_SIDE_SHARE * fits))

    def rebuild(self, fits: int, mask_fits: int) -> None:
        """Derive all that a draw needs from the stored steps and the model's weights, after any `fits` of these."""
        rows, steps = self._sample(self._most_rows(), 1)
        rows = replace(rows, rewards=self.shaping.rewards(rows))
        if fits:
            self.posterior.refit(rows, len(rows.states), fits, self.posterior.facts.unit, self._bounds())
        else:
            self.posterior.measure_spread(rows)
        self._keep(steps._replace(rewards=rows.rewards), mask_fits)

    def draw(self, encoded: EncodedObservation) -> None:
        """Draw a model. Spend the rounds that have been earned on solving it, and the mean model beside it."""
        rounds, self.rounds = divmod(self.rounds, 1)
        if not rounds:
            return
        size, posterior = self.size + self.hidden, self.posterior
        here, actions, rewards, after, continues = self.real.tensor_split([size, -size - 2, -size - 1, -1], dim=1)
        real = Steps(here, actions, rewards[:, 0], after, continues[:, 0])
        present = self._seen([encoded]).expand(len(here) // _PRESENT_SHARE + 1, -1)
        starts = torch.cat([here, present, self._openings(len(here) // _OPENING_SHARE + 1)])
        models = posterior.mean_model(self.rng), posterior.model(posterior.draw(self.rng))
        forbids, resolution = lambda x: self._forbidden(x, self.masks(x)), 1e-4 * posterior.facts.unit
        self.solver.solve([*map(self._for_solver, models)], starts, int(rounds), real, forbids, resolution)

    def choose(self, observations: list[EncodedObservation], slots: list[int]) -> list[list[float]]:
        x = self._seen(observations)[:, : self.size]
        candidates, values = self.solver.scored(x, self._forbidden(x, forbidden_at(observations)), explores=True)
        return [candidates.best(row, own, self.rng) for row, own in enumerate(to_numpy(values[:, :, DRAWN]))]

    def value(self, encoded: EncodedObservation, slot: int) -> float:
        x = self._seen([encoded])[:, : self.size]
        values = self.solver.scored(x, self._forbidden(x, forbidden_at([encoded])), explores=False)[1][:, :, DRAWN]
        return float(self.action_spec.peak(values).max() - self.shaping.potential(x[:, : self.code.size]))

    def widths(self, rows: np.ndarray) -> np.ndarray:
        moves = self.action_spec.vectors(to_device(self.replay.rows["action"][rows]))
        return to_numpy(self.posterior.widths(torch.cat([self._stored(rows)[:, : self.size], moves], dim=1)))

    def is_outdated(self, slot: int, action: list[float]) -> bool:
        """The schedule alone decides when to draw again."""
        return False

    def mean_policy(self) -> NetworkPolicy:
        return NetworkPolicy(self.solver.critic, self.near, self.code, self.replay.scaler, self._history())

    def fill(self, module: PolicyModule) -> None:
        """Make a blank `module` do what the `mean_policy` does."""
        self.mean_policy().fill(module)

    def _make_replay(self) -> ReplayBuffer:
        return ReplayBuffer(self.preprocessor.obs_spec, self.action_spec, self.settings.capacity, self.settings.storage)

    def _history(self) -> HistoryEncoder | None:
        """A frozen copy of the recurrent network."""
        return None

    def _learn_states(self, newest: int, fits: int) -> None:
        self.replay.restandardise()
        self.code.fit(self.replay, newest, fits)

    def _seen(self, observations: list[EncodedObservation]) -> Tensor:
        """Their situations."""
        return self.code(self.replay.seen(observations))

    def _stored(self, rows: np.ndarray) -> Tensor:
        """The situations in which these transitions began."""
        return self.code(self.replay.points(self.replay.rows["here"][rows]))

    def _ends(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """The situations before and after each transition."""
        return self.code(batch.here), self.code(batch.after)

    def _for_solver(self, model: Model) -> Model:
        """A model of situations, from one of states."""
        return model

    def _forbidden(self, x: Tensor, masked: np.ndarray | None) -> np.ndarray | None:
        return unsupported(self.near.support(), Points.standard(x), masked) if self.near.caution else masked

    def _openings(self, count: int) -> Tensor:
        """A sample of the first stored situations of episodes."""
        rows = np.arange(len(self.replay.rows))
        return self._stored(self.rng.choice(rows[~self.replay.follows(rows)], count))

    def _most_rows(self) -> int:
        return min(max(_ROW_VALUES // self.posterior.targets, _FEWEST_ROWS), _MOST_ROWS)

    def _sample(self, most: int, newest: int) -> tuple[Rows, Steps]:
        """The same transitions, for the posterior and for the solver. The first reads a summary as it does a move."""
        batch, size = self.replay.transitions(self.rng, most, newest), self.code.size
        if self.hindsight:
            batch = self.hindsight.relabelled_singly(batch, self.rng)
        here, after = self._ends(batch)
        moves = torch.cat([here[:, size : self.size], self.action_spec.vectors(batch.actions)], dim=1)
        rows = Rows(here[:, :size], moves, batch.rewards, after[:, :size], ~batch.continues, batch.stands_for)
        return rows, Steps(here, batch.actions, batch.rewards, after, batch.continues)

    def _keep(self, steps: Steps, fits: int) -> None:
        """Keep these `steps` for the solver, and learn the masks and, while cautious, the behaviour in the data."""
        replay, self.real = self.replay, torch.column_stack(steps)
        if len(replay.observations.masks):
            rows = self.rng.integers(len(replay.rows), size=_FEWEST_ROWS)
            forbidden = replay.observations.forbidden(replay.rows["here"][rows])
            assert forbidden is not None
            self.masks.fit(self._stored(rows)[:, : self.size], forbidden, fits)
        for _ in range(fits if self.near.caution else 0):
            self.near.behaviour.fit(steps.states[:, : self.size], steps.actions, UPDATES, len(replay.rows))

    def _bounds(self) -> Tensor:
        if self.code.projects:
            return to_device([[-torch.inf], [torch.inf]]).repeat(1, self.code.size)
        return self.replay.scaler(self.preprocessor.encode.bounds().clip(-1e30, 1e30))

    def _score(self, rows: Rows, newest: int) -> None:
        """Measure the model on the `newest` of these rows, before it is fitted to them."""
        new, posterior, model = rows.newest(newest), self.posterior, self.posterior.model()
        predicted, reached, _ = model(new.states, new.moves, None)
        widths, rewards, goes_on = posterior.widths(new.inputs), self.shaping.rewards(new), ~new.terminated
        if goes_on.any() and not posterior.exact:
            others = rows.inputs[to_device(self.rng.integers(len(rows.states), size=len(rewards))), : self.size]
            own, swapped = map(model.usual_reward, (new.inputs, torch.cat([others, new.inputs[:, self.size :]], 1)))
            variance = float(rows.rewards[~rows.terminated].var(correction=0)) + (_FAINT * posterior.facts.unit) ** 2
            posterior.note_guidance(guidance((own - rewards)[goes_on], (swapped - new.rewards)[goes_on], variance))
        if not (self.shaping.active or posterior.exact):
            self.shaping.compare(new, predicted, posterior.facts.unit)
        self.curves = {
            "model/state_error": float(((reached - new.after) * goes_on[:, None]).square().mean().sqrt()),
            "model/reward_error": float((predicted - rewards).square().mean().sqrt()),
            "model/noise": posterior.facts.noise,
            "posterior/guidance": posterior.guidance,
            "posterior/width": float(widths.mean()),
        }
