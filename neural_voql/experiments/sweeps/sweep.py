"""`sweep`: environments × settings × seeds."""

import os
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neural_voql.errors import UsageError
from neural_voql.experiments.sweeps.jobs import Job, plan
from neural_voql.experiments.sweeps.local import interleaved, working
from neural_voql.experiments.sweeps.settings import SweepSettings
from neural_voql.experiments.sweeps.slurm import Cluster
from neural_voql.runs.config import run_settings
from neural_voql.runs.files import locked
from neural_voql.runs.progress import progress_bar

_SHOWN_EVERY = 0.5


@dataclass(frozen=True)
class Sweep:
    """The folders of a sweep's runs that are `finished`, and of those that `failed`."""

    finished: list[Path]
    failed: dict[Path, str]
    """Each with the last line of its log."""

    def __str__(self) -> str:
        failures = (f"Failed: {folder}: {reason}" for folder, reason in self.failed.items())
        return "\n".join(
            [f"{len(self.finished)} of {len(self.finished) + len(self.failed)} runs are finished.", *failures]
        )


def sweep(envs: str | Iterable[str], out: str | Path, *, progress: bool = False, **settings: Any) -> Sweep:
    """Train environments × settings × seeds, each in a process. Runs that are finished already are left alone.

    Args:
        envs: One Gymnasium id, or several.
        out: The folder of all the runs.
        progress: Whether to show a bar.
        **settings: `seeds`, `grid`, `jobs`, `slurm` and `slurm_arg`, and any setting of a run or of its agent.
    """
    chosen, values = SweepSettings.split(settings)
    folder, names = Path(out).expanduser(), [envs] if isinstance(envs, str) else list(envs)
    if not names:
        raise UsageError("Name an environment, as in: neural-voql sweep CartPole-v1 --out runs/first")
    if chosen.slurm_arg and not chosen.slurm:
        raise UsageError("The setting slurm_arg has no effect without slurm.")
    jobs = plan(names, chosen.grid, chosen.seeds, values, folder)
    cluster = Cluster(folder, chosen.slurm_arg) if chosen.slurm else None
    with locked(folder):
        missing = [job for job in jobs if not job.finished]
        follow(jobs, cluster.follow(missing) if cluster else locally(missing, chosen.jobs), progress)
    return outcome(jobs)


def outcome(jobs: list[Job]) -> Sweep:
    failed = {job.folder: job.failure() for job in jobs if not job.finished}
    return Sweep([job.folder for job in jobs if job.folder not in failed], failed)


def width(wanted: int, values: dict[str, Any]) -> int:
    return wanted or max((os.process_cpu_count() or 1) // run_settings(values).threads, 1)


def locally(jobs: list[Job], wanted: int) -> Generator[list[Job]]:
    return interleaved(map(working, jobs), min((width(wanted, job.values) for job in jobs), default=1))


def follow(jobs: list[Job], running: Generator[list[Job]], progress: bool) -> None:
    """Wait for the jobs, under one bar for the steps of all."""
    done, watched, shown_at = {job.folder: job.budget for job in jobs if job.finished}, dict[Path, Job](), 0.0
    with closing(running), progress_bar(sum(done.values()), sum(job.budget for job in jobs), visible=progress) as show:
        for active in running:
            watched |= {job.folder: job for job in active}
            if progress and time.monotonic() > shown_at + _SHOWN_EVERY:
                done |= {folder: job.budget for folder, job in watched.items() if job.finished}
                watched, shown_at = {job.folder: job for job in active if job.folder not in done}, time.monotonic()
                steps = sum(done.values()) + sum(job.steps() for job in watched.values())
                show(steps, f"{len(done)} of {len(jobs)} runs, {len(watched)} under way")
        budgets = [job.budget for job in jobs if job.finished]
        show(sum(budgets), f"{len(budgets)} of {len(jobs)} runs")
