"""What each feature costs, from the command line and from Python. docs/speed.md has the method."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from typing import Any
from unittest import mock

import gymnasium as gym
from harness import Record, arguments, number, publish, run_all, table

import neural_voql as nv

SIZES = {"small": ("FrozenLake8x8-v1", 2000), "large": ("Hopper-v5", 2000)}
"""Neither task had a part in choosing any default."""
LEARNERS = [
    {"agent": "voql"},
    *({"agent": "voql", "network": name} for name in ("mlp", "linear", "mcnn", "transformer")),
    *(
        {"agent": "voql", "network": "mlp", "bonus": name}
        for name in ("elliptical", "sensitivity", "sensitivity-kernel")
    ),
    {"agent": "psrl"},
]
LONG_STEPS = 100_000


class Waiting(gym.Wrapper):
    """Stands for a simulator that takes 5 ms a step without using this machine's cores."""

    def step(self, action: Any) -> tuple:
        time.sleep(0.005)
        return self.env.step(action)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def program(*words: object) -> float:
    line = [sys.executable, *map(str, words)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def command(*words: object, **settings: object) -> float:
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in settings.items())
    return program("-m", "neural_voql", *words, *flags)


def training(task: str, steps: int, settings: Record) -> Record:
    chosen = {name: value for name, value in settings.items() if name != "agent"}
    algorithm, _ = getattr(nv, settings["agent"].upper()), nv.train
    in_python = seconds(lambda: nv.train(algorithm(gym.make(task), **chosen), gym.make(task), steps))
    return {"command": command("train", task, steps=steps, out="run", **settings), "python": in_python}


def afterwards(task: str, steps: int, copies: int) -> Record:
    """Each pair is a command's time, and its function's with the imports done."""
    from neural_voql.runs.recorder import Recorder

    agent, env, saves = nv.VOQL(gym.make(task)), gym.make(task), []

    def timed(method: Callable) -> Callable:
        return lambda *given: saves.append(seconds(lambda: method(*given)))

    with (
        mock.patch.object(Recorder, "save", timed(Recorder.save)),
        mock.patch.object(Recorder, "_log_evaluation", timed(Recorder._log_evaluation)),
    ):
        whole = seconds(lambda: nv.train(agent, env, steps, "run"))
    for copy in range(copies):
        shutil.copytree("run", f"many/{copy}", ignore=shutil.ignore_patterns("*.safetensors", "events*"))
    calls = {
        "resume run": lambda: nv.load("run"),
        "eval run": lambda: nv.evaluate(agent, env),
        "diagnose run": lambda: nv.diagnose("run"),
        "watch run --gif": lambda: nv.watch("run", "run/policy.gif"),
        "export run": lambda: nv.export("run"),
        "report many": lambda: nv.report("many"),
    }
    found = {
        line.split()[0]: [command(*line.split()), min(seconds(call), seconds(call))] for line, call in calls.items()
    }
    return {"times": found, "saving": sum(saves) / whole}


def starting() -> Record:
    code = "import os, gymnasium as gym, neural_voql.cli as cli; gym.Wrapper.step = lambda *_: os._exit(0); cli.main()"
    measures = {
        "`import torch`": lambda: program("-c", "import os, torch; os._exit(0)"),
        "from the command to the first step": lambda: program("-c", code, "train", "CartPole-v1"),
        "`--help`": lambda: command("--help"),
    }
    return {name: min(measure() for _ in range(5)) for name, measure in measures.items()}


def sweeping(jobs: int) -> Record:
    return {"seconds": command("sweep", "Acrobot-v1", seeds=6, steps=4000, jobs=jobs, out="runs")}


def waiting(count: int, steps: int) -> Record:
    env = (
        gym.vector.AsyncVectorEnv([lambda: Waiting(gym.make("Acrobot-v1"))] * count)
        if count > 1
        else Waiting(gym.make("Acrobot-v1"))
    )
    agent = nv.VOQL(env)
    return {"rate": steps / seconds(lambda: nv.train(agent, env, steps))}


def measure(kind: str, **job: Any) -> Record:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return globals()[kind](**job)


def alone(options: argparse.Namespace, kind: Callable, **job: Any) -> Record:
    """In a new process, with nothing else running."""
    return run_all(measure, [{"kind": kind.__name__} | job], options)[0]


def features(options: argparse.Namespace) -> Iterator[str]:
    rows = []
    for settings in LEARNERS:
        found = (alone(options, training, task=task, steps=steps, settings=settings) for task, steps in SIZES.values())
        times = [number(record[way]) for record in found for way in ("command", "python")]
        rows.append([f"train: {', '.join(settings.values())}", *times])
    runs = [
        alone(options, afterwards, task="Acrobot-v1", steps=steps, copies=count)
        for steps, count in ((2000, 1), (LONG_STEPS, 100))
    ]
    rows += [[name, *(number(value) for run in runs for value in run["times"][name])] for name in runs[0]["times"]]
    rows.append(["saving, as a share of training", *(text for run in runs for text in ("", f"{run['saving']:.1%}"))])
    yield table("Seconds", ["feature", "small: command", "Python", "large: command", "Python"], rows)


def parallel(options: argparse.Namespace) -> Iterator[str]:
    rows = [[name, f"{value:.2f} s"] for name, value in alone(options, starting).items() if name != "kind"]
    one, two = (alone(options, sweeping, jobs=jobs)["seconds"] for jobs in (1, 2))
    rows.append(["a sweep on one core and on two", f"{one:.1f} s and {two:.1f} s: {one / two:.2f}x"])
    one, eight = (alone(options, waiting, count=count, steps=10_000)["rate"] for count in (1, 8))
    rows.append(
        ["steps a second, from one waiting environment and from 8", f"{one:.0f} and {eight:.0f}: {eight / one:.1f}x"]
    )
    yield table("Starting, and working side by side", ["what", "measured"], rows)


def main() -> None:
    parts = {"features": features, "parallel": parallel}
    options = arguments(__doc__, "timings", parts)
    publish([text for part in options.parts for text in parts[part](options)], options)


if __name__ == "__main__":
    main()
