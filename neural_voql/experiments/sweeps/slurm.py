"""Runs jobs on a Slurm cluster, through submitit."""

import hashlib
import json
import shutil
import subprocess
import time
import warnings
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from neural_voql.errors import UsageError
from neural_voql.experiments.sweeps.jobs import Job
from neural_voql.experiments.sweeps.local import thread_limits
from neural_voql.imports import extra
from neural_voql.runs.config import run_settings
from neural_voql.runs.files import replace_file

_MINUTES, _MOST_REQUEUES, _LARGEST_ARRAY = 60, 1000, 1000
_LONGEST_PAUSE = 30.0
_UNITS = {"time": "minutes", "signal_delay_s": "seconds", "array_parallelism": "jobs"}


class _Submission:
    """A run holds Slurm's warning back until it has saved. Then submitit calls `checkpoint`, and requeues."""

    def __call__(self, job: Job) -> None:
        from neural_voql.experiments.sweeps.worker import work  # Imports torch.

        if not job.finished and not (work(job) and job.finished):
            raise SystemExit(1)

    def checkpoint(self, job: Job) -> Any:
        return extra("submitit", "slurm").helpers.DelayedSubmission(self, job)


class Cluster:
    """Its folder holds submitit's files, and the id under which each run was last submitted."""

    def __init__(self, out: Path, options: Mapping[str, Any]) -> None:
        self.submitit, self.folder = extra("submitit", "slurm"), out / ".slurm"
        if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
            raise UsageError(
                "Slurm's commands are not on the PATH. Run this on a cluster's login node, or without --slurm."
            )
        self.name = f"neural-voql-{hashlib.sha256(bytes(out.resolve())).hexdigest()[:8]}"
        self.options = {name.replace("-", "_"): value for name, value in options.items()}
        for name, unit in _UNITS.items():
            if type(self.options.get(name, 1)) is not int:
                raise UsageError(f"Slurm's {name} must be a whole number of {unit}, not {self.options[name]!r}.")
        if any("\n" in f"{name}{value}" for name, value in self.options.items()):
            raise UsageError("An option for Slurm must fit on one line.")

    def follow(self, jobs: list[Job]) -> Generator[list[Job]]:
        """Submits those that are not queued already, and yields the queued ones until none is left."""
        record, start = self.folder / "jobs.json", time.monotonic()
        ids: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
        queued, keys = self._queued(), [str(job.folder.relative_to(self.folder.parent)) for job in jobs]
        missing = {key: job for key, job in zip(keys, jobs, strict=True) if ids.get(key) not in queued}
        for first in range(0, len(missing), _LARGEST_ARRAY):
            array = list(missing)[first : first + _LARGEST_ARRAY]
            submitted = self._submit([missing[key] for key in array], queued)
            ids |= zip(array, submitted, strict=True)
            queued.update(submitted)
            replace_file(record, json.dumps(ids).encode())
        queued = set(ids.values())
        while active := [job for key, job in zip(keys, jobs, strict=True) if ids[key] in queued]:
            yield active
            time.sleep(min(0.5 + (time.monotonic() - start) / 50, _LONGEST_PAUSE))
            try:
                queued = self._queued()
            except UsageError as error:  # A busy controller says nothing about the jobs.
                warnings.warn(str(error), stacklevel=2)

    def _submit(self, jobs: list[Job], queued: set[str]) -> list[str]:
        for job in jobs:
            job.log.parent.mkdir(parents=True, exist_ok=True)
            job.log.unlink(missing_ok=True)
        runs = [run_settings(job.values) for job in jobs]
        cpus = max(run.threads + run.num_envs * (run.asynchronous and run.num_envs > 1) for run in runs)
        own = {"time": _MINUTES, "signal_delay_s": 90, "cpus_per_task": cpus, "array_parallelism": _LARGEST_ARRAY}
        executor = self.submitit.SlurmExecutor(self.folder, max_num_timeout=_MOST_REQUEUES)
        executor.update_parameters(
            **{name: self.options.get(name, value) for name, value in own.items()},
            setup=[f"export {name}={value}" for name, value in thread_limits(jobs[0]).items()],
            additional_parameters={name: value for name, value in self.options.items() if name not in own}
            | {"requeue": True, "job_name": self.name}
            | self._after(queued),
        )
        try:
            return [job.job_id for job in executor.map_array(_Submission(), jobs)]
        except self.submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm refused the jobs: {error}") from error

    def _after(self, queued: set[str]) -> dict[str, str]:
        """Slurm caps each array by itself, so under a cap an array waits for the sweep's earlier ones."""
        if not (queued and self.options.get("array_parallelism")):
            return {}
        earlier = ":".join(["afterany", *sorted({job.partition("_")[0] for job in queued})])
        return {"dependency": ",".join(filter(None, [self.options.get("dependency"), earlier]))}

    def _queued(self) -> set[str]:
        """From squeue, since sacct needs accounting storage, which some clusters lack."""
        command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--name={self.name}"]
        listed = subprocess.run(command, capture_output=True, text=True, check=False)
        if listed.returncode:
            raise UsageError(f"squeue failed: {listed.stderr.strip()}")
        return set(listed.stdout.split())
