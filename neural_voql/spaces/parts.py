"""Walks through nested spaces."""

import math
from collections.abc import Iterator
from typing import Any, TypeGuard

import gymnasium as gym
from gymnasium import spaces

from neural_voql.spaces.limits import NESTING, require_within

CONTAINERS = (spaces.Dict, spaces.Tuple, spaces.OneOf)
ABSENT = object()
Keys = tuple[Any, ...]
MISFITS = (ValueError, TypeError, IndexError, KeyError)
"""What walking through a value raises if it is not nested as its space is."""


def parts(space: gym.Space[Any]) -> list[tuple[Any, gym.Space[Any]]]:
    """The key and the space of each part of a container."""
    assert isinstance(space, CONTAINERS)
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def keyed_leaves(space: gym.Space[Any], where: str, keys: Keys = ()) -> Iterator[tuple[gym.Space[Any], Keys]]:
    """Each part that holds no other, with its keys. A `OneOf` starts with a `Discrete` that says which is meant."""
    require_within(len(keys), NESTING, f"The {where} space", "levels or more", "Flatten it with a wrapper.")
    if not isinstance(space, CONTAINERS):
        yield space, keys
        return
    if isinstance(space, spaces.OneOf):
        yield spaces.Discrete(len(space.spaces)), keys
    for key, part in parts(space):
        yield from keyed_leaves(part, where, (*keys, key))


def leaves(space: gym.Space[Any], where: str) -> Iterator[tuple[gym.Space[Any], str]]:
    """The same with names for messages, such as where['a'][0]."""
    return ((leaf, where + "".join(f"[{key!r}]" for key in keys)) for leaf, keys in keyed_leaves(space, where))


def leaf_sizes(space: gym.Space[Any]) -> list[int]:
    """How many numbers each of the `leaves` holds."""
    return [math.prod(leaf.shape or ()) for leaf, _ in leaves(space, "")]


def leaf_values(space: gym.Space[Any], value: Any) -> list[Any]:
    """A value's parts in the order of `leaves`. Those of the options that a `OneOf` did not take are `ABSENT`."""
    if not isinstance(space, CONTAINERS):
        return [value]
    if isinstance(space, spaces.OneOf):
        taken, option = value
        found = [taken]
        for index, part in enumerate(space.spaces):
            found += leaf_values(part, option) if index == taken else [ABSENT for _ in leaves(part, "")]
        return found
    if isinstance(space, spaces.Tuple) and len(value) != len(space.spaces):
        raise ValueError(f"a tuple has {len(value)} parts in place of {len(space.spaces)}")
    return [leaf for key, part in parts(space) for leaf in leaf_values(part, value[key])]


def assemble(space: gym.Space[Any], values: Iterator[Any]) -> Any:
    """The inverse of `leaf_values`."""
    if not isinstance(space, CONTAINERS):
        return next(values)
    taken = next(values) if isinstance(space, spaces.OneOf) else None
    built = {key: assemble(part, values) for key, part in parts(space)}
    if taken is not None:
        return taken, built[taken]
    return built if isinstance(space, spaces.Dict) else tuple(built.values())


def is_text(space: gym.Space[Any]) -> bool:
    """True of `Text`, and of other libraries' spaces of strings, such as MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


def is_one_hot(space: gym.Space[Any]) -> TypeGuard[spaces.Discrete[Any] | spaces.MultiDiscrete]:
    """Whether a part of an observation is encoded with a flag for each of its values."""
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
