"""Keeps a run folder up to date while training goes on."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from neural_voql.runs.board import Board
from neural_voql.runs.config import Config
from neural_voql.runs.episodes import Episode
from neural_voql.runs.evaluation import Evaluation
from neural_voql.runs.folder import RunFolder
from neural_voql.runs.identity import Witness
from neural_voql.runs.loop import Loop
from neural_voql.runs.metrics import EVALUATED_SUCCESS, Metrics
from neural_voql.runs.moments import Moment
from neural_voql.runs.tables import EPISODES, METRICS, PROGRESS, Appender, Mark, Metric, Result


class Recorder:
    """Logs and saves when each is due. Its files close with `stack`."""

    def __init__(
        self,
        folder: RunFolder,
        config: Config,
        loop: Loop,
        best: float | None,
        witness: Witness | None,
        metrics: Metrics,
        stack: ExitStack,
    ) -> None:
        self.witness, self.metrics, self.stack = witness, metrics, stack
        self.folder, self.run, self.loop, self.steps = folder, config.run, loop, loop.agent.steps
        self.episodes = stack.enter_context(closing(Appender(folder.path, EPISODES, self.steps)))
        self.progress = stack.enter_context(closing(Appender(folder.path, PROGRESS, self.steps)))
        self.board = stack.enter_context(closing(Board(folder.path, self.steps)))
        self.board.settings(config.to_mapping(), self.steps)
        self.regret = sum(episode.regret or 0 for episode in self.episodes.kept)
        self.earlier_seconds = self.progress.kept[-1].seconds if self.progress.kept else 0.0
        self.last_return = next((mark.mean for mark in reversed(self.progress.kept) if mark.mean is not None), None)
        self.best_return, self.saved_at = best, time.monotonic()
        self.numbers: Appender[Metric] | None = None
        if (folder.path / METRICS.file).exists():
            metrics.carry_on(self._numbers().kept)
        metrics.write = self._log_metric

    def __call__(self, moment: Moment) -> None:
        for episode in moment.episodes:
            self._log_episode(episode)
        saves, self.steps = time.monotonic() - self.saved_at >= self.run.save_seconds, moment.steps
        if moment.measured:
            self.board.scalars(moment.measured, moment.steps)
        if moment.evaluation:
            self._log_evaluation(moment.evaluation)
        if moment.measured or saves or moment.evaluation:
            mean = moment.evaluation.mean if moment.evaluation else None
            self.progress.add(Mark(moment.steps, round(self.earlier_seconds + moment.seconds, 3), mean))
            self.progress.flush()
            self.episodes.flush()
            if self.numbers:
                self.numbers.flush()
        if saves:
            self.save()

    def save(self) -> None:
        self.metrics.flush()
        if self.numbers:
            self.numbers.flush(durably=True)
        self.episodes.flush(durably=True)
        self.progress.flush(durably=True)
        self.board.flush()
        self.folder.save(self.loop.agent, self.loop.state_dict())
        if self.witness:
            self.witness.write(self.folder.path)
        self.saved_at = time.monotonic()

    def result(self) -> Result:
        return Result(self.run.steps, self.steps, self.last_return, self.best_return)

    def _log_episode(self, episode: Episode) -> None:
        self.episodes.add(episode)
        self.regret += episode.regret or 0
        total = {} if episode.regret is None else {"regret/total": self.regret}
        self.board.scalars(episode.curves() | total, episode.step)

    def _numbers(self) -> Appender[Metric]:
        """A run has this table only once there is something to put in it."""
        if self.numbers is None:
            self.numbers = self.stack.enter_context(closing(Appender(self.folder.path, METRICS, self.steps)))
        return self.numbers

    def _log_metric(self, row: Metric, point: float) -> None:
        self._numbers().add(row)
        self.board.scalars({row.name: point}, row.step)

    def _log_evaluation(self, evaluation: Evaluation) -> None:
        self.last_return = mean = evaluation.mean
        if self.best_return is None or mean >= self.best_return:  # Of equals, the later has learned more.
            self.folder.save_best(self.loop.agent, mean)
            self.best_return = mean
        self.board.scalars(evaluation.curves() | {"return/best": self.best_return}, self.steps)
        if evaluation.success_rate is not None:
            self._numbers().add(Metric(self.steps, EVALUATED_SUCCESS, len(evaluation.returns), evaluation.success_rate))


@contextmanager
def recording(
    folder: RunFolder, config: Config, loop: Loop, witness: Witness | None, metrics: Metrics
) -> Iterator[Recorder]:
    """Saves before the first step, and when the environment or the user's code raises anything."""
    with folder.claimed_by(loop.agent), ExitStack() as stack:
        (folder.path / Result.FILE).unlink(missing_ok=True)
        best_return = folder.best_return()
        folder.configure(config)
        folder.save(loop.agent, loop.state_dict())
        folder.record_versions()
        if witness:
            witness.write(folder.path)
        recorder = Recorder(folder, config, loop, best_return, witness, metrics, stack)
        try:
            yield recorder
        except BaseException as error:
            # If the agent diverged, or was broken off in the middle of its work, the last checkpoint is the better one.
            spoiled = isinstance(error, FloatingPointError) or not isinstance(error, Exception)
            if not (loop.in_agent and spoiled):
                recorder.save()
            raise
