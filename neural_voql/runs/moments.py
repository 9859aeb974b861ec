"""Turns the loop's steps into the moments that callbacks see, with an evaluation whenever one is due."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, SupportsFloat

from neural_voql.agents.protocol import Agent
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import Evaluation
from neural_voql.runs.evaluator import Evaluator, passes
from neural_voql.runs.loop import Loop
from neural_voql.runs.metrics import Metrics
from neural_voql.runs.progress import RecentReturns, Show

_MEASURED_EVERY = 250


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
    infos: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The `info` of this step, by the lane of its environment. A single environment is lane 0."""
    measured: dict[str, float] = field(default_factory=dict)
    """The agent's own curves and the speed, every 250 steps and at the last. It is empty in between."""
    _points: dict[str, float] = field(default_factory=dict, repr=False)
    _metrics: Metrics = field(default_factory=Metrics, repr=False)

    @property
    def scalars(self) -> dict[str, float]:
        """The curves that have a new point, by their TensorBoard tags, for another tracker. It is often empty."""
        ended = [episode.curves() for episode in self.episodes]
        means = {tag: fmean(each[tag] for each in ended if tag in each) for curves in ended for tag in curves}
        return means | (self.evaluation.curves() if self.evaluation else {}) | self.measured | self._points

    def log(self, name: str, value: SupportsFloat) -> None:
        """Add a `value` to the curve `custom/NAME` and to the report's column. Those within 250 steps are averaged."""
        self._metrics.log(self.steps, name, value)


Callback = Callable[[Moment], object]
"""Returning `True` stops the run."""


def shown_in(show: Show) -> Callback:
    """Keeps a progress bar up to date."""
    note = RecentReturns()
    return lambda now: show(
        now.steps, note([each.total_reward for each in now.episodes], now.evaluation.mean if now.evaluation else None)
    )


def moments(
    loop: Loop, steps: Iterable[list[Episode]], until: int, evaluator: Evaluator | None, metrics: Metrics
) -> Iterator[Moment]:
    """`steps` are those of the `loop`, which runs `until` that total."""
    agent, start = loop.agent, time.perf_counter()
    last_steps, last_seconds = agent.steps, 0.0
    for episodes in steps:
        seconds, measured = time.perf_counter() - start, {}
        infos = {lane: info for lane, (*_, info) in loop.outcomes.items()}
        for _, _, terminated, truncated, info in loop.outcomes.values():
            metrics.note(agent.steps, info, bool(terminated or truncated))
        if agent.steps >= until or passes(_MEASURED_EVERY, last_steps, agent.steps):
            speed = (agent.steps - last_steps) / (seconds - last_seconds)
            measured = agent.metrics() | {"speed/steps_per_second": speed, "run/steps": agent.steps}
            last_steps, last_seconds = agent.steps, seconds
            metrics.flush()
        if evaluation := evaluator(episodes) if evaluator else None:
            start = time.perf_counter() - seconds
        yield Moment(agent, agent.steps, episodes, evaluation, seconds, infos, measured, metrics.new_points(), metrics)
