"""Reads the monitor files of Stable-Baselines3."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from neural_voql.errors import UsageError
from neural_voql.experiments.reports.curves import TRAINING_WINDOW, Curve

PATTERN = "*monitor.csv"
_SEED = re.compile(r"[/_-]+(?:(?:seed|run)[_=-]?)?\d+$")


def read_monitors(files: list[Path], label: str, usual_task: str) -> Curve:
    """The files of one folder are the environments of one run. They need not name their task."""
    parts = [_read(file) for file in files]
    start, task = min(start for _, start, _ in parts), parts[0][0] or usual_task
    rows = np.concatenate([rows + np.array([0, 0, began - start]) for _, began, rows in parts])
    returns, lengths, seconds = rows[rows[:, 2].argsort(kind="stable")].T
    folder = files[0].parent
    # A label is by default the path without the task and the seed, so logs/ppo/CartPole-v1_2 gives logs/ppo.
    label = label or _SEED.sub("", folder.as_posix()).replace(task, "").strip("/_-.") or "monitor"
    return Curve(task, label, str(folder), lengths.cumsum(), returns, seconds, TRAINING_WINDOW)


def _read(file: Path) -> tuple[str, float, np.ndarray]:
    try:
        first, *lines = file.read_text(encoding="utf-8-sig").splitlines()
        header = json.loads(first.removeprefix("#"))
        rows = [[row[column] for column in "rlt"] for row in csv.DictReader(filter(None, lines))]
        if rows and not all(rows[-1]):  # The run is still writing it, or was killed there.
            rows.pop()
        table, start, task = np.array(rows, float).reshape(-1, 3), float(header["t_start"]), header.get("env_id")
        if not np.isfinite(table).all():
            raise ValueError("a value is missing or not finite")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} is not a monitor file as Stable-Baselines3 writes it: {error!r}.") from error
    return "" if task in (None, "None") else str(task), start, table
