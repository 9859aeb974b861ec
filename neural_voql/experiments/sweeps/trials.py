"""The trials of a tuning study: what they vary, how they are scored, and when they are cut short."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from neural_voql.errors import UsageError
from neural_voql.experiments.sweeps.jobs import Job, seeded
from neural_voql.experiments.sweeps.local import Task, working
from neural_voql.imports import extra
from neural_voql.runs.tables import PROGRESS

RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "stationary": {
        "learning_rate": (1e-3, 1.5e-2),
        "optimism": (0.2, 5.0),
        "discount": (0.95, 0.998),
        "trace": (0.5, 1.0),
        "dither": (0.01, 0.2),
        "updates": (5, 20),
    },
    "episodic": {"optimism": (0.1, 10.0)},
    "psrl": {"learning_rate": (2e-3, 2e-2), "weight_decay": (0.005, 0.3), "prize": (1.0, 60.0), "doubt": (0.01, 2.0)},
}
"""Each is searched on a logarithmic scale."""
_RANDOM_TRIALS, _UNPRUNED_TRIALS, _UNPRUNED_EVALUATIONS = 6, 3, 5


def evaluations(job: Job) -> list[float]:
    return [mark.mean for mark in PROGRESS.read(job.folder) if mark.mean is not None]


@dataclass
class Trials:
    """A trial's score is the mean of all its evaluations, so learning early and ending high both count.

    Its runs are ordinary run folders, named by its settings. So a trial that was broken off, or that failed,
    carries on when the study is next opened. The caller holds the lock of `out`.

    The first trial runs the `defaults`, of which some may be `auto`. The sampler needs numbers, so to it that trial
    lies at the values that they `start` from.
    """

    out: Path
    fixed: dict[str, Any]
    defaults: dict[str, Any]
    start: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    seeds: range

    def __post_init__(self) -> None:
        self.optuna = optuna = extra("optuna", "tune")
        self.states = optuna.trial.TrialState
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_EVALUATIONS)
        self.study = study = optuna.create_study(
            storage=optuna.storages.JournalStorage(self._journal()),
            study_name="tune",
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        seed = (self.seeds.start + len(study.trials)) % 2**32  # A resumed study must not draw its first trials again.
        study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        self._require_same_question()
        if not study.trials:
            study.enqueue_trial(self.start, user_attrs={"defaults": True})
        for trial in self._latest():
            if trial.state == self.states.RUNNING or "failure" in trial.user_attrs:
                params = trial.system_attrs.get("fixed_params", trial.params)
                study.enqueue_trial(params, user_attrs={"retry_of": trial.number, "defaults": _is_default(trial)})
        for broken in study.get_trials(states=[self.states.RUNNING]):
            study.tell(broken.number, state=self.states.FAIL)

    def ended(self) -> list[Any]:
        """Without those that were only broken off."""
        ends = self.states.COMPLETE, self.states.PRUNED
        return [trial for trial in self._latest() if trial.state in ends or "failure" in trial.user_attrs]

    def failures(self) -> list[str]:
        return [trial.user_attrs["failure"] for trial in self.ended() if "failure" in trial.user_attrs]

    def winner(self) -> Any:
        if not self.study.get_trials(states=[self.states.COMPLETE]):
            raise UsageError(f"Every trial failed. The same command tries them again. The first: {self.failures()[0]}")
        return self.study.best_trial

    def settings(self, trial: Any) -> dict[str, Any]:
        """The searched ones that it runs with."""
        return self.defaults if _is_default(trial) else trial.params

    def jobs(self, place: str, params: Mapping[str, Any], seeds: range) -> list[Job]:
        name = "defaults" if params == self.defaults else hashlib.sha256(_text(params).encode()).hexdigest()[:8]
        return seeded(self.out / place / name, {**self.fixed, **params, "animate": False}, seeds)

    def another(self) -> Task:
        kinds = {int: self.optuna.distributions.IntDistribution, float: self.optuna.distributions.FloatDistribution}
        trial = self.study.ask({name: kinds[type(ends[0])](*ends, log=True) for name, ends in self.ranges.items()})
        returns: list[float] = []
        for job in self.jobs("trials", self.settings(trial), self.seeds):
            earlier = len(returns)
            if not job.finished:
                with closing(working(job)) as task:
                    for _ in task:
                        if self._lags(trial, returns, job, earlier):
                            self.study.tell(trial, state=self.states.PRUNED)
                            return
                        yield job
            if not job.finished:
                trial.set_user_attr("failure", f"{job.folder}: {job.failure()}")
                self.study.tell(trial, state=self.states.FAIL)
                return
            if self._lags(trial, returns, job, earlier) and job.values["seed"] != self.seeds[-1]:
                self.study.tell(trial, state=self.states.PRUNED)
                return
        self.study.tell(trial, fmean(returns))

    def _lags(self, trial: Any, returns: list[float], job: Job, earlier: int) -> bool:
        """Whether the score so far is below the whole trials' median at this point.

        The job's new evaluations are first added to `returns`, of which `earlier` are from other jobs.
        """
        new = evaluations(job)[len(returns) - earlier :]
        for value in new:
            returns.append(value)
            trial.report(fmean(returns), len(returns))
        return bool(new) and trial.should_prune()

    def _journal(self) -> Any:
        """Optuna's file, without the lock and the half line that a kill or a full disk may have left."""
        path, backends = self.out / "study.jsonl", self.optuna.storages.journal
        path.with_suffix(".jsonl.lock").unlink(missing_ok=True)
        if path.exists():
            os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        return backends.JournalFileBackend(str(path), backends.JournalFileOpenLock(str(path)))

    def _latest(self) -> list[Any]:
        """The trials, without those that another has taken up again."""
        trials = self.study.get_trials(deepcopy=False)
        retried = {trial.user_attrs.get("retry_of") for trial in trials}
        return [trial for trial in trials if trial.number not in retried]

    def _require_same_question(self) -> None:
        question = json.loads(_text(self.fixed | {"seeds": len(self.seeds)}))
        asked = self.study.user_attrs.get("question", question)
        for name in question | asked:
            if question.get(name) != asked.get(name):
                raise UsageError(
                    f"The study in {self.out} was begun with another {name}. Give the same, or another folder."
                )
        self.study.set_user_attr("question", question)


def _is_default(trial: Any) -> bool:
    return trial.user_attrs.get("defaults", False)


def _text(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, default=str)
