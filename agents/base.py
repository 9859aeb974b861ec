"""What every agent does between an environment and its own learning: checks, encodes, counts and decodes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from torch import nn

from neural_voql.agents.action_values import Estimator, QValues, q_values
from neural_voql.agents.data import DataSettings, logs_of
from neural_voql.agents.description import Parts, description
from neural_voql.agents.prediction import predict
from neural_voql.agents.protocol import Policy
from neural_voql.agents.settings import AgentSettings
from neural_voql.classes import MEMORY_NETWORKS, cell_factory, takes_differences
from neural_voql.devices import HOST, find_device, working_on
from neural_voql.errors import UsageError
from neural_voql.logs import Log
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import EncodedObservation, Env, Preprocessor, Task, checked_reward, reported
from neural_voql.spaces.masks import INFO, METHOD, has_mask_method, source_in
from neural_voql.state import State, Stateful

Decide = Callable[[EncodedObservation, dict[Any, Any]], list[float]]
"""Maps an encoded observation to an action. It may keep notes in the dictionary, which each episode starts empty."""


@dataclass(frozen=True)
class TrajectorySample:
    """A sample of an agent's own steps, in order."""

    steps: np.ndarray
    inputs: np.ndarray
    """Encoded, but not standardised."""
    moves: np.ndarray
    """Each action as a vector."""
    widths: np.ndarray
    """How uncertain the agent now is of each, from 0 to about 1 where it has no data."""
    summaries: np.ndarray | None = None
    """What a recurrent network remembers at each."""


class OpenEpisode(Stateful):
    """`earlier` are the frames before the next observation, and `frames` those that the last action answered."""

    saved: ClassVar[tuple[str, ...]] = ("length", "awaiting", "earlier", "frames", "here", "action", "stored")

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.length, self.awaiting = 0, False
        self.earlier = self.frames = preprocessor.no_frames()
        self.here = 0
        """The slot of the observation that `action` was chosen for."""
        self.action: list[float] = []
        self.stored = -1

    def link(self, number: int) -> int:
        """Note the number under which its next transition is stored, and say how far back the last one is, or 0."""
        gap, self.stored = number - self.stored if self.stored >= 0 else 0, number
        return gap


class BaseAgent[E: OpenEpisode](Stateful):
    """What every agent can do. A subclass sees only encoded observations and actions, so it serves all spaces.

    Each environment of a vector is a *lane*, with an open episode of its own. A single environment is lane 0.
    """

    name: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = (
        "steps",
        "episodes",
        "total_time",
        "rng",
        "mask_source",
        "seed_bits",
        "given_steps",
        "unfitted",
    )
    remembers = False
    """Whether its network is recurrent."""
    Episode: type[E]
    settings: AgentSettings

    def __init__(self, env: Env | Task, settings: AgentSettings, bins: int, recalls: bool = False) -> None:
        self.task, self.seed, self.device = Task.of(env), settings.seed, find_device(settings.device)
        if cell_factory(settings.network) and not self.remembers:
            raise UsageError("A recurrent network needs PSRL, or VOQL without a horizon. Use one, or set a history.")
        differences = takes_differences(settings.network, settings.trunk)
        self.preprocessor = Preprocessor(self.task, settings.history, bins, recalls, differences)
        self.rng = np.random.default_rng(self.seed)
        self.lanes: dict[int, E] = {}
        self.steps = self.episodes = 0
        self.total_time: float | None = None
        self.mask_source = METHOD if has_mask_method(env) else ""
        self.seed_bits = 31
        self.given_steps, self.unfitted = 0, False
        """The steps that `add_episodes` has stored, and whether it did so since the last `fit`."""
        self._best: Decide | None = None
        """The last `_greedy_policy`. A subclass drops it when it has learned more."""

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """Choose an action, exploring. Call `observe` with its outcome before the next.

        Args:
            observation: As the environment gave it.
            info: The `info` that came with it. It is needed if it holds the `action_mask`.
        """
        return self.act_batch({0: (observation, info)})[0]

    def act_batch(self, seen: Mapping[int, tuple[Any, dict[str, Any] | None]]) -> dict[int, Any]:
        """`act` for several environments, in one pass through the network. Returns each lane's action.

        Args:
            seen: Each lane's observation and info.
        """
        if self.unfitted:
            self.fit()
        observations, when = {}, f"before step {self.steps + 1}"
        for lane, (observation, info) in seen.items():
            self.preprocessor.masks.require(self.mask_source, info)
            if lane not in self.lanes:
                self.require_lanes(len(self.lanes) + 1)
                self.lanes[lane] = self.Episode(self.preprocessor)
            episode = self.lanes[lane]
            observations[episode] = self.preprocessor(observation, info, episode.earlier, episode.action, when)
            self._note_mask(observations[episode], info)
        if observations:
            with working_on(self.device):
                self._choose(observations)
        for episode, encoded in observations.items():
            episode.frames, episode.awaiting = encoded.frames, True
        return {lane: self.preprocessor.actions.decode(self.lanes[lane].action) for lane in seen}

    def observe(
        self,
        observation: Any,
        reward: Any,
        terminated: bool,
        truncated: bool,
        info: dict[str, Any] | None = None,
        lane: int = 0,
        later: bool = False,
        *,
        action: Any = None,
    ) -> None:
        """Learn what followed the last action, as in `agent.observe(*env.step(action))`.

        Args:
            observation: The next observation.
            reward: The step's reward.
            terminated: Whether nothing more can be earned.
            truncated: Whether the episode was cut short. Values bootstrap past that.
            info: The step's `info`.
            lane: The environment's index in a vector.
            later: Whether the agent may leave its fitting to `catch_up`.
            action: What was really done, if a person or a safety layer replaced the one that `act` returned.
        """
        episode, when = self.lanes.get(lane), f"at step {self.steps + 1}"
        if not (episode and episode.awaiting):
            raise UsageError("observe() takes the outcome of one act(). Call act() first.")
        ended = bool(terminated or truncated)
        taken = episode.action if action is None else self._taken(episode, action)
        encoded, earned = (
            self.preprocessor(observation, info, episode.frames, taken, when, ended),
            checked_reward(reward, when),
        )
        if taken is not episode.action:
            self._replace_action(episode, taken)
        episode.awaiting, episode.earlier, episode.length = False, episode.frames, episode.length + 1
        self.steps += 1
        self._note_mask(encoded, info)
        self.total_time = reported(info, "total_time", self.total_time)
        with working_on(self.device):
            self._learn(episode, encoded, earned, bool(terminated), ended)
        if ended:
            self.end_episode(lane)
        if not later:
            self.catch_up()

    def add_episodes(self, source: Any, weight: float = 1.0) -> None:
        """Store episodes that someone else gathered. They are learned by `fit`, or else before the next action.

        They do not count in `steps`, and a fault in any stores none.

        Args:
            source: A Minari dataset, its id or its folder; a run folder or an agent; an .npz of D4RL's arrays; or an
                iterable of dicts of `observations` (one more than steps), `actions`, `rewards`, `terminations` and
                `truncations`.
            weight: What each step counts as, beside one of the agent's own. Give less for a changed environment.
        """
        replay, weight = self.replay_buffer(), DataSettings(weight=weight).weight
        if any(episode.awaiting for episode in self.lanes.values()):
            raise UsageError("An action is waiting for its outcome. Call observe() or end_episode() first.")
        if source is self:
            raise UsageError("An agent has its own episodes already. Give them to a new one.")
        logs = logs_of(source, self.task, self.preprocessor, replay)
        while logs:
            log = logs.popleft()
            log.write(replay, self.preprocessor, weight)
            self.given_steps += len(log)
            if log.forbidden is not None and not self.preprocessor.masks.key:
                self.mask_source = self.mask_source or INFO
            with working_on(self.device):
                self._note_log(log)
        self.unfitted = True

    def fit(self, updates: int | None = None) -> None:
        """Learn from what is stored, with no environment. Calling it again carries on.

        Args:
            updates: About how many gradient steps to take. By default that grows with the root of the stored steps.
        """
        updates = None if updates is None else DataSettings(updates=updates).updates
        if not len(self.replay_buffer().rows):
            raise UsageError("Nothing is stored to learn from. Call add_episodes() first.")
        with working_on(self.device):
            self._fit(updates)
        self.unfitted, self._best = False, None

    def attach(self, env: Env | Task) -> None:
        """Take a goal task's `compute_reward` from `env`, as a saved agent has none. `train` does this itself."""
        self.task.require_fit(env)
        self.task = replace(self.task, goals=Task.of(env).goals or self.task.goals)

    def replay_buffer(self) -> ReplayBuffer:
        """What it has stored, for an agent that keeps its steps in order."""
        raise UsageError(
            "With a horizon, a step's weight is fixed as the agent takes it and repeats are merged, so it neither "
            "takes nor gives stored episodes. Use VOQL without a horizon, or PSRL."
        )

    def catch_up(self) -> None:
        """Do any fitting that `observe(later=True)` has left."""

    def end_episode(self, lane: int | None = None) -> None:
        """Abandon the open episode of a `lane`, or by default of all of them."""
        for ended in [key for key in self.lanes if lane in (None, key)]:
            self.episodes += self.lanes.pop(ended).length > 0

    def require_lanes(self, count: int) -> None:
        """Refuse this many episodes at once, if the settings rule that out."""

    def policy(self) -> Policy:
        """The greedy policy as it stands now, for one episode: no exploration, and no effect on the agent.

        It maps an observation and its `info` to an action. Without the task's action mask, it refuses to choose.
        """
        with working_on(self.device):
            self._best = self._best or self._greedy_policy()
        decide, preprocessor, device, earlier = (
            self._best,
            self.preprocessor,
            self.device,
            self.preprocessor.no_frames(),
        )
        action: list[float] = []
        notes: dict[Any, Any] = {}
        mask_source = self.mask_source

        def policy(observation: Any, info: dict[str, Any] | None = None) -> Any:
            nonlocal earlier, action
            preprocessor.masks.require(mask_source, info)
            encoded = preprocessor(observation, info, earlier, action, "given to the policy")
            with working_on(device):
                earlier, action = encoded.frames, decide(encoded, notes)
            return preprocessor.actions.decode(action)

        return policy

    def module(self) -> nn.Module:
        """The policy as a frozen torch module, from a batch of raw observations to actions."""
        raise UsageError(f"{type(self).__name__} has no policy network to export. Use nv.load and agent.policy().")

    def predict(
        self,
        observation: Any,
        state: list[Policy] | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, list[Policy]]:
        """`policy()` as Stable-Baselines3's tools call it. Returns the action or actions, and a state.

        Args:
            observation: One observation, or a batch.
            state: What the last call returned. It matters with a `history`, a `horizon` or a recurrent network.
            episode_start: For each observation, whether it begins an episode.
            deterministic: Must be true.
            action_masks: For a task that has them outside its observation.
        """
        if not deterministic:
            raise UsageError("The policy is deterministic. To explore as in training, use act() and observe().")
        return predict(self.task, self.policy, observation, state, episode_start, action_masks)

    def q_values(
        self, observation: Any, info: dict[str, Any] | None = None, actions: Iterable[Any] | None = None
    ) -> QValues:
        """What each action is worth. The agent is left as it is.

        Args:
            observation: It is taken as an episode's first.
            info: Needed if it holds the `action_mask`.
            actions: A list of the environment's actions. By default it is all of them, which takes a `Discrete` action
                or at most 32 combinations.
        """
        preprocessor = self.preprocessor
        preprocessor.masks.require(self.mask_source, info)
        encoded = preprocessor(observation, info, preprocessor.no_frames(), [], "given to q_values")
        with working_on(self.device):
            return q_values(self._estimator(), encoded, preprocessor.actions, actions)

    def describe(self) -> dict[str, Any]:
        """The parts in use, and the present value of all that can be inferred, under the name of its setting.

        `inferred` lists which of those are, `given` the settings that differ from their defaults, and `unused` has the
        cause for each of these that has no effect. `table` is None for an agent that never has one.
        """
        return description(self.name, self.settings, self._parts(), self._inferable(), self.idle_settings())

    def idle_settings(self) -> dict[str, str]:
        """Each setting that can have no effect on this agent, with the cause, in words that follow "has no effect"."""
        remembers = self._network() in MEMORY_NETWORKS
        return {} if remembers else {"memories": f"without the network {' or '.join(MEMORY_NETWORKS)}"}

    def trajectory(self, most: int) -> TrajectorySample:
        """At most this many of the stored steps, evenly spaced."""
        with working_on(self.device):
            return self._trajectory(most)

    def on_host(self) -> Self:
        """The agent itself if it works on the CPU, or else a copy that does."""
        if self.device == HOST:
            return self
        kind: Any = type(self)
        twin = kind(self.task, **vars(self.settings) | {"device": "cpu"})
        twin.load_state_dict(self.state_dict())
        return twin

    def state_dict(self) -> State:
        return super().state_dict() | {"lanes": [[lane, episode.state_dict()] for lane, episode in self.lanes.items()]}

    def load_state_dict(self, state: State) -> None:
        with working_on(self.device):
            super().load_state_dict(state)
        self.lanes, self._best = {lane: self.Episode(self.preprocessor) for lane, _ in state["lanes"]}, None
        for lane, stored in state["lanes"]:
            self.lanes[lane].load_state_dict(stored)

    def _note_mask(self, encoded: EncodedObservation, info: dict[str, Any] | None) -> None:
        if encoded.forbidden is not None:
            self.mask_source = source_in(info) or self.mask_source

    def _taken(self, episode: E, action: Any) -> list[float]:
        """The environment's `action`, encoded. If it is the agent's own choice, it is that very list."""
        actions = self.preprocessor.actions
        taken = actions.encode(action)
        return episode.action if taken == actions.encode(actions.decode(episode.action)) else taken

    def _replace_action(self, episode: E, action: list[float]) -> None:
        episode.action = action

    def _note_log(self, log: Log) -> None:
        """These steps have just been stored."""

    def _fit(self, updates: int | None) -> None:
        raise NotImplementedError

    def _choose(self, observations: dict[E, EncodedObservation]) -> None:
        """Set each episode's `action`."""
        raise NotImplementedError

    def _learn(self, episode: E, after: EncodedObservation, reward: float, terminated: bool, ended: bool) -> None:
        """Take the outcome of that action."""
        raise NotImplementedError

    def _trajectory(self, most: int) -> TrajectorySample:
        raise NotImplementedError

    def _network(self) -> object:
        """The setting, unless the agent reads `auto` as more than a choice of trunk."""
        return self.settings.network

    def _parts(self) -> Parts:
        raise NotImplementedError

    def _inferable(self) -> dict[str, float]:
        """The number in use for each setting whose default depends on the task."""
        raise NotImplementedError

    def _estimator(self) -> Estimator:
        raise UsageError(f"{self.name} has no optimistic or pessimistic values, as it draws whole models. Use VOQL.")

    def _greedy_policy(self) -> Decide:
        """A frozen rule, which later learning leaves alone."""
        raise NotImplementedError
