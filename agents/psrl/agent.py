"""The agent: draws a model from its posterior, solves it, and follows the solution."""

import math
from typing import Any, ClassVar

import numpy as np

from neural_voql.agents.base import BaseAgent, Decide, OpenEpisode, TrajectorySample
from neural_voql.agents.description import Parts
from neural_voql.agents.psrl.continuous import ContinuousWorld
from neural_voql.agents.psrl.finite import FiniteWorld
from neural_voql.agents.psrl.recurrent import RecurrentWorld
from neural_voql.agents.psrl.schedule import discount_for, refit_is_due
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.bonuses import NoBonus
from neural_voql.classes import cell_factory
from neural_voql.devices import HOST, to_numpy, working_on
from neural_voql.errors import UsageError
from neural_voql.networks import mlp
from neural_voql.recurrence.acting import NOTHING
from neural_voql.replay import ReplayBuffer
from neural_voql.replay.hindsight import Hindsight
from neural_voql.settings import keywords_of
from neural_voql.spaces import EncodedObservation, Env, Preprocessor, Task
from neural_voql.spaces.goals import has_goals
from neural_voql.spaces.limits import PLANNED_CHOICES, require_within
from neural_voql.state import State

_REPEAT = 0.7  # The chance that a random action of the warm-up is taken again.
_UPDATES, _STAGE = 15, 500  # A fit's gradient steps over the root of its rows, and the most in one refit.


class PSRLEpisode(OpenEpisode):
    """`predicted` is the draw's value of the first state, and `earned` the discounted return since.

    With a recurrent network, `carried` came from the last step, and `kept` is of the observation that is answered.
    """

    saved = (*OpenEpisode.saved, "predicted", "earned", "carried", "kept")

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__(preprocessor)
        self.predicted: float | None = None
        self.earned, self.carried, self.kept = 0.0, NOTHING, NOTHING


class PSRL(BaseAgent[PSRLEpisode]):
    """Posterior sampling: model-based, for tasks whose steps are expensive. The keywords are `PSRLSettings`' fields."""

    name: ClassVar[str] = "psrl"
    saved = (
        *BaseAgent.saved,
        "replay",
        "continuous",
        "finite",
        "is_finite",
        "fitted_at",
        "must_draw",
        "draws",
        "longest",
    )
    Episode = PSRLEpisode
    settings: PSRLSettings

    @keywords_of(PSRLSettings)
    def __init__(self, env: Env | Task, **settings: Any) -> None:
        """An untrained agent for the spaces and the time limit of `env`: a Gymnasium environment, or a vector."""
        self.settings = chosen = PSRLSettings.from_mapping(settings)
        self.remembers = bool(cell_factory(chosen.network))
        super().__init__(env, chosen, bins=0, recalls=True)  # An action may show in the observations only later.
        action_spec, mend = self.preprocessor.action_spec, "Each is an input of PSRL's model, so use VOQL."
        require_within(action_spec.width, PLANNED_CHOICES, "The action space", "choices in all", mend)
        discount, self.longest = chosen.discount or discount_for(self.task.time_limit, terminates=False), 0
        """The longest episode that was truncated. It stands in for a time limit that the task does not state."""
        with working_on(self.device):
            kind = RecurrentWorld if self.remembers else ContinuousWorld
            self.continuous = kind(self.preprocessor, chosen, discount, self.rng)
        self.replay = self.continuous.replay
        if "hindsight" not in self.idle_settings():
            self.continuous.hindsight = Hindsight(self.replay, self.task, chosen.hindsight)
        explores = not isinstance(self.continuous.posterior.bonus, NoBonus)
        self.finite = FiniteWorld(action_spec, self.replay, chosen.prize, discount, explores, self.rng.spawn(1)[0])
        self.is_finite, self.must_draw, self.fitted_at, self.draws = False, False, 0, 0
        self._returns: dict[str, float] = {}

    @property
    def discount(self) -> float:
        limit = self.task.time_limit or self.longest
        return self.settings.discount or discount_for(limit, self.continuous.terminations > 0)

    @property
    def world(self) -> ContinuousWorld | FiniteWorld:
        return self.finite if self.is_finite else self.continuous

    def attach(self, env: Env | Task) -> None:
        super().attach(env)
        if self.continuous.hindsight:
            self.continuous.hindsight.goals = self.task.goals

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        if not has_goals(self.task.observation_space):
            return idle | {"hindsight": "without an achieved and a desired goal"}
        return idle | ({"hindsight": "with a recurrent network"} if self.remembers else {})

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        return self.world.curves | self._returns | {"posterior/draws": self.draws}

    def module(self) -> PolicyModule:
        """What `policy()` does now, as a frozen torch module on the CPU, from a batch of observations to actions."""
        agent = self.on_host()
        with working_on(HOST):
            module = PolicyModule(agent.preprocessor, None, needs_mask=bool(self.mask_source))
            agent.world.fill(module)
        return module.eval()

    def replay_buffer(self) -> ReplayBuffer:
        return self.replay

    def _fit(self, updates: int | None) -> None:
        """Usual refits, each as after enough new steps to earn its share of the updates, and each with its draw."""
        replay, effort = self.replay, self.settings.effort
        self.continuous.note_given()
        total = updates or effort * _UPDATES * math.sqrt(len(replay.rows))
        steps = math.ceil(total / (2 * self.continuous.work(1)))
        stages = math.ceil(steps / min(_STAGE, len(replay.rows)))
        for _ in range(stages):
            self._refit(math.ceil(steps / stages))
            if self.is_finite:
                break
            self.continuous.earn(math.ceil(steps / stages))
            self.draw_from_store()

    def draw_from_store(self) -> None:
        """Draw and solve a model with no episode open, as if the agent stood at its first stored observation."""
        self._draw(EncodedObservation(to_numpy(self.replay.observations.stacks(self.replay.rows["here"][:1]))[0]))

    def _parts(self) -> Parts:
        spec = self.preprocessor.action_spec
        enumerable = len(spec.sizes) == 1 and not spec.continuous_dims
        pairs = len(self.replay.counts.pairs) * self.is_finite if enumerable else None
        maximiser = "actor" if spec.continuous_dims else "enumeration"
        return Parts(self._network(), mlp, self.settings.bonus, maximiser, pairs)

    def _inferable(self) -> dict[str, float]:
        return {"discount": self.discount} | ({"caution": self.continuous.near.caution} if self.given_steps else {})

    def _trajectory(self, most: int) -> TrajectorySample:
        numbers, slots, actions = self.replay.spaced(most)
        moves = np.array([self.preprocessor.action_spec.vector(action) for action in actions])
        steps = numbers + 1 - self.replay.given.up_to(numbers)
        widths = self.world.widths(numbers % self.replay.capacity)
        return TrajectorySample(steps, self.replay.points(slots).raw, moves, widths)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._share_discount()

    def _share_discount(self) -> None:
        self.finite.discount = self.continuous.solver.discount = self.continuous.shaping.discount = self.discount

    def require_lanes(self, count: int) -> None:
        if count > 1 and not self.settings.redraw:
            raise UsageError("Environments share one draw, so it changes within episodes. Set redraw, or use one.")

    def _choose(self, observations: dict[PSRLEpisode, EncodedObservation]) -> None:
        for episode, encoded in observations.items():
            episode.here = self.replay.slot(encoded)
        starting = [episode for episode in observations if not episode.action]
        if starting:
            self._refit_if_due(between_episodes=True)  # The last episode may have been abandoned.
        seen, kept = self.continuous.recalled([*observations.values()], [episode.carried for episode in observations])
        observations = dict(zip(observations, seen, strict=True))
        for episode, row in zip(observations, kept, strict=True):
            episode.kept = row
        if not self.fitted_at:
            for episode, encoded in observations.items():
                self._warm_up(episode, encoded)
            return
        if starting or self.must_draw:
            self._draw(next(iter(observations.values())))
        for episode in starting:
            episode.predicted = self.world.value(observations[episode], episode.here)
        actions = self.world.choose(list(observations.values()), [episode.here for episode in observations])
        for episode, action in zip(observations, actions, strict=True):
            episode.action = action

    def _warm_up(self, episode: PSRLEpisode, encoded: EncodedObservation) -> None:
        action_spec = self.preprocessor.action_spec
        if (
            not episode.action
            or self.rng.random() > _REPEAT
            or not action_spec.allows(episode.action, encoded.forbidden)
        ):
            episode.action = action_spec.random(self.rng, encoded.forbidden)

    def _learn(
        self, episode: PSRLEpisode, after: EncodedObservation, reward: float, terminated: bool, ended: bool
    ) -> None:
        slot, gap = self.replay.slot(after), episode.link(self.replay.added)
        episode.carried = self.continuous.carried_on(episode.kept, episode.action)
        self.replay.add(episode.here, episode.action, reward, slot, terminated, gap)
        if ended:
            (after,), _ = self.continuous.recalled([after], [episode.carried])
        if ended and not terminated:
            self.longest = max(self.longest, episode.length)
            self._share_discount()
        episode.earned += self.discount ** (episode.length - 1) * reward
        if ended and episode.predicted is not None:
            rest = 0 if terminated else self.discount**episode.length * self.world.value(after, slot)
            self._returns = {"return/predicted": episode.predicted - rest, "return/discounted": episode.earned}
        if self.settings.redraw and self.fitted_at and not ended:
            self.must_draw |= self.world.is_outdated(episode.here, episode.action)
        if ended or self.settings.redraw:
            self._refit_if_due(ended)
        if self.is_finite:
            self._best = None
        else:
            self.continuous.earn(1)
            if ended and self.fitted_at and not self.settings.redraw:
                self.continuous.draw(after)  # The next episode's, made now, or `policy()` would lag a whole episode.
                self._best = None

    def _greedy_policy(self) -> Decide:
        return self.world.mean_policy()

    def _refit_if_due(self, between_episodes: bool) -> None:
        replay, since = self.replay, self.replay.added - self.fitted_at
        outgrown = self.is_finite and not replay.counts.open
        due = refit_is_due(replay.own, since, between_episodes) or not self.fitted_at or outgrown
        if due and (replay.added >= self.settings.warmup or self.fitted_at):
            self._refit(max(since, 1))

    def _refit(self, newest: int) -> None:
        replay = self.replay
        tabulable = len(self.preprocessor.action_spec.sizes) == 1 and replay.counts.open and not self.remembers
        self.is_finite = tabulable and (self.preprocessor.countable or replay.repeats)
        self.world.refit(newest)
        self._share_discount()
        self.fitted_at, self.must_draw, self._best = replay.added, True, None

    def _draw(self, encoded: EncodedObservation) -> None:
        self.world.draw(encoded)
        self.must_draw, self.draws, self._best = False, self.draws + 1, None
