"""Finds parts in a stored state."""

from collections.abc import Iterator
from typing import Any

from neural_voql.state import State


def parts(state: Any, *keys: str) -> list[State]:
    """Each part of a state that has these keys."""
    return [part for part, _ in paired_parts(state, state, *keys)]


def paired_parts(old: Any, fresh: Any, *keys: str) -> Iterator[tuple[State, State]]:
    """Each part of the fresh state that has these keys, after the part in the same place of the old one."""
    if isinstance(fresh, list):
        for pair in zip(old, fresh, strict=False):
            yield from paired_parts(*pair, *keys)
    elif isinstance(fresh, dict) and fresh.keys() >= set(keys):
        yield old, fresh
    elif isinstance(fresh, dict):
        for name in fresh.keys() & old.keys():
            yield from paired_parts(old[name], fresh[name], *keys)
