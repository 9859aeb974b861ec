"""The default form: one discounted function for all steps, refitted a little and often."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from neural_voql.agents.action_values import Estimator
from neural_voql.agents.base import Decide, TrajectorySample
from neural_voql.agents.description import Parts
from neural_voql.agents.voql import offline
from neural_voql.agents.voql.agent import VOQL, VOQLEpisode
from neural_voql.agents.voql.caution import NearData, leaning, unsupported
from neural_voql.agents.voql.curves import curves
from neural_voql.agents.voql.estimator import StationaryEstimator
from neural_voql.agents.voql.parts import make_learner
from neural_voql.agents.voql.policy import GreedyPolicy
from neural_voql.agents.voql.values import MEAN
from neural_voql.classes import default_trunk
from neural_voql.devices import to_device, to_numpy, working_on
from neural_voql.logs import Log
from neural_voql.maximisers import Candidates
from neural_voql.regression import at
from neural_voql.replay import ReplayBuffer, Segments
from neural_voql.replay.hindsight import Hindsight
from neural_voql.spaces import EncodedObservation, Env, Preprocessor, Task, forbidden_at
from neural_voql.state import State

_DITHER, _DITHER_ROWS, _LEAST_DITHER = 0.05, 15_000, 0.2
_REPEAT = 0.6  # The chance that a random action is taken again.


class StationaryEpisode(VOQLEpisode):
    """The action will be taken `repeats` more times. Each of those steps is a transition of its own."""

    saved = (*VOQLEpisode.saved, "repeats")

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__(preprocessor)
        self.repeats = 0


class StationaryVOQL(VOQL[StationaryEpisode]):
    saved = (*VOQL.saved, "learner", "hindsight")
    Episode = StationaryEpisode

    def __init__(self, env: Env | Task, **settings: Any) -> None:
        super().__init__(env, **settings)
        with working_on(self.device):
            self.learner = make_learner(self.preprocessor, self.settings, self.rng)
        self._estimators: dict[Decide | None, Estimator] = {}
        self.near: NearData | None = None
        self.hindsight: Hindsight | None = None
        if "hindsight" not in self.idle_settings():
            self.hindsight = Hindsight(self.learner.replay, self.task, self.settings.hindsight)
            self.learner.alterations.append(self._relabelled)

    @property
    def caution(self) -> float:
        """From 1, with only given steps, to 0: how far it leans on f₋₂ and keeps near the data."""
        return self.near.caution if self.near else 0.0

    def attach(self, env: Env | Task) -> None:
        super().attach(env)
        if self.hindsight:
            self.hindsight.goals = self.task.goals

    def load_state_dict(self, state: State) -> None:
        if state["given_steps"] and not self.near:
            with working_on(self.device):
                self.near = offline.keep_near_data(self.learner)
        elif self.near and not state["given_steps"]:
            self.learner.alterations.remove(self.near.narrowed)
            self.learner.maximiser, self.near = self.near.inner, None
        super().load_state_dict(state)

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        learner, table = self.learner, self.learner.table
        if not learner.schedule.fitted_at:
            return {}
        caution = {"inferred/caution": self.caution} if self.near else {}
        return curves(learner) | caution | self._switching(self._threshold(bool(table and len(table.estimates))))

    def describe(self) -> dict[str, Any]:
        """As for every agent, and the `bonus_size` that `optimism`, `prize` and `reward_scale` now come to.

        In a goal task there is also the share of `hindsight`, and with data the `given_steps`.
        """
        found: dict[str, Any] = super().describe() | {"bonus_size": self.learner.calibration.bonus_size}
        if self.hindsight and (self.hindsight.goals or self.hindsight.used):
            found["hindsight"] = self.hindsight.share
        elif self.hindsight and self.hindsight.share and "hindsight" in found["given"]:
            found["unused"]["hindsight"] = "without compute_reward"
        if self.near:
            found["given_steps"] = self.given_steps
        elif self.settings.caution != "auto":
            found["unused"]["caution"] = "without given episodes"
        return found

    def catch_up(self) -> None:
        learner = self.learner
        spread = len(self.lanes) > 1  # Short refits fit into the environments' steps, and a long one would not.
        while not self.unfitted and learner.replay.added >= learner.schedule.due_at(learner.replay.added, spread):
            with working_on(self.device):
                learner.refit(spread)
            self._best = None

    def replay_buffer(self) -> ReplayBuffer:
        return self.learner.replay

    def _note_log(self, log: Log) -> None:
        self.near = self.near or offline.keep_near_data(self.learner)
        offline.note_log(self.learner, log, self.task.time_limit)

    def _fit(self, updates: int | None) -> None:
        offline.fit(self.learner, updates)

    def _relabelled(self, batch: Segments) -> Segments:
        """Values are clipped to what the rewards seen allow, and the new ones may never have been earned."""
        assert self.hindsight
        batch, rewards = self.hindsight.relabelled(batch, self.learner.rng), self.learner.calibration.rewards
        seen = [*rewards.seen, *map(float, batch.rewards.aminmax()), *[0.0] * (not batch.continues.all())]
        rewards.seen = [min(seen), max(seen)]
        return batch

    def _replace_action(self, episode: StationaryEpisode, action: list[float]) -> None:
        episode.action, episode.repeats = action, 0

    def _parts(self) -> Parts:
        learner, network, table = self.learner, self.settings.network, self.learner.table
        bonus = "none" if self.settings.bonus == "none" else "counts" if network == "table" else self.settings.bonus
        inner = self.near.inner if self.near else learner.maximiser
        maximiser, pairs = type(inner).__name__.lower(), len(table.estimates) if table else None
        return Parts(network, default_trunk(self.preprocessor.obs_spec), bonus, maximiser, pairs)

    def _inferable(self) -> dict[str, float]:
        caution = {"caution": self.caution} if self.near else {}
        return self.learner.calibration.inferred() | {"dither": self._usual_dither()} | caution

    def _estimator(self) -> Estimator:
        """Solving a table takes time, so one is kept for as long as the policy is."""
        self.policy()
        if self._best not in self._estimators:
            self._estimators = {self._best: StationaryEstimator(self.learner)}
        return self._estimators[self._best]

    def _trajectory(self, most: int) -> TrajectorySample:
        replay, action_spec = self.learner.replay, self.preprocessor.action_spec
        numbers, slots, actions = replay.spaced(most)
        points, (columns, continuous) = replay.points(slots), action_spec.split(to_device(actions))
        by_column = self.learner.q.bonus.width(
            replay.inputs(numbers % replay.capacity).with_actions(continuous[:, None])
        )
        widths = to_numpy(at(by_column, torch.arange(len(points)), columns)[:, 0])
        if (table := self.learner.table) and len(table.estimates):
            widths = table.counts.widths(slots, actions)
        moves = np.array([action_spec.vector(action) for action in actions])
        steps = (numbers + 1 - replay.given.up_to(numbers)) * self.steps // max(replay.own, 1)
        return TrajectorySample(steps, points.raw, moves, widths)

    def _choose(self, observations: dict[StationaryEpisode, EncodedObservation]) -> None:
        greedy = {
            episode: encoded
            for episode, encoded in observations.items()
            if not self._repeats_or_dithers(episode, encoded)
        }
        if not greedy:
            return
        learner, action_spec, seen = self.learner, self.preprocessor.action_spec, list(greedy.values())
        states = learner.replay.seen(seen)
        candidates = Candidates(action_spec, states, learner.maximiser.explore(states), forbidden_at(seen))
        values, caution = learner.q.on_host(candidates.inputs).estimates, self.caution
        found = supported = candidates.allowed(values)
        if self.near and caution:
            forbidden = unsupported(self.near.support(), states, candidates.forbidden)
            supported = replace(candidates, forbidden=forbidden).allowed(values)
        for row, (episode, estimates) in enumerate(zip(greedy, supported, strict=True)):
            tabled = bool(learner.table and learner.table.knows(episode.here))
            if learner.table and tabled:
                estimates = learner.table.at(episode.here, found[row, 0, MEAN])[None]
            estimates = leaning(estimates, caution) if caution else estimates
            guide = self._guide(episode, action_spec.peak(estimates).max(0).tolist(), self._threshold(tabled))
            episode.action, episode.repeats = candidates.best(row, estimates[:, guide], self.rng), self._held()

    def _repeats_or_dithers(self, episode: StationaryEpisode, encoded: EncodedObservation) -> bool:
        """Whether the episode's action is settled without a look at the values."""
        action_spec, episode.here = self.preprocessor.action_spec, self.learner.replay.slot(encoded)
        if episode.repeats and action_spec.allows(episode.action, encoded.forbidden):
            episode.repeats -= 1
            return True
        if self.rng.random() >= self._dither(episode.here):
            return False
        episode.action = action_spec.random(self.rng, encoded.forbidden)
        episode.repeats = int(self.rng.geometric(1 - _REPEAT / self._dimensions)) - 1 + self._held()
        return True

    def _held(self) -> int:
        """The repeats that `hold` asks for. Their number is random, so that any step can be one with a fresh choice."""
        return int(self.rng.integers(2 * self.settings.hold - 1)) if self.settings.hold > 1 else 0

    def _dither(self, slot: int) -> float:
        """The chance of a random action. One slip can spoil a long path, so `auto` takes none where a table explores.

        Elsewhere they grow rarer. Where a slip ends an episode, they would keep its later parts out of sight.
        """
        learner, table = self.learner, self.learner.table
        if not learner.schedule.fitted_at:
            return 1.0
        if self.settings.dither == "auto" and table and table.explores and table.knows(slot):
            return 0.0
        return self._usual_dither()

    def _usual_dither(self) -> float:
        if self.settings.dither != "auto":
            return self.settings.dither
        share = min(max(_DITHER_ROWS / max(self.learner.replay.own, 1), _LEAST_DITHER), 1)
        return (1 - self.caution) * share * _DITHER / self._dimensions**2

    @property
    def _dimensions(self) -> int:
        """An actor's noise explores too. The more dimensions it has, the less a wholly random action can teach."""
        return max(self.preprocessor.action_spec.continuous_dims, 1)

    def _threshold(self, tabled: bool) -> float:
        """u, for the estimates of the table or for those of the network."""
        table = self.learner.table
        return self.settings.switch * max(table.gap if table and tabled else self.learner.gap, 0)

    def _learn(
        self, episode: StationaryEpisode, after: EncodedObservation, reward: float, terminated: bool, ended: bool
    ) -> None:
        replay, horizon = self.learner.replay, self.learner.calibration.horizon
        self._count_switch(episode)
        if ended and not terminated:
            horizon.time_limit = max(horizon.time_limit, episode.length)
        gap = episode.link(replay.added)
        self.learner.add(episode.here, episode.action, reward, replay.slot(after), terminated, gap)

    def _greedy_policy(self) -> Decide:
        return GreedyPolicy(self.learner)
