"""Measures the steps and the CPU time that a learner takes to reach a return."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from harness import Record

from neural_voql.experiments.reports.curves import Curve


@dataclass(frozen=True)
class Goal:
    target: float
    interval: int
    peer_steps: int | None = None
    """The fewest steps of any tuned peer, from a survey of Stable-Baselines3, its contrib package and SBX."""
    episodes: int = 20


def curves(records: Iterable[Record]) -> Iterator[Curve]:
    """What referees measured, for a report. The seconds are CPU time."""
    for record in records:
        yield Curve(record["task"], record["learner"], f"seed {record['seed']}", *np.transpose(record["curve"]))


class Referee:
    """Evaluates at each interval, and keeps the CPU time of all but the evaluation episodes."""

    def __init__(self, env: gym.Env, goal: Goal, seed: int, budget: float, to_the_end: bool = False) -> None:
        self.env, self.goal, self.budget, self.to_the_end = env, goal, budget, to_the_end
        self.env.reset(seed=seed + 10**6)
        self.result: Record = {"steps": None, "cpu": None, "last": None, "curve": []}
        self.excluded = time.process_time()

    def __call__(self, steps: int, policy: Callable[[], Any]) -> bool:
        reached = self.result["steps"] is not None
        # Past the target, scores only feed the plot, so they are taken less often.
        if not reached or steps % (self.goal.interval * 3) == 0:
            score = self.mean_return(policy, self.goal.episodes)
            self.result["curve"].append([steps, score, time.process_time() - self.excluded])
            if not reached and score >= self.goal.target:
                self.result |= {"steps": steps, "cpu": time.process_time() - self.excluded}
        if steps >= self.budget and self.to_the_end:
            self.result["last"] = self.mean_return(policy, 100)
            self.result["curve"].append([steps, self.result["last"], time.process_time() - self.excluded])
        return steps >= self.budget or (self.result["steps"] is not None and not self.to_the_end)

    def mean_return(self, policy: Callable[[], Any], episodes: int) -> float:
        policies = [policy() for _ in range(episodes)]
        start, total = time.process_time(), 0.0
        for act in policies:
            (observation, info), ended = self.env.reset(), False
            while not ended:
                observation, reward, terminated, truncated, info = self.env.step(act(observation, info))
                total, ended = total + float(reward), terminated or truncated
        self.excluded += time.process_time() - start
        return total / episodes
