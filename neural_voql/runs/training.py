"""`train`: the loop, and whatever consumes it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from neural_voql.agents.protocol import Agent
from neural_voql.errors import unknown
from neural_voql.runs.config import Config
from neural_voql.runs.environments import make_env, recipe
from neural_voql.runs.episodes import Episode
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.interrupts import deferred_signals
from neural_voql.runs.loop import Loop
from neural_voql.runs.progress import progress_bar
from neural_voql.runs.recorder import recording
from neural_voql.runs.settings import RunSettings

_OPTIONS = ("eval_every", "eval_episodes", "save_seconds", "threads")


def train(
    agent: Agent,
    env: gym.Env[Any, Any],
    steps: int,
    out: str | Path | None = None,
    *,
    eval_env: gym.Env[Any, Any] | None = None,
    progress: bool = False,
    **options: Any,
) -> list[Episode]:
    """Train for `steps` more steps, starting a new episode, and return the episodes that finished.

    `out` is a new or empty folder, or this agent's own; without it, nothing is written. The evaluation curve is
    played on `eval_env`, or on a second copy of `env` if `gymnasium.make` alone can build one. The `options` are
    `eval_every`, `eval_episodes`, `save_seconds` and `threads`.
    """
    for name in options:
        if name not in _OPTIONS:
            raise unknown("option", name, _OPTIONS)
    loop = Loop(agent, env)
    settings = RunSettings(agent=agent.name, steps=steps, **recipe(env), **options)
    config = Config(replace(settings, steps=agent.steps + settings.steps), agent.settings)
    return run(loop, config, None if out is None else RunFolder(out), eval_env, progress)


def run(
    loop: Loop,
    config: Config,
    folder: RunFolder | None,
    eval_env: gym.Env[Any, Any] | None = None,
    progress: bool = False,
) -> list[Episode]:
    """Drive `loop` until the agent has taken `config.run.steps` steps in total."""
    episodes: list[Episode] = []
    consumers: list[Callable[[Episode | None], None]] = []
    with ExitStack() as stack:
        signals = stack.enter_context(deferred_signals())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(config.run.threads)
        if folder:
            if eval_env is None and config.run.env and config.run.eval_episodes:
                eval_env = stack.enter_context(closing(make_env(config.run)))
            consumers.append(stack.enter_context(recording(folder, config, loop, eval_env)))
        if progress:
            consumers.append(stack.enter_context(progress_bar(loop.agent.steps, config.run.steps)))
        for episode in loop.run(config.run.steps):
            if episode:
                episodes.append(episode)
            for consume in consumers:
                consume(episode)
            if signals:
                break
    return episodes
