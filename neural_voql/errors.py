"""The error for anything that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause and the mend."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    names = sorted(known)
    nearest = get_close_matches(str(name), names, n=1)
    mend = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"Unknown {kind} {name!r}. {mend}")
