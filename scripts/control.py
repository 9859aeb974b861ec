"""MuJoCo and DeepMind Control, beside the published figures and the peers that run here. See docs/control.md."""

import argparse
import math
from collections.abc import Iterator
from statistics import fmean, geometric_mean

import numpy as np
from control_tasks import make
from harness import Record, arguments, draw, every, number, peak_megabytes, publish, run_all, seeds, select, table
from ours import train_agent
from peers import ZOO, import_peer, train_peer
from referee import Goal, Referee

import neural_voql as nv
from neural_voql.experiments.reports.plots import Line, Panel

STEPS, CHECKS = 50_000, 5
PUBLISHED = {
    "HalfCheetah-v5": (8114, 6345, 4212),
    "Hopper-v5": (3231, 1421, 530),
    "Walker2d-v5": (2584, 1096, 384),
    "Ant-v5": (3601, 836, 448),
    "cheetah-run": (722, None, 178),
    "walker-run": (717, None, 111),
    "acrobot-swingup": (156, None, 45),
}
"""Returns at `STEPS`, for each of `METHODS`. docs/control.md has their sources."""
METHODS = ("best published", "CrossQ, published", "SAC, published")
SPARSE = {
    "cartpole-swingup_sparse": 25_000,
    "cartpole-swingup_sparse + noise": 50_000,
    "acrobot-swingup_sparse": 125_000,
}
LONG = {"Humanoid-v5": 100_000, "BipedalWalker-v3": 60_000, "HalfCheetah-v5": 300_000, "Walker2d-v5": 300_000}
VARIANTS = {
    "VOQL": {},
    "no bonus": {"bonus": "none"},
    "no weights": {"weighted": False},
    "no pessimism": {"pessimism": 0},
    "no switch": {"switch": 1e9},
    "fixed features": {"bonus": "ensemble-fixed"},
}
PEER_STEPS = {"PPO": STEPS, "SBX SAC": 5000}
"""SAC runs only for its cost."""


def measure(task: str, learner: str, steps: int, seed: int) -> Record:
    """The last return is over 10 episodes, and the earlier points of the curve over 2."""
    goal = Goal(math.inf, steps // CHECKS, episodes=2)
    algorithm = nv.VOQL if learner in VARIANTS else import_peer(learner)
    referee, result = Referee(make(task, seed + 1), goal, seed, steps), {}

    def check(done: int, policy: object) -> bool:
        if ended := referee(done, policy):
            result["return"] = referee.result["curve"][-1][1] = referee.mean_return(policy, 10)
        return ended

    if learner in VARIANTS:
        train_agent(algorithm, make(task, seed), VARIANTS[learner], seed, goal.interval, check)
    else:
        settings = ZOO.get((learner, task), {"budget": 10**6})
        train_peer(algorithm, lambda: make(task), settings, seed, goal.interval, check)
    curve = referee.result["curve"]
    return result | {"curve": curve, "ms": 1000 * curve[-1][2] / steps, "MB": peak_megabytes()}


def runs(options: argparse.Namespace, budgets: dict[str, int], learners: list[str], count: int = 5) -> list[Record]:
    jobs = [
        {"task": task, "learner": learner, "steps": steps, "seed": seed}
        for seed in seeds(options, count)
        for task, steps in budgets.items()
        for learner in learners
        if task in options.tasks and learner in options.learners
    ]
    return run_all(measure, jobs, options)


def mean(records: list[Record], key: str) -> float:
    return fmean(record[key] for record in records)


def listed(title: str, records: list[Record]) -> str:
    rows = []
    for task, learner, steps in dict.fromkeys((run["task"], run["learner"], run["steps"]) for run in records):
        own = select(records, task=task, learner=learner)
        figures = number(mean(own, "return")), every(own, "return"), f"{mean(own, 'ms'):.2f}"
        rows.append([task, learner, number(steps), *figures, number(max(run["MB"] for run in own))])
    return table(title, ["task", "learner", "steps", "return", "by seed", "ms a step", "peak MB"], rows)


def curves(options: argparse.Namespace) -> Iterator[str]:
    records = runs(options, dict.fromkeys(PUBLISHED, STEPS), ["VOQL"])
    for peer, steps in PEER_STEPS.items():
        records += runs(options, {task: steps for task in PUBLISHED if "-v" in task}, [peer], 1)
    yield listed("Curves", records)
    tasks = list(dict.fromkeys(run["task"] for run in select(records, learner="VOQL")))
    shares = [mean(select(records, task=task, learner="VOQL"), "return") / PUBLISHED[task][0] for task in tasks]
    yield table("Over the best published", [*tasks, "geometric mean"], [map(number, [*shares, geometric_mean(shares)])])
    draw([panel(task, select(records, task=task, steps=STEPS)) for task in tasks], "control", options, 13)


def panel(task: str, records: list[Record]) -> Panel:
    learners = dict.fromkeys(run["learner"] for run in records)
    curves = {name: np.mean([run["curve"] for run in select(records, learner=name)], axis=0) for name in learners}
    points = [
        Line(name, [STEPS], [found], marker="o") for name, found in zip(METHODS, PUBLISHED[task], strict=True) if found
    ]
    return Panel(task, "steps", "return", [*(Line(name, *curve.T[:2]) for name, curve in curves.items()), *points])


def parts(options: argparse.Namespace) -> Iterator[str]:
    yield listed("One part at a time", runs(options, dict.fromkeys(PUBLISHED, STEPS), list(VARIANTS)))


def sparse(options: argparse.Namespace) -> Iterator[str]:
    yield listed("Sparse rewards", runs(options, SPARSE, ["VOQL", "no bonus", "fixed features"]))


def long(options: argparse.Namespace) -> Iterator[str]:
    yield listed("Longer runs", runs(options, LONG, ["VOQL"], 3))


def main() -> None:
    studies = {study.__name__: study for study in (curves, parts, sparse, long)}
    lists = {"tasks": PUBLISHED | SPARSE | LONG, "learners": VARIANTS | PEER_STEPS}
    options = arguments(__doc__, "control", studies, **lists)
    publish([text for name in options.parts for text in studies[name](options)], options)


if __name__ == "__main__":
    main()
