"""Kills training processes at random moments, resumes them, and compares each with a run that never stopped."""

import argparse
import contextlib
import io
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from neural_voql.cli import main as command
from neural_voql.runs.checkpoint import read

RUNS = (
    "CartPole-v1 --steps 800 --num-envs 3 --no-asynchronous",
    "Pendulum-v1 --steps 260 --effort 0.05",
    "Pendulum-v1 --steps 500",
    "LunarLander-v3 --steps 800",
    "Blackjack-v1 --steps 800 --history 2",
    "FrozenLake-v1 --steps 800 --agent psrl",
)
# A server that has imported torch forks each process, so that the moments are not all spent on imports.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["neural_voql.cli.training", "neural_voql.agents.psrl.agent", "neural_voql.conformance"]
)


def _quietly(arguments: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        status = command(arguments)
    sys.exit(errors.getvalue() if status else 0)


def run(arguments: list[str], folder: Path, kill_after: float | None = None) -> float:
    """Returns the seconds from when `folder` was begun until its last save. `kill_after` counts from then too."""
    process = _PROCESSES.Process(target=_quietly, args=(arguments,))
    process.start()
    while process.is_alive() and not (folder / "config.toml").exists():
        time.sleep(0.001)
    start = time.time()
    process.join(kill_after)
    if process.is_alive():
        process.kill()
        process.join()
    elif process.exitcode:
        raise RuntimeError(f"neural-voql {' '.join(arguments)} failed")
    return 0 if kill_after is not None else (folder / "checkpoint.safetensors").stat().st_mtime - start


def outcome(folder: Path) -> tuple[str, str]:
    """The episodes, and the checksum of the whole state: weights, experience, generators and the open episode."""
    return (folder / "episodes.csv").read_text(), read(folder / "checkpoint.safetensors")[1]


def survivors(settings: str, kills: int, root: Path, rng: random.Random) -> int:
    """How many of `kills` runs end as the unbroken one does. Saves are so frequent that many kills land in one."""

    def train(folder: Path, kill_after: float | None = None) -> float:
        options = f"{settings} --eval-episodes 0 --save-seconds 0.03".split()
        return run(["train", *options, "--out", str(folder)], folder, kill_after)

    seconds, same = train(root / "whole"), 0
    for number in range(kills):
        folder = root / str(number)
        train(folder, rng.uniform(0, seconds))
        run(["resume", str(folder)], folder)
        same += outcome(folder) == outcome(root / "whole")
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="for each of the five runs [20]")
    kills, rng, total = parser.parse_args().kills, random.Random(0), 0
    for settings in RUNS:
        with tempfile.TemporaryDirectory() as root:
            same = survivors(settings, kills, Path(root), rng)
        print(f"{settings}: {same} of {kills} identical", flush=True)
        total += same
    return total != kills * len(RUNS)


if __name__ == "__main__":
    sys.exit(main())
