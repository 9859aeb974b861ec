"""The default form: one discounted function for all steps, refitted a little and often."""

import copy
from typing import Any

import numpy as np
import torch

from neural_voql.agents.base import Decide, Trail
from neural_voql.agents.voql.agent import VOQL, VOQLEpisode
from neural_voql.agents.voql.curves import curves
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.loops import avoiding
from neural_voql.agents.voql.schedule import dither_share
from neural_voql.agents.voql.values import BEST
from neural_voql.bonuses import NoBonus
from neural_voql.devices import fetched, sent, working_on
from neural_voql.regression import at
from neural_voql.spaces import Env, Points, Senses, Sight, Task

_REPEAT = 0.6


class StationaryEpisode(VOQLEpisode):
    """The action has earned `reward` in the `held` steps since it was chosen.

    `novel` are the slots and actions that a finite task has tried for the first time since the last refit.
    `taken` are the columns chosen at each slot, if the task hides some of its state.
    """

    saved = (*VOQLEpisode.saved, "held", "reward", "dithering", "novel", "taken")

    def __init__(self, senses: Senses) -> None:
        super().__init__(senses)
        self.held, self.reward = 0, 0.0
        self.dithering = False
        self.novel: list[list[float]] = []
        self.taken: dict[str, list[float]] = {}


class StationaryVOQL(VOQL[StationaryEpisode]):
    saved = (*VOQL.saved, "learner")
    Episode = StationaryEpisode

    def __init__(self, env: Env | Task, **settings: Any) -> None:
        super().__init__(env, **settings)
        with working_on(self.device):
            self.learner = Learner(self.senses, self.settings, self.rng)

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        if self.learner.latest is None:
            return {}
        switching = self._switching(self.learner.threshold)
        return curves(*self.learner.latest, self.learner.calibration.scales.alpha) | switching

    def resolved_settings(self) -> dict[str, Any]:
        """With a number wherever `auto` stands for one."""
        return vars(self.settings) | self.learner.recipe.settings()

    def catch_up(self) -> None:
        spread = len(self.lanes) > 1  # Short refits fit into the environments' steps, and a long one would not.
        while self.learner.experience.added >= self.learner.due_at(spread):
            with working_on(self.device):
                self.learner.refit(spread)
            self._best = None
            for episode in self.lanes.values():
                episode.novel = []

    def _trail(self, most: int) -> Trail:
        experience = self.learner.experience
        numbers, slots, actions = experience.spaced(most)
        points, moves = experience.points(slots), np.array([self.senses.choices.vector(action) for action in actions])
        widths = at(self.learner.bonus.width(points), torch.arange(len(points)), sent(actions))[:, 0]
        return Trail((numbers + 1) * self.steps // max(experience.added, 1), points.raw, moves, fetched(widths))

    def _choose(self, sights: dict[StationaryEpisode, Sight]) -> None:
        greedy = {episode: sight for episode, sight in sights.items() if not self._holds_or_dithers(episode, sight)}
        if greedy:
            found = self.learner.estimates_at(list(greedy.values()))
            for episode, estimates, peaks in zip(greedy, found, self.senses.choices.peak(found).tolist(), strict=True):
                guide = self._guide(episode, peaks, self.learner.threshold)
                episode.action = self._optimistic(episode, estimates[guide])

    def _holds_or_dithers(self, episode: StationaryEpisode, sight: Sight) -> bool:
        """Whether the episode's action is settled without a look at the values."""
        if episode.held:
            return True
        choices, episode.here = self.senses.choices, self.learner.experience.slot(sight)
        if not (episode.dithering and self.rng.random() < _REPEAT and choices.allows(episode.action, sight.forbidden)):
            episode.dithering = self.rng.random() < self._dither()
            if episode.dithering:
                episode.action = choices.random(self.rng, sight.forbidden)
        return episode.dithering

    def _learn(self, episode: StationaryEpisode, after: Sight, reward: float, terminated: bool, ended: bool) -> None:
        learner, experience = self.learner, self.learner.experience
        episode.reward, episode.held = episode.reward + reward, episode.held + 1
        self._count_switch(episode)
        holds = not ended and episode.held < learner.calibration.hold
        if holds and self.senses.choices.allows(episode.action, after.forbidden):
            return
        earned, gap = episode.reward, episode.link(experience.added)
        experience.add(episode.here, episode.action, earned, experience.slot(after), terminated, gap, episode.held)
        episode.reward, episode.held = 0.0, 0
        learner.calibration.note(earned)
        if learner.calibration.finite and experience.tally.visits(episode.here, episode.action) == 1:
            episode.novel.append([episode.here, *episode.action])

    def _best_guess(self) -> Decide:
        predict, scaler = self.learner.oracle.snapshot(), copy.copy(self.learner.experience.scaler)
        form, choices = self.senses.form, self.senses.choices
        avoids_loops, discount = self.learner.avoids_loops, self.settings.discount

        def decide(sight: Sight, notes: dict[int, list[float]]) -> list[float]:
            point = Points.of(form.merged(sight.frames[None]), scaler)
            values = fetched(predict(point))[0, BEST]
            if not avoids_loops:
                return choices.best(values, forbidden=sight.forbidden)
            taken = notes.setdefault(int(point.keys[0]), [])
            action = choices.best(avoiding(values, taken, discount), forbidden=sight.forbidden)
            taken += action
            return action

        return decide

    def _dither(self) -> float:
        """The chance of a random action. None is taken where one slip can spoil a long path, and the bonus is large."""
        task = self.learner.calibration
        if not task.measured_at:
            return 1.0
        deliberate = (task.finite or task.sparse) and not isinstance(self.learner.bonus, NoBonus)
        return 0.0 if deliberate else self.settings.dither * dither_share(self.learner.experience.added)

    def _optimistic(self, episode: StationaryEpisode, estimates: np.ndarray) -> list[float]:
        """Greedy on the estimates that Eq. 9 chose. Ties are broken at random."""
        # A novel pair still has its whole bonus, so one that leads back here would be taken until the next refit.
        for slot, *columns in episode.novel:
            if slot == episode.here:
                estimates[np.array(columns, np.int64)] -= self.learner.calibration.scales.ceiling
        if not self.learner.avoids_loops:
            return self.senses.choices.best(estimates, self.rng)
        taken = episode.taken.setdefault(str(episode.here), [])
        action = self.senses.choices.best(avoiding(estimates, taken, self.settings.discount), self.rng)
        taken += action
        return action
