"""When PSRL refits, and how much it computes. Nothing here depends on a budget, so a run can be extended."""

_SHORTEST, _LONGEST, _GROWTH = 25, 250, 0.1
_EARLY_STEPS, _LEAST_PACE = 1000, 0.2


def refit_is_due(steps: int, since: int, between_episodes: bool) -> bool:
    """Once the data has grown by a tenth, within 25 to 250 steps. Between episodes, a quarter of that is enough."""
    interval = _GROWTH * steps / 4 if between_episodes else _GROWTH * steps
    return since >= min(max(interval, _SHORTEST), _LONGEST)


def pace(steps: int) -> float:
    """The computation that a step earns. It falls as 1/√steps, since each new step changes the model less."""
    return min(max((_EARLY_STEPS / steps) ** 0.5, _LEAST_PACE), 1)


def discount_for(time_limit: int | None) -> float:
    """Look ahead for half of an episode, but for 10 to 100 steps."""
    return 1 - 1 / min(max((time_limit or 200) / 2, 10), 100)
