"""Turns the loop's steps into the moments that callbacks see, with an evaluation whenever one is due."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import Evaluation, evaluate
from neural_voql.runs.loop import Loop
from neural_voql.runs.settings import RunSettings
from neural_voql.spaces import Env

_LEAST_CUT = 1000
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 5, 20


@dataclass(frozen=True)
class Moment:
    """Training, just after a step."""

    agent: Agent
    steps: int
    """The agent's total."""
    episodes: list[Episode]
    """Those that ended with this step."""
    evaluation: Evaluation | None
    """The policy's, if one was due."""
    seconds: float
    """By the wall clock since this call of `train` began, without evaluations."""


Callback = Callable[[Moment], object]
"""Returning `True` stops the run."""


def passes(interval: int, before: int, after: int) -> bool:
    """Whether a multiple of the interval was reached. Several environments advance the count in strides."""
    return before // interval < after // interval


def cut_after(episodes: list[Episode], least: int = _LEAST_CUT) -> int:
    """Without a time limit, an evaluation in training is cut at the length of the longest training episode."""
    return max([least, *(episode.length for episode in episodes)])


def moments(loop: Loop, run: RunSettings, eval_env: Env | None) -> Iterator[Moment]:
    # Evaluations that come more often than episodes would cost many times what the training does.
    agent, episode = loop.agent, min(loop.agent.task.time_limit or 1, run.steps // _FEWEST_EVALUATIONS)
    every = run.eval_every or max(run.steps // _MOST_EVALUATIONS, episode, 1)
    before, cut, start = agent.steps, cut_after([]), time.perf_counter()
    for episodes in loop.run(run.steps):
        evaluation, seconds = None, time.perf_counter() - start
        cut = cut_after(episodes, cut)
        if eval_env is not None and (agent.steps >= run.steps or passes(every, before, agent.steps)):
            evaluation = evaluate(agent, eval_env, run.eval_episodes, max_steps=cut)
            start = time.perf_counter() - seconds
        before = agent.steps
        yield Moment(agent, agent.steps, episodes, evaluation, seconds)
