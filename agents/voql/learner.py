"""What VOQL has learned, and how it refits."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch

from neural_voql.agents.voql.backups import Backup, backup
from neural_voql.agents.voql.qfunction import QFunction, Values
from neural_voql.agents.voql.schedule import Schedule
from neural_voql.agents.voql.table import ValueTable
from neural_voql.agents.voql.values import F1, F2, MEAN, REWARD, Heads
from neural_voql.devices import to_device, to_numpy
from neural_voql.maximisers import Candidates, Maximiser
from neural_voql.regression import Regression, at
from neural_voql.replay import ReplayBuffer, Segments
from neural_voql.spaces import Points
from neural_voql.state import Stateful

_SEGMENT = 16  # Consecutive transitions in a drawn segment: the furthest that a target looks ahead.
_RESOLUTION = 0.01


class Learner(Stateful):
    """Holds nothing of the open episode. `gap` is the network's mean of f₂ − f₁, in the latest batch."""

    saved: ClassVar[tuple[str, ...]] = ("replay", "calibration", "q", "maximiser", "table", "schedule", "rng", "gap")

    def __init__(
        self,
        replay: ReplayBuffer,
        q: QFunction,
        maximiser: Maximiser,
        table: ValueTable | None,
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        self.replay, self.q, self.maximiser, self.table = replay, q, maximiser, table
        self.calibration, self.action_spec, self.schedule, self.rng = q.calibration, q.action_spec, schedule, rng
        self.settings, self.gap = self.calibration.settings, 0.0
        self.latest: Backup | None = None
        self.alterations: list[Callable[[Segments], Segments]] = []
        """What is done to each drawn batch, in turn, such as giving it new goals."""

    def add(self, here: int, action: list[float], reward: float, after: int, terminated: bool, gap: int) -> None:
        """Store a transition, as `ReplayBuffer.add` takes it."""
        self.replay.add(here, action, reward, after, terminated, gap)
        self.calibration.rewards.note(float(np.float32(reward)), terminated, self.calibration.horizon.longest)
        self.schedule.note(self.table.novelty(here, action) if self.table else 1.0)

    def refit(self, spread: bool) -> None:
        """Do the work that the schedule has due. A `spread` refit has a single round."""
        self.train(self.schedule.rounds(self.replay.added, spread))
        self.schedule.finish(self.replay.added, spread)

    def train(self, rounds: int) -> None:
        """So many rounds on stored batches. The units, the bonus and the table are kept up to date."""
        replay, calibration = self.replay, self.calibration
        if calibration.rewards.is_stale(replay.added):
            calibration.measure(replay)
            self.q.rebuild_bonus(replay)
        for _ in range(rounds):
            batch = self.sample()
            self._follow(batch, self.update(batch))
        self.q.oracle.network.require_finite()
        self.q.extend_bonus(replay)
        if self.table:
            self.table.refit(self.q.oracle.predict)

    def segment_length(self) -> int:
        return _SEGMENT

    def sample(self) -> Segments:
        """A batch for one round. It covers the transitions since the last refit."""
        length = self.segment_length()
        count = max(self.settings.updates * self.settings.batch_size // length, 2)
        batch = self.replay.segments(self.rng, length, count, self.schedule.newest(self.replay.added))
        for alter in self.alterations:
            batch = alter(batch)
        return batch

    def update(self, batch: Segments) -> Backup:
        """One round of Algorithm 1, whoever gathered the batch. With a plain network it never waits for the device."""
        task, (columns, continuous) = self.calibration, self.action_spec.split(batch.actions)
        inputs, here = batch.points, batch.here
        if self.action_spec.continuous_dims:
            inputs = Points.standard(inputs.x[here.flatten()]).with_actions(continuous.flatten(0, 1)[:, None])
            here = torch.arange(here.numel()).view_as(here)
        self.q.oracle.admit(inputs, finite=False)
        values = self.q(inputs)
        candidates = Candidates(self.action_spec, batch.points, self.maximiser.propose(batch.points), batch.forbidden)
        offered = values if candidates.inputs is inputs else self.q(candidates.inputs)
        peaks = candidates.peaks(torch.cat([offered.estimates, offered.outputs[:, REWARD, None]], dim=1))
        found = backup(batch, Values(*(at(part, here, columns) for part in values)), peaks, task)

        # On a task without noise the last three targets are nearly constant, and should then ask nothing of the trunk.
        resolution = Heads(_RESOLUTION * task.alpha, _RESOLUTION, _RESOLUTION, _RESOLUTION, 1, task.reward_alpha, 1)
        targets, weights, fitted = (
            torch.stack(heads, 2).flatten(0, 1) for heads in (found.targets, found.weights, found.fitted)
        )
        problem = Regression(
            here.flatten(),
            columns.flatten(0, 1),
            targets,
            weights,
            fitted,
            to_device(task.importance),
            to_device(resolution),
            task.weight_decay,
        )
        self.q.oracle.fit(inputs, problem, self.settings.updates)
        self.maximiser.improve(batch.points, batch.forbidden, self.q.objectives)
        return found

    def _follow(self, batch: Segments, found: Backup) -> None:
        """Measure the task on a stored batch. A row has no σ̄ until it is first drawn."""
        sigma, calibration = self.replay.rows["sigma"], self.calibration
        means = found.targets.mean, found.fitted.mean, found.weights.mean, batch.continues
        targets, fitted, weights, continues = map(to_numpy, means)
        calibration.overfitting.follow(targets, fitted, weights, continues, new := sigma[batch.rows] == 0)
        ordinary = new & continues
        calibration.rewards.follow(to_numpy(found.targets.reward)[ordinary], to_numpy(found.fitted.reward)[ordinary])
        best, rewards = to_numpy(found.best_rewards), to_numpy(batch.rewards)
        calibration.rewards.follow_best(best, rewards, continues, calibration.horizon.longest)
        calibration.horizon.follow(found.here[..., MEAN], found.after[..., MEAN], batch.continues)
        sigma[batch.rows] = to_numpy(found.sigma)
        self.gap, self.latest = float((found.here[..., F2] - found.here[..., F1]).mean()), found
