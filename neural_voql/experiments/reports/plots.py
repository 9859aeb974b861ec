"""A row of panels as a picture."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from neural_voql.experiments.reports.statistics import interquartile_mean

_COLOURS = ("#1769aa", "#d1632a", "#3f9154", "#8e5ea2", "#c9a227", "#1aa6a6", "#c2457a", "#6b7580")
_DASHES = ("-", "--", "-.", ":")
_POINTS, _HEIGHT, _ROW_HEIGHT, _LETTER_WIDTH = 200, 3.2, 0.24, 0.085  # Sizes are in inches.


@dataclass(frozen=True)
class Line:
    label: str
    x: ArrayLike
    y: ArrayLike
    interval: tuple[np.ndarray, np.ndarray] | None = None
    marker: str = ""

    @staticmethod
    def of_runs(label: str, runs: Sequence[tuple[ArrayLike, ArrayLike]]) -> Line:
        """The interquartile mean of some runs' x and y, with its interval. A run that has ended is held level."""
        curves = [np.asarray(run, float) for run in runs]
        x = np.linspace(max(curve[0, 0] for curve in curves), max(curve[0, -1] for curve in curves), _POINTS)
        mean = interquartile_mean(np.transpose([np.interp(x, *curve) for curve in curves]))
        return Line(label, x, mean.value, mean.interval, marker="o" * bool(x[0] == x[-1]))


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    target: float | None = None
    logarithmic: str = ""
    """The axes that are: "x", "y" or both."""


def picture(panels: Sequence[Panel], width: float = 11) -> bytes:
    """A PNG with one legend. All text is shown as it is, never as a formula."""
    labels = list(dict.fromkeys(line.label for panel in panels for line in panel.lines))
    columns = max(int(width / (_LETTER_WIDTH * max(map(len, labels)) + 0.8)), 1)
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((width, _HEIGHT + _ROW_HEIGHT * math.ceil((len(labels) + 1) / columns)), layout="constrained")
        handles = {}
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            for line in panel.lines:
                dashes, colour = divmod(labels.index(line.label), len(_COLOURS))
                style = {"color": _COLOURS[colour], "linestyle": _DASHES[dashes % len(_DASHES)], "marker": line.marker}
                (handles[line.label],) = axes.plot(line.x, line.y, **style)
                if line.interval:
                    axes.fill_between(line.x, *line.interval, color=_COLOURS[colour], alpha=0.18, linewidth=0)
            if panel.target is not None:
                handles["target "] = axes.axhline(panel.target, color="grey", linestyle=":")
            axes.set(title=textwrap.fill(panel.title, 60), xlabel=panel.x_label, ylabel=panel.y_label)
            axes.set(**{f"{axis}scale": "log" for axis in panel.logarithmic})
            for axis in (axes.xaxis, axes.yaxis):
                axis.set(major_formatter=_tick, minor_formatter=ticker.NullFormatter())
            if "x" not in panel.logarithmic:
                axes.set_xlim(0)
        names = sorted(handles, key="target ".__eq__)
        figure.legend(
            [handles[name] for name in names], names, loc="outside lower center", ncols=columns, frameon=False
        )
        figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


def _tick(value: float, position: int) -> str:
    unit, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / unit:.6g}{suffix}".replace("-", "−")
