"""The agent and its environments, one step at a time."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gymnasium.vector import VectorEnv

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import TRAINING, Episode, Outcome, Seen, episode_seed
from neural_voql.runs.lanes import OneLane, VectorLanes
from neural_voql.spaces import Encoder, Env, checked_reward, fingerprint, reported
from neural_voql.spaces.actions import from_plain, to_plain
from neural_voql.state import State


@dataclass
class _Play:
    """An open episode, as the environment knows it. It `began` at that total time, after `number` episodes."""

    number: int
    began: float | None
    seen: Seen
    actions: list[Any] = field(default_factory=list)
    total_reward: float = 0.0
    regret: float | None = None

    def record(self, action: Any, outcome: Outcome) -> bool:
        observation, reward, terminated, truncated, info = outcome
        self.seen = observation, info
        self.total_reward += checked_reward(reward, "in training")
        if (regret := reported(info, "regret")) is not None:
            self.regret = (self.regret or 0.0) + regret
        self.actions.append(action)
        return bool(terminated or truncated)


class Loop:
    """Its state is the open episodes. Environments are never saved: they are brought back by replaying actions."""

    def __init__(self, agent: Agent, env: Env) -> None:
        agent.task.require_fit(env)
        self.agent, self.env = agent, env
        self.lanes = VectorLanes(env) if isinstance(env, VectorEnv) else OneLane(env)
        agent.require_lanes(self.lanes.count)
        self.plays: dict[int, _Play] = {}
        self.intact = True

    def run(self, until: int) -> Iterator[list[Episode]]:
        """Train until the agent has taken `until` steps. After each step of all lanes, yields what ended."""
        agent, space = self.agent, self.agent.task.action_space
        while agent.steps < until:
            if len(self.plays) < self.lanes.count:
                self._begin()
            self.intact, finished = False, []
            actions = agent.act_batch({lane: self.plays[lane].seen for lane in sorted(self.plays)})
            plain = {lane: to_plain(space, action) for lane, action in actions.items()}  # A step may change an action.
            for lane, outcome in self.lanes.step(actions, agent.catch_up).items():
                agent.observe(*outcome, lane=lane, later=self.lanes.count > 1)
                if self.plays[lane].record(plain[lane], outcome):
                    play = self.plays.pop(lane)
                    finished.append(
                        Episode(agent.episodes, agent.steps, play.total_reward, len(play.actions), play.regret)
                    )
            self.intact = True
            yield finished

    def state_dict(self) -> State:
        # Episodes that an error broke off are not replayed, as that would lead to the same error.
        plays = sorted(self.plays.items()) if self.intact else []
        return {
            "plays": [
                {"lane": lane, "number": play.number, "began": play.began, "actions": play.actions}
                | {"reached": self._reached(play)}
                for lane, play in plays
            ]
        }

    def load_state_dict(self, state: State) -> None:
        if state["plays"] and not self._replayed({saved["lane"]: saved for saved in state["plays"]}):
            warnings.warn("The environment did not repeat the saved episode, so a new one starts.", stacklevel=2)
            self.plays = {}

    def _begin(self) -> None:
        agent = self.agent
        if not self.plays:
            agent.end_episode()
        idle = (lane for lane in range(self.lanes.count) if lane not in self.plays)
        seeds = {lane: episode_seed(TRAINING, agent.seed, agent.episodes, lane) for lane in idle}
        for lane, seen in self.lanes.begin(seeds, agent.total_time).items():
            self.plays[lane] = _Play(agent.episodes, agent.total_time, seen)

    def _replayed(self, saved: dict[int, State]) -> bool:
        """The replays end together. Until its own begins, a lane copies the longest, whose actions are legal."""
        if not self.lanes.replays or max(saved) >= self.lanes.count:
            return False
        longest, space = max(saved.values(), key=lambda play: len(play["actions"])), self.agent.task.action_space
        following: dict[int, State] = {}
        for left in range(len(longest["actions"]), 0, -1):
            starting = {lane: play for lane, play in saved.items() if len(play["actions"]) == left}
            if not following:
                starting = dict.fromkeys(range(self.lanes.count), longest) | starting
            if starting:
                following |= starting
                self._begin_again(starting)
            plain = {lane: play["actions"][-left] for lane, play in following.items()}
            actions = {lane: from_plain(space, action) for lane, action in plain.items()}
            outcomes = self.lanes.step(actions, meanwhile=lambda: None)
            if any(self.plays[lane].record(plain[lane], outcome) for lane, outcome in outcomes.items()):
                return False
        self.plays = {lane: self.plays[lane] for lane in saved}
        return all(self._reached(play) == saved[lane]["reached"] for lane, play in self.plays.items())

    def _begin_again(self, saved: dict[int, State]) -> None:
        seed, began = self.agent.seed, next(iter(saved.values()))["began"]
        seeds = {lane: episode_seed(TRAINING, seed, play["number"], play["lane"]) for lane, play in saved.items()}
        for lane, seen in self.lanes.begin(seeds, began).items():
            self.plays[lane] = _Play(saved[lane]["number"], began, seen)

    def _reached(self, play: _Play) -> list[float]:
        frame = Encoder(self.agent.task.observation_space)(play.seen[0], "in training")
        return [fingerprint(frame), play.total_reward]
