"""When PSRL refits, and how much it computes. Nothing here depends on a budget, so a run can be extended."""

_SHORTEST, _LONGEST, _GROWTH = 25, 250, 0.1
_EARLY_STEPS, _MOST_INPUTS, _LEAST_PACE = 500, 8, 0.2  # The first is for each input of the model.


def refit_is_due(steps: int, since: int, between_episodes: bool) -> bool:
    """Once the data has grown by a tenth, within 25 to 250 steps. Between episodes, a quarter of that is enough."""
    interval = _GROWTH * steps / 4 if between_episodes else _GROWTH * steps
    return since >= min(max(interval, _SHORTEST), _LONGEST)


def pace(steps: int, inputs: int) -> float:
    """The computation that a step earns. Once a model with so many `inputs` has had its early steps, it falls as
    1/√steps, since each new step changes the model less.
    """
    return min(max((_EARLY_STEPS * min(inputs, _MOST_INPUTS) / steps) ** 0.5, _LEAST_PACE), 1)


def discount_for(time_limit: int | None, terminates: bool) -> float:
    """Look ahead for half of an episode, but for 10 to 100 steps.

    If the task `terminates`, one step can forfeit all the rest of an episode, so it is up to 300.
    """
    return 1 - 1 / min(max((time_limit or 200) / 2, 10), 300 if terminates else 100)
