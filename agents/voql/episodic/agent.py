"""The agent in the paper's form, and the two rivals that are this with parts removed."""

from typing import Any, ClassVar

import numpy as np

from neural_voql.agents.action_values import Estimator
from neural_voql.agents.base import Decide, TrajectorySample
from neural_voql.agents.description import Parts
from neural_voql.agents.voql.agent import LEVELS, VOQL, VOQLEpisode
from neural_voql.agents.voql.episodic.learner import EpisodicLearner
from neural_voql.agents.voql.episodic.steps import linear_dimension, network_for
from neural_voql.agents.voql.estimator import shown
from neural_voql.agents.voql.recipes import recipe
from neural_voql.agents.voql.settings import FLSVISettings, LSVIUCBSettings, VOQLSettings
from neural_voql.agents.voql.values import ESTIMATES, TAGS
from neural_voql.classes import default_trunk
from neural_voql.devices import working_on
from neural_voql.errors import UsageError
from neural_voql.settings import keywords_of
from neural_voql.spaces import EncodedObservation, Env, Preprocessor, Task


class StepwiseEpisode(VOQLEpisode):
    """`sigma` is the σ̄ of the pair just chosen. `total` is the return since the horizon last `began`."""

    saved = (*VOQLEpisode.saved, "sigma", "total", "began")

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__(preprocessor)
        self.sigma, self.total, self.began = 1.0, 0.0, -1


class EpisodicVOQL(VOQL[StepwiseEpisode]):
    """An episode that outlasts the horizon counts as several, each starting where the last one stopped."""

    saved = (*VOQL.saved, "learner")
    Episode = StepwiseEpisode

    def __init__(self, env: Env | Task, **settings: Any) -> None:
        super().__init__(env, **settings)
        with working_on(self.device):
            self.learner = EpisodicLearner(self.preprocessor, self.settings, self.horizon, self.rng)
        self.values: np.ndarray | None = None
        """The mean estimate, f₁, f₂ and f₋₂ of each action where one was last chosen, in the rewards' units."""
        self._curves: dict[str, float] = {}

    def metrics(self) -> dict[str, float]:
        counts = {"fit/refits": self.learner.refits, "scale/return_bound": self.learner.returns.bound}
        return self._curves | counts | self._switching(self._threshold())

    def _network(self) -> object:
        return network_for(self.settings, linear_dimension(self.preprocessor, self.settings))

    def _parts(self) -> Parts:
        bonus = "elliptical" if self.settings.bonus == "auto" and self.learner.dimension else self.settings.bonus
        return Parts(self._network(), default_trunk(self.preprocessor.obs_spec), bonus, "enumeration", None)

    def _inferable(self) -> dict[str, float]:
        training = recipe(self.settings, self.preprocessor.obs_spec).training
        return {
            "horizon": self.horizon,
            "return_bound": self.learner.returns.bound,
            "bins": self.settings.bins or LEVELS,
            "learning_rate": training.learning_rate,
            "weight_decay": training.weight_decay,
        }

    def _estimator(self) -> Estimator:
        def estimate(encoded: EncodedObservation, continuous: np.ndarray) -> np.ndarray:
            found = self.learner.estimates_at(0, encoded)
            return shown(found.values, found.b1) * self.learner.returns.bound

        return estimate

    def _trajectory(self, most: int) -> TrajectorySample:
        """Repeats are merged as they arrive, so each distinct transition stands at its first time."""
        times, points, actions, widths = self.learner.first_visits(most)
        return TrajectorySample(
            times, points.raw, np.array([self.preprocessor.action_spec.vector([action]) for action in actions]), widths
        )

    def require_lanes(self, count: int) -> None:
        if count > 1:
            raise UsageError("With a horizon, each episode is fitted before the next begins. Use one environment.")

    def _choose(self, observations: dict[StepwiseEpisode, EncodedObservation]) -> None:
        ((episode, encoded),) = observations.items()
        learner, h = self.learner, episode.length % self.horizon
        learner.require_room()
        if h == 0 and episode.began != episode.length:
            learner.begin_episode()
            episode.began, episode.total, episode.switched, self._best = episode.length, 0.0, False, None
        found = learner.estimates_at(h, encoded)
        peaks = found.values[0].max(1).tolist()
        guide = self._guide(episode, peaks, self._threshold())
        episode.action = self.preprocessor.action_spec.best(found.values[0, guide], self.rng)
        episode.here, episode.sigma = learner.slot(encoded), learner.sigma_bar(h, found, int(episode.action[0]))
        self.values = found.values[0] * learner.returns.bound
        if h == 0:
            self._curves = {f"value/{TAGS[k]}": peaks[k] * learner.returns.bound for k in range(ESTIMATES)}
            self._curves["weights/sigma"] = episode.sigma * learner.returns.bound

    def _replace_action(self, episode: StepwiseEpisode, action: list[float]) -> None:
        h = episode.length % self.horizon
        with working_on(self.device):
            found = self.learner.estimates_at(h, EncodedObservation(episode.frames))
        episode.action, episode.sigma = action, self.learner.sigma_bar(h, found, int(action[0]))

    def _learn(
        self, episode: StepwiseEpisode, after: EncodedObservation, reward: float, terminated: bool, ended: bool
    ) -> None:
        learner = self.learner
        episode.total += reward
        learner.returns.admit(reward, episode.total, self.steps)
        self._count_switch(episode)
        h, action = (episode.length - 1) % self.horizon, int(episode.action[0])
        learner.add(h, episode.here, action, reward, learner.slot(after), not terminated, episode.sigma)

    def _greedy_policy(self) -> Decide:
        means, action_spec, horizon = self.learner.mean_estimates(), self.preprocessor.action_spec, self.horizon

        def decide(encoded: EncodedObservation, notes: dict[str, int]) -> list[float]:
            notes["step"] = notes.get("step", -1) + 1
            return action_spec.best(means(notes["step"] % horizon, encoded), forbidden=encoded.forbidden)

        return decide

    def _threshold(self) -> float:
        """`switch` scales u from its default."""
        return self.learner.constants.threshold * self.settings.switch / VOQLSettings.switch


class FLSVI(EpisodicVOQL):
    """F-LSVI. The keywords are `VOQLSettings`' fields, and `horizon` defaults to the time limit."""

    name: ClassVar[str] = "f-lsvi"
    Settings = FLSVISettings

    @keywords_of(FLSVISettings)
    def __init__(self, env: Env | Task, **settings: Any) -> None:
        """An untrained agent for the spaces and the time limit of `env`: a Gymnasium environment."""
        super().__init__(env, **settings)


class LSVIUCB(EpisodicVOQL):
    """LSVI-UCB. The keywords are `VOQLSettings`' fields, and `horizon` defaults to the time limit."""

    name: ClassVar[str] = "lsvi-ucb"
    Settings = LSVIUCBSettings

    @keywords_of(LSVIUCBSettings)
    def __init__(self, env: Env | Task, **settings: Any) -> None:
        """An untrained agent for the spaces and the time limit of `env`: a Gymnasium environment."""
        super().__init__(env, **settings)
