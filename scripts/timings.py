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
from scale import make

import neural_voql as nv
from neural_voql.runs.environments import make_env
from neural_voql.runs.settings import RunSettings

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
PICTURES = {"small": ("MinAtar/Freeway-v1", 1000), "large": ("ale_py:ALE/Pong-v5", 300)}
"""For `cnn`, with episodes cut short. Pong is as it comes, with 210 × 160 × 3 values."""
LONG_STEPS = 100_000
PRODUCTS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::mkldnn_convolution", "aten::convolution_backward"}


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
    arguments = {"max_episode_steps": 100} if settings.get("network") == "cnn" else {}
    env = make_env(RunSettings(env=task, env_arg=arguments))
    flags = [f"--env-arg={name}={value}" for name, value in arguments.items()]
    chosen = {name: value for name, value in settings.items() if name != "agent"}
    algorithm, _ = getattr(nv, settings["agent"].upper()), nv.train
    in_python = seconds(lambda: nv.train(algorithm(env, **chosen), env, steps))
    return {"command": command("train", task, *flags, steps=steps, out="run", **settings), "python": in_python}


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


def updating(task: str, device: str, count: int) -> Record:
    """Seconds for one update, and for the matrix products and convolutions in it, as the profiler has them."""
    import torch

    from neural_voql.devices import working_on

    env = make(task)
    agent = nv.VOQL(env, device=device, warmup=1000)
    nv.train(agent, env, 1000)

    def work() -> None:
        with working_on(agent.device):
            for _ in range(count):
                agent.learner.update(agent.learner.sample())
            agent.learner.q.oracle.network.require_finite()  # Waits for the device.

    whole = min(seconds(work) for _ in range(3))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        work()
    products = sum(event.self_cpu_time_total for event in profile.key_averages() if event.key in PRODUCTS)
    return {"whole": whole / count, "products": products / 1e6 / count if device == "cpu" else None}


def measure(kind: str, **job: Any) -> Record:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return globals()[kind](**job)


def alone(options: argparse.Namespace, kind: Callable, **job: Any) -> Record:
    """In a new process, with nothing else running."""
    return run_all(measure, [{"kind": kind.__name__} | job], options)[0]


def features(options: argparse.Namespace) -> Iterator[str]:
    rows = []
    for settings, sizes in [
        *((learner, SIZES) for learner in LEARNERS),
        ({"agent": "voql", "network": "cnn"}, PICTURES),
    ]:
        found = (alone(options, training, task=task, steps=steps, settings=settings) for task, steps in sizes.values())
        times = [number(record[way]) for record in found for way in ("command", "python")]
        rows.append([f"train: {', '.join(settings.values())}", *times])
    runs = [
        alone(options, afterwards, task="Acrobot-v1", steps=steps, copies=count)
        for steps, count in ((2000, 1), (LONG_STEPS, 100))
    ]
    rows += [[name, *(number(value) for run in runs for value in run["times"][name])] for name in runs[0]["times"]]
    rows.append(["saving, as a share of training", *(text for run in runs for text in ("", f"{run['saving']:.1%}"))])
    yield table("Seconds", ["feature", "small: command", "Python", "large: command", "Python"], rows)


def updates(options: argparse.Namespace) -> Iterator[str]:
    import torch

    rows = []
    for task, count in (("Acrobot-v1", 50), ("MinAtar/Breakout-v1", 10), ("ALE/Breakout-v5", 4)):
        for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
            found = alone(options, updating, task=task, device=device, count=count)
            whole, products = found["whole"], found["products"]
            share = [number(1000 * products), f"{whole / products:.1f}x"] if products else ["", ""]
            rows.append([task, device, number(1000 * whole), *share])
    yield table("One update", ["task", "device", "ms", "its products alone", "ratio"], rows)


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
    parts = {"features": features, "updates": updates, "parallel": parallel}
    options = arguments(__doc__, "timings", parts)
    publish([text for part in options.parts for text in parts[part](options)], options)


if __name__ == "__main__":
    main()
