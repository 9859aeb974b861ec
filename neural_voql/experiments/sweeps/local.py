"""Runs jobs on this machine's cores."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from typing import Any

import tomli_w

from neural_voql.experiments.sweeps.jobs import Job
from neural_voql.runs.config import run_settings

Task = Generator[Job]
"""Does a little whenever it is advanced, and yields the job that it is waiting for. Closing it stops that job."""
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_PAUSE = 0.05
_SHIELDED: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _SHIELDED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


def thread_limits(job: Job) -> dict[str, str]:
    return dict.fromkeys(_THREAD_LIMITS, str(run_settings(job.values).threads))


def working(job: Job) -> Task:
    """The process is shielded from Ctrl-C. It saves and stops when its input closes, also if this one is killed."""
    job.log.parent.mkdir(parents=True, exist_ok=True)
    command, environment = [sys.executable, "-P", "-m", f"{__package__}.worker"], os.environ | thread_limits(job)
    job.log.write_bytes(b"")
    with (
        job.log.open("ab") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, **_SHIELDED
        ) as process,
    ):
        assert process.stdin
        process.stdin.write(json.dumps(tomli_w.dumps(vars(job) | {"folder": str(job.folder)})).encode() + b"\n")
        process.stdin.flush()
        while process.poll() is None:
            yield job
        if process.returncode < 0:
            log.write(f"\nIt was killed by signal {-process.returncode}.\n".encode())


def interleaved(tasks: Iterable[Task], width: int) -> Generator[list[Job]]:
    """Keeps `width` tasks going, and yields the jobs that are running, many times a second."""
    waiting, running = iter(tasks), dict[Task, Job]()
    with ExitStack() as stack:
        while True:
            earlier, running = running, {}
            for task in itertools.chain(earlier, (stack.enter_context(closing(task)) for task in waiting)):
                if job := next(task, None):
                    running[task] = job
                if len(running) == width:
                    break
            if not running:
                return
            yield list(running.values())
            time.sleep(_PAUSE)
