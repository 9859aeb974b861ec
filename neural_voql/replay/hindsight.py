"""Replays episodes towards the goals that they reached (Andrychowicz et al., 2017)."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_voql.devices import to_device, to_numpy
from neural_voql.replay.batch import Segments, Transitions
from neural_voql.replay.buffer import ReplayBuffer
from neural_voql.spaces import Points, Task
from neural_voql.spaces.encoding import value_counts
from neural_voql.spaces.goals import ACHIEVED, DESIRED
from neural_voql.spaces.parts import is_one_hot
from neural_voql.state import State, Stateful


class Hindsight(Stateful):
    """Gives each step in a `share` of a batch's runs a goal that its episode achieved then or later.

    The actions that followed were not aimed at that goal, so no trace passes through such a step.

    A reward changes by what `compute_reward` says that the new goal changes, so it keeps any other term, such as the
    cost of a crash. Without `compute_terminated`, a goal is taken to end an episode where it pays more than any step
    that went on, once a step has been seen to end so: these are `best_going_on` and `best_ending`.
    """

    saved = ("best_going_on", "best_ending", "used")

    def __init__(self, replay: ReplayBuffer, task: Task, share: float) -> None:
        assert isinstance(task.observation_space, spaces.Dict)
        self.replay, self.goals, self.share, self.space = replay, task.goals, share, task.observation_space[ACHIEVED]
        parts = {part.name: part.columns for part in replay.obs_spec.parts}
        self.achieved, self.desired = parts[ACHIEVED], parts[DESIRED]
        self.best_going_on = self.best_ending = -math.inf
        self.used, replay.as_replayed = False, self._mixed
        self._indexed, self._places = 0, dict[int, tuple[list[int], int]]()

    def relabelled(self, batch: Segments, rng: np.random.Generator) -> Segments:
        if not (self.goals and self.share):
            if self.used and self.share:
                warnings.warn(
                    "Hindsight is off: a saved agent has no compute_reward. Call agent.attach(env).", stacklevel=2
                )
            return batch
        self.used, rows, store = True, self.replay.rows, self.replay.observations
        follows, continues = to_numpy(batch.follows), rows["continues"][batch.rows]
        here, after, goals = rows["here"][batch.rows], rows["after"][batch.rows], self._drawn(batch.rows, follows, rng)
        if not (changed := goals >= 0).any():
            return batch
        reached, old = self._values(after[changed], self.achieved), self._values(here[changed], self.desired)
        new, rewards = self._values(goals[changed], self.achieved), rows["reward"][batch.rows]
        before, now = self.goals.rewards(reached, old), self.goals.rewards(reached, new)
        rewards[changed] += now - before
        ended = ~continues[changed]
        if self.goals.compute_terminated:
            ended[ended] = np.logical_not(self.goals.terminated(reached[ended], old[ended]))
            ended |= self.goals.terminated(reached, new)
        else:
            ended = self._inferred_ends(ended, before, now)
        continues[changed] = ~ended

        pairs, places = np.unique(np.stack([here, after]) * (len(store) + 1) + goals + 1, return_inverse=True)
        slots, goal_slots = np.divmod(pairs, len(store) + 1)
        frames, (own,) = store.stacks(slots), goal_slots.nonzero()
        frames[to_device(own), :, self.desired] = store.stacks(goal_slots[own] - 1)[:, :1, self.achieved]
        raw, (first, second) = self.replay.obs_spec.merged(frames), to_device(places.reshape(2, *here.shape))
        return replace(
            batch,
            points=Points(lambda some: raw[to_device(some)], np.arange(len(raw)), self.replay.scaler),
            forbidden=store.forbidden(slots),
            here=first,
            after=second,
            rewards=to_device(rewards),
            continues=to_device(continues),
            follows=to_device(follows & ~changed),
        )

    def relabelled_singly(self, batch: Transitions, rng: np.random.Generator) -> Transitions:
        """The same for single transitions."""
        new = self.relabelled(self.replay.segments_at(batch.rows[None]), rng)
        here, after = (new.points[to_numpy(places[0])] for places in (new.here, new.after))
        return replace(batch, here=here, rewards=new.rewards[0], after=after, continues=new.continues[0])

    def _mixed(self, inputs: np.ndarray) -> np.ndarray:
        """Inputs (n, size) whose scale fits relabelled ones too: every other has its achieved goal as the desired."""
        if self.goals and self.share:
            inputs[::2, self.desired] = inputs[::2, self.achieved]
        return inputs

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._indexed, self._places = 0, {}

    def _drawn(self, rows: np.ndarray, follows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of a batch's rows, the slot whose achieved goal it gets, or −1. A run changes whole or not."""
        self._index()
        starts = ~follows.T
        starts[:, 0] = True
        changed = (rng.random(starts.sum()) < self.share)[starts.cumsum().reshape(starts.shape) - 1].T
        places, goals = [self._places[row] for row in rows[changed].tolist()], np.full(rows.shape, -1)
        ways = zip(places, rng.random(len(places)).tolist(), strict=True)
        later = [episode[place + int(way * (len(episode) - place))] for (episode, place), way in ways]
        goals[changed] = self.replay.rows["after"][np.array(later, np.int64)]
        return goals

    def _index(self) -> None:
        """Note each new row's episode, as a list of rows, and its place in that."""
        replay = self.replay
        rows, self._indexed = replay.rows_since(self._indexed), replay.added
        for row, gap in zip(rows.tolist(), (replay.rows["gap"][rows] * replay.follows(rows)).tolist(), strict=True):
            episode = self._places[(row - gap) % replay.capacity][0] if gap else []
            self._places[row] = episode, len(episode)
            episode.append(row)

    def _values(self, slots: np.ndarray, columns: slice) -> np.ndarray:
        """The goals in these columns, as the environment gives them."""
        space: Any = self.space
        values = to_numpy(self.replay.observations.stacks(slots)[:, 0, columns])
        if is_one_hot(space):
            counts = value_counts(space)
            values = values.nonzero()[1].reshape(len(slots), -1) - (counts.cumsum() - counts) + np.ravel(space.start)
        return values.astype(space.dtype).reshape(len(slots), *space.shape)

    def _inferred_ends(self, ended: np.ndarray, before: np.ndarray, now: np.ndarray) -> np.ndarray:
        self.best_going_on = float(before[~ended].max(initial=self.best_going_on))
        self.best_ending = float(before[ended].max(initial=self.best_ending))
        if self.best_ending <= self.best_going_on:
            return ended
        return (ended & (before <= self.best_going_on)) | (now > self.best_going_on)
