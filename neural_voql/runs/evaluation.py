"""Measures an agent's policy without changing the agent."""

import statistics
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import EVALUATION, reset, step
from neural_voql.runs.settings import EvalSettings
from neural_voql.spaces import Task, checked_reward


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes had not ended when `max_steps` stopped them."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.returns)

    def __str__(self) -> str:
        cut = f", {self.cut} of them cut at {max(self.lengths):,} steps" if self.cut else ""
        return f"{self.mean:.5g} ± {self.std:.3g} over {len(self.returns)} episodes{cut}"


def evaluate(
    agent: Agent,
    env: gym.Env[Any, Any],
    episodes: int = EvalSettings.episodes,
    *,
    seed: int = EvalSettings.seed,
    max_steps: int = EvalSettings.max_steps,
) -> Evaluation:
    """Play `agent.policy()`. An episode is cut after `max_steps` if the environment has no time limit."""
    settings = EvalSettings(episodes=episodes, seed=seed, max_steps=max_steps)
    agent.task.require_fit(env)
    limit = Task.of(env).time_limit or settings.max_steps
    played = [_play(agent, env, settings.seed, number, limit) for number in range(settings.episodes)]
    returns, lengths, cut = zip(*played, strict=True)
    return Evaluation(list(returns), list(lengths), sum(cut))


def _play(agent: Agent, env: gym.Env[Any, Any], seed: int, number: int, limit: int) -> tuple[float, int, bool]:
    policy, (observation, info) = agent.policy(), reset(env, EVALUATION, seed, number, agent.total_time)
    total = 0.0
    for length in range(1, limit + 1):
        observation, reward, terminated, truncated, info = step(env, policy(observation, info))
        total += checked_reward(reward, "in evaluation")
        if terminated or truncated:
            return total, length, False
    return total, limit, True
