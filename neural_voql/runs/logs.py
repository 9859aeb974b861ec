"""`episodes.csv` and the TensorBoard events of a run."""

import csv
import os
import time
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from neural_voql.errors import UsageError
from neural_voql.runs.episodes import Episode
from neural_voql.runs.files import replace_file, writing

_FILE, _HEADER = "episodes.csv", "episode,step,return,length,regret\n"


def read_episodes(folder: Path) -> list[Episode]:
    """A last row that a kill cut short is left out."""
    path = folder / _FILE
    lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True) if path.exists() else []
    rows = ([*row, ""] for row in csv.reader(line for line in lines[1:] if line.endswith("\n")) if row)
    try:
        return [
            Episode(int(row[0]), int(row[1]), float(row[2]), int(row[3]), float(row[4]) if row[4] else None)
            for row in rows
        ]
    except (ValueError, IndexError) as error:
        raise UsageError(f"{path} has a row that is not as it was written ({error}). Restore or delete it.") from error


def _line(episode: Episode) -> str:
    return ",".join("" if value is None else repr(value) for value in astuple(episode)) + "\n"


class Logs:
    """Both records carry on from `step`. What they hold beyond it was never checkpointed, and will be redone."""

    def __init__(self, folder: Path, step: int) -> None:
        path, kept = folder / _FILE, [episode for episode in read_episodes(folder) if episode.step <= step]
        replace_file(path, "".join([_HEADER, *map(_line, kept)]).encode())
        self.regret = sum(episode.regret or 0 for episode in kept)
        self.folder, self.table = folder, path.open("a", encoding="utf-8", newline="")
        with writing(folder):
            self.events = SummaryWriter(str(folder), purge_step=step + 1 if step else 0, flush_secs=5)
        self.clock, self.clock_step = time.perf_counter(), step

    def episode(self, episode: Episode) -> None:
        with writing(self.folder):
            self.table.write(_line(episode))
        self.scalars({"return/training": episode.total_reward, "episode/length": episode.length}, episode.step)
        if episode.regret is not None:
            self.regret += episode.regret
            self.scalars({"regret/episode": episode.regret, "regret/total": self.regret}, episode.step)

    def metrics(self, metrics: Mapping[str, float], step: int) -> None:
        """Log the agent's curves, and the speed since they were last logged."""
        now = time.perf_counter()
        self.scalars({**metrics, "speed/steps_per_second": (step - self.clock_step) / (now - self.clock)}, step)
        self.clock, self.clock_step = now, step
        with writing(self.folder):
            self.table.flush()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        with writing(self.folder):
            for tag, value in values.items():
                self.events.add_scalar(tag, value, step)

    def flush(self) -> None:
        with writing(self.folder):
            self.table.flush()
            os.fsync(self.table.fileno())
            self.events.flush()

    def close(self) -> None:
        with writing(self.folder), self.table:
            self.events.close()
