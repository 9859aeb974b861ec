"""The numbers in `info` and those that callbacks log, gathered into curves."""

import math
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from neural_voql.errors import UsageError
from neural_voql.runs.tables import Metric

MOST_NAMES = 32
SUCCESS, EVALUATED_SUCCESS = "success_rate/training", "success_rate/evaluation"
_RATE_EPISODES = 100
_KNOWN = ("is_success", "regret", "total_time", "TimeLimit.truncated")  # These have curves of their own, or need none.


class Metrics:
    """Averages each name's values until the next `flush`, which hands the means to `write`.

    `info/NAME` is over all steps, `final_info/NAME` over the last steps of episodes, and `custom/NAME` over what was
    logged. Success is noted for each episode, and drawn as the rate over the last hundred.
    """

    def __init__(self) -> None:
        self.write: Callable[[Metric, float], None] = lambda row, point: None
        """Takes a row of `metrics.csv`, and the point of its curve."""
        self._open: dict[str, tuple[int, int, float]] = {}  # The latest step, the count and the sum.
        self._names: dict[str, set[str]] = {"info": set(), "custom": set()}
        self._successes: deque[float] = deque(maxlen=_RATE_EPISODES)
        self._points: dict[str, float] = {}
        self._warned = False

    def carry_on(self, rows: Iterable[Metric]) -> None:
        """From the rows of a run that is resumed."""
        for row in rows:
            group, _, name = row.name.partition("/")
            if row.name == SUCCESS:
                self._successes.append(row.mean or 0.0)
            elif group in self._names:
                self._names[group].add(name)

    def note(self, step: int, info: object, ended: bool) -> None:
        """Take the `info` of a step, which may have `ended` its episode."""
        if not (isinstance(info, Mapping) and info):
            return
        for name, value in _numbers({key: item for key, item in info.items() if key not in _KNOWN}):
            if self._admits("info", name):
                self._add(step, f"info/{name}", value)
                if ended:
                    self._add(step, f"final_info/{name}", value)
        if ended and (success := success_in(info)) is not None:
            self._successes.append(success)
            self._emit(Metric(step, SUCCESS, 1, success), fmean(self._successes))

    def log(self, step: int, name: str, value: Any) -> None:
        if not (isinstance(name, str) and name) or (found := number(value)) is None:
            raise UsageError(f"log takes a name and one number, not {name!r} and {value!r}.")
        if math.isfinite(found) and self._admits("custom", name := _tag(name)):
            self._add(step, f"custom/{name}", found)

    def flush(self) -> None:
        """Each mean stands at the step of its latest value."""
        closed, self._open = self._open, {}
        for name, (step, count, total) in sorted(closed.items(), key=lambda item: item[1][0]):
            self._emit(Metric(step, name, count, total / count), total / count)

    def new_points(self) -> dict[str, float]:
        """The latest point of each curve that has got one since the last call."""
        points, self._points = self._points, {}
        return points

    def _emit(self, row: Metric, point: float) -> None:
        self._points[row.name] = point
        self.write(row, point)

    def _add(self, step: int, name: str, value: float) -> None:
        _, count, total = self._open.get(name, (0, 0, 0.0))
        self._open[name] = step, count + 1, total + value

    def _admits(self, group: str, name: str) -> bool:
        names = self._names[group]
        if len(names) < MOST_NAMES:
            names.add(name)
        elif name not in names and not self._warned:
            self._warned = True
            warnings.warn(f"Only the first {MOST_NAMES} names under {group}/ get curves: not {name}.", stacklevel=2)
        return name in names


def number(value: object) -> float | None:
    """A number or a truth value, also as an array or a tensor of one element. An `Enum` is a label, and no number."""
    if isinstance(value, np.ndarray | np.generic | Tensor) and math.prod(value.shape) == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) and not isinstance(value, Enum) else None


def success_in(info: object) -> float | None:
    """1 or 0, if the `info` of an episode's last step has `is_success`."""
    found = number(info.get("is_success")) if isinstance(info, Mapping) else None
    return None if found is None else float(found > 0)


def _numbers(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """The finite ones, down to those of a dict within a dict within `info`."""
    for key, value in info.items():
        if isinstance(value, dict) and prefix.count("/") < 2:
            yield from _numbers(value, f"{prefix}{key}/")
        elif (found := number(value)) is not None and math.isfinite(found):
            yield _tag(f"{prefix}{key}"), found


def _tag(name: str) -> str:
    """In the characters that a CSV file, TensorBoard and other trackers all take."""
    return re.sub(r"[^\w/-]+", "_", name)
