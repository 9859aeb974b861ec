"""The plots of a diagnosis."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from neural_voql.agents.base import TrajectorySample
from neural_voql.errors import UsageError

_COLOUR, _STRETCHES = "#1769aa", 40


def plot(
    path: Path, steps: int, trajectory: TrajectorySample, region: np.ndarray, ends: np.ndarray, returns: np.ndarray
) -> None:
    """`region` is the size of the discovered region along the trail, and `ends` are the episodes' last steps."""
    figure = Figure((12, 3.3), layout="constrained")
    places, widths, earned = panels = figure.subplots(1, 3)
    places.step(np.append(trajectory.steps, steps), np.append(region, region[-1]), where="post", color=_COLOUR)
    places.set(title="places discovered", ylim=0)
    for panel, title, x, y in (
        (widths, "uncertainty now, along the path", trajectory.steps, trajectory.widths),
        (earned, "training return", ends, returns),
    ):
        panel.set_title(title)
        panel.plot(x, y, ".", color="#b9c7d4", markersize=3)
        stretches = np.array_split(np.column_stack([x, y]), min(_STRETCHES, len(x))) if len(x) else []
        panel.plot(*np.reshape([stretch.mean(0) for stretch in stretches], (-1, 2)).T, color=_COLOUR)
    widths.set_ylim(0)
    for panel in panels:
        panel.set(xlabel="steps", xlim=(0, steps))
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
