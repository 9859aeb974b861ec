"""The transitions that an agent has seen."""

import numpy as np
import torch

from neural_voql.devices import sent
from neural_voql.errors import UsageError
from neural_voql.experience.batch import Pairs, Segments, Transitions
from neural_voql.experience.sights import Sights
from neural_voql.experience.table import Table
from neural_voql.experience.tally import Tally
from neural_voql.spaces import Choices, Form, Points, Scaler, Sight
from neural_voql.state import Stateful

TALLY_LIMIT = 2**15
_REPEATED_SHARE = 0.25
_LEAST_FRAMES = 256


class Experience(Stateful):
    """Holds the latest `capacity` transitions, or as many as it had when its frames came to fill `storage` GiB.

    The column `sigma` is the learner's note of each row's noise. `gap` is how far back the episode's previous
    transition lies, or 0: several environments take turns, so a sight waits for up to `delay` rows before its own.
    """

    saved = ("sights", "rows", "tally", "scaler", "added", "capacity", "delay")

    def __init__(self, form: Form, choices: Choices, capacity: int, storage: float) -> None:
        self.form, self.capacity, self.added, self.delay = form, capacity, 0, 0
        self.sights = Sights(form, choices.columns, room=int(storage * 2**30))
        self.most_frames = int(storage * 2**30 / self.sights.frames.row_bytes)
        if self.most_frames < _LEAST_FRAMES:
            raise UsageError(f"A storage of {storage} GiB holds under {_LEAST_FRAMES} observations. Raise it.")
        action = np.dtype((np.float32 if choices.dials else np.int64, (len(choices.sizes) + choices.dials,)))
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
        self.tally = Tally(TALLY_LIMIT, action)
        self.tally.open = not choices.dials
        self.scaler = Scaler(form)

    def seen(self, sights: list[Sight]) -> Points:
        return Points.of(self.form.merged(np.array([sight.frames for sight in sights])), self.scaler)

    def slot(self, sight: Sight) -> int:
        """Store a sight for the coming transition."""
        return self.sights.slot(sight, self.added, self.capacity + self.delay)

    def points(self, slots: np.ndarray) -> Points:
        return self.sights.points(slots, self.scaler)

    def add(
        self, here: int, action: list[float], reward: float, after: int, terminated: bool, gap: int, steps: int = 1
    ) -> None:
        """The action was held for `steps`, and `reward` is their sum."""
        follows = 0 < gap <= len(self.rows) and self.rows["after"][(self.added - gap) % self.capacity] == here
        self.delay = max(self.delay, self.added - int(self.sights.links.table["step"][here]))
        self.rows.put(
            self.added % self.capacity,
            here=here,
            action=action,
            reward=reward,
            after=after,
            continues=not terminated,
            gap=gap * follows,
            steps=steps,
            sigma=0,
        )
        self.added += 1
        if len(self.sights.frames) >= self.most_frames:
            self.capacity = min(self.capacity, self.added)
        self.tally.open &= not self.sights.links.recycled  # A reused slot would change what old counts refer to.
        self.tally.add(here, action, reward, after, not terminated)

    @property
    def repeats(self) -> bool:
        """Whether so many transitions are exact repeats that the task is best treated as finite."""
        return self.tally.open and len(self.tally.outcomes) <= (1 - _REPEATED_SHARE) * self.added

    def restandardise(self) -> None:
        self.scaler.fit(self.sights.sample())

    def rows_since(self, step: int) -> np.ndarray:
        return np.arange(max(step, self.added - self.capacity), self.added) % self.capacity

    def beginnings(self) -> np.ndarray:
        """For each row, the row at which its episode begins, as far as that is stored."""
        rows = np.arange(len(self.rows))
        earlier = (rows - self.rows["gap"] * self._follows(rows)) % len(rows)
        while (earlier[earlier] != earlier).any():
            earlier = earlier[earlier]
        return earlier

    def spaced(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers, slots and actions of at most this many stored transitions, evenly spaced and in order."""
        numbers = np.unique(
            np.linspace(self.added - len(self.rows), self.added - 1, min(most, len(self.rows)), dtype=int)
        )
        return numbers, self.rows["here"][numbers % self.capacity], self.rows["action"][numbers % self.capacity]

    def segments(self, rng: np.random.Generator, length: int, count: int, newest: int) -> Segments:
        """Segments that cover the `newest` transitions, and otherwise start anywhere."""
        stored, gaps, fresh = len(self.rows), self.rows["gap"], min(-(-newest // length), count // 2)
        ends = rng.integers(stored, size=count) + length - 1
        ends[:fresh] = self.added - 1 - length * np.arange(fresh) - rng.integers(self.delay + 1)
        rows = np.full((length, count), ends % stored)
        for t in range(length - 1, 0, -1):
            rows[t - 1] = (rows[t] - np.maximum(gaps[rows[t]], 1)) % stored
        follows = sent(self._follows(rows))
        slots, (here, after) = _compact(self.rows["here"][rows], self.rows["after"][rows])
        action, reward, continues = self._columns(rows)
        points, forbidden = self.points(slots), self.sights.forbidden(slots)
        steps = sent(self.rows["steps"][rows])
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
        return Transitions(here, action, reward, after, continues, sent(stands_for))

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
            self.sights.forbidden(slots),
            numbers,
            here=here,
            actions=sent(pairs["action"][numbers]),
            visits=sent(pairs["visits"][numbers]),
            pair=sent(place[pair]),
            share=sent(count / pairs["visits"][pair]),
            rewards=sent(outcomes["mean"][rows]).float(),
            reward_variance=sent(outcomes["squares"][rows] / count).float(),
            after=after,
            continues=sent(outcomes["continues"][rows]),
        )

    def _columns(self, rows: np.ndarray) -> tuple[torch.Tensor, ...]:
        return tuple(sent(self.rows[name][rows]) for name in ("action", "reward", "continues"))

    def _follows(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row's episode has an earlier transition that is still stored."""
        gaps = self.rows["gap"][rows]
        return (gaps > 0) & (gaps <= (rows - self.added) % len(self.rows))


def _compact(here: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, tuple[torch.Tensor, torch.Tensor]]:
    """The distinct slots of two arrays, and both arrays as positions among them."""
    slots, places = np.unique(np.concatenate([here.ravel(), after.ravel()]), return_inverse=True)
    first, second = sent(places).split([here.size, after.size])
    return slots, (first.view(here.shape), second.view(after.shape))
