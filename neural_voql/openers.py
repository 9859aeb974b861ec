"""Lets a higher layer open a kind of path for a lower one, which need not know of it.

`add_episodes` takes a run folder this way: only `runs` can read one, and it lies above the agents.
"""

from collections.abc import Callable

Opener = Callable[[object], object]
"""Returns what a source holds if it is of its kind, and otherwise the source itself."""

_openers: list[Opener] = []


def register_opener(opener: Opener) -> Opener:
    """Decorate a function that `opened` is to try."""
    _openers.append(opener)
    return opener


def opened(source: object) -> object:
    """What `source` holds, or the source itself if no opener knows its kind."""
    for opener in _openers:
        source = opener(source)
    return source
