"""Turns the loop's steps into the moments that callbacks see, with an evaluation whenever one is due."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import Evaluation
from neural_voql.runs.evaluator import Evaluator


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


def moments(agent: Agent, steps: Iterable[list[Episode]], evaluator: Evaluator | None) -> Iterator[Moment]:
    start = time.perf_counter()
    for episodes in steps:
        seconds = time.perf_counter() - start
        if evaluation := evaluator(episodes) if evaluator else None:
            start = time.perf_counter() - seconds
        yield Moment(agent, agent.steps, episodes, evaluation, seconds)
