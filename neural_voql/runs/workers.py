"""Copies of an environment in processes of their own, which outlive a stop until the run is saved, and no longer."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.async_vector_env import AsyncState

from neural_voql.errors import UsageError
from neural_voql.runs.adapters import Stackable
from neural_voql.runs.interrupts import REQUEUES, STOPS

_CLOSING_SECONDS, _BUSY_SECONDS = 60.0, 3.0
# A fork knows the environments that this process has registered, and need not import torch again.
_START = "fork" if sys.platform == "linux" else None


class Workers(AsyncVectorEnv):
    """The loop seeds and resets each copy itself."""

    def __init__(self, make: Callable[[], gym.Env[Any, Any]], count: int) -> None:
        makers = [partial(_make_copy, make, os.getpid())] * count
        self.processes, self.parent_pipes, self._state = [], [], AsyncState.DEFAULT
        try:
            with _answering():  # Not as daemons, which cannot start processes of their own.
                super().__init__(
                    makers, shared_memory=False, context=_START, daemon=False, autoreset_mode=AutoresetMode.DISABLED
                )
        except BaseException:
            self.close()
            raise

    def reset_wait(self, timeout: float | None = None) -> Any:
        with _answering():
            return super().reset_wait(timeout)

    def step_wait(self, timeout: float | None = None) -> Any:
        with _answering():
            return super().step_wait(timeout)

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        """Gymnasium's own would wait for ever for a copy that hangs. Such a one is killed, with its children."""
        deadline = time.monotonic() + (_CLOSING_SECONDS if self._state == AsyncState.DEFAULT else _BUSY_SECONDS)
        pipes = [pipe for pipe in self.parent_pipes if pipe is not None]
        try:
            for pipe in pipes:
                with suppress(OSError):
                    pipe.send(("close", None))
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in self.processes:
                if process.exitcode != 0 and process.pid and sys.platform != "win32":
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.join()
            for pipe in pipes:
                pipe.close()


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionResetError, BrokenPipeError) as error:
        raise UsageError(
            "The process of a copy of the environment ended by itself. To see why, train with --no-asynchronous."
        ) from error


def _make_copy(make: Callable[[], gym.Env[Any, Any]], trainer: int) -> gym.Env[Any, Any]:
    if os.getpid() != trainer:
        # An ignored signal would stay ignored in the environment's own children, and a handled one does not.
        _handle_signals(lambda number, frame: None)
        if sys.platform != "win32":
            os.setsid()  # Ctrl-C reaches a whole group, and would end those children before the run is saved.
            os.register_at_fork(after_in_child=partial(_handle_signals, signal.SIG_DFL))
    return _Copy(make())


class _Copy(Stackable):
    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Without its entry point, which may be a local function that no pipe can carry."""
        spec = super().spec
        return spec and replace(spec, entry_point=None)


def _handle_signals(handler: Any) -> None:
    for number in STOPS + REQUEUES:
        signal.signal(number, handler)
