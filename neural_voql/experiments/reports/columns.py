"""A report's columns for the numbers in `info`, and for those that callbacks logged."""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from neural_voql.experiments.reports.curves import Curve
from neural_voql.experiments.reports.tables import Cell
from neural_voql.runs.tables import METRICS, Metric

_LAST_SHARE = 0.1


def final_metrics(folder: Path) -> dict[str, float]:
    """Each name's mean over the last tenth of the steps up to its last value."""
    by_name: dict[str, list[Metric]] = {}
    for row in METRICS.read(folder):
        if row.count and row.mean is not None:
            by_name.setdefault(row.name, []).append(row)
    means = {}
    for name, rows in by_name.items():
        late = [row for row in rows if row.step >= (1 - _LAST_SHARE) * rows[-1].step]
        means[name] = fmean([row.mean or 0.0 for row in late], [row.count for row in late])
    return means


def names_in(curves: Iterable[Curve]) -> list[str]:
    return sorted({name for curve in curves for name in curve.metrics})


def cells(curves: list[Curve], names: list[str]) -> list[Cell]:
    """For each name, the mean over those of the `curves` that have it."""
    found = [[curve.metrics[name] for curve in curves if name in curve.metrics] for name in names]
    return [fmean(values) if values else None for values in found]
