"""`train`: the loop, and whatever consumes it."""

import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_voql.agents.base import BaseAgent
from neural_voql.agents.protocol import Agent
from neural_voql.errors import UsageError, unknown
from neural_voql.runs import announcements
from neural_voql.runs.config import Config
from neural_voql.runs.environments import make_env
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluator import Evaluator
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.hidden_state import HiddenStateNotice
from neural_voql.runs.identity import Witness
from neural_voql.runs.interrupts import deferred_signals
from neural_voql.runs.loop import Loop
from neural_voql.runs.metrics import Metrics
from neural_voql.runs.moments import Callback, moments, shown_in
from neural_voql.runs.progress import progress_bar
from neural_voql.runs.recipe import Recipe
from neural_voql.runs.recorder import Recorder, recording
from neural_voql.runs.settings import WATCHING, RunSettings, require_work
from neural_voql.spaces import Env

_OPTIONS = ("target", *WATCHING)


def train(
    agent: Agent,
    env: Env,
    steps: int,
    out: str | Path | None = None,
    *,
    eval_env: Env | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    progress: bool = False,
    **options: Any,
) -> list[Episode]:
    """Train an agent, starting a new episode, and return the episodes that finished.

    Args:
        agent: Episodes that were added since its last `fit` are fitted first.
        env: A Gymnasium environment, or a vector.
        steps: How many more to take. It may be 0 for an agent that was given episodes.
        out: A new or empty folder, or this agent's own. Without it, nothing is written.
        eval_env: Where evaluations are played. By default that is a copy of `env`, or `env` itself between episodes if
            it cannot be copied.
        callbacks: Each gets a `Moment` after every step, and stops the run by returning `True`.
        progress: Whether to say what the agent chose, and show a bar.
        **options: The run's settings `target`, `eval_every`, `eval_episodes`, `animate`, `save_seconds` and `threads`.
    """
    for name in options:
        if name not in _OPTIONS:
            raise unknown("option", name, _OPTIONS)
    loop, functions = Loop(agent, env), [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, functions)):
        raise UsageError(f"A callback is a function that takes one Moment, and {functions} holds something else.")
    recipe, eval_env = Recipe.of(env), None if eval_env is env else eval_env
    if eval_env is not None:
        agent.task.require_fit(eval_env)
    settings = RunSettings(
        agent=agent.name, steps=steps, num_envs=loop.lanes.count, env=recipe.env, env_arg=recipe.env_arg, **options
    )
    require_work(settings.steps, isinstance(agent, BaseAgent) and agent.given_steps > 0)
    config = Config(replace(settings, steps=agent.steps + settings.steps), agent.settings)
    return run(loop, config, None if out is None else RunFolder(out), eval_env, progress, functions, as_made=False)


def run(
    loop: Loop,
    config: Config,
    folder: RunFolder | None,
    eval_env: Env | None = None,
    progress: bool = False,
    callbacks: Sequence[Callback] = (),
    as_made: bool = True,
) -> list[Episode]:
    """Drive `loop` until the agent has taken `config.run.steps` steps in total, or something stops it.

    Its environment is `as_made` if it was built from the config, and no program has had it since.
    """
    settings, consumers, episodes = config.run, list(callbacks), list[Episode]()
    with ExitStack() as stack:
        signals = stack.enter_context(deferred_signals())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.threads)
        if settings.target < math.inf:
            consumers.append(lambda moment: bool(moment.evaluation and moment.evaluation.mean >= settings.target))
        if isinstance(loop.agent, BaseAgent):
            loop.agent.attach(loop.env)
        loop.begin()
        witness, evaluator = Witness(loop) if folder and not as_made else None, None
        if settings.eval_episodes and (folder or consumers):
            if as_made and settings.num_envs > 1:  # Where there are several copies, there can be one more.
                eval_env = stack.enter_context(closing(make_env(settings)))
            evaluator = Evaluator(loop, settings, eval_env, as_made)
        metrics, notice = Metrics(), HiddenStateNotice(loop.agent, folder.path if folder else None, progress)
        recorder = folder and stack.enter_context(recording(folder, config, loop, witness, metrics))
        if recorder:
            consumers.insert(0, recorder)
        if progress and hasattr(loop.agent, "describe"):
            print(announcements.chosen(loop.agent.describe()), file=sys.stderr)
        if isinstance(loop.agent, BaseAgent) and loop.agent.unfitted:
            _fit(loop, loop.agent, progress)
        if progress:
            consumers.append(shown_in(stack.enter_context(progress_bar(loop.agent.steps, settings.steps))))
        stopped, steps = False, loop.run(settings.steps)
        if not settings.steps:  # Its only moment, for the evaluation.
            steps = chain([[]], steps)
        for moment in moments(loop, witness.watching(steps) if witness else steps, settings.steps, evaluator, metrics):
            notice.check()
            episodes += moment.episodes
            answers = [consume(moment) for consume in consumers]
            stopped = any(answer is True or answer is np.True_ for answer in answers)
            if stopped or signals:
                break
        if recorder:
            recorder.save()
            if stopped or loop.agent.steps >= settings.steps:
                recorder.result().write(recorder.folder.path)
            if evaluator and settings.animate and not signals:
                _animate(recorder, evaluator)
    return episodes


def _fit(loop: Loop, agent: BaseAgent[Any], progress: bool) -> None:
    if progress:
        print(f"Fitting {agent.given_steps:,} given steps.", file=sys.stderr)
    loop.in_agent = True
    agent.fit()
    loop.in_agent = False


def _animate(recorder: Recorder, evaluator: Evaluator) -> None:
    """A run is whole without its animation, so an environment that fails to render earns only a warning."""
    loop = recorder.loop
    if loop.env.render_mode == "human":  # It has shown itself already, and may have only the one window.
        return
    from neural_voql.runs.video import preview  # Imports Pillow, which the first step should not wait for.

    try:
        with warnings.catch_warnings(action="ignore"):
            gif = preview(loop.agent, evaluator.env())
        if gif:
            recorder.board.animation(gif, loop.agent.steps)
    except Exception as error:
        warnings.warn(f"The run is saved, but TensorBoard gets no animation: {error}", stacklevel=2)
