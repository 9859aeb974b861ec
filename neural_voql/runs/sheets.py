"""Reads columns of numbers from a CSV file, as a program wrote it or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from neural_voql.errors import UsageError

_COMMENT = re.compile(r'"?#[ {]')  # A spreadsheet's #N/A is a value.


@dataclass(frozen=True)
class Sheet:
    """`rows` has the cells of `columns` by the number of their line. A short row has fewer."""

    path: Path
    columns: Sequence[str]
    comments: list[str]
    rows: dict[int, list[str]]
    open_line: int | None
    """The number of the last line, if it has no line end. Its writer may have been cut short there."""
    decimal_comma: bool

    @staticmethod
    def read(path: Path, columns: Sequence[str]) -> "Sheet":
        """The `columns` of the file at `path` are found by its header, or are its first ones if it has none."""
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
            reader = csv.reader(lines, delimiter=_delimiter(lines))
            table = [(reader.line_num, row) for row in reader]
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        except csv.Error as error:
            raise UsageError(f"{path} is not a CSV table in UTF-8: {error}.") from error
        comments = [",".join(row).rstrip(",") for _, row in table if row and _COMMENT.match(row[0])]
        rows = dict(_picked(table, columns))
        point = any("." in cell and "," not in cell for row in rows.values() for cell in row)
        comma = reader.dialect.delimiter != "," and not point
        return Sheet(path, columns, comments, rows, len(lines) if lines[-1] else None, comma)

    def number(self, line: int, column: str) -> float:
        """The cell of `column` in `line`."""
        try:
            text = self.cell(line, column)
            return float(text.replace(",", ".") if self.decimal_comma else text)
        except ValueError:
            raise self.fault(line, column, "a plain number") from None

    def cell(self, line: int, column: str) -> str:
        """The text of `column` in `line`."""
        row, place = self.rows[line], self.columns.index(column)
        return row[place] if place < len(row) else ""

    def fault(self, line: int, column: str, wanted: str) -> UsageError:
        """The error for a cell of `column` in `line` that is not what is `wanted`."""
        text = self.cell(line, column)[:40]
        return UsageError(
            f"{self.path}, line {line}: {column} must be {wanted}, not {text!r}. Mend or delete the line."
        )


def _delimiter(lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # Beside one of the others, a comma is a decimal mark.
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), ",")
    return sniffer.sniff(first, "".join(sniffer.preferred)).delimiter


def _picked(table: list[tuple[int, list[str]]], columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    places: Sequence[int] = range(len(columns))
    for line, row in table:
        cells = [cell.strip() for cell in row]
        names = [cell.lower() for cell in cells]
        if set(names) >= set(columns):
            places = [names.index(column) for column in columns]
        elif any(cells) and not _COMMENT.match(row[0]):
            yield line, [cells[place] for place in places if place < len(cells)]
