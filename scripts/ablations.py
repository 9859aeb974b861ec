"""What the optional mechanisms are worth: the steps to a target with one setting changed. See docs/ablations.md."""

import argparse
from collections.abc import Iterator

import benchmark
import gymnasium as gym
import posterior
from harness import Record, arguments, every, median, number, publish, run_all, seeds, select, table
from ours import train_agent
from referee import Referee

import neural_voql as nv

CHANGES = {
    "VOQL": [
        {"trace": 0},
        {"dither": 0},
        {"discount": 0.99},
        {"prize": 0},
        {"optimism": 0},
        {"switch": 10**9},
        {"weight_decay": 0},
    ],
    "PSRL": [{"redraw": False}, {"prize": 1}, {"doubt": 0}, {"effort": 0.25}, {"bonus": "none"}],
}
GOALS = {"VOQL": benchmark.GOALS, "PSRL": posterior.GOALS}
BUDGETS = {
    "VOQL": {"CartPole-v1": 10_000, "Acrobot-v1": 13_000, "MountainCar-v0": 20_000, "LunarLander-v3": 55_000},
    "PSRL": {"Pendulum-v1": 2800, "MountainCarContinuous-v0": 3000, "MountainCar-v0": 5000},
}


def measure(agent: str, task: str, settings: Record, seed: int) -> Record:
    goal = GOALS[agent][task]
    referee = Referee(gym.make(task), goal, seed, BUDGETS[agent][task])
    train_agent(getattr(nv, agent), gym.make(task), settings, seed, goal.interval, referee)
    return referee.result


def study(agent: str, options: argparse.Namespace) -> str:
    changes, tasks = [{}, *CHANGES[agent]], BUDGETS[agent]
    jobs = [
        {"agent": agent, "task": task, "settings": settings, "seed": seed}
        for seed in seeds(options, 10)
        for task in tasks
        for settings in changes
    ]
    records = run_all(measure, jobs, options)

    def cells(settings: Record) -> Iterator[str]:
        yield "".join(f"`{name}={value}`" for name, value in settings.items()) or "the defaults"
        for task in tasks:
            runs = select(records, task=task, settings=settings)
            yield f"**{number(median(runs, 'steps') / 1000)}**: {every(runs, 'steps', 1000)}"

    return table(agent, ["change", *tasks], [list(cells(settings)) for settings in changes])


def main() -> None:
    options = arguments(__doc__, "ablations", CHANGES)
    publish([study(agent, options) for agent in options.parts], options)


if __name__ == "__main__":
    main()
