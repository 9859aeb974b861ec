"""Reads the monitor files of Stable-Baselines3."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neural_voql.errors import UsageError
from neural_voql.runs.sheets import Sheet

SUFFIX = "monitor.csv"


@dataclass(frozen=True)
class Monitor:
    """One copy of an environment. Its `task` is empty and its `start` is `None` where the file does not say."""

    path: Path
    task: str
    start: float | None
    rows: np.ndarray
    """The return, the length and the time of each episode."""

    @staticmethod
    def read(path: Path) -> Monitor:
        """In append mode, the file at `path` has neither its `#` line nor a header."""
        sheet = Sheet(path, ("r", "l", "t"))
        lines = [line for line, row in sheet.rows.items() if line != sheet.open_line or row.get("t")]
        rows = [(sheet.number(line, "r"), sheet.count(line, "l"), sheet.number(line, "t")) for line in lines]
        try:
            header = json.loads(next((comment[1:] for comment in sheet.comments if "t_start" in comment), "{}"))
            task, start = header.get("env_id"), float(header["t_start"]) if header else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(
                f"The # line of {path} is not the JSON that Stable-Baselines3 writes. Mend or delete it."
            ) from error
        return Monitor(path, "" if task in (None, "None") else str(task), start, np.reshape(rows, (-1, 3)))


def merged(monitors: list[Monitor]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps, returns and seconds of the run whose copies are `monitors`. Each file keeps its own order.

    Where a file's time starts again, the run was restarted, and the new time is added to that of the earlier starts.
    """
    begun = min((monitor.start for monitor in monitors if monitor.start is not None), default=0.0)
    parts = []
    for monitor in monitors:
        returns, lengths, times = monitor.rows.T
        restarts = np.cumsum(np.diff(times, prepend=times[:1]) < 0)
        delay = 0.0 if monitor.start is None else monitor.start - begun
        parts.append([returns, lengths, times + delay * (restarts == 0), restarts])
    returns, lengths, times, restarts = np.concatenate(parts, axis=1)
    order = np.lexsort((times, restarts))
    seconds = times[order]
    for first in np.flatnonzero(np.diff(restarts[order]))[::-1]:
        seconds[first + 1 :] += seconds[first]
    return lengths[order].cumsum(), returns[order], seconds
