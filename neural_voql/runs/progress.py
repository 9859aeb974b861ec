"""The progress bar."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(
    start: int, total: int, unit: str = "steps", visible: bool = True
) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the count so far, and a note to show beside it."""
    columns = (BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn(elapsed_when_finished=True))
    note = TextColumn("{task.description}", markup=False)
    with Progress(*columns, note, console=Console(stderr=True), refresh_per_second=4, disable=not visible) as bar:
        task = bar.add_task("", total=total, completed=start)
        yield lambda count, text: bar.update(task, completed=min(count, total), description=text)


class RecentReturns:
    """The note of a training run: the mean return of its last ten episodes."""

    def __init__(self) -> None:
        self.returns: deque[float] = deque(maxlen=10)
        self.note = ""

    def __call__(self, returns: list[float]) -> str:
        if returns:
            self.returns.extend(returns)
            self.note = f"training return {fmean(self.returns):.4g}"
        return self.note
