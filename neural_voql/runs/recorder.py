"""Keeps a run folder up to date while training goes on."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym

from neural_voql.runs.config import Config
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import evaluate
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.logs import Logs
from neural_voql.runs.loop import Loop

_METRICS_EVERY = 250
_EVALUATIONS = 20
_LEAST_CUT = 1000  # Without a time limit, an evaluation is cut here, or at the longest training episode so far.


class Recorder:
    """Logs, evaluates and saves when each is due."""

    def __init__(self, folder: RunFolder, config: Config, loop: Loop, eval_env: gym.Env[Any, Any] | None) -> None:
        self.folder, self.run, self.loop, self.eval_env = folder, config.run, loop, eval_env
        self.eval_every = self.run.eval_every or max(self.run.steps // _EVALUATIONS, 1)
        self.logs = Logs(folder.path, loop.agent.steps)
        self.saved_at, self.longest = time.monotonic(), _LEAST_CUT

    def __call__(self, episode: Episode | None) -> None:
        agent = self.loop.agent
        last = agent.steps == self.run.steps
        if episode:
            self.logs.episode(episode)
            self.longest = max(self.longest, episode.length)
        if last or agent.steps % _METRICS_EVERY == 0:
            self.logs.metrics(agent.metrics(), agent.steps)
        if self.eval_env is not None and self.run.eval_episodes and (last or agent.steps % self.eval_every == 0):
            result = evaluate(agent, self.eval_env, self.run.eval_episodes, max_steps=self.longest)
            self.logs.scalars({"return/evaluation": result.mean, "episode/cut_evaluations": result.cut}, agent.steps)
        if time.monotonic() - self.saved_at >= self.run.save_seconds:
            self.save()

    def save(self) -> None:
        self.logs.flush()
        self.folder.save(self.loop.agent, self.loop.state_dict())
        self.saved_at = time.monotonic()


@contextmanager
def recording(folder: RunFolder, config: Config, loop: Loop, eval_env: gym.Env[Any, Any] | None) -> Iterator[Recorder]:
    """Save before the first step and after the last, also when the environment or the user's code raises."""
    with folder.claimed_by(loop.agent):
        folder.configure(config)
        folder.save(loop.agent, loop.state_dict())
        folder.record_versions()
        recorder = Recorder(folder, config, loop, eval_env)
        with closing(recorder.logs):
            try:
                yield recorder
            except FloatingPointError:
                raise  # The agent diverged, so the last checkpoint is the better one.
            except Exception:
                recorder.save()
                raise
            recorder.save()
