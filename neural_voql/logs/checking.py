"""Checks episodes against a task. Their values are checked many episodes at a time, since most are short."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neural_voql.errors import UsageError
from neural_voql.logs.columns import Place, columns_of, encoded_actions, frame_encoder, places
from neural_voql.logs.log import Log
from neural_voql.logs.sources import FIELDS
from neural_voql.spaces import Preprocessor
from neural_voql.spaces.masks import source_in
from neural_voql.spaces.parts import MISFITS
from neural_voql.spaces.values import as_array

_GROUP_VALUES = 2**22


@dataclass
class _Episode:
    """Observations and actions are a column for each part of their space."""

    number: int
    observations: list[Any]
    actions: list[Any]
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    masks: Sequence[Any] | None


def checked(episodes: Iterable[Mapping[str, Any]], preprocessor: Preprocessor) -> Iterator[Log]:
    """The `episodes` in groups. An error names the episode and the step, both counted from 0, and the field."""
    group, steps = list[_Episode](), 0
    for number, given in enumerate(episodes):
        episode = _episode(number, given, preprocessor)
        if len(episode.rewards):
            group.append(episode)
            steps += len(episode.rewards)
        if steps * preprocessor.obs_spec.frame_size >= _GROUP_VALUES:
            yield _log(group, preprocessor)
            group, steps = [], 0
    if group:
        yield _log(group, preprocessor)


def _episode(number: int, given: Mapping[str, Any], preprocessor: Preprocessor) -> _Episode:
    """With its fields, their shapes and their lengths checked."""
    spaces = {"observations": preprocessor.encode.space, "actions": preprocessor.actions.space}
    found: dict[str, Any] = {}
    for name in FIELDS:
        if given.get(name) is None:
            raise UsageError(f"Episode {number} has no {name}. An episode is a dict of {', '.join(FIELDS)}.")
        try:
            found[name] = columns_of(spaces[name], given[name]) if name in spaces else [_numbers(given[name])]
        except MISFITS as error:
            fault = f"it has no part {error}" if isinstance(error, KeyError) else error
            wanted = spaces.get(name, "one number for each step")
            raise UsageError(f"Episode {number}, {name}: this does not fit {wanted}: {fault}.") from error
    steps, masks = len(found["actions"][0]), _masks(given, preprocessor)
    for name, columns in [*found.items(), *([] if masks is None else [("action_mask", [masks])])]:
        more = name in ("observations", "action_mask")
        for column in columns:
            if len(column) != steps + more:
                hint = " The last observation, which follows the last action, is missing." * (len(column) == steps)
                raise UsageError(
                    f"Episode {number}, {name}: there are {len(column)} for {steps} actions, not {steps + more}.{hint}"
                )
    rewards, terminations, truncations = (found[name][0] for name in FIELDS[2:])
    return _Episode(number, found["observations"], found["actions"], rewards, terminations, truncations, masks)


def _numbers(given: Any) -> np.ndarray:
    array = as_array(given)
    if not array.ndim or array.size != len(array):
        raise ValueError(f"it has the shape {array.shape}")
    return array.ravel()


def _masks(given: Mapping[str, Any], preprocessor: Preprocessor) -> Any:
    """One for each observation, from `infos` as Minari has them, or as a list, or else from the observations."""
    infos, key, observations = given.get("infos"), preprocessor.masks.key, given["observations"]
    if isinstance(infos, list | tuple) and any(map(source_in, infos)):
        return [info[source] if (source := source_in(info)) else None for info in infos]
    if source := source_in(infos):
        return given["infos"][source]
    if key:
        return [each[key] for each in observations] if isinstance(observations, list) else observations[key]
    return None


def _log(group: list[_Episode], preprocessor: Preprocessor) -> Log:
    lengths = np.array([len(episode.rewards) for episode in group])
    place = partial(places, [episode.number for episode in group])

    def require(field: str, sound: np.ndarray, values: np.ndarray, rule: str) -> None:
        if not sound.all():
            row = int(sound.argmin())
            raise UsageError(f"{place(field, lengths)(row)} is {values[row]}; {rule}.")

    rewards, terminations, truncations = (
        np.concatenate([getattr(each, name) for each in group]) for name in FIELDS[2:]
    )
    require("rewards", np.abs(rewards) <= np.finfo(np.float32).max, rewards, "a reward must be a finite number")
    last = np.zeros(len(rewards), bool)
    last[lengths.cumsum() - 1] = True
    for name, flags in (("terminations", terminations), ("truncations", truncations)):
        require(name, (flags == 0) | (flags == 1), flags, "it must be true or false")
        require(name, last | (flags == 0), flags, "only the last step can end an episode, so split it there")

    observations, taken = (_joined([getattr(each, name) for each in group]) for name in FIELDS[:2])
    frames = frame_encoder(preprocessor.encode, observations, place("observations", lengths + 1))
    actions = encoded_actions(preprocessor.actions, taken, place("actions", lengths))
    forbidden = _forbidden(group, preprocessor, place("action_mask", lengths + 1))
    if forbidden is not None:
        here = np.arange(len(rewards)) + np.repeat(np.arange(len(group)), lengths)
        columns = actions[:, : len(preprocessor.action_spec.sizes)].astype(int)
        allowed = ~forbidden[here[:, None], columns].any(1)
        require("actions", allowed, np.full(len(allowed), "forbidden"), "its action_mask must allow it")
        for row in here[last] + 1:  # As in training, a last mask that allows nothing is no mask.
            forbidden[row] &= preprocessor.actions.leaves_a_choice(forbidden[row])
    return Log(lengths, terminations[last] == 1, actions, rewards, frames, forbidden)


def _joined(episodes: list[list[Any]]) -> list[Any]:
    return [
        np.concatenate(parts)
        if all(isinstance(part, np.ndarray) for part in parts)
        else [x for xs in parts for x in xs]
        for parts in zip(*episodes, strict=True)
    ]


def _forbidden(group: list[_Episode], preprocessor: Preprocessor, place: Place) -> np.ndarray | None:
    """Of the shape (observations, columns). Masks repeat, so each distinct one is read once."""
    if all(episode.masks is None for episode in group):
        return None
    actions, known, rows = preprocessor.actions, dict[object, np.ndarray](), list[np.ndarray]()
    for episode in group:
        for mask in [None] * (len(episode.rewards) + 1) if episode.masks is None else episode.masks:
            key = (mask.dtype, mask.tobytes()) if isinstance(mask, np.ndarray) else repr(mask)
            if key not in known:
                found = actions.forbidden(mask, f"of {place(len(rows))}")
                known[key] = np.zeros(actions.action_spec.columns, bool) if found is None else found
            rows.append(known[key])
    forbidden = np.array(rows)
    return forbidden if forbidden.any() else None
