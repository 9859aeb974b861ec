"""The plain records of a run: `episodes.csv`, `progress.csv` and `result.json`. Reading them needs no torch."""

import csv
import json
import os
from codecs import BOM_UTF8
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from neural_voql.errors import UsageError
from neural_voql.runs.episodes import Episode
from neural_voql.runs.files import replace_file, writing


@dataclass(frozen=True)
class Mark:
    """One row of `progress.csv`: the seconds of training up to a step, and the policy's return if it was evaluated."""

    step: int
    seconds: float
    mean: float | None


Row = TypeVar("Row", Episode, Mark)


@dataclass(frozen=True)
class Records(Generic[Row]):
    file: str
    columns: dict[str, type]
    row: type[Row]

    def read(self, folder: Path) -> list[Row]:
        """A last row that a kill cut short is left out."""
        return [row for row, _ in self.lines(folder)[1]]

    def lines(self, folder: Path) -> tuple[bytes, list[tuple[Row, bytes]]]:
        """The header, and each row with its line. They may have further columns of the user's, in any encoding."""
        path = folder / self.file
        ours = ",".join(self.columns).encode()
        data = path.read_bytes().removeprefix(BOM_UTF8) if path.exists() else b""
        header, *lines = data.splitlines() or [ours]
        if lines and not data.endswith((b"\n", b"\r")):
            whole = lines[-1].count(b",") >= min(header.count(b","), len(self.columns) - 1)
            lines = lines if whole else lines[:-1]
        rows: list[tuple[Row, bytes]] = []
        for number, line in enumerate(lines, 2):
            try:
                if any(cells := next(csv.reader([line.decode(errors="replace")]))):
                    rows.append((self.row(*self._typed(cells)), line))
            except (ValueError, TypeError, csv.Error) as error:
                raise UsageError(f"Line {number} of {path} is not as written ({error}). Mend or delete it.") from error
        return header if header.startswith(ours) else ours, rows

    def _typed(self, row: list[str]) -> list[Any]:
        return [kind(text) if text else None for kind, text in zip(self.columns.values(), row, strict=False)]


EPISODES = Records(
    "episodes.csv", {"episode": int, "step": int, "return": float, "length": int, "regret": float}, Episode
)
PROGRESS = Records("progress.csv", {"step": int, "seconds": float, "return": float}, Mark)


class Appender(Generic[Row]):
    """Carries a table on from `step`. What it holds beyond that was never checkpointed, and will be redone."""

    def __init__(self, folder: Path, records: Records[Row], step: int) -> None:
        self.path: Path = folder / records.file
        rows: list[tuple[Row, bytes]]
        header, rows = records.lines(folder)
        self.kept: list[Row] = [row for row, _ in rows if row.step <= step]
        replace_file(self.path, b"\n".join([header, *(line for row, line in rows if row.step <= step), b""]))
        self.file = self.path.open("a", encoding="utf-8", newline="")

    def add(self, row: Row) -> None:
        with writing(self.path):
            self.file.write(_line(row))

    def flush(self, durably: bool = False) -> None:
        with writing(self.path):
            self.file.flush()
            if durably:
                os.fsync(self.file.fileno())

    def close(self) -> None:
        with writing(self.path):
            self.file.close()


def _line(row: Episode | Mark) -> str:
    return ",".join("" if value is None else repr(value) for value in vars(row).values()) + "\n"


@dataclass(frozen=True)
class Result:
    """A folder has one only while its run has ended by itself: at its `budget`, at its target or by a callback."""

    budget: int
    steps: int
    last_return: float | None
    best_return: float | None

    FILE = "result.json"

    @staticmethod
    def read(folder: Path) -> "Result | None":
        try:
            return Result(**json.loads((folder / Result.FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        replace_file(folder / self.FILE, json.dumps(asdict(self)).encode() + b"\n")
