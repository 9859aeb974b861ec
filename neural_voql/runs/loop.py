"""The agent and its environments, one step at a time."""

import warnings
from collections.abc import Iterator
from weakref import WeakValueDictionary

import torch

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import TRAINING, Episode, Outcome, episode_seed
from neural_voql.runs.lanes import lanes_of
from neural_voql.runs.plays import Play
from neural_voql.spaces import Encoder, Env, fingerprint
from neural_voql.spaces.actions import from_row, to_row
from neural_voql.state import State

_loops: WeakValueDictionary[int, Loop] = WeakValueDictionary()


def borrow(env: Env) -> None:
    """Call before playing on an environment. If it is being trained on, its open episodes are brought back later."""
    if loop := _loops.get(id(env.unwrapped)):
        loop.set_aside()


class Loop:
    """Its state is the open episodes. Environments are never saved: they are brought back by replaying actions."""

    def __init__(self, agent: Agent, env: Env) -> None:
        agent.task.require_fit(env)
        self.agent, self.env, self.lanes = agent, env, lanes_of(env)
        agent.require_lanes(self.lanes.count)
        self.plays: dict[int, Play] = {}
        self.outcomes: dict[int, Outcome] = {}
        """Those of the last step, by lane."""
        self.intact = True
        self.in_agent = False
        """After an exception: whether it came from within the agent."""
        self.repeats = self.lanes.replays
        """Whether episodes can be brought back, as far as is known."""
        self._aside: State | None = None
        _loops[id(env.unwrapped)] = self

    def run(self, until: int) -> Iterator[list[Episode]]:
        """Train until the agent has taken `until` steps. After each step of all lanes, yields what ended."""
        agent, space = self.agent, self.agent.task.action_space
        while agent.steps < until:
            self.begin()
            self.intact, self.in_agent, finished = False, True, []
            actions = agent.act_batch({lane: self.plays[lane].seen for lane in sorted(self.plays)})
            rows = {lane: to_row(space, action) for lane, action in actions.items()}  # A step may change an action.
            self.in_agent = False
            self.outcomes = self.lanes.step(actions, self._catch_up)
            self.in_agent = True
            for lane, outcome in self.outcomes.items():
                agent.observe(*outcome, lane=lane, later=self.lanes.count > 1)
                if self.plays[lane].record(rows[lane], outcome):
                    play = self.plays.pop(lane)
                    finished.append(Episode(agent.episodes, agent.steps, play.total_reward, play.length, play.regret))
            self.intact, self.in_agent = True, False
            yield finished

    def begin(self) -> None:
        """Bring back the episodes that were set aside, and begin one in each lane that has none."""
        if self._aside and self.repeats:
            self.load_state_dict(self._aside)
        self._aside = None
        if not self.plays:
            self.agent.end_episode()
        number, began = self.agent.episodes, self.agent.total_time
        if idle := {lane: self.seed(number, lane) for lane in range(self.lanes.count) if lane not in self.plays}:
            for lane, seen in self.lanes.begin(idle, began).items():
                self.plays[lane] = Play(number, began, seen)

    def set_aside(self) -> None:
        """Leave the environment to others until the next step."""
        self._aside, self.plays, self.lanes = self.state_dict(), {}, lanes_of(self.env)

    def seed(self, number: int, lane: int) -> int:
        """That of the episode which a lane begins after `number` episodes."""
        return episode_seed(TRAINING, self.agent.seed, self.agent.seed_bits, number, lane)

    def state_dict(self) -> State:
        # Episodes that an error broke off are not replayed, as that would lead to the same error.
        plays = sorted(self.plays.items()) if self.intact else []
        return self._aside or {
            "plays": [
                {"lane": lane, "number": play.number, "began": play.began, "reached": self._reached(play)}
                | {"actions": torch.from_numpy(play.actions())}
                for lane, play in plays
                if play.length
            ]
        }

    def load_state_dict(self, state: State) -> None:
        if state["plays"] and not self._replayed({saved["lane"]: saved for saved in state["plays"]}):
            warnings.warn("The environment did not repeat the saved episode, so a new one starts.", stacklevel=2)
            self.plays, self.repeats = {}, False

    def _catch_up(self) -> None:
        self.in_agent = True
        self.agent.catch_up()
        self.in_agent = False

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
            rows = {lane: play["actions"].numpy()[-left] for lane, play in following.items()}
            outcomes = self.lanes.step({lane: from_row(space, row) for lane, row in rows.items()}, lambda: None)
            if any(self.plays[lane].record(rows[lane], outcome) for lane, outcome in outcomes.items()):
                return False
        self.plays = {lane: self.plays[lane] for lane in saved}
        return all(self._reached(play) == saved[lane]["reached"] for lane, play in self.plays.items())

    def _begin_again(self, saved: dict[int, State]) -> None:
        seeds = {lane: self.seed(play["number"], play["lane"]) for lane, play in saved.items()}
        began = next(iter(saved.values()))["began"]
        for lane, seen in self.lanes.begin(seeds, began).items():
            self.plays[lane] = Play(saved[lane]["number"], began, seen)

    def _reached(self, play: Play) -> list[float]:
        frame = Encoder(self.agent.task.observation_space)(play.seen[0], "in training")
        return [fingerprint(frame), play.total_reward]
