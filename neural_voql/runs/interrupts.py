"""Holds Ctrl-C, SIGTERM and a scheduler's warning back until the run has been saved."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = (signal.SIGINT, signal.SIGTERM)
REQUEUES = (signal.SIGUSR2,) if hasattr(signal, "SIGUSR2") else ()
"""What Slurm sends before it ends a job. It is held back only if something, such as submitit, handles it."""


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the list of signals received, for the loop to poll. On exit they are delivered as usual.

    A second stop is delivered at once, for when an environment hangs.
    """
    received: list[int] = []
    numbers = [*STOPS, *(number for number in REQUEUES if callable(signal.getsignal(number)))]
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in numbers if in_main}

    def restore(restored: Iterable[signal.Signals]) -> None:
        for number in restored:
            signal.signal(number, previous[number] or signal.SIG_DFL)

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        restore(STOPS)

    for number, handler in previous.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, note)
    try:
        yield received
    finally:
        restore(previous)
    for arrived in received:
        signal.raise_signal(arrived)
