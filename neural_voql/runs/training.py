"""`train`: the loop, and whatever consumes it."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neural_voql.agents.protocol import Agent
from neural_voql.errors import UsageError, unknown
from neural_voql.runs.config import Config
from neural_voql.runs.environments import make_env, recipe
from neural_voql.runs.episodes import Episode
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.interrupts import deferred_signals
from neural_voql.runs.loop import Loop
from neural_voql.runs.moments import Callback, moments
from neural_voql.runs.progress import RecentReturns, progress_bar
from neural_voql.runs.recorder import Recorder, recording
from neural_voql.runs.settings import WATCHING, RunSettings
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
    """Train for `steps` more steps, starting a new episode, and return the episodes that finished.

    `out` is a new or empty folder, or this agent's own; without it, nothing is written. Evaluations are played on
    `eval_env`, or on a second copy of `env` if `gymnasium.make` alone can build one. Each callback gets a `Moment`
    after every step, and stops the run by returning `True`. The `options` are `target`, `eval_every`, `eval_episodes`,
    `animate`, `save_seconds` and `threads`.
    """
    for name in options:
        if name not in _OPTIONS:
            raise unknown("option", name, _OPTIONS)
    loop, functions = Loop(agent, env), [callbacks] if callable(callbacks) else list(callbacks)
    if not all(map(callable, functions)):
        raise UsageError(f"A callback is a function that takes one Moment, and {functions} holds something else.")
    if eval_env is env:
        raise UsageError("An evaluation on the training environment would break its episode. Pass a second one.")
    settings = RunSettings(agent=agent.name, steps=steps, num_envs=loop.lanes.count, **recipe(env), **options)
    config = Config(replace(settings, steps=agent.steps + settings.steps), agent.settings)
    return run(loop, config, None if out is None else RunFolder(out), eval_env, progress, functions)


def run(
    loop: Loop,
    config: Config,
    folder: RunFolder | None,
    eval_env: Env | None = None,
    progress: bool = False,
    callbacks: Sequence[Callback] = (),
) -> list[Episode]:
    """Drive `loop` until the agent has taken `config.run.steps` steps in total, or something stops it."""
    settings, consumers, episodes = config.run, list(callbacks), list[Episode]()
    with ExitStack() as stack:
        signals = stack.enter_context(deferred_signals())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.threads)
        if settings.target < math.inf:
            if eval_env is None and not settings.env:
                raise UsageError(
                    "A target is checked on a second environment, and this one cannot be rebuilt. Pass eval_env."
                )
            consumers.append(lambda moment: bool(moment.evaluation and moment.evaluation.mean >= settings.target))
        if eval_env is None and settings.env and settings.eval_episodes and (folder or consumers):
            eval_env = stack.enter_context(closing(make_env(settings)))
        recorder = folder and stack.enter_context(recording(folder, config, loop))
        if recorder:
            consumers.insert(0, recorder)
        if progress:
            show, note = stack.enter_context(progress_bar(loop.agent.steps, settings.steps)), RecentReturns()
            consumers.append(lambda now: show(now.steps, note([episode.total_reward for episode in now.episodes])))
        stopped = False
        for moment in moments(loop, settings, eval_env if settings.eval_episodes else None):
            episodes += moment.episodes
            answers = [consume(moment) for consume in consumers]
            stopped = any(answer is True or answer is np.True_ for answer in answers)
            if stopped or signals:
                break
        if recorder:
            recorder.save()
            if stopped or loop.agent.steps >= settings.steps:
                recorder.result().write(recorder.folder.path)
            if not signals:
                _animate(recorder, eval_env)
    return episodes


def _animate(recorder: Recorder, eval_env: Env | None) -> None:
    """A run is whole without its animation, so an environment that fails to render earns only a warning."""
    settings, loop = recorder.run, recorder.loop
    # Closing a second environment would close the first one's window too.
    if eval_env is None or not (settings.animate and settings.eval_episodes) or loop.env.render_mode == "human":
        return
    from neural_voql.runs.video import preview  # Imports Pillow, which the first step should not wait for.

    try:
        with warnings.catch_warnings(action="ignore"):
            gif = preview(loop.agent, settings, eval_env)
        if gif:
            recorder.board.animation(gif, loop.agent.steps)
    except Exception as error:
        warnings.warn(f"The run is saved, but TensorBoard gets no animation: {error}", stacklevel=2)
