"""What every agent does between an environment and its own learning: checks, encodes, counts and decodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from neural_voql.agents.protocol import Policy
from neural_voql.agents.settings import AgentSettings
from neural_voql.errors import UsageError
from neural_voql.spaces import Points, Senses, Sight, Task, checked_reward, reported
from neural_voql.state import State, Stateful

Decide = Callable[[Sight, dict[Any, Any]], list[float]]
"""Maps a sight to an action. It may keep notes in the dictionary, which is empty when an episode starts."""


@dataclass(frozen=True)
class Trail:
    """A sample of an agent's own steps, in order."""

    steps: np.ndarray
    points: Points
    moves: np.ndarray
    """Each action as a vector."""
    widths: np.ndarray
    """How uncertain the agent now is of each, from 0 to about 1 where it has no data."""


class OpenEpisode(Stateful):
    """`earlier` are the frames before the next observation, and `frames` those that the last action answered."""

    saved: ClassVar[tuple[str, ...]] = ("length", "awaiting", "earlier", "frames", "here", "action")

    def __init__(self, senses: Senses) -> None:
        self.length, self.awaiting = 0, False
        self.earlier = self.frames = senses.no_frames()
        self.here = 0
        """The slot of the sight that `action` was chosen for."""
        self.action: list[float] = []


class BaseAgent(Stateful):
    """A subclass chooses and learns in terms of sights and choices, and so is written once for all spaces."""

    name: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = ("episode", "steps", "episodes", "total_time", "rng")
    Episode: ClassVar[type[OpenEpisode]] = OpenEpisode

    def __init__(
        self, env: gym.Env[Any, Any] | Task, settings: AgentSettings, bins: int, recalls: bool = False
    ) -> None:
        self.task, self.seed = Task.of(env), settings.seed
        self.senses = Senses(self.task, settings.history, bins, recalls)
        self.rng = np.random.default_rng(self.seed)
        self.episode, self.steps, self.episodes = self.Episode(self.senses), 0, 0
        self.total_time: float | None = None
        self._best: Decide | None = None

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """Choose an action, exploring. `info` may hold an `action_mask`."""
        episode = self.episode
        sight = self.senses(observation, info, episode.earlier, episode.action, f"before step {self.steps + 1}")
        self._choose(sight)
        episode.frames, episode.awaiting = sight.frames, True
        return self.senses.actions.decode(episode.action)

    def observe(
        self, observation: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any] | None = None
    ) -> None:
        """Learn what followed the last action."""
        episode, when = self.episode, f"at step {self.steps + 1}"
        if not episode.awaiting:
            raise UsageError("observe() takes the outcome of one act(). Call act() first.")
        ended = bool(terminated or truncated)
        sight, earned = (
            self.senses(observation, info, episode.frames, episode.action, when, ended),
            checked_reward(reward, when),
        )
        episode.awaiting, episode.earlier, episode.length = False, episode.frames, episode.length + 1
        self.steps += 1
        self.total_time = reported(info, "total_time", self.total_time)
        if self._learn(sight, earned, bool(terminated), ended):
            self._best = None
        if ended:
            self.end_episode()

    def end_episode(self) -> None:
        """Abandon the open episode, if there is one."""
        self.episodes += self.episode.length > 0
        self.episode = self.Episode(self.senses)

    def policy(self) -> Policy:
        """The best guess as it stands now, for one episode: no exploration, and no effect on the agent."""
        self._best = self._best or self._best_guess()
        decide, senses, earlier = self._best, self.senses, self.senses.no_frames()
        action: list[float] = []
        notes: dict[Any, Any] = {}

        def policy(observation: Any, info: dict[str, Any] | None = None) -> Any:
            nonlocal earlier, action
            sight = senses(observation, info, earlier, action, "given to the policy")
            earlier, action = sight.frames, decide(sight, notes)
            return senses.actions.decode(action)

        return policy

    def trail(self, most: int) -> Trail:
        """At most this many of the stored steps, evenly spaced."""
        raise NotImplementedError

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._best = None

    def _choose(self, sight: Sight) -> None:
        """Set the open episode's `action`."""
        raise NotImplementedError

    def _learn(self, after: Sight, reward: float, terminated: bool, ended: bool) -> bool:
        """Take the outcome of that action, and say whether the best guess has changed."""
        raise NotImplementedError

    def _best_guess(self) -> Decide:
        """A frozen rule, which later learning leaves alone."""
        raise NotImplementedError
