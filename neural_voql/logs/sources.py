"""From a source of data to its episodes, as dictionaries with Minari's fields."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from neural_voql.errors import UsageError
from neural_voql.imports import missing_extra

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")
_D4RL = ("observations", "actions", "rewards", "terminals")


def episodes_of(source: Any) -> Iterator[Mapping[str, Any]]:
    """`source` is a Minari dataset, its id or its folder, D4RL's arrays or an .npz of them, or episodes."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        source = _arrays(path) if path.is_file() else _minari(str(source), path)
    if isinstance(source, Mapping):
        source = _split(source) if "terminals" in source else [source]
    if not isinstance(source, Iterable) or hasattr(source, "columns"):
        raise UsageError(
            f"Cannot read episodes from a {type(source).__name__}. Give a Minari dataset or its id, a run folder, "
            f"an .npz of D4RL's arrays, or a list with a dict for each episode, of {', '.join(FIELDS)}."
        )
    for episode in source:
        yield episode if isinstance(episode, Mapping) else getattr(episode, "__dict__", {})


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path) as file:
            arrays = {name: file[name] for name in file.files if name in (*_D4RL, "timeouts", "next_observations")}
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise UsageError(f"{path} is not an .npz of numeric arrays. Save it with numpy.savez.") from error
    if missing := [name for name in _D4RL if name not in arrays]:
        raise UsageError(f"{path} has no {', '.join(missing)}. D4RL's arrays are {', '.join(_D4RL)} and timeouts.")
    return arrays


def _minari(name: str, path: Path) -> Any:
    """Nothing is downloaded."""
    if path.suffix == ".npz":
        raise UsageError(f"There is no file {path}.")
    folder = next((place for place in (path / "data", path) if (place / "metadata.json").is_file()), None)
    if path.is_dir() and not folder:
        raise UsageError(f"{path} is neither a run folder nor a Minari dataset.")
    try:
        import minari

        return minari.MinariDataset(folder) if folder else minari.load_dataset(name)
    except ImportError as error:
        raise missing_extra(
            f"{name}, which is no file or run folder, as a dataset", "minari", "minari[hdf5]"
        ) from error
    except FileNotFoundError as error:
        raise UsageError(
            f"{name} is no file, run folder or local Minari dataset. To fetch one, run: minari download {name}"
        ) from error
    except ValueError as error:
        raise UsageError(f"Minari cannot read {name}: {error}") from error


def _split(given: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """D4RL's arrays have a row for each step. An episode also ends where the next row does not carry on from it.

    Without `next_observations`, the last step before a timeout has no outcome, and is left out.
    """
    if missing := [name for name in _D4RL if name not in given]:
        raise UsageError(f"D4RL's arrays need {', '.join(missing)} too.")
    arrays = {name: np.atleast_1d(given[name]) for name in (*_D4RL, "timeouts", "next_observations") if name in given}
    seen, after = arrays["observations"], arrays.get("next_observations")
    for name, array in arrays.items():
        if len(array) != len(seen) or (name == "next_observations" and array.shape != seen.shape):
            raise UsageError(f"The array {name} has the shape {array.shape}, but observations has {seen.shape}.")
    if not len(seen):
        return
    terminals = arrays["terminals"].ravel()
    timeouts = arrays.get("timeouts", np.zeros(len(seen), bool)).ravel()
    ends = (terminals != 0) | (timeouts != 0)
    if after is not None:
        ends[:-1] |= (after[:-1] != seen[1:]).any(axis=tuple(range(1, seen.ndim)))
    ends[-1], start = True, 0
    for stop in (np.flatnonzero(ends) + 1).tolist():
        observations, steps = seen[start:stop], slice(start, stop)
        if after is not None or terminals[stop - 1]:  # Nothing is learned from the observation after a termination.
            observations = np.concatenate([observations, (seen if after is None else after)[stop - 1 : stop]])
        else:
            steps = slice(start, stop - 1)
        columns = arrays["actions"], arrays["rewards"], terminals, timeouts
        yield dict(zip(FIELDS, [observations, *(column[steps] for column in columns)], strict=True))
        start = stop
