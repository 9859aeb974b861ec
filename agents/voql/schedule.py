"""When VOQL refits, and how much. Nothing here depends on a budget, so a run can be extended."""

import math

from neural_voql.agents.voql.settings import VOQLSettings

_EARLY_ROWS, _EARLY_ROUNDS = 14_000, 3  # After t transitions a refit has √(14,000 / t) rounds, from 3 down to 1.
_LATE_ROWS, _LONGEST_WAIT = 50_000, 3  # And it waits t / 50,000 times as long, from 1 up to 3.
_DITHER_ROWS, _LEAST_DITHER = 15_000, 0.2


def next_refit(settings: VOQLSettings, rows: int, fitted_at: int, finite: bool, pieces: int = 1) -> int:
    """Late in a long run each new transition changes little, so refits grow rarer. An exact backup never waits."""
    if not fitted_at:
        return settings.warmup
    wait = 1 if finite else min(max(rows / _LATE_ROWS, 1), _LONGEST_WAIT) / pieces
    return fitted_at + math.ceil(settings.refit_every * wait)


def rounds_in_a_refit(rows: int, hold: int) -> int:
    """While data is scarce, values are limited by how many backups they have had, so it is replayed more."""
    return max(min(math.ceil(math.sqrt(_EARLY_ROWS / max(rows, 1))), _EARLY_ROUNDS), hold // 2)


def dither_share(rows: int) -> float:
    """Random actions grow rarer too. Where one slip ends an episode, they would keep its later parts out of sight."""
    return min(max(_DITHER_ROWS / rows, _LEAST_DITHER), 1)
