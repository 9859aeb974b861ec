"""The transitions that an agent has seen."""

import numpy as np
import torch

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

    The column `sigma` is the learner's note of each row's noise.
    """

    saved = ("sights", "rows", "tally", "scaler", "added", "capacity")

    def __init__(self, form: Form, choices: Choices, capacity: int, storage: float) -> None:
        self.form, self.capacity, self.added = form, capacity, 0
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
            follows=np.bool_,
            sigma=np.float32,
        )
        self.tally = Tally(TALLY_LIMIT, action)
        self.tally.open = not choices.dials
        self.scaler = Scaler(form)

    def point(self, sight: Sight) -> Points:
        return Points.of(self.form.merged(sight.frames[None]), self.scaler)

    def slot(self, sight: Sight) -> int:
        """Store a sight for the coming transition."""
        return self.sights.slot(sight, self.added, self.capacity)

    def points(self, slots: np.ndarray) -> Points:
        return self.sights.points(slots, self.scaler)

    def add(self, here: int, action: list[float], reward: float, after: int, terminated: bool, follows: bool) -> None:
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
        if len(self.sights.frames) >= self.most_frames:
            self.capacity = min(self.capacity, self.added)
        if self.added >= self.capacity:
            self.rows["follows"][self.added % self.capacity] = False  # The oldest row now comes after the newest.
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

    def spaced(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers, slots and actions of at most this many stored transitions, evenly spaced and in order."""
        numbers = np.unique(
            np.linspace(self.added - len(self.rows), self.added - 1, min(most, len(self.rows)), dtype=int)
        )
        return numbers, self.rows["here"][numbers % self.capacity], self.rows["action"][numbers % self.capacity]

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
        points, forbidden = self.points(slots), self.sights.forbidden(slots)
        return Segments(points, forbidden, rows, here, action, reward, after, continues, follows)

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
        action, reward, continues = (
            torch.from_numpy(self.rows[name][rows]) for name in ("action", "reward", "continues")
        )
        return Transitions(here, action, reward, after, continues, torch.from_numpy(stands_for))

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
