"""PSRL with its defaults beside VOQL and tuned SAC, TQC and PPO. docs/benchmark.md has the method."""

import argparse
import math
from collections.abc import Iterator

import gymnasium as gym
from harness import Record, arguments, every, median, number, publish, run_all, seeds, select, table
from ours import train_agent
from peers import ZOO, import_peer, train_peer
from referee import Goal, Referee, curves

import neural_voql as nv
from neural_voql.experiments.reports.report import write_report

GOALS = {
    "Pendulum-v1": Goal(-200, 200, 2800),
    "MountainCarContinuous-v0": Goal(90, 1000, 3000),
    "CartPole-v1": Goal(475, 500, 10_000),
    "Acrobot-v1": Goal(-100, 500, 13_000),
    "MountainCar-v0": Goal(-110, 1000, 75_000),
    "LunarLanderContinuous-v3": Goal(200, 2000),
    "InvertedPendulum-v5": Goal(950, 500),
    "Reacher-v5": Goal(-6, 500),
}
LOCOMOTION = {"HalfCheetah-v5": 10_000, "Hopper-v5": 10_000, "Walker2d-v5": 25_000}
"""The step at which the last policy's return is taken."""
OURS = ("PSRL", "VOQL")
PEERS = {
    "Pendulum-v1": ("PPO",),
    "LunarLanderContinuous-v3": ("SBX SAC", "SBX TQC"),
    "InvertedPendulum-v5": ("SBX SAC", "SBX TQC"),
    "Reacher-v5": ("SBX SAC", "SBX TQC"),
}
OUR_BUDGET, PPO_BUDGET, OFF_POLICY_BUDGET = 24_000, 100_000, 80_000
"""Where a seed is given up."""


def measure(task: str, learner: str, seed: int) -> Record:
    goal = GOALS.get(task) or Goal(math.inf, LOCOMOTION[task], episodes=10)
    if learner in OURS:
        algorithm, referee = getattr(nv, learner), Referee(gym.make(task), goal, seed, LOCOMOTION.get(task, OUR_BUDGET))
        train_agent(algorithm, gym.make(task), {}, seed, goal.interval, referee)
    else:
        budget = PPO_BUDGET if learner == "PPO" else OFF_POLICY_BUDGET
        algorithm, referee = import_peer(learner), Referee(gym.make(task), goal, seed, budget)
        train_peer(algorithm, lambda: gym.make(task), ZOO[learner.split()[-1], task], seed, goal.interval, referee)
    return referee.result | {"last": referee.result["curve"][-1][1]}


def jobs(options: argparse.Namespace) -> Iterator[Record]:
    """Seed by seed, so that a change in the machine's speed touches every learner alike."""
    for seed in seeds(options, 10):
        for task in [task for task in (*GOALS, *LOCOMOTION) if task in options.parts]:
            for learner in [name for name in (*OURS, *PEERS.get(task, ())) if name in options.learners]:
                slow = learner not in OURS or task in LOCOMOTION or task.startswith("LunarLander")
                if seed in seeds(options, 5 if slow else 10):
                    yield {"task": task, "learner": learner, "seed": seed}


def main() -> None:
    options = arguments(__doc__, "posterior", [*GOALS, *LOCOMOTION], learners=[*OURS, "PPO", "SBX SAC", "SBX TQC"])
    records, rows, gaits = run_all(measure, list(jobs(options)), options), [], []
    for task, learner in dict.fromkeys((record["task"], record["learner"]) for record in records):
        runs = select(records, task=task, learner=learner)
        if task in LOCOMOTION:
            gaits.append([task, learner, number(LOCOMOTION[task]), every(runs, "last")])
        else:
            rows.append(
                [task, learner, number(median(runs, "steps")), number(median(runs, "cpu")), every(runs, "steps", 1000)]
            )
    write_report(curves(records), {task: goal.target for task, goal in GOALS.items()}, options.out)
    publish(
        [
            table("Posterior sampling", ["task", "learner", "steps", "CPU s", "thousands of steps, by seed"], rows),
            table("Locomotion", ["task", "learner", "step", "return, by seed"], gaits),
        ],
        options,
    )


if __name__ == "__main__":
    main()
