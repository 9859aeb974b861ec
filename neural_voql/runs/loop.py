"""The agent and its environment, one step at a time."""

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import TRAINING, Episode, reset, step
from neural_voql.spaces import Encoder, checked_reward, fingerprint, reported
from neural_voql.spaces.actions import from_plain, to_plain
from neural_voql.state import State


class Loop:
    """Its state is the open episode. Environments are never saved: they are brought back by replaying actions."""

    def __init__(self, agent: Agent, env: gym.Env[Any, Any]) -> None:
        agent.task.require_fit(env)
        self.agent, self.env = agent, env
        self.actions: list[Any] = []
        self.total_reward = 0.0
        self.regret: float | None = None
        self.began: float | None = None
        self.observation: Any = None
        self.info: dict[str, Any] = {}
        self.intact = True

    def run(self, until: int) -> Iterator[Episode | None]:
        """Train until the agent has taken `until` steps. Yields after each step: the episode, if it ended there."""
        agent = self.agent
        while agent.steps < until:
            if not self.actions:
                agent.end_episode()
                self._reset(agent.total_time)
            self.intact = False
            action = agent.act(self.observation, self.info)
            plain = to_plain(agent.task.action_space, action)  # Before the environment can change it in place.
            outcome = step(self.env, action)
            agent.observe(*outcome)
            ended = self._record(plain, outcome)
            self.intact = True
            episode = None
            if ended:
                episode = Episode(agent.episodes, agent.steps, self.total_reward, len(self.actions), self.regret)
                self.actions = []
            yield episode

    def state_dict(self) -> State:
        # An episode that an error broke off is not replayed, as that would lead to the same error.
        if not (self.actions and self.intact):
            return {"actions": []}
        return {"actions": self.actions, "began": self.began, "reached": self._reached()}

    def load_state_dict(self, state: State) -> None:
        if not state["actions"]:
            return
        self._reset(state["began"])
        space = self.agent.task.action_space
        ended = any(self._record(plain, step(self.env, from_plain(space, plain))) for plain in state["actions"])
        if ended or self._reached() != state["reached"]:
            warnings.warn("The environment did not repeat the saved episode, so a new one starts.", stacklevel=2)
            self.actions = []

    def _reset(self, total_time: float | None) -> None:
        self.began = total_time
        self.observation, self.info = reset(self.env, TRAINING, self.agent.seed, self.agent.episodes, total_time)
        self.total_reward, self.regret = 0.0, None

    def _record(self, action: Any, outcome: tuple[Any, Any, bool, bool, dict[str, Any]]) -> bool:
        self.observation, reward, terminated, truncated, self.info = outcome
        self.total_reward += checked_reward(reward, "in training")
        if (regret := reported(self.info, "regret")) is not None:
            self.regret = (self.regret or 0.0) + regret
        self.actions.append(action)
        return bool(terminated or truncated)

    def _reached(self) -> list[float]:
        frame = Encoder(self.agent.task.observation_space)(self.observation, "in training")
        return [fingerprint(frame), self.total_reward]
