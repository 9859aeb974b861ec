"""A report's tables, and their two written forms, in both of which a user's names stay text."""

import csv
import html
import io
import math
from dataclasses import dataclass

Cell = str | float | None


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]
    optional: int = 0
    """How many of the last columns are left out of a task's table if it has nothing in them."""

    def csv(self) -> bytes:
        file = io.StringIO()
        csv.writer(file).writerows([self.header, *(map(_inert, row) for row in self.rows)])
        return file.getvalue().encode()

    def html(self) -> str:
        kinds = ["text" if isinstance(cell, str) else "number" for cell in self.rows[0]]
        lines = [_row("th", kinds, self.header), *(_row("td", kinds, list(map(shown, row))) for row in self.rows)]
        return "<table>\n" + "\n".join(lines) + "\n</table>"

    def of_task(self, task: str) -> Table:
        """The rows whose first cell is `task`, without it."""
        rows, needed = [row for row in self.rows if row[0] == task], len(self.header) - self.optional
        kept = [k for k in range(1, len(self.header)) if k < needed or any(row[k] is not None for row in rows)]
        return Table([self.header[k] for k in kept], [[row[k] for k in kept] for row in rows])


def shown(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return "∞" if math.isinf(cell) else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _row(tag: str, kinds: list[str], cells: list[str]) -> str:
    written = (f'<{tag} class="{kind}">{html.escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(written)}</tr>"
