"""Tells whether `gymnasium.make` gives back the environment that a Python program trained on.

The program may have changed it since it was made, and a second one may not be opened to compare. So training notes
the attributes that stay constant and the start of its first episode, and the commands compare what they build.
"""

import dataclasses
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from neural_voql.errors import UsageError
from neural_voql.runs.environments import make_env
from neural_voql.runs.episodes import Episode
from neural_voql.runs.files import replace_file
from neural_voql.runs.lanes import OneLane
from neural_voql.runs.loop import Loop
from neural_voql.runs.plays import Play
from neural_voql.runs.recipe import Recipe
from neural_voql.runs.settings import RunSettings
from neural_voql.spaces import Encoder, Env
from neural_voql.spaces.actions import from_row

FILE = "environment.json"
_STEPS, _DEPTH, _MOST_ITEMS = 32, 3, 256


class Witness:
    """Watches the training on an environment that a program handed over. The loop must have begun its episodes."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.recipe, self.play = loop, Recipe.of(loop.env), loop.plays[0]
        self.attributes = _attributes(loop.env) if self.recipe.env else {}
        self.start: dict[str, Any] = {"seed": loop.seed(self.play.number, 0), "began": self.play.began, "actions": []}
        self.steps = 0

    def watching(self, steps: Iterable[list[Episode]]) -> Iterator[list[Episode]]:
        """Pass the loop's steps on."""
        for ended in steps:
            self.steps += 1
            if self.steps == 1:
                self.play = self.loop.plays.get(0, self.play)  # The episode may have been begun again.
            if self.recipe.env and self.loop.lanes.replays and self.steps == self.play.length <= _STEPS:
                reached = _reached(self.play, self.loop.agent.task.observation_space)
                self.start |= {"actions": self.play.actions().tolist(), "reached": reached}
            if self.steps.bit_count() == 1:
                self._drop_what_changed()
            yield ended

    def write(self, folder: Path) -> None:
        self._drop_what_changed()
        notes: dict[str, Any] = {
            "env": self.recipe.env,
            "env_arg": _digest(self.recipe.env_arg),
            "obstacle": self.recipe.obstacle,
        }
        notes |= {"attributes": self.attributes, "start": self.start}
        replace_file(folder / FILE, json.dumps(notes).encode())

    def _drop_what_changed(self) -> None:
        if self.attributes:
            self.attributes = dict(self.attributes.items() & _attributes(self.loop.env).items())


def obstacle(folder: Path) -> str:
    """Why the run's environment has no recipe, if that was noted."""
    return _notes(folder).get("obstacle", "")


def require_same(folder: Path, stored: RunSettings, env: Env | None) -> None:
    """Refuse settings that do not give back what was trained on. `env` is built from them, or else one is built.

    Settings that the user has edited since are taken as they are.
    """
    notes = _notes(folder)
    if (notes.get("env"), notes.get("env_arg")) != (stored.env, _digest(stored.env_arg)) or stored.wrapper:
        return None
    if not isinstance(env, gym.Env):
        with closing(make_env(stored)) as single:
            return require_same(folder, stored, single)
    start, lane = notes["start"], OneLane(env)

    def begun(lane: OneLane) -> Play:
        return Play(0, start["began"], lane.begin({0: start["seed"]}, start["began"])[0])

    def replayed(play: Play) -> list[float]:
        for row in np.array(start["actions"]):
            if play.record(row, lane.step({0: from_row(env.action_space, row)}, lambda: None)[0]):
                break
        return _reached(play, env.observation_space)

    play, found = begun(lane), _attributes(env, inherited=True)
    changed = sorted(name for name, digest in notes["attributes"].items() if found.get(name, digest) != digest)
    if changed:  # What differs between any two, such as a handle or the time, shows nothing.
        with suppress(Exception), closing(make_env(stored)) as second:
            begun(OneLane(second))
            again = _attributes(second, inherited=True)
            changed = [name for name in changed if again.get(name) == found[name]]
    difference = f"it had another {', '.join(changed)}" if changed else ""
    if start["actions"] and not difference:
        reached = replayed(play)
        # One that does not even repeat itself shows nothing by differing.
        if not _close(reached, start["reached"]) and reached == replayed(begun(lane)):
            difference = "it answered the same actions differently"
    if difference:
        raise UsageError(
            f"{folder} was trained on a {stored.env} that was changed after gymnasium.make: {difference}. "
            f"Use nv.load and your own environment in Python, or delete {folder / FILE} to take the unchanged one."
        )
    return None


def _notes(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / FILE).read_bytes())) if (folder / FILE).exists() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"{folder / FILE} is damaged. Restore or delete it.") from error


def _reached(play: Play, observations: gym.Space[Any]) -> list[float]:
    """Sums that a processor's rounding leaves nearly alone."""
    frame = Encoder(observations)(play.seen[0], "in training").astype(float)
    return [float(frame @ np.linspace(1, 2, len(frame))), play.total_reward]


def _close(first: list[float], second: list[float]) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-6) for a, b in zip(first, second, strict=True))


def _attributes(env: Env, inherited: bool = False) -> dict[str, int]:
    """A digest of each plain value that the environment holds, by its path. A vector's are its first copy's."""
    base: Any = env.unwrapped
    if isinstance(base, AsyncVectorEnv):
        return {}
    base = base.envs[0].unwrapped if isinstance(base, SyncVectorEnv) else base
    owners = [*reversed(type(base).__mro__), base] if inherited else [base]
    return dict(_plain_parts("", {name: value for owner in owners for name, value in vars(owner).items()}, _DEPTH))


def _plain_parts(path: str, value: Any, depth: int) -> Iterator[tuple[str, int]]:
    if isinstance(value, SimpleNamespace) or (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
        value = dict(vars(value))
    if isinstance(value, dict) and depth and (len(value) <= _MOST_ITEMS or not path):
        for key, part in value.items():
            if isinstance(key, str | int | tuple) and not _is_unrelated(str(key)):
                yield from _plain_parts(f"{path}.{key}" if path else str(key), part, depth - 1)
    elif _is_plain(value):
        yield path, _digest(value)


def _is_unrelated(name: str) -> bool:
    return (
        name.startswith(("__", "_ezpickle")) or name in ("spec", "metadata") or "render" in name or "np_random" in name
    )


def _is_plain(value: Any, depth: int = _DEPTH) -> bool:
    if isinstance(value, list | tuple):
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind != "O"
    return value is None or isinstance(value, int | float | str | np.number | np.bool_)


def _digest(value: Any) -> int:
    """Not the value itself, which may be large or secret."""
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, list | tuple):
        return zlib.crc32(repr([_digest(item) for item in value]).encode())
    if isinstance(value, dict):
        return _digest(sorted(value.items()))
    return zlib.crc32(ascii(value.item() if isinstance(value, np.generic) else value).encode())
