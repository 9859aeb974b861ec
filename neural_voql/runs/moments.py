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

_LEAST_CUT = 1000  # Without a time limit, an evaluation is cut here, or at the longest training episode so far.
_EVALUATIONS = 20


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


def moments(loop: Loop, run: RunSettings, eval_env: Env | None) -> Iterator[Moment]:
    agent, every = loop.agent, run.eval_every or max(run.steps // _EVALUATIONS, 1)
    before, longest, start = agent.steps, _LEAST_CUT, time.perf_counter()
    for episodes in loop.run(run.steps):
        evaluation, seconds = None, time.perf_counter() - start
        longest = max([longest, *(episode.length for episode in episodes)])
        if eval_env is not None and (agent.steps >= run.steps or passes(every, before, agent.steps)):
            evaluation = evaluate(agent, eval_env, run.eval_episodes, max_steps=longest)
            start = time.perf_counter() - seconds
        before = agent.steps
        yield Moment(agent, agent.steps, episodes, evaluation, seconds)
