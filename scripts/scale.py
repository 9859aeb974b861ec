"""Long runs and pixels: the cost of a step, peak memory, and MinAtar's scores. docs/speed.md has the method."""

import argparse
import tempfile
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from harness import Record, arguments, every, median, number, peak_megabytes, publish, run_all, seeds, select, table

import neural_voql as nv
from neural_voql.runs.environments import make_env
from neural_voql.runs.settings import RunSettings

LONG_RUNS = {
    "acrobot": {"task": "Acrobot-v1", "steps": 1_000_000, "agent": "VOQL", "settings": {}},
    "mcnn": {"task": "Acrobot-v1", "steps": 200_000, "agent": "VOQL", "settings": {"network": "mcnn"}},
    "psrl": {"task": "Pendulum-v1", "steps": 100_000, "agent": "PSRL", "settings": {}},
    "atari": {"task": "ALE/Breakout-v5", "steps": 100_000, "agent": "VOQL", "settings": {"refit_every": 128}},
}
GAMES, GAME_STEPS = ("Breakout", "Asterix"), 200_000


def make(task: str) -> gym.Env:
    if not task.startswith("ALE"):
        return make_env(RunSettings(env=task))
    frames = gym.wrappers.AtariPreprocessing(gym.make(f"ale_py:{task}", frameskip=1))
    return gym.wrappers.FrameStackObservation(frames, 4)


def measure(task: str, steps: int, agent: str, settings: Record, seed: int) -> Record:
    """The run is saved as usual. `ms` is the CPU time of a step in each tenth of it."""
    env, algorithm, marks = make(task), getattr(nv, agent), [time.process_time()]

    def mark(moment: nv.Moment) -> None:
        if moment.steps % (steps // 10) == 0:
            marks.append(time.process_time())

    with tempfile.TemporaryDirectory() as folder:
        learner = algorithm(env, seed=seed, **settings)
        nv.train(learner, env, steps, folder, callbacks=mark, eval_episodes=0)
    return {
        "ms": (np.diff(marks) * 10_000 / steps).tolist(),
        "MB": peak_megabytes(),
        "return": nv.evaluate(learner, env, 100 if task.startswith("MinAtar") else 10, max_steps=2000).mean,
    }


def long_runs(options: argparse.Namespace) -> Iterator[str]:
    rows = []
    for name in [name for name in LONG_RUNS if name in options.parts]:
        (run,) = run_all(measure, [LONG_RUNS[name] | {"seed": options.first_seed}], options)  # In a new process.
        learner = ", ".join([run["agent"], *(f"{key}={value}" for key, value in run["settings"].items())])
        _, second, *_, last = run["ms"]
        rows.append(
            [run["task"], learner, *map(number, (run["steps"], second, last, last / second, run["MB"], run["return"]))]
        )
    yield table("Long runs", ["task", "learner", "steps", "ms, second tenth", "last", "ratio", "MB", "return"], rows)


def games(options: argparse.Namespace) -> Iterator[str]:
    job = {"steps": GAME_STEPS, "agent": "VOQL", "settings": {}}
    jobs = [job | {"task": f"MinAtar/{game}-v1", "seed": seed} for seed in seeds(options, 5) for game in GAMES]
    records, rows = run_all(measure, jobs, options), []
    for game in GAMES:
        runs = select(records, task=f"MinAtar/{game}-v1")
        rows.append(
            [game, number(median(runs, "return")), every(runs, "return"), number(np.mean([run["ms"] for run in runs]))]
        )
    yield table("MinAtar", ["game", "return", "by seed", "ms a step"], rows)


def main() -> None:
    options = arguments(__doc__, "scale", [*LONG_RUNS, "minatar"])
    publish([*long_runs(options), *(games(options) if "minatar" in options.parts else ())], options)


if __name__ == "__main__":
    main()
