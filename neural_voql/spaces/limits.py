"""The largest tasks that are accepted. Past these, an agent would only run out of memory or time."""

from neural_voql.errors import UsageError

OBSERVATION_VALUES = 2**18
"""After one-hot coding and `history`."""
ACTOR_VALUES, MIXED_ACTOR_VALUES = 2**17, 2**15
"""The same where an actor proposes continuous actions, and where they have a discrete part too."""
ACTION_CHOICES = 2**13
"""Summed over the dimensions of an action."""
PLANNED_CHOICES = 256
"""The same for an agent that tries each choice in a model."""
NESTING = 16


def require_within(count: int, limit: int, subject: str, unit: str, mend: str) -> None:
    if count > limit:
        raise UsageError(f"{subject} has {count:,} {unit}, and the limit is {limit:,}. {mend}")
