"""The progress bar."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from neural_voql.runs.episodes import Episode


@contextmanager
def progress_bar(start: int, total: int) -> Iterator[Callable[[Episode | None], None]]:
    """Yields a function to call after each step. The bar shows the mean return of the last ten episodes."""
    recent: deque[float] = deque(maxlen=10)
    columns = (BarColumn(), MofNCompleteColumn(), "steps", TimeRemainingColumn(elapsed_when_finished=True))
    with Progress(*columns, "{task.description}", console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("", total=total, completed=start)

        def advance(episode: Episode | None) -> None:
            bar.advance(task)
            if episode:
                recent.append(episode.total_reward)
                bar.update(task, description=f"training return {fmean(recent):.4g}")

        yield advance
