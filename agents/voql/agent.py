"""The agent: acts by Eq. 9, and hands what follows to its learner."""

import copy
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from neural_voql.agents.protocol import Policy
from neural_voql.agents.voql.curves import curves
from neural_voql.agents.voql.equations import switches
from neural_voql.agents.voql.learner import Learner
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import BEST, F1, F2
from neural_voql.bonuses import NoBonus
from neural_voql.errors import UsageError
from neural_voql.spaces import Encoder, Points, Task, checked_reward
from neural_voql.state import State, Stateful

_REPEAT = 0.6
_SWITCH_MEMORY = 1000


class OpenEpisode(Stateful):
    """`action` answered the observation in the slot `here`, and has earned `reward` in the `held` steps since."""

    saved = ("length", "here", "action", "held", "reward", "awaiting", "dithering", "switched")

    def __init__(self) -> None:
        self.length = self.here = self.action = self.held = 0
        self.reward = 0.0
        self.awaiting = self.dithering = self.switched = False


class VOQL(Stateful):
    """Variance-weighted optimistic Q-learning, for discrete actions. The keywords are `VOQLSettings`' fields."""

    name: ClassVar[str] = "voql"
    saved = ("learner", "episode", "steps", "episodes", "switched_share", "rng")

    def __init__(self, env: gym.Env[Any, Any] | Task, **settings: Any) -> None:
        self.settings = VOQLSettings.from_mapping(settings)
        self.task, self.seed = Task.of(env), self.settings.seed
        space = self.task.action_space
        if not isinstance(space, gym.spaces.Discrete):
            raise UsageError(
                f"VOQL needs Discrete actions, not {space}. Wrap the environment to give it a few choices."
            )
        self.actions, self.first_action = int(space.n), int(space.start)
        self.encode = Encoder(self.task)
        self.rng = np.random.default_rng(self.seed)
        self.learner = Learner(self.encode, self.actions, self.settings, self.rng)
        self.episode, self.steps, self.episodes, self.switched_share = OpenEpisode(), 0, 0, 0.0
        self._policy: Policy | None = None

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> int:
        """Choose an action, exploring."""
        episode, experience = self.episode, self.learner.experience
        if not episode.held:
            point = experience.point(self.encode(observation, f"before step {self.steps + 1}"))
            if not (episode.dithering and self.rng.random() < _REPEAT):
                episode.dithering = self.rng.random() < self._dither()
                episode.action = int(self.rng.integers(self.actions)) if episode.dithering else self._optimistic(point)
            episode.here = experience.slot(point)
        episode.awaiting = True
        return self.first_action + episode.action

    def observe(
        self, observation: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any] | None = None
    ) -> None:
        """Learn what followed the last action."""
        episode, learner = self.episode, self.learner
        if not episode.awaiting:
            raise UsageError("observe() takes the outcome of one act(). Call act() first.")
        when = f"at step {self.steps + 1}"
        encoded = self.encode(observation, when)
        episode.reward += checked_reward(reward, when)
        episode.awaiting, episode.held, episode.length = False, episode.held + 1, episode.length + 1
        self.steps += 1
        self.switched_share += (episode.switched - self.switched_share) / min(self.steps, _SWITCH_MEMORY)
        if terminated or truncated or episode.held >= learner.calibration.hold:
            after, follows = learner.experience.slot(learner.experience.point(encoded)), episode.length > episode.held
            earned, episode.reward, episode.held = episode.reward, 0.0, 0
            if learner.learn(episode.here, episode.action, earned, after, terminated, follows):
                self._policy = None
        if terminated or truncated:
            self.end_episode()

    def end_episode(self) -> None:
        """Abandon the open episode, if there is one."""
        self.episodes += self.episode.length > 0
        self.episode = OpenEpisode()

    def policy(self) -> Policy:
        """Greedy on the best guess as it stands now: no bonus, no dithering, and no effect on the agent."""
        if self._policy is None:
            predict, scaler = self.learner.oracle.snapshot(), copy.copy(self.learner.experience.scaler)
            encode, first_action = self.encode, self.first_action

            def policy(observation: Any, info: dict[str, Any] | None = None) -> int:
                point = Points.of(encode(observation, "given to the policy")[None], scaler)
                return first_action + int(predict(point).numpy()[0, BEST].argmax())

            self._policy = policy
        return self._policy

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        if self.learner.latest is None:
            return {}
        switching = {"switch/share_of_steps": self.switched_share, "switch/threshold": self.learner.threshold}
        return curves(*self.learner.latest, self.learner.calibration.scales.alpha) | switching

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._policy = None

    def _dither(self) -> float:
        """The chance of a random action. None is taken where one slip can spoil a long path, and the bonus is large."""
        task = self.learner.calibration
        if not task.measured_at:
            return 1.0
        deliberate = (task.finite or task.sparse) and not isinstance(self.learner.bonus, NoBonus)
        return 0.0 if deliberate else self.settings.dither

    def _optimistic(self, point: Points) -> int:
        """Eq. 9: greedy on f₁ until it falls too far below f₂, and on f₂ from then on. Ties are broken at random."""
        estimates = self.learner.values(point).estimates[0].tolist()
        self.episode.switched |= switches(max(estimates[F1]), max(estimates[F2]), self.learner.threshold)
        values = estimates[F2 if self.episode.switched else F1]
        best = max(values)
        tied = [action for action, value in enumerate(values) if value == best]
        return tied[0] if len(tied) == 1 else int(self.rng.choice(tied))
