"""Carries out one job, in a process of its own. As a program, it reads the job as one line of its input."""

import json
import os
import signal
import sys
import threading
import time
import tomllib
import traceback
from pathlib import Path

from neural_voql.errors import UsageError
from neural_voql.experiments.sweeps.jobs import Job
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.launch import new_run, stored_run
from neural_voql.runs.training import run

_GRACE_SECONDS = 30


def work(job: Job) -> bool:
    """Begin or resume the run, and say whether that went without an error. An error goes to the job's log."""
    sys.path += [path for path in job.paths if path not in sys.path]
    folder = RunFolder(job.folder, trust=True)
    try:
        job.require_own_folder()  # So it names only the code that the user named for this job.
        with stored_run(folder, **job.changes()) if folder.config_file.exists() else new_run(job.values) as ready:
            run(*ready, folder)
    except Exception as error:
        with job.log.open("a", encoding="utf-8") as log:
            print(*(str(error).split() if isinstance(error, UsageError) else [traceback.format_exc()]), file=log)
        return False
    return True


def _private_input() -> int:
    """On Windows, waiting on the standard input would block every library that looks at it as it loads."""
    descriptor = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return descriptor


def _stop_when_closed(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)  # A second stop gets past an environment that hangs.


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    given = tomllib.loads(json.loads(sys.stdin.readline()))
    threading.Thread(target=_stop_when_closed, args=[_private_input()], daemon=True).start()
    sys.exit(not work(Job(Path(given.pop("folder")), **given)))
