"""Carries out one job, in a process of its own. As a program, it reads the job as one line of its input."""

import json
import os
import signal
import sys
import threading
import tomllib
import traceback
from pathlib import Path

from neural_voql.errors import UsageError
from neural_voql.experiments.sweeps.jobs import Job
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.launch import new_run, stored_run
from neural_voql.runs.training import run


def work(job: Job) -> bool:
    """Begin or resume the run, and say whether that went without an error. An error goes to the job's log."""
    sys.path += [path for path in job.paths if path not in sys.path]
    folder = RunFolder(job.folder)
    try:
        with stored_run(folder, **job.changes()) if folder.config_file.exists() else new_run(job.values) as ready:
            run(*ready, folder)
    except Exception as error:
        with job.log.open("a", encoding="utf-8") as log:
            print(*(str(error).split() if isinstance(error, UsageError) else [traceback.format_exc()]), file=log)
        return False
    return True


def _stop_when_the_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    given = tomllib.loads(json.loads(sys.stdin.readline()))
    threading.Thread(target=_stop_when_the_input_closes, daemon=True).start()
    sys.exit(not work(Job(Path(given.pop("folder")), **given)))
