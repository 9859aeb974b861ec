"""The agent: draws a model from its posterior, solves it, and follows the solution."""

from typing import Any, ClassVar

import numpy as np

from neural_voql.agents.base import BaseAgent, Decide, OpenEpisode, Trail
from neural_voql.agents.psrl.continuous import ContinuousWorld
from neural_voql.agents.psrl.finite import FiniteWorld
from neural_voql.agents.psrl.schedule import discount_for, refit_is_due
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.bonuses import NoBonus
from neural_voql.devices import working_on
from neural_voql.errors import UsageError
from neural_voql.experience import Experience
from neural_voql.spaces import Env, Senses, Sight, Task
from neural_voql.spaces.limits import PLANNED_CHOICES, require_within

_REPEAT = 0.7  # The chance that a random action of the warm-up is taken again.


class PSRLEpisode(OpenEpisode):
    """`predicted` is the draw's value of the first state, and `earned` the discounted return since."""

    saved = (*OpenEpisode.saved, "predicted", "earned")

    def __init__(self, senses: Senses) -> None:
        super().__init__(senses)
        self.predicted: float | None = None
        self.earned = 0.0


class PSRL(BaseAgent[PSRLEpisode]):
    """Posterior sampling: model-based, for tasks whose steps are expensive. The keywords are `PSRLSettings`' fields."""

    name: ClassVar[str] = "psrl"
    saved = (*BaseAgent.saved, "experience", "continuous", "finite", "is_finite", "fitted_at", "must_draw", "draws")
    Episode = PSRLEpisode
    settings: PSRLSettings

    def __init__(self, env: Env | Task, **settings: Any) -> None:
        self.settings = chosen = PSRLSettings.from_mapping(settings)
        super().__init__(env, chosen, bins=0, recalls=True)  # An action may show in the observations only later.
        choices, mend = self.senses.choices, "PSRL tries each one at every step, so use VOQL."
        require_within(choices.columns + choices.dials, PLANNED_CHOICES, "The action space", "choices in all", mend)
        self.discount = chosen.discount or discount_for(self.task.time_limit)
        self.experience = Experience(self.senses.form, choices, chosen.capacity, chosen.storage)
        with working_on(self.device):
            self.continuous = ContinuousWorld(self.senses, self.experience, chosen, self.discount, self.rng)
        explores = not isinstance(self.continuous.posterior.bonus, NoBonus)
        self.finite = FiniteWorld(choices, self.experience, chosen.prize, self.discount, explores, self.rng.spawn(1)[0])
        self.is_finite, self.must_draw, self.fitted_at, self.draws = False, False, 0, 0
        self._returns: dict[str, float] = {}

    @property
    def world(self) -> ContinuousWorld | FiniteWorld:
        return self.finite if self.is_finite else self.continuous

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        return self.world.curves | self._returns | {"posterior/draws": self.draws}

    def _trail(self, most: int) -> Trail:
        numbers, slots, actions = self.experience.spaced(most)
        moves = np.array([self.senses.choices.vector(action) for action in actions])
        return Trail(numbers + 1, self.experience.points(slots).raw, moves, self.world.widths(slots, actions))

    def require_lanes(self, count: int) -> None:
        if count > 1 and not self.settings.redraw:
            raise UsageError("Environments share one draw, so it changes within episodes. Set redraw, or use one.")

    def _choose(self, sights: dict[PSRLEpisode, Sight]) -> None:
        for episode, sight in sights.items():
            episode.here = self.experience.slot(sight)
        starting = [episode for episode in sights if not episode.action]
        if starting:
            self._refit_if_due(between_episodes=True)  # The last episode may have been abandoned.
        if not self.fitted_at:
            for episode, sight in sights.items():
                self._warm_up(episode, sight)
            return
        if starting or self.must_draw:
            self._draw(next(iter(sights.values())))
        for episode in starting:
            episode.predicted = self.world.value(sights[episode], episode.here)
        actions = self.world.choose(list(sights.values()), [episode.here for episode in sights])
        for episode, action in zip(sights, actions, strict=True):
            episode.action = action

    def _warm_up(self, episode: PSRLEpisode, sight: Sight) -> None:
        choices = self.senses.choices
        if not episode.action or self.rng.random() > _REPEAT or not choices.allows(episode.action, sight.forbidden):
            episode.action = choices.random(self.rng, sight.forbidden)

    def _learn(self, episode: PSRLEpisode, after: Sight, reward: float, terminated: bool, ended: bool) -> None:
        slot, gap = self.experience.slot(after), episode.link(self.experience.added)
        self.experience.add(episode.here, episode.action, reward, slot, terminated, gap)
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

    def _best_guess(self) -> Decide:
        return self.world.best_guess()

    def _refit_if_due(self, between_episodes: bool) -> None:
        experience, since = self.experience, self.experience.added - self.fitted_at
        outgrown = self.is_finite and not experience.tally.open
        due = refit_is_due(experience.added, since, between_episodes) or not self.fitted_at or outgrown
        if experience.added < self.settings.warmup or not due:
            return
        tabulable = len(self.senses.choices.sizes) == 1 and experience.tally.open
        self.is_finite = tabulable and (self.senses.countable or experience.repeats)
        self.world.refit(max(since, 1))
        self.fitted_at, self.must_draw, self._best = experience.added, True, None

    def _draw(self, sight: Sight) -> None:
        self.world.draw(sight)
        self.must_draw, self.draws, self._best = False, self.draws + 1, None
