"""Progress: a bar in a terminal or a notebook, and a line now and then in a file."""

import importlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LINE_SECONDS, _NOTEBOOK_SECONDS = 30.0, 0.25
Show = Callable[[int, str], None]


@contextmanager
def progress_bar(start: int, total: int, unit: str = "steps", visible: bool = True) -> Iterator[Show]:
    """Yields a function that takes the count so far, and a note to show beside it."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn(elapsed_when_finished=True))
    bar = Progress(*columns, TextColumn("{task.description}", markup=False), console=console, refresh_per_second=4)
    task = bar.add_task("", total=total, completed=start)

    def show(count: int, note: str) -> None:
        bar.update(task, completed=min(count, total), description=note)

    if not visible:
        yield show
    elif console.is_jupyter:  # Rich's own live display would need ipywidgets.
        output = importlib.import_module("IPython.display").display(bar, display_id=True)
        yield from _drawn_every(_NOTEBOOK_SECONDS, show, lambda: output.update(bar))
    elif console.is_interactive:
        with bar:
            yield show
    else:
        yield from _drawn_every(LINE_SECONDS, show, lambda: print(_line(bar, unit), file=sys.stderr, flush=True))


def _drawn_every(seconds: float, show: Show, draw: Callable[[], None]) -> Iterator[Show]:
    """And once more at the end."""
    drawn_at = time.monotonic()

    def show_and_draw(count: int, note: str) -> None:
        nonlocal drawn_at
        show(count, note)
        if time.monotonic() - drawn_at >= seconds:
            drawn_at = time.monotonic()
            draw()

    yield show_and_draw
    draw()


def _line(bar: Progress, unit: str) -> str:
    (task,) = bar.tasks
    left = f"about {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
    done = f"{task.completed}/{task.total} {unit} in {timedelta(seconds=round(task.elapsed or 0))}"
    return ", ".join(filter(None, [done, left, task.description]))


class RecentReturns:
    """The note of a training run: the mean return of its last ten episodes, and that of its last evaluation."""

    def __init__(self) -> None:
        self.returns: deque[float] = deque(maxlen=10)
        self.training = self.evaluation = ""

    def __call__(self, returns: list[float], evaluation: float | None = None) -> str:
        if returns:
            self.returns.extend(returns)
            self.training = f"training return {fmean(self.returns):.4g}"
        if evaluation is not None:
            self.evaluation = f"evaluation {evaluation:.4g}"
        return ", ".join(filter(None, [self.training, self.evaluation]))
