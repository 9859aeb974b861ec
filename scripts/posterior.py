"""PSRL with its defaults beside VOQL and tuned SAC, TQC and PPO. docs/benchmark.md has the method."""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from harness import Record, arguments, every, median, number, peak_megabytes, publish, run_all, seeds, select, table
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
    "HalfCheetah-v5": ("SBX SAC",),
}
OUR_BUDGET, PPO_BUDGET, OFF_POLICY_BUDGET = 24_000, 100_000, 80_000
"""Where a seed is given up."""
COST_STEPS = 3000
"""On locomotion, a peer runs only for its cost."""


def action_cost(policy: Callable[[], Any], task: str) -> float:
    """The CPU milliseconds of one action."""
    act, (observation, info), start = policy(), gym.make(task).reset(seed=0), time.process_time()
    for _ in range(1000):
        act(observation, info)
    return time.process_time() - start


def measure(task: str, learner: str, seed: int) -> Record:
    ours, result = learner in OURS, {}
    if task in LOCOMOTION:
        budget = LOCOMOTION[task] if ours else COST_STEPS
        goal = Goal(math.inf, budget, episodes=10)
    else:
        goal, budget = GOALS[task], OUR_BUDGET if ours else PPO_BUDGET if learner == "PPO" else OFF_POLICY_BUDGET
    algorithm = getattr(nv, learner) if ours else import_peer(learner)
    referee = Referee(gym.make(task), goal, seed, budget)

    def check(steps: int, policy: Callable[[], Any]) -> bool:
        if (ended := referee(steps, policy)) and task in LOCOMOTION:
            _, last, seconds = referee.result["curve"][-1]
            result.update(last=last, step=steps, ms=1000 * seconds / steps, action=action_cost(policy, task))
        return ended

    if ours:
        train_agent(algorithm, gym.make(task), {}, seed, goal.interval, check)
    else:
        settings = ZOO.get((learner.split()[-1], task), {"budget": 10**6})
        train_peer(algorithm, lambda: gym.make(task), settings, seed, goal.interval, check)
    return referee.result | result | {"MB": peak_megabytes()}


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
            costs = (number(median(runs, key)) for key in ("ms", "action", "MB"))
            gaits.append([task, learner, number(runs[0]["step"]), every(runs, "last"), *costs])
        else:
            rows.append(
                [task, learner, number(median(runs, "steps")), number(median(runs, "cpu")), every(runs, "steps", 1000)]
            )
    write_report(curves(records), {task: goal.target for task, goal in GOALS.items()}, options.out)
    publish(
        [
            table("Posterior sampling", ["task", "learner", "steps", "CPU s", "thousands of steps, by seed"], rows),
            table(
                "Locomotion", ["task", "learner", "step", "return, by seed", "ms a step", "ms an action", "MB"], gaits
            ),
        ],
        options,
    )


if __name__ == "__main__":
    main()
