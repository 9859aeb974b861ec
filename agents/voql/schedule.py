"""When VOQL refits, and how much. Nothing here depends on a budget, so a run can be extended."""

import math

from neural_voql.state import Stateful

_EARLY_ROWS, _EARLY_ROUNDS = 14_000, 3  # After t transitions a refit has √(14,000 / t) rounds, from 3 down to 1.
_LATE_ROWS, _LONGEST_WAIT = 50_000, 3  # And it waits t / 50,000 times as long, from 1 up to 3.


def rounds_in_a_refit(rows: int) -> int:
    """While data is scarce, values are limited by how many backups they have had, so it is replayed more."""
    return min(math.ceil(math.sqrt(_EARLY_ROWS / max(rows, 1))), _EARLY_ROUNDS)


class Schedule(Stateful):
    """`spread` refits have a single round each, and come more often.

    Rounds are earned by the `novelty` of recent transitions: those that a table knows already earn few. `owed` is the
    part of a round that is left over. Rows that were `given` leave the pace as it is for a new agent.
    """

    saved = ("fitted_at", "novelty", "owed", "given")

    def __init__(self, warmup: int, refit_every: int) -> None:
        self.warmup, self.refit_every = warmup, refit_every
        self.fitted_at, self.novelty, self.owed, self.given = 0, 1.0, 0.0, 0

    def due_at(self, rows: int, spread: bool) -> int:
        """The transitions that the next refit waits for. Late in a long run each changes little, so it waits longer."""
        if not self.fitted_at:
            return self.warmup
        own = rows - self.given
        wait = min(max(own / _LATE_ROWS, 1), _LONGEST_WAIT) / (rounds_in_a_refit(own) if spread else 1)
        return self.fitted_at + math.ceil(self.refit_every * wait)

    def newest(self, rows: int) -> int:
        return rows - self.fitted_at if self.fitted_at else self.refit_every

    def note(self, novelty: float) -> None:
        self.novelty += (novelty - self.novelty) / self.refit_every

    def rounds(self, rows: int, spread: bool) -> int:
        most = 1 if spread else rounds_in_a_refit(rows - self.given)
        whole, self.owed = divmod(self.owed + self.novelty * most, 1)
        return int(whole)

    def finish(self, rows: int, spread: bool) -> None:
        """A refit that comes late is booked at the time that it was due, so the work for each step stays the same."""
        self.fitted_at = self.due_at(rows, spread)
