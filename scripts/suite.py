"""An agent's defaults on ordinary tasks. A share is how much of the way from random play to a task's rule it gets."""

import argparse
import math
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Record, median, number, parser, peak_megabytes, publish, run_all, seeds, select, table
from ordinary import GROUPS, OWN_TASKS
from ordinary.task import random_returns, returns, rule_returns
from peers import import_peer, train_peer

import neural_voql as nv
from neural_voql.agents import AGENTS, agent_class
from neural_voql.cli.flags import pair

PEER = "ppo"
TARGET = 0.9
SEEDS = {"cases": 5, "tuning": 3, "held-out": 3, "invariance": 5, "third-party": 3}
_FIRST_CHECK, _CHECK_RATIO = 50, 1.1


class Score:
    """Scores policies on one task, and keeps the CPU time of everything else since it was made."""

    def __init__(self, env: gym.Env, episodes: int, has_rule: bool) -> None:
        self.env, self.episodes = env, episodes
        self.record: Record = {"random": random_returns(env, episodes).mean()}
        if has_rule:
            self.record["rule"] = rule_returns(env, episodes).mean()
        self.due, self.excluded = _FIRST_CHECK, time.process_time()

    def __call__(self, steps: int, new_policy: Any) -> bool:
        """Score the policy, and say whether it has reached the target."""
        new_policy()  # An agent may put off some of its learning until it is asked for a policy.
        start, record = time.process_time(), self.record
        record |= {"cpu": start - self.excluded, "return": returns(self.env, new_policy, self.episodes).mean()}
        self.excluded += time.process_time() - start
        if "rule" in record:
            record["share"] = (record["return"] - record["random"]) / (record["rule"] - record["random"])
        return bool(record.get("share", 0) >= TARGET)

    def until_target(self, moment: nv.Moment) -> bool:
        """A callback that scores at steps a constant ratio apart, and stops the run at the target."""
        if moment.steps < self.due:
            return False
        self.due *= _CHECK_RATIO
        return self(moment.steps, moment.agent.policy)


def measure(task_name: str, seed: int, agent: str = "voql", **settings: Any) -> Record:
    """Train an agent for the task's budget. `seed` draws the task's parameters too.

    The record has the mean `return`, that of `random` play, the `cpu` seconds of training, and the process's peak `MB`.
    Our own tasks add the `rule`'s return and the `share`. Those on invariance stop at a share of 0.9, and add the
    `steps` to it, or `None`. On a third-party task, `agent` may be "ppo".
    """
    own = task_name in OWN_TASKS
    task = OWN_TASKS[task_name] if own else GROUPS["third-party"][task_name]
    if agent == PEER:
        algorithm = import_peer("PPO")
        score = Score(task.make_for_peer(), task.episodes, own)

        def score_and_stop(steps: int, new_policy: Any) -> bool:
            score(steps, new_policy)
            return True

        train_peer(algorithm, task.make_for_peer, {"budget": task.budget}, seed, task.budget, score_and_stop)
    else:
        algorithm, train, timed = agent_class(agent), nv.train, task_name in GROUPS["invariance"]
        env, twin = (task(seed), task(seed, evaluation=True)) if own else (task.make(), task.make())
        score = Score(twin, task.episodes, own)
        learner = algorithm(env, seed=seed, **task.settings | settings)
        train(learner, env, task.budget, callbacks=[score.until_target] if timed else [])
        reached = score(learner.steps, learner.policy)
        if timed:
            score.record["steps"] = learner.steps if reached else None
    record = score.record | {"MB": peak_megabytes()}
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in record.items()}


def jobs(options: argparse.Namespace) -> Iterator[Record]:
    ours = {"agent": options.agent} | dict(sorted(dict(options.set).items()))
    for group in options.groups:
        for name in [name for name in GROUPS[group] if name in options.tasks]:
            for seed in seeds(options, options.seeds or SEEDS[group]):
                for learner in [ours] if name in OWN_TASKS else [ours, {"agent": PEER}]:
                    yield {"task_name": name, "seed": seed} | learner


def typical(runs: list[Record], key: str) -> str:
    """The median over the runs that did not fail."""
    finished = select(runs, error=None)
    return number(median(finished, key)) if finished else ""


def by_seed(runs: list[Record], key: str) -> str:
    return " ".join("failed" if "error" in run else _score(run[key], key) for run in runs)


def _score(value: float | None, key: str) -> str:
    if value == -math.inf:
        return "failed"
    return f"{value:.2f}" if key == "share" else number(math.inf if value is None else value)


def scores(runs: list[Record], key: str, label: str) -> Record:
    """A failed run ranks below all others."""
    ranked = [run.get(key, -math.inf) for run in runs]
    middle, worst = _score(np.median(ranked), key), _score(min(ranked), key)
    return {f"median {label}": middle, f"worst {label}": worst, f"{label} by seed": by_seed(runs, key)}


def median_steps(runs: list[Record]) -> float:
    return median([{"steps": run.get("steps")} for run in runs], "steps") if runs else math.inf


def row(group: str, name: str, records: list[Record]) -> Record:
    task, everyone = GROUPS[group][name], select(records, task_name=name)
    runs, peers = [run for run in everyone if run["agent"] != PEER], select(everyone, agent=PEER)
    cells = {"task": name, "budget": number(task.budget)}
    if group == "third-party":
        cells |= {"random": typical(everyone, "random")} | scores(runs, "return", "return")
        cells |= scores(peers, "return", "PPO") | {"PPO's CPU s": typical(peers, "cpu")}
    else:
        cells |= {"rule": typical(runs, "rule"), "random": typical(runs, "random")}
        if group == "invariance":
            plain = task.__base__.__name__ if task.offset else name
            steps, plain_steps = median_steps(runs), median_steps(select(records, task_name=plain))
            cells |= {f"median steps to {TARGET}": number(steps), "steps by seed": by_seed(runs, "steps")}
            cells["over those with no offset"] = number(steps / plain_steps) if plain_steps < math.inf else ""
        else:
            cells |= scores(runs, "share", "share")
    return cells | {"CPU s": typical(runs, "cpu"), "peak MB": number(max(run.get("MB", 0) for run in runs))}


def tables(records: list[Record]) -> Iterator[str]:
    for group, tasks in GROUPS.items():
        if rows := [row(group, name, records) for name in tasks if select(records, task_name=name)]:
            yield table(group.capitalize(), list(rows[0]), [list(cells.values()) for cells in rows])


def main() -> None:
    flags = parser(__doc__, "suite", groups=GROUPS, tasks=[name for tasks in GROUPS.values() for name in tasks])
    flags.add_argument("--agent", choices=list(AGENTS), default="voql", help="[voql]")
    flags.add_argument(
        "--set", nargs="+", action="extend", type=pair, default=[], metavar="NAME=VALUE", help="settings"
    )
    options = flags.parse_args()
    if not (chosen := list(jobs(options))):
        flags.error("none of those tasks is in those groups")
    publish(tables(run_all(measure, chosen, options, isolated=True)), options)


if __name__ == "__main__":
    main()
