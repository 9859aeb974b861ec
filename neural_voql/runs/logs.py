"""`episodes.csv` and the TensorBoard events of a run."""

import time
from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from neural_voql.runs.episodes import Episode
from neural_voql.runs.folder import replace_text


class Logs:
    """Both records carry on from `step`. What they hold beyond it was never checkpointed, and will be redone."""

    def __init__(self, folder: Path, step: int) -> None:
        path = folder / "episodes.csv"
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True) if path.exists() else []
        whole_rows = (line for line in lines[1:] if line.endswith("\n") and line.count(",") == 3)
        kept = "".join(row for row in whole_rows if int(row.split(",")[1]) <= step)
        replace_text(path, "episode,step,return,length\n" + kept)
        self.table = path.open("a", encoding="utf-8")
        self.events = SummaryWriter(str(folder), purge_step=step + 1 if step else 0, flush_secs=5)
        self.clock, self.clock_step = time.perf_counter(), step

    def episode(self, episode: Episode) -> None:
        self.table.write(f"{episode.number},{episode.step},{episode.total_reward!r},{episode.length}\n")
        self.scalars({"return/training": episode.total_reward, "episode/length": episode.length}, episode.step)

    def metrics(self, metrics: Mapping[str, float], step: int) -> None:
        """Log the agent's curves, and the speed since they were last logged."""
        now = time.perf_counter()
        self.scalars({**metrics, "speed/steps_per_second": (step - self.clock_step) / (now - self.clock)}, step)
        self.clock, self.clock_step = now, step
        self.table.flush()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        for tag, value in values.items():
            self.events.add_scalar(tag, value, step)

    def flush(self) -> None:
        self.table.flush()
        self.events.flush()

    def close(self) -> None:
        self.table.close()
        self.events.close()
