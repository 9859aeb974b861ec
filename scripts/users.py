"""VOQL with its defaults on the kinds of environment that users bring. docs/measurements.md has the method."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from blackjack import expected_return
from harness import Record, arguments, every, median, number, publish, run_all, seeds, select, table
from ours import train_agent
from referee import Goal, Referee

import neural_voql as nv
from neural_voql.spaces import Task


@dataclass(frozen=True)
class Row:
    env: str
    goal: Goal
    budget: int
    settings: dict[str, Any] = field(default_factory=dict)


ROWS = {
    "CliffWalking": Row("CliffWalking-v1", Goal(-13, 500, episodes=1), 5000),
    "FrozenLake": Row("FrozenLake-v1", Goal(0.7, 2500, episodes=1000), 20_000),
    "Taxi": Row("Taxi-v4", Goal(7, 2500, episodes=200), 30_000),
    "Blackjack": Row("Blackjack-v1", Goal(-0.06, 5000), 50_000),
    "DoorKey": Row("minigrid:MiniGrid-DoorKey-5x5-v0", Goal(0.9, 2500), 20_000),
    "Pendulum": Row("Pendulum-v1", Goal(-200, 500), 6000),
    "continuous-LunarLander": Row("LunarLanderContinuous-v3", Goal(200, 2500), 30_000),
    "MountainCarContinuous": Row("MountainCarContinuous-v0", Goal(90, 2000, episodes=5), 12_000),
    "blind-CartPole": Row("CartPole-v1", Goal(475, 2000), 30_000, {"history": 2}),
}


def without_velocities(env: gym.Env) -> gym.Env:
    space = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


def make(task: str) -> gym.Env:
    env = gym.make(ROWS[task].env)
    return without_velocities(env) if task == "blind-CartPole" else env


def measure(task: str, seed: int) -> Record:
    row, algorithm = ROWS[task], nv.VOQL
    referee = Referee(
        gym.wrappers.TimeLimit(make(task), Task.of(make(task)).time_limit or 500), row.goal, seed, row.budget
    )
    if task == "Blackjack":
        referee.mean_return = lambda policy, episodes: expected_return(policy())
    train_agent(algorithm, make(task), row.settings, seed, row.goal.interval, referee)
    return referee.result


def main() -> None:
    options, rows = arguments(__doc__, "users", ROWS), []
    records = run_all(
        measure, [{"task": task, "seed": seed} for seed in seeds(options, 10) for task in options.parts], options
    )
    for task in options.parts:
        runs, row = select(records, task=task), ROWS[task]
        medians = number(median(runs, "steps")), number(median(runs, "cpu"))
        rows.append([task, row.goal.target, number(row.budget), *medians, every(runs, "steps", 1000)])
    header = ["task", "return", "budget", "steps", "CPU s", "thousands of steps, by seed"]
    publish([table("Users' environments", header, rows)], options)


if __name__ == "__main__":
    main()
