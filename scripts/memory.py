"""Our agents with a GRU on tasks that hide their state, beside RecurrentPPO. docs/memory.md has the method."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
from benchmark import GOALS
from harness import Record, every, median, number, parser, peak_megabytes, publish, run_all, seeds, select, table
from ordinary.cases import Shop
from ours import train_agent
from peers import ZOO, import_peer, train_peer
from referee import Goal, Referee

import neural_voql as nv

PEER = "RecurrentPPO"
OURS = {"gru": {"network": "gru"}, "default": {}, "PSRL": {"network": "gru"}}
PSRL_GOALS = {"Pendulum": (Goal(-200, 500), 3000)}
"""The rows that PSRL runs too, with its own intervals and budgets."""
_SHOP_RULE = 11_900  # The mean of 18,000 at a demand of 2, and of 5,800 at a demand of 1.
_PEER_BUDGETS, _LONG_RUN = 5, 20_000


class BothDemands(Shop):
    """They take turns, so two episodes give a policy's exact mean return."""

    demand = 1

    def begin(self) -> None:
        self.demand, self.stock = 3 - self.demand, 0


class LargestAllowed(gym.ActionWrapper):
    """The peer takes no masks, so an order that is too large fills the shelf."""

    def action(self, action: int) -> int:
        return min(action, 4 - self.unwrapped.stock)


def blind_pendulum() -> gym.Env:
    return gym.wrappers.TransformObservation(
        gym.make("Pendulum-v1"), lambda seen: seen[:2], gym.spaces.Box(-1, 1, (2,))
    )


@dataclass(frozen=True)
class Row:
    make: Callable[[], gym.Env]
    goal: Goal
    budget: int
    other: str = PEER
    """What runs beside the GRU."""
    zoo: str | None = None
    """The task whose settings for PPO the Zoo gives the peer too, with a small LSTM. Elsewhere it has its defaults."""


def _gym(name: str) -> Callable[[], gym.Env]:
    return partial(gym.make, name)


ROWS = {
    "RepeatPrevious": Row(_gym("popgym:popgym-RepeatPreviousEasy-v0"), Goal(0.95, 1000), 20_000),
    "RepeatFirst": Row(_gym("popgym:popgym-RepeatFirstEasy-v0"), Goal(0.95, 1000), 30_000),
    "PositionOnlyCartPole": Row(
        _gym("popgym:popgym-PositionOnlyCartPoleEasy-v0"), Goal(0.95, 1000), 20_000, zoo="CartPole-v1"
    ),
    "Pendulum": Row(blind_pendulum, Goal(-200, 1000), 8000, zoo="Pendulum-v1"),
    "TMaze": Row(_gym("neural_voql/TMaze-v0"), Goal(0.95, 2000), 100_000),
    "Shop": Row(Shop, Goal(1.08 * _SHOP_RULE, 1000, episodes=2), 20_000),
    "DoorKey": Row(_gym("minigrid:MiniGrid-DoorKey-5x5-v0"), Goal(0.9, 2500), 20_000, "default"),
    **{name: Row(_gym(name), goal, goal.peer_steps, "default") for name, goal in GOALS.items()},
}


def peer_settings(row: Row, budget: int) -> dict[str, Any]:
    from torch import nn

    if not row.zoo:
        return {"policy": "MlpLstmPolicy", "budget": budget}
    small = {"ortho_init": False, "activation_fn": nn.ReLU, "lstm_hidden_size": 64, "net_arch": [64]}
    return ZOO["PPO", row.zoo] | {"policy": "MlpLstmPolicy", "normalize": True, "policy_kwargs": small}


def measure(task: str, learner: str, seed: int, budget: int) -> Record:
    row = ROWS[task]
    fitted = LargestAllowed if (task, learner) == ("Shop", PEER) else lambda env: env
    algorithm = import_peer(PEER) if learner == PEER else nv.PSRL if learner == "PSRL" else nv.VOQL
    goal = PSRL_GOALS[task][0] if learner == "PSRL" else row.goal
    referee = Referee(fitted(BothDemands() if task == "Shop" else row.make()), goal, seed, budget)
    if learner == PEER:
        train_peer(algorithm, lambda: fitted(row.make()), peer_settings(row, budget), seed, row.goal.interval, referee)
    else:
        train_agent(algorithm, row.make(), OURS[learner], seed, goal.interval, referee)
    return referee.result


def measure_length(limit: int, seed: int) -> Record:
    """The CPU time of each half of a run whose episodes have `limit` steps, and its peak memory."""
    env, clock = gym.make("Pendulum-v1", max_episode_steps=limit), []

    def note(steps: int, policy: Any) -> bool:
        clock.append(time.process_time())
        return steps >= _LONG_RUN

    nv.VOQL  # noqa: B018 (loads torch before the clock starts)
    note(0, None)
    train_agent(nv.VOQL, env, OURS["gru"] | {"bins": 3}, seed, _LONG_RUN // 2, note)
    return {"first half, s": clock[1] - clock[0], "second half, s": clock[2] - clock[1], "MB": peak_megabytes()}


def lines(records: list[Record]) -> Iterator[list[str]]:
    """A run that missed its target shows how far it ran, and its best return."""
    for task, learner in ((task, learner) for task in ROWS for learner in (*OURS, PEER)):
        if runs := select(records, task=task, learner=learner):
            missed = [run["curve"] for run in runs if run["steps"] is None]
            ends = (f"{number(max(s for _, s, _ in c))} in {c[-1][0]:,} steps and {c[-1][2]:.0f} s" for c in missed)
            costs = (number(median(runs, key)) for key in ("steps", "cpu"))
            yield [task, learner, *costs, every(runs, "steps", 1000), "; ".join(ends)]


def main() -> None:
    flags = parser(__doc__, "memory", parts=["returns", "lengths"], tasks=ROWS, learners=[*OURS, PEER])
    flags.add_argument("--peer-steps", type=int, default=math.inf, help="stop the peer here [5 times our budget]")
    options = flags.parse_args()
    jobs = []
    for seed, task in ((seed, task) for seed in seeds(options, 5) for task in options.tasks):
        row = ROWS[task]
        budgets = dict.fromkeys(OURS, row.budget) | {PEER: min(_PEER_BUDGETS * row.budget, options.peer_steps)}
        learners = [name for name in ("gru", row.other) if name in options.learners]
        jobs += [{"task": task, "learner": name, "seed": seed, "budget": budgets[name]} for name in learners]
        if task in PSRL_GOALS and "PSRL" in options.learners:
            jobs.append({"task": task, "learner": "PSRL", "seed": seed, "budget": PSRL_GOALS[task][1]})
    header = ["task", "learner", "steps", "CPU s", "each seed, in thousands", "best return of each miss"]
    tables = [table("Returns", header, lines(run_all(measure, jobs, options)))] if "returns" in options.parts else []
    if "lengths" in options.parts:
        jobs = [{"limit": limit, "seed": options.first_seed} for limit in (200, 10_000)]
        runs = run_all(measure_length, jobs, options, isolated=True)
        tables.append(table("Long episodes", list(runs[0]), (list(map(number, run.values())) for run in runs)))
    publish(tables, options)


if __name__ == "__main__":
    main()
