"""The plots of a diagnosis."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neural_voql.agents.base import TrajectorySample
from neural_voql.experiments.trend import Trend, stretches
from neural_voql.runs.files import write_output

_COLOUR, _FAINT, _STRETCHES = "#1769aa", "#b9c7d4", 40


@dataclass(frozen=True)
class StateMap:
    """Where each step of a trajectory is drawn: `places` has a column for each of one or two `labels`."""

    places: np.ndarray
    labels: list[str]

    @staticmethod
    def of(inputs: np.ndarray, states: np.ndarray) -> StateMap:
        """The observation itself if it is that small, or else the principal components of the standardised `states`."""
        varying = np.flatnonzero(np.ptp(inputs.astype(np.float32), axis=0))
        if inputs.shape[1] > 2 and np.isin(inputs, (0, 1)).all() and (inputs.sum(1) <= 1).all():
            return StateMap(inputs.argmax(1)[:, None], ["state"])
        if len(varying) <= 2:
            shown = varying.tolist() or [0]
            return StateMap(inputs[:, shown], [f"observation[{column}]" for column in shown])
        centred = states - states.mean(0)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:2]
        return StateMap(centred @ axes.T, ["first principal component", "second principal component"])

    def draw(self, panel: Axes, title: str, values: np.ndarray, colours: str) -> None:
        """Steps at the same place are averaged."""
        places, group = np.unique(self.places.astype(float), axis=0, return_inverse=True)
        means = np.bincount(group.ravel(), values) / np.bincount(group.ravel())
        size = float(np.clip(8000 / len(places), 6, 60))
        panel.set(title=title, xlabel=self.labels[0])
        if len(self.labels) == 1:
            panel.scatter(places[:, 0], means, size, color=_COLOUR, linewidths=0)
            return
        low, high = np.quantile(means, [0.02, 0.98])
        dots = panel.scatter(places[:, 0], places[:, 1], size, means, cmap=colours, vmin=low, vmax=high, linewidths=0)
        panel.set_ylabel(self.labels[1])
        panel.figure.colorbar(dots, ax=panel)


def plot(
    path: Path,
    steps: int,
    trend: Trend,
    trajectory: TrajectorySample,
    region: np.ndarray,
    states: StateMap,
    values: tuple[str, np.ndarray],
) -> None:
    """`region` is the size of the discovered region along the trajectory, and `values` are its own, with a title."""
    figure = Figure((12, 7.5), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=(3, 4))
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    earned, places, widths = panels = top.subplots(1, 3)
    earned.plot(*trend.episodes.T, ".", color=_FAINT, markersize=3, label="training episodes")
    earned.plot(*trend.points.T, color=_COLOUR, label="evaluation" if trend.kind == "evaluation" else "their mean")
    earned.set_title("return")
    earned.legend(fontsize="small")
    places.step(np.append(trajectory.steps, steps), np.append(region, region[-1]), where="post", color=_COLOUR)
    places.set(title="places discovered", ylim=0)
    widths.plot(trajectory.steps, trajectory.widths, ".", color=_FAINT, markersize=3)
    widths.plot(*stretches(np.column_stack([trajectory.steps, trajectory.widths]), _STRETCHES).T, color=_COLOUR)
    widths.set(title="uncertainty now, along the path", ylim=0)
    for panel in panels:
        panel.set(xlabel="steps", xlim=(0, steps))
    left, right = bottom.subplots(1, 2)
    states.draw(left, *values, "viridis")
    states.draw(right, "uncertainty in the states visited, as a share of the prior's", trajectory.widths, "plasma")
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    write_output(path, file.getvalue())
