"""The agent and its environment, one step at a time."""

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import TRAINING, Episode, reset, step
from neural_voql.spaces import Encoder, checked_reward, fingerprint
from neural_voql.state import State


class Loop:
    """Its state is the open episode. Environments are never saved: they are brought back by replaying actions."""

    def __init__(self, agent: Agent, env: gym.Env[Any, Any]) -> None:
        agent.task.require_fit(env)
        self.agent, self.env = agent, env
        self.actions: list[Any] = []
        self.total_reward = 0.0
        self.observation: Any = None
        self.info: dict[str, Any] = {}
        self.intact = True

    def run(self, until: int) -> Iterator[Episode | None]:
        """Train until the agent has taken `until` steps. Yields after each step: the episode, if it ended there."""
        agent = self.agent
        while agent.steps < until:
            if not self.actions:
                agent.end_episode()
                self._reset()
            self.intact = False
            action = agent.act(self.observation, self.info)
            outcome = step(self.env, action)
            agent.observe(*outcome)
            ended = self._record(action, outcome)
            self.intact = True
            episode = Episode(agent.episodes, agent.steps, self.total_reward, len(self.actions)) if ended else None
            if ended:
                self.actions = []
            yield episode

    def state_dict(self) -> State:
        # An episode that an error broke off is not replayed, as that would lead to the same error.
        if not (self.actions and self.intact):
            return {"actions": []}
        return {"actions": self.actions, "reached": self._reached()}

    def load_state_dict(self, state: State) -> None:
        if not state["actions"]:
            return
        self._reset()
        ended = any(self._record(action, step(self.env, action)) for action in state["actions"])
        if ended or self._reached() != state["reached"]:
            warnings.warn("The environment did not repeat the saved episode, so a new one starts.", stacklevel=2)
            self.actions = []

    def _reset(self) -> None:
        self.observation, self.info = reset(self.env, TRAINING, self.agent.seed, self.agent.episodes)
        self.total_reward = 0.0

    def _record(self, action: Any, outcome: tuple[Any, Any, bool, bool, dict[str, Any]]) -> bool:
        self.observation, reward, terminated, truncated, self.info = outcome
        self.total_reward += checked_reward(reward, "in training")
        self.actions.append(action)
        return bool(terminated or truncated)

    def _reached(self) -> list[float]:
        return [fingerprint(Encoder(self.agent.task)(self.observation, "in training")), self.total_reward]
