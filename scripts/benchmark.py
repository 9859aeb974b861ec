"""VOQL with its defaults beside the best tuned peer of each standard task. docs/benchmark.md has the method."""

import argparse
import math
from collections.abc import Iterator
from statistics import geometric_mean

import gymnasium as gym
from harness import Record, arguments, draw, every, median, number, publish, run_all, seeds, select, table, values
from ours import UnevenNoise, train_agent
from peers import ZOO, import_peer, train_peer
from referee import Goal, Referee, curves

import neural_voql as nv
from neural_voql.experiments.reports.curves import grouped
from neural_voql.experiments.reports.report import learning_panels, write_report

GOALS = {
    "CartPole-v1": Goal(475, 1000, 10_000),
    "Acrobot-v1": Goal(-100, 1000, 13_000),
    "MountainCar-v0": Goal(-110, 2500, 75_000),
    "LunarLander-v3": Goal(200, 5000, 55_000),
}
FASTEST_PEER = {"CartPole-v1": "PPO", "Acrobot-v1": "PPO", "MountainCar-v0": "SBX DQN", "LunarLander-v3": "DQN"}
"""The peer that took the least CPU time in the survey. It is run here: PPO on ten seeds, the slow ones on three."""
VARIANTS = {"VOQL": {}, "unweighted": {"weighted": False}}
FULL_RUNS = 5
"""Seeds that train on past the target, for as many steps as the peer needs."""
NOISY_TASKS, NOISY_STEPS = ("Acrobot-v1", "MountainCar-v0"), 40_000


def measure(task: str, learner: str, seed: int, noisy: bool, to_the_end: bool) -> Record:
    goal = GOALS[task]
    if learner in VARIANTS:
        nv.VOQL  # noqa: B018 (loads torch before the clock starts)
        env = UnevenNoise(gym.make(task), seed) if noisy else gym.make(task)
        referee = Referee(gym.make(task), goal, seed, NOISY_STEPS if noisy else goal.peer_steps, to_the_end)
        train_agent(nv.VOQL, env, VARIANTS[learner], seed, goal.interval, referee)
    else:
        algorithm, referee = import_peer(learner), Referee(gym.make(task), goal, seed, math.inf)
        train_peer(algorithm, lambda: gym.make(task), ZOO[learner.split()[-1], task], seed, goal.interval, referee)
    return referee.result


def jobs(options: argparse.Namespace) -> Iterator[Record]:
    """Seed by seed, so that a change in the machine's speed touches every learner alike."""
    full = seeds(options, FULL_RUNS)
    for seed in seeds(options, 10):
        for task in GOALS:
            rows = [("VOQL", False)] if {"peers", "last", "weights"} & set(options.parts) else []
            if "peers" in options.parts and seed in seeds(options, 10 if FASTEST_PEER[task] == "PPO" else 3):
                rows.append((FASTEST_PEER[task], False))
            if "weights" in options.parts:
                rows.append(("unweighted", False))
            if "noise" in options.parts and task in NOISY_TASKS:
                rows.append(("VOQL", True))
                if seed in seeds(options, 5):  # These rarely end early, so they take minutes.
                    rows.append(("unweighted", True))
            for learner, noisy in rows:
                to_the_end = "last" in options.parts and (learner, noisy) == ("VOQL", False) and seed in full
                yield {"task": task, "learner": learner, "seed": seed, "noisy": noisy, "to_the_end": to_the_end}


def headline(records: list[Record]) -> str:
    rows, ratios = [], []
    for task, goal in GOALS.items():
        ours, peer = (select(records, task=task, learner=name, noisy=False) for name in ("VOQL", FASTEST_PEER[task]))
        ratios.append((goal.peer_steps / median(ours, "steps"), median(peer, "cpu") / median(ours, "cpu")))
        steps = number(median(ours, "steps")), number(goal.peer_steps), f"{ratios[-1][0]:.1f}x"
        cpu = (
            number(median(ours, "cpu")),
            f"{number(median(peer, 'cpu'))} ({FASTEST_PEER[task]})",
            f"{ratios[-1][1]:.1f}x",
        )
        reached = sum(map(math.isfinite, values(ours, "steps")))
        full = select(ours, to_the_end=True)
        rows.append([task, *steps, *cpu, f"{reached} of {len(ours)}", number(median(full, "last")) if full else ""])
    means = [f"**{geometric_mean(column):.1f}x**" for column in zip(*ratios, strict=True)]
    rows.append(["geometric mean", "", "", means[0], "", "", means[1], "", ""])
    header = [
        "task",
        "steps",
        "best peer",
        "fewer",
        "CPU s",
        "best peer",
        "less",
        "within the peer's steps",
        "last policy",
    ]
    return table("Against the best peers", header, rows)


def all_seeds(records: list[Record]) -> str:
    rows = []
    for task, learner, noisy in sorted({(record["task"], record["learner"], record["noisy"]) for record in records}):
        runs = select(records, task=task, learner=learner, noisy=noisy)
        last = every(select(runs, to_the_end=True), "last")
        medians = number(median(runs, "steps")), number(median(runs, "cpu"))
        rows.append([task + ", noisy" * noisy, learner, *medians, every(runs, "steps", 1000), last])
    return table(
        "Every seed", ["task", "learner", "steps", "CPU s", "thousands of steps, by seed", "last policy"], rows
    )


def report(records: list[Record], options: argparse.Namespace) -> None:
    """The whole report, and its panels against steps side by side."""
    compared = [run for run in select(records, noisy=False) if run["learner"] in ("VOQL", FASTEST_PEER[run["task"]])]
    found = list(curves(run | {"learner": "VOQL" if run["learner"] == "VOQL" else "tuned peer"} for run in compared))
    write_report(found, {task: goal.target for task, goal in GOALS.items()}, options.out)
    panels = [learning_panels(task, labels, GOALS[task].target)[0] for task, labels in grouped(found).items()]
    draw(panels, "learning-curves", options, width=13)


def main() -> None:
    options = arguments(__doc__, "benchmark", ["peers", "last", "weights", "noise"])
    records = run_all(measure, list(jobs(options)), options)
    if "peers" in options.parts:
        report(records, options)
    publish([*([headline(records)] if "peers" in options.parts else []), all_seeds(records)], options)


if __name__ == "__main__":
    main()
