"""A report as one HTML page, which holds its own pictures and runs no script."""

import base64
import html
from collections.abc import Mapping

from neural_voql.experiments.reports.curves import TRAINING_WINDOW
from neural_voql.experiments.reports.summaries import ALL_TASKS
from neural_voql.experiments.reports.tables import Table

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>neural-voql report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #22303c; background: white }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em }
img { max-width: 100% }
table { border-collapse: collapse; margin: 1em 0; display: block; overflow-x: auto }
th, td { padding: .25em .7em; border-bottom: 1px solid #dde3e9; text-align: left }
.number { text-align: right; font-variant-numeric: tabular-nums }
summary { cursor: pointer; color: #1769aa }
</style>
<h1>neural-voql report</h1>"""
_METHOD = f"""<p>An evaluation return is the policy's own. A training return is the mean of the last {TRAINING_WINDOW}
episodes, and includes the cost of exploring. Curves and final returns are interquartile means over the runs. Bands,
<i>low</i> and <i>high</i> are 95% bootstrap intervals, which are too narrow with under five runs. A single run has no
interval, and is compared with nothing. A run that has ended is held level. Steps and seconds are medians, in which a
run that never reaches the target counts as infinite.</p>"""
_LONG = 12  # Rows, beyond which a table starts folded.


def page(pictures: Mapping[str, bytes], summary: Table, comparisons: Table, runs: Table) -> str:
    """A section for each task, with its PNG from `pictures` and its rows of `summary`, `comparisons` and `runs`."""
    parts = [_HEAD, _METHOD]
    if comparisons.of_task(ALL_TASKS).rows:
        parts += ["<h2>All tasks</h2>", _folded("Which setting ends higher", comparisons.of_task(ALL_TASKS), _LONG)]
    for task, png in pictures.items():
        parts += [
            f"<h2>{html.escape(task)}</h2>",
            f'<img alt="Learning curves" src="data:image/png;base64,{base64.b64encode(png).decode()}">',
            summary.of_task(task).html(),
            _folded("Which setting ends higher", comparisons.of_task(task), _LONG),
            _folded("Every run", runs.of_task(task), 0),
        ]
    return "\n".join([*parts, "</html>\n"])


def _folded(title: str, table: Table, most_shown: int) -> str:
    state = " open" * (len(table.rows) <= most_shown)
    return f"<details{state}><summary>{title}</summary>\n{table.html()}\n</details>" if table.rows else ""
