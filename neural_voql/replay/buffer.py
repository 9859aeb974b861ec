"""The transitions that an agent has seen."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch

from neural_voql.devices import to_device
from neural_voql.errors import UsageError
from neural_voql.replay.batch import Segments, Transitions
from neural_voql.replay.counts import TransitionCounts
from neural_voql.replay.given import Given
from neural_voql.replay.observations import ObservationStore
from neural_voql.replay.table import Table
from neural_voql.spaces import ActionSpec, EncodedObservation, ObservationSpec, Points, Scaler, points_of
from neural_voql.state import Stateful

COUNTED_OUTCOMES = 2**15
_REPEATED_SHARE = 0.25
_RECENCY = 1.8
_LEAST_FRAMES = 256
_CHUNK_VALUES = 2**22
_PIECES = 32


class ReplayBuffer(Stateful):
    """Holds the latest `capacity` transitions, or as many as it had when its frames came to fill `storage` GiB.

    The column `sigma` is the learner's note of each row's noise. `gap` is how far back the episode's previous
    transition lies, or 0: several environments take turns, so an observation may wait `delay` rows for its own.
    """

    saved: ClassVar[tuple[str, ...]] = (
        "observations",
        "rows",
        "counts",
        "scaler",
        "added",
        "capacity",
        "delay",
        "given",
    )

    def __init__(
        self, obs_spec: ObservationSpec, action_spec: ActionSpec, capacity: int, storage: float, yielded: int = 0
    ) -> None:
        """`yielded` bytes of the storage go to a learner that needs them, up to three quarters of it."""
        self.obs_spec, self.capacity, self.added, self.delay = obs_spec, capacity, 0, 0
        given = int(storage * 2**30)
        room = max(given - yielded, given // 4)
        self.observations = ObservationStore(obs_spec, action_spec.columns, room)
        if given < _LEAST_FRAMES * self.observations.frames.row_bytes:
            raise UsageError(f"A storage of {storage} GiB holds under {_LEAST_FRAMES} observations. Raise it.")
        self.most_frames = max(room // self.observations.frames.row_bytes, _LEAST_FRAMES)
        numbers = len(action_spec.sizes) + action_spec.continuous_dims
        action = np.dtype((np.float32 if action_spec.continuous_dims else np.int64, (numbers,)))
        self.rows = Table(
            here=np.int64,
            action=action,
            reward=np.float32,
            after=np.int64,
            continues=np.bool_,
            gap=np.int32,
            steps=np.int32,
            sigma=np.float32,
        )
        self.counts = TransitionCounts(COUNTED_OUTCOMES, action)
        self.counts.open = not action_spec.continuous_dims
        self.recency = 1 + _RECENCY * (1 - 1 / max(action_spec.continuous_dims, 1))
        self.scaler, self.given = Scaler(obs_spec), Given()
        self.as_replayed: Callable[[np.ndarray], np.ndarray] = np.asarray
        """Makes a sample of stored inputs like those of batches, for whoever alters these."""

    def seen(self, observations: list[EncodedObservation]) -> Points:
        return points_of(observations, self.scaler)

    def slot(self, encoded: EncodedObservation) -> int:
        """Store an observation for the coming transition."""
        return self.observations.slot(encoded, self.added, self.capacity + self.delay)

    def points(self, slots: np.ndarray) -> Points:
        return self.observations.points(slots, self.scaler)

    @property
    def input_spec(self) -> ObservationSpec:
        """The layout of `inputs`, and of a batch's points."""
        return self.obs_spec

    def inputs(self, rows: np.ndarray) -> Points:
        """What a function class reads of the states in which these transitions began."""
        return self.points(self.rows["here"][rows])

    def add(self, here: int, action: list[float], reward: float, after: int, terminated: bool, gap: int) -> None:
        """`here` and `after` are slots."""
        follows = 0 < gap <= len(self.rows) and self.rows["after"][(self.added - gap) % self.capacity] == here
        self.delay = max(self.delay, self.added - int(self.observations.links.table["step"][here]))
        self.rows.put(
            self.added % self.capacity,
            here=here,
            action=action,
            reward=reward,
            after=after,
            continues=not terminated,
            gap=gap * follows,
            steps=1,
            sigma=0,
        )
        self.added += 1
        if len(self.observations.frames) >= self.most_frames:
            self.capacity = min(self.capacity, self.added)
        self.counts.open &= not self.observations.links.recycled  # A reused slot would change what old counts refer to.
        self.counts.add(here, action, reward, after, not terminated)

    @property
    def piece(self) -> int:
        """The most transitions that `extend` takes at a time."""
        return max(min(self.capacity // _PIECES, self.most_frames // _PIECES, _CHUNK_VALUES // self.obs_spec.size), 1)

    def extend(
        self,
        frames: np.ndarray,
        forbidden: np.ndarray | None,
        here: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        follows: np.ndarray,
        weight: float,
    ) -> None:
        """Store a `piece` of given transitions, each of which leads from observation `here` to the one after that.

        `frames` and `forbidden` are the observations', and `follows` says which carry on from the one before.
        """
        store, stop = self.observations, self.added + len(here)
        if len(store.frames) + 4 * self.piece > self.most_frames:
            self.capacity = min(self.capacity, self.added)
        slots = store.slots(frames, forbidden, stop - 1, self.capacity + self.delay)
        here, after = slots[here], slots[here + 1]
        self.rows.put_all(
            np.arange(self.added, stop) % self.capacity,
            here=here,
            action=actions,
            reward=rewards,
            after=after,
            continues=~terminated,
            gap=follows,
            steps=1,
            sigma=0,
        )
        self.given.note(self.added, stop, weight)
        self.added = stop
        self.counts.open &= not store.links.recycled
        self.counts.extend(np.column_stack([here, actions, after, ~terminated]).astype(np.int64), rewards, weight)

    @property
    def own(self) -> int:
        """The transitions so far that were not given."""
        return self.added - len(self.given)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """How much each counts: 1, or the weight that it was given with."""
        return self.given.weights(self._numbers(rows))

    def is_given(self, rows: np.ndarray) -> np.ndarray:
        numbers = self._numbers(rows)
        return self.given.up_to(numbers) > self.given.up_to(numbers - 1)

    def previous(self) -> np.ndarray:
        """For each of `rows_since(0)`, the position among them of its episode's previous transition, or its own."""
        rows = self.rows_since(0)
        return np.arange(len(rows)) - self.rows["gap"][rows] * self.follows(rows)

    def episodes(self) -> np.ndarray:
        """For each of `rows_since(0)`, the position among them of the first stored transition of its episode."""
        first = self.previous()
        while (first != (earlier := first[first])).any():
            first = earlier
        return first

    @property
    def repeats(self) -> bool:
        """Whether so many transitions are exact repeats that the task is best treated as finite."""
        return self.counts.open and len(self.counts.outcomes) <= (1 - _REPEATED_SHARE) * self.added

    def restandardise(self, slack: float = 0.0) -> None:
        self.scaler.fit(self.as_replayed(self.observations.sample()), slack)

    def rows_since(self, step: int) -> np.ndarray:
        return np.arange(max(step, self.added - self.capacity), self.added) % self.capacity

    def in_chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Rows or slots, cut so that the inputs and the values of each piece fit in memory."""
        width = max(self.obs_spec.size, self.observations.columns, 2**10)
        return np.array_split(rows, len(rows) * width // _CHUNK_VALUES + 1)

    def spaced(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers, slots and actions of at most this many of the agent's own steps, evenly spaced and in order."""
        numbers = np.arange(self.added - len(self.rows), self.added)
        numbers = numbers[~self.is_given(numbers % self.capacity)]
        numbers = numbers[np.unique(np.linspace(0, len(numbers) - 1, min(most, len(numbers)), dtype=int))]
        return numbers, self.rows["here"][numbers % self.capacity], self.rows["action"][numbers % self.capacity]

    def segments(self, rng: np.random.Generator, length: int, count: int, newest: int) -> Segments:
        """Segments that cover the `newest` transitions, and otherwise lie anywhere.

        One lies in the oldest share p of the buffer with the chance p ** `recency`. The more continuous dimensions an
        action has, the less old steps say about today's policy. With few, they are what rules out its rivals.
        """
        stored, gaps, fresh = len(self.rows), self.rows["gap"], min(-(-newest // length), count // 2)
        if self.given.spans:
            ends = self.given.draw(rng, self.added - stored, self.added, count) + length // 2
        else:
            ends = self.added - stored + (stored * rng.power(self.recency, count)).astype(np.int64) + length // 2
        ends[:fresh] = self.added - 1 - length * np.arange(fresh) - rng.integers(self.delay + 1)
        rows = np.full((length, count), ends % stored)
        for t in range(length - 1, 0, -1):
            rows[t - 1] = (rows[t] - np.maximum(gaps[rows[t]], 1)) % stored
        return self.segments_at(rows)

    def segments_at(self, rows: np.ndarray) -> Segments:
        """Those of these `rows` (length, segments)."""
        follows = to_device(self.follows(rows))
        slots, (here, after) = _compact(self.rows["here"][rows], self.rows["after"][rows])
        action, reward, continues = self._columns(rows)
        points, forbidden = self.points(slots), self.observations.forbidden(slots)
        steps = to_device(self.rows["steps"][rows])
        return Segments(points, forbidden, rows, here, action, reward, after, continues, follows, steps)

    def transitions(self, rng: np.random.Generator, most: int, newest: int) -> Transitions:
        """All that are stored or, if that is over `most`, a sample with the `newest` and plenty of terminal ones."""
        rows = self.rows_since(0)
        stands_for = np.ones(len(rows), np.float32)
        if len(rows) > most:
            older, fresh = np.split(rows, [len(rows) - min(newest, most // 4)])
            ends, others = older[~self.rows["continues"][older]], older[self.rows["continues"][older]]
            room = most - len(fresh)
            kept_ends = min(len(ends), max(most // 8, room - len(others), room * len(ends) // len(older)))
            strata = (ends, kept_ends), (others, room - kept_ends)
            rows = np.concatenate([*(rng.choice(stratum, kept, replace=False) for stratum, kept in strata), fresh])
            shares = [np.full(kept, len(stratum) / max(kept, 1)) for stratum, kept in strata]
            stands_for = np.concatenate([*shares, np.ones(len(fresh))], dtype=np.float32)
        here, after = (self.points(self.rows[name][rows]) for name in ("here", "after"))
        action, reward, continues = self._columns(rows)
        return Transitions(here, action, reward, after, continues, to_device(stands_for * self.weights(rows)), rows)

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.added - 1 - (self.added - 1 - rows) % self.capacity

    def _columns(self, rows: np.ndarray) -> tuple[torch.Tensor, ...]:
        return tuple(to_device(self.rows[name][rows]) for name in ("action", "reward", "continues"))

    def follows(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row's episode has an earlier transition that is still stored."""
        gaps = self.rows["gap"][rows]
        return (gaps > 0) & (gaps <= (rows - self.added) % len(self.rows))


def _compact(here: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, tuple[torch.Tensor, torch.Tensor]]:
    """The distinct slots of two arrays, and both arrays as positions among them."""
    slots, places = np.unique(np.concatenate([here.ravel(), after.ravel()]), return_inverse=True)
    first, second = to_device(places).split([here.size, after.size])
    return slots, (first.view(here.shape), second.view(after.shape))
