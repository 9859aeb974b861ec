"""`report`: from runs to a page, a picture and tables."""

import io
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from neural_voql.errors import UsageError, unknown
from neural_voql.experiments.reports import summaries
from neural_voql.experiments.reports.curves import Curve, grouped, kind_of
from neural_voql.experiments.reports.page import page
from neural_voql.experiments.reports.plots import Line, Panel, picture
from neural_voql.experiments.reports.sources import read_runs
from neural_voql.experiments.reports.tables import Table, shown
from neural_voql.runs.files import write_output


@dataclass(frozen=True)
class Report:
    """The HTML `page` that was written, and the table of its `summary`."""

    page: Path
    summary: Table

    def __str__(self) -> str:
        lines = []
        for task, label, runs, _, final, low, high, target, reached, steps, _, kind, *_ in self.summary.rows:
            spread = "in one run" if runs == 1 else f"({shown(low)} to {shown(high)}) over {runs} runs"
            lines.append(f"{task}, {label}: {shown(final)} {spread}" + ", in training" * (kind == "training"))
            if target is not None:
                lines[-1] += f"; {reached} reached {shown(target)}, in a median of {shown(steps)} steps"
        return "\n".join([*lines, f"The report is in {self.page}"])


def report(
    *sources: str | Path,
    out: str | Path = "report",
    target: float | Mapping[str, float] | None = None,
    returns: str = "auto",
) -> Report:
    """Compare runs on one page, with a picture and CSV tables.

    Args:
        *sources: Folders that hold runs or Stable-Baselines3's monitor files, at any depth. `NAME=DIR` labels them.
        out: The folder to write into.
        target: The return to count steps to: one for all tasks, or one for each by its name.
        returns: "evaluation", "training", or "auto" for evaluations on each task where every run has them.
    """
    curves, targets = read_runs(sources, returns)
    tasks = {curve.task for curve in curves}
    for task, value in (target if isinstance(target, Mapping) else dict.fromkeys(tasks, target)).items():
        if task not in tasks:
            raise unknown("task", task, tasks)
        if value is not None:
            if not (isinstance(value, int | float) and math.isfinite(value)):
                raise UsageError(f"A target must be a number, not {value!r}.")
            targets[task] = value
    return write_report(curves, targets, Path(out).expanduser())


def write_report(curves: Iterable[Curve], targets: Mapping[str, float], out: Path) -> Report:
    groups = grouped(curves)
    panels = {task: learning_panels(task, labels, targets.get(task)) for task, labels in groups.items()}
    pictures = {task: picture(row) for task, row in panels.items()}
    tables = {
        "summary": summaries.summary(groups, targets),
        "comparisons": summaries.comparisons(groups),
        "runs": summaries.runs(groups, targets),
    }
    for name, table in (tables | {"curves": _plotted(panels)}).items():
        write_output(out / f"{name}.csv", table.csv())
    write_output(out / "curves.png", _stacked(pictures.values()))
    write_output(out / "report.html", page(pictures, **tables).encode())
    return Report(out / "report.html", tables["summary"])


def learning_panels(task: str, labels: Mapping[str, list[Curve]], target: float | None) -> list[Panel]:
    """Against steps and, for the settings whose runs were timed, against seconds."""
    panels = []
    for axis in ("steps", "seconds"):
        lines = [
            Line.of_runs(label, [(getattr(curve, axis), curve.smoothed) for curve in curves])
            for label, curves in labels.items()
            if all(getattr(curve, axis) is not None for curve in curves)
        ]
        panels += [Panel(task, axis, f"{kind_of(labels)} return", lines, target)] if lines else []
    return panels


def _plotted(panels: Mapping[str, list[Panel]]) -> Table:
    rows = [
        [task, line.label, panel.x_label, *point, *(() if line.interval else (None, None))]
        for task, row in panels.items()
        for panel in row
        for line in panel.lines
        for point in np.transpose([line.x, line.y, *(line.interval or ())]).tolist()
    ]
    return Table(["task", "setting", "axis", "x", "return", "low", "high"], rows)


def _stacked(pictures: Iterable[bytes]) -> bytes:
    pixels = np.concatenate([Image.open(io.BytesIO(png)).convert("RGB") for png in pictures])
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
