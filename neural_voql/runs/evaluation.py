"""Measures an agent's policy without changing the agent."""

import statistics
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
from gymnasium.vector import VectorEnv

from neural_voql.agents.protocol import Agent
from neural_voql.errors import UsageError
from neural_voql.runs.environments import make_env, recipe
from neural_voql.runs.episodes import EVALUATION, episode_seed, reset, step
from neural_voql.runs.settings import EvalSettings, RunSettings
from neural_voql.spaces import Env, Task, checked_reward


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
    env: Env,
    episodes: int = EvalSettings.episodes,
    *,
    seed: int = EvalSettings.seed,
    max_steps: int = EvalSettings.max_steps,
) -> Evaluation:
    """Play `agent.policy()`. An episode is cut after `max_steps` if the environment has no time limit."""
    settings = EvalSettings(episodes=episodes, seed=seed, max_steps=max_steps)
    agent.task.require_fit(env)
    if isinstance(env, VectorEnv):
        if not recipe(env):
            raise UsageError("Evaluation plays on one environment, and none can be built from this vector. Pass one.")
        with closing(make_env(RunSettings(**recipe(env)))) as single:
            return evaluate(agent, single, **vars(settings))
    played = [list(play(agent, env, settings, number)) for number in range(settings.episodes)]
    returns = [sum(reward for reward, _ in steps) for steps in played]
    return Evaluation(returns, [len(steps) - 1 for steps in played], sum(not steps[-1][1] for steps in played))


def play(agent: Agent, env: gym.Env, settings: EvalSettings, number: int) -> Iterator[tuple[float, bool]]:
    """One episode of the policy. Yields after the reset and after each step: the reward, and whether it has ended."""
    policy, seed = agent.policy(), episode_seed(EVALUATION, settings.seed, number)
    observation, info = reset(env, seed, agent.total_time)
    yield 0.0, False
    for _ in range(Task.of(env).time_limit or settings.max_steps):
        observation, reward, terminated, truncated, info = step(env, policy(observation, info))
        yield checked_reward(reward, "in evaluation"), bool(terminated or truncated)
        if terminated or truncated:
            return
