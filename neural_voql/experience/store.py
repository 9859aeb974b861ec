"""The transitions that an agent has seen."""

import numpy as np
import torch

from neural_voql.experience.batch import Pairs, Segments
from neural_voql.experience.observations import Observations
from neural_voql.experience.table import Table
from neural_voql.experience.tally import Tally
from neural_voql.spaces import Points, Scaler
from neural_voql.state import Stateful

TALLY_LIMIT = 2**15
_REPEATED_SHARE = 0.25


class Experience(Stateful):
    """Holds the latest `capacity` transitions. The column `sigma` is the learner's note of each row's noise."""

    saved = ("observations", "rows", "tally", "scaler", "added")

    def __init__(self, size: int, dtype: np.dtype, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.observations = Observations(size, dtype, lifetime=capacity)
        self.rows = Table(
            here=np.int64,
            action=np.int64,
            reward=np.float32,
            after=np.int64,
            continues=np.bool_,
            follows=np.bool_,
            sigma=np.float32,
        )
        self.tally = Tally(TALLY_LIMIT)
        self.scaler = Scaler(size)

    def point(self, observation: np.ndarray) -> Points:
        return Points.of(observation[None], self.scaler)

    def slot(self, point: Points) -> int:
        """Store an observation for the coming transition."""
        return self.observations.slot(point, self.added)

    def points(self, slots: np.ndarray) -> Points:
        return self.observations.points(slots, self.scaler)

    def add(self, here: int, action: int, reward: float, after: int, terminated: bool, follows: bool) -> None:
        """`follows` says that no reset came between the last transition and this one."""
        row = self.added % self.capacity
        follows = follows and self.added > 0 and self.rows["after"][row - 1] == here
        self.rows.put(
            row,
            here=here,
            action=action,
            reward=reward,
            after=after,
            continues=not terminated,
            follows=follows,
            sigma=0,
        )
        self.added += 1
        if self.added >= self.capacity:
            self.rows["follows"][self.added % self.capacity] = False  # The oldest row now comes after the newest.
        self.tally.open &= not self.observations.recycled  # A reused slot would change what old counts refer to.
        self.tally.add(here, action, reward, after, not terminated)

    @property
    def repeats(self) -> bool:
        """Whether so many transitions are exact repeats that the task is best treated as finite."""
        return self.tally.open and len(self.tally.outcomes) <= (1 - _REPEATED_SHARE) * self.added

    def restandardise(self) -> None:
        self.scaler.fit(self.observations.table["value"])

    def rows_since(self, step: int) -> np.ndarray:
        return np.arange(max(step, self.added - self.capacity), self.added) % self.capacity

    def segments(self, rng: np.random.Generator, length: int, count: int, newest: int) -> Segments:
        """Segments that cover the `newest` transitions, and otherwise start anywhere."""
        starts = rng.integers(len(self.rows), size=count)
        fresh = min(-(-newest // length), count // 2)
        starts[:fresh] = self.added - length * np.arange(1, fresh + 1)
        rows = (starts + np.arange(length)[:, None]) % len(self.rows)
        slots, (here, after) = _compact(self.rows["here"][rows], self.rows["after"][rows])
        action, reward, continues, follows = (
            torch.from_numpy(self.rows[name][rows]) for name in ("action", "reward", "continues", "follows")
        )
        return Segments(self.points(slots), rows, here, action, reward, after, continues, follows)

    def pairs(self, rng: np.random.Generator, most: int, newest: int) -> Pairs:
        """Every tallied pair, or, if there are over `most`, the `newest` and a sample of the others."""
        pairs, outcomes = self.tally.pairs, self.tally.outcomes
        numbers = np.arange(len(pairs))
        if len(pairs) > most:
            fresh = min(newest, most // 2)
            numbers = np.concatenate([rng.choice(len(pairs) - fresh, most - fresh, replace=False), numbers[-fresh:]])
        place = np.full(len(pairs), -1)
        place[numbers] = np.arange(len(numbers))
        rows = np.flatnonzero(place[outcomes["pair"]] >= 0)
        pair, count = outcomes["pair"][rows], outcomes["count"][rows]
        slots, (here, after) = _compact(pairs["here"][numbers], outcomes["after"][rows])
        return Pairs(
            self.points(slots),
            numbers,
            here=here,
            actions=torch.from_numpy(pairs["action"][numbers]),
            visits=torch.from_numpy(pairs["visits"][numbers]),
            pair=torch.from_numpy(place[pair]),
            share=torch.from_numpy(count / pairs["visits"][pair]),
            rewards=torch.from_numpy(outcomes["mean"][rows]).float(),
            reward_variance=torch.from_numpy(outcomes["squares"][rows] / count).float(),
            after=after,
            continues=torch.from_numpy(outcomes["continues"][rows]),
        )


def _compact(here: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, tuple[torch.Tensor, torch.Tensor]]:
    """The distinct slots of two arrays, and both arrays as positions among them."""
    slots, places = np.unique(np.concatenate([here.ravel(), after.ravel()]), return_inverse=True)
    first, second = torch.from_numpy(places).split([here.size, after.size])
    return slots, (first.view(here.shape), second.view(after.shape))
