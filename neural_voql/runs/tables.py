"""The plain records of a run: its three tables and `result.json`. Reading them needs no torch."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

from neural_voql.runs.episodes import Episode
from neural_voql.runs.files import replace_file, writing
from neural_voql.runs.sheets import Sheet


@dataclass(frozen=True)
class Mark:
    """One row of `progress.csv`: the seconds of training up to a step, and the policy's return if it was evaluated."""

    step: int
    seconds: float
    mean: float | None


@dataclass(frozen=True)
class Metric:
    """One row of `metrics.csv`: the mean of so many values of a name, the latest of them at `step`."""

    step: int
    name: str
    count: int
    mean: float | None


@dataclass(frozen=True)
class Records[Row: (Episode, Mark, Metric)]:
    file: str
    columns: dict[str, type]
    row: type[Row]

    def read(self, folder: Path) -> list[Row]:
        """The rows in `folder`. A last one that a kill cut short is left out."""
        if not (folder / self.file).exists():
            return []
        return list(starmap(self.row, _typed(Sheet(folder / self.file, list(self.columns)), self.columns).values()))

    def up_to(self, folder: Path, step: int) -> bytes:
        """The table in `folder` as far as `step`, in the form that is appended to, with the user's own columns."""
        if not (folder / self.file).exists():
            return _line(self.columns).encode()
        sheet: Sheet = Sheet(folder / self.file, list(self.columns))
        rows: list[list[Any]] = [
            values + sheet.others[line]
            for line, values in _typed(sheet, self.columns).items()
            if sheet.count(line, "step") <= step
        ]
        return "".join(map(_line, [[*self.columns, *sheet.other_names], *rows])).encode(errors="surrogateescape")


def _typed(sheet: Sheet, columns: dict[str, type]) -> dict[int, list[Any]]:
    """The values of each line. Only the last column may be empty."""
    *needed, last = columns
    read: dict[type, Callable[[int, str], Any]] = {int: sheet.count, float: sheet.number, str: sheet.text}
    return {
        line: [
            *(read[columns[name]](line, name) for name in needed),
            sheet.number(line, last, finite=False) if cells.get(last) else None,
        ]
        for line, cells in sheet.rows.items()
    }


EPISODES = Records(
    "episodes.csv", {"episode": int, "step": int, "return": float, "length": int, "regret": float}, Episode
)
PROGRESS = Records("progress.csv", {"step": int, "seconds": float, "return": float}, Mark)
METRICS = Records("metrics.csv", {"step": int, "name": str, "count": int, "mean": float}, Metric)


class Appender[Row: (Episode, Mark, Metric)]:
    """Carries a table on from `step`. What it holds beyond that was never checkpointed, and will be redone."""

    def __init__(self, folder: Path, records: Records[Row], step: int) -> None:
        self.path: Path = folder / records.file
        self.kept: list[Row] = [row for row in records.read(folder) if row.step <= step]
        replace_file(self.path, records.up_to(folder, step))
        self.file = self.path.open("a", encoding="utf-8", newline="")

    def add(self, row: Row) -> None:
        with writing(self.path):
            self.file.write(_line(vars(row).values()))

    def flush(self, durably: bool = False) -> None:
        with writing(self.path):
            self.file.flush()
            if durably:
                os.fsync(self.file.fileno())

    def close(self) -> None:
        with writing(self.path):
            self.file.close()


def _line(cells: Iterable[object]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cells)
    return text.getvalue()


@dataclass(frozen=True)
class Result:
    """A folder has one only while its run has ended by itself: at its `budget`, at its target or by a callback."""

    budget: int
    steps: int
    last_return: float | None
    best_return: float | None

    FILE = "result.json"

    @staticmethod
    def read(folder: Path) -> Result | None:
        try:
            return Result(**json.loads((folder / Result.FILE).read_bytes()))
        except OSError, ValueError, TypeError:
            return None

    def write(self, folder: Path) -> None:
        replace_file(folder / self.FILE, json.dumps(asdict(self)).encode() + b"\n")
