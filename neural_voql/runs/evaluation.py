"""Measures an agent's policy without changing the agent."""

import inspect
import statistics
from annotationlib import Format
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from gymnasium.vector import VectorEnv

from neural_voql.agents.protocol import Agent, Policy
from neural_voql.errors import UsageError
from neural_voql.runs.episodes import EVALUATION, episode_seed
from neural_voql.runs.lanes import rollout
from neural_voql.runs.loop import borrow
from neural_voql.runs.metrics import EVALUATED_SUCCESS, success_in
from neural_voql.runs.settings import EvalSettings
from neural_voql.spaces import Env, Task, checked_reward


@dataclass
class Score:
    """An episode of the policy, so far."""

    total_reward: float = 0.0
    length: int = 0
    ended: bool = False
    success: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """The return and the length of each episode of a policy."""

    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes had not ended when `max_steps` stopped them."""
    success_rate: float | None = None
    """The share of the episodes whose last `info["is_success"]` was true, if any had that."""

    @staticmethod
    def of(scores: Iterable[Score]) -> Evaluation:
        played = list(scores)
        returns, lengths = [score.total_reward for score in played], [score.length for score in played]
        successes = [score.success for score in played if score.success is not None]
        rate = sum(successes) / len(played) if successes else None
        return Evaluation(returns, lengths, sum(not score.ended for score in played), rate)

    @property
    def mean(self) -> float:
        """The mean undiscounted return."""
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        """The standard deviation of single episodes' returns, not the error of their mean."""
        return statistics.pstdev(self.returns)

    def curves(self) -> dict[str, float]:
        """Its points, by their TensorBoard tags."""
        success = {} if self.success_rate is None else {EVALUATED_SUCCESS: self.success_rate}
        return {"return/evaluation": self.mean, "episode/cut_evaluations": self.cut} | success

    def __str__(self) -> str:
        success = "" if self.success_rate is None else f"; {self.success_rate:.0%} succeeded"
        cut = f", {self.cut} of them cut at {max(self.lengths):,} steps" if self.cut else ""
        spread = f"{self.mean:.5g} ± {self.std:.3g} over {len(self.returns)} episodes (mean ± standard deviation)"
        return spread + cut + success


@dataclass(frozen=True)
class PlainPolicy:
    """A function, with what playing asks of an agent. It meets the same episodes as a new agent does."""

    function: Policy
    task: Task
    seed_bits: int = 31
    total_time: float | None = None

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.function, annotation_format=Format.STRING).bind("observation", "info")
        except TypeError as error:
            raise UsageError(
                f"Expected an agent, or a function of an observation and its info, not {self.function!r}."
            ) from error
        except ValueError:  # A compiled function may not tell its signature.
            pass

    def policy(self) -> Policy:
        return self.function


def player_of(controller: Any, env: Env) -> Agent | PlainPolicy:
    """A `controller` that is an agent, or else one that is a function, made ready to play on `env`."""
    return controller if hasattr(controller, "task") else PlainPolicy(controller, Task.of(env))


def evaluate(
    agent: Agent | Policy,
    env: Env,
    episodes: int = EvalSettings.episodes,
    *,
    seed: int = EvalSettings.seed,
    max_steps: int = EvalSettings.max_steps,
) -> Evaluation:
    """Measure a policy, with no exploration and no effect on the agent.

    Args:
        agent: An agent, whose `policy()` plays, or any function from an observation and its info to an action.
        env: A Gymnasium environment, or a vector.
        episodes: How many to play.
        seed: Decides the episodes' seeds, which are not those of training.
        max_steps: Where an episode is cut, if the environment has no time limit.
    """
    player, settings = player_of(agent, env), EvalSettings(episodes=episodes, seed=seed, max_steps=max_steps)
    return Evaluation.of(scores(player, env, settings))


def scores(agent: Agent | PlainPolicy, env: Env, settings: EvalSettings) -> Iterator[Score]:
    """The episodes in order, each played only when it is asked for."""
    agent.task.require_fit(env)
    for first in range(0, settings.episodes, env.num_envs if isinstance(env, VectorEnv) else 1):
        *_, last = play(agent, env, settings, first)
        yield from last


def play(agent: Agent | PlainPolicy, env: Env, settings: EvalSettings, first: int) -> Iterator[list[Score]]:
    """One episode in each lane, numbered from `first`. Yields them after the reset and after each step.

    Only a lane's first episode counts, since counting whichever end first would favour short ones.
    """
    borrow(env)
    count = min(env.num_envs if isinstance(env, VectorEnv) else 1, settings.episodes - first)
    played = [Score() for _ in range(count)]

    def seeds(lane: int) -> int:
        return episode_seed(EVALUATION, settings.seed, agent.seed_bits, first + lane)

    limit = Task.of(env).time_limit or settings.max_steps
    for outcomes in islice(rollout(env, seeds, agent.total_time, agent.policy), limit + 1):
        for lane, score in enumerate(played):
            if lane in outcomes and not score.ended:
                _, reward, terminated, truncated, info = outcomes[lane]
                score.total_reward += checked_reward(reward, "in evaluation")
                score.length, score.ended = score.length + 1, bool(terminated or truncated)
                score.success = success_in(info)
        yield played
        if all(score.ended for score in played):
            return
