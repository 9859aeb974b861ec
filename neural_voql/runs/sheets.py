"""Reads columns of numbers from a CSV file, as a program wrote it or as a spreadsheet saved it again."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

from neural_voql.errors import UsageError

_COMMENT = re.compile(r'"?#[ {]')  # A spreadsheet's #N/A is a value.


class Sheet:
    """The `columns` of the file at `path`: those that its header names, or its first ones if it has no header.

    `rows` has their cells by the number of the line, and `others` the cells of further columns, whose names are
    `other_names`. A last row that its writer left short is not among them.
    """

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
            reader = csv.reader(lines, delimiter=_delimiter(lines))
            table = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        except csv.Error as error:
            raise UsageError(f"{path} is not a CSV table in UTF-8: {error}.") from error
        self.path, self.open_line = path, len(lines)
        self.rows: dict[int, dict[str, str]] = {}
        self.others: dict[int, list[str]] = {}
        self.other_names: list[str] = []
        self.comments: list[str] = []
        places = dict(enumerate(columns))
        for line, row in table:
            names = [cell.strip().lower() for cell in row]
            if _COMMENT.match(row[0]):
                self.comments.append(",".join(row).rstrip(",").encode(errors="replace").decode())
            elif set(names) >= set(columns[:2]):
                places = {names.index(column): column for column in columns if column in names}
                self.other_names = _without(places, row)
            elif line != self.open_line or len(row) > max(places):
                self.rows[line] = {places[place]: cell.strip() for place, cell in enumerate(row) if place in places}
                self.others[line] = _without(places, row)
        points = any("." in cell and "," not in cell for row in self.rows.values() for cell in row.values())
        self._decimal_mark = "." if points or reader.dialect.delimiter == "," else ","

    def number(self, line: int, column: str, finite: bool = True) -> float:
        """The cell of `column` in `line`, which by default must be `finite`."""
        try:
            value = float(self.text(line, column).replace(self._decimal_mark, "."))
        except ValueError:
            raise self._fault(line, column, "a plain number") from None
        if finite and not math.isfinite(value):
            raise self._fault(line, column, "finite")
        return value

    def text(self, line: int, column: str) -> str:
        return self.rows[line].get(column, "")

    def count(self, line: int, column: str) -> int:
        """The whole number of `column` in `line`."""
        value = self.number(line, column)
        if value < 0 or not value.is_integer():
            raise self._fault(line, column, "a count")
        return int(value)

    def _fault(self, line: int, column: str, wanted: str) -> UsageError:
        text = self.text(line, column)[:40]
        return UsageError(f"Line {line} of {self.path}: {column} must be {wanted}, not {text!r}. Mend or delete it.")


def _delimiter(lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # Beside one of the others, a comma is a decimal mark.
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), ",")
    return sniffer.sniff(first, "".join(sniffer.preferred)).delimiter


def _without(places: dict[int, str], row: list[str]) -> list[str]:
    return [cell for place, cell in enumerate(row) if place not in places]
