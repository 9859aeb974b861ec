"""`tune`: a search for better settings, and a check of the winner on seeds that had no part in it."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import tomli_w

from neural_voql.agents.base import BaseAgent
from neural_voql.agents.voql.stationary import StationaryVOQL
from neural_voql.errors import UsageError
from neural_voql.experiments.reports.statistics import chance_of_beating
from neural_voql.experiments.sweeps.jobs import checked, first_seed
from neural_voql.experiments.sweeps.local import interleaved
from neural_voql.experiments.sweeps.settings import TuneSettings
from neural_voql.experiments.sweeps.sweep import follow, locally, outcome, width
from neural_voql.experiments.sweeps.trials import RANGES, Trials, evaluations
from neural_voql.imports import extra
from neural_voql.runs.files import locked, slug, write_output
from neural_voql.runs.launch import new_run
from neural_voql.runs.progress import progress_bar


@dataclass(frozen=True)
class Tuning:
    """A study's winner, whose settings are in the file `config`, beside the defaults' `default_scores`.

    Of the `trials`, some were `pruned` or `failed`. `is_default` says that the defaults won.
    """

    config: Path
    settings: dict[str, Any]
    """Those of the winner that were searched: numbers, or `auto` where the defaults won with that."""
    trials: int
    pruned: int
    failed: list[str]
    scores: list[float]
    """The winner's on each fresh seed: the mean of a run's evaluations."""
    default_scores: list[float]
    is_default: bool

    def __str__(self) -> str:
        fresh = f"{len(self.scores)} fresh seeds" if len(self.scores) > 1 else "one fresh seed"
        if self.is_default:
            found = f"The defaults won. On {fresh} they score {fmean(self.scores):.4g}."
        else:
            found = (
                f"The winner: {', '.join(f'{name} = {value:.3g}' for name, value in self.settings.items())}.\n"
                f"On {fresh} it scores {fmean(self.scores):.4g}, and the defaults "
                f"{fmean(self.default_scores):.4g}. {self._verdict()}"
            )
        failures = (f"Failed: {failure}" for failure in self.failed)
        return "\n".join([f"{self.trials} trials, {self.pruned} of them pruned.", *failures, found])

    def _verdict(self) -> str:
        chance = chance_of_beating([(self.scores, self.default_scores)])
        if not (chance and chance.interval):
            return "One seed cannot tell that from luck."
        low, high = chance.interval
        verdict = "It is better" if low > 0.5 else "It is worse" if high < 0.5 else "That may be luck"
        figures = f"{chance.value:.2f} ({low:.2f} to {high:.2f})"
        return f"{verdict}: a run of it beats one of theirs with a chance of {figures}."


def tune(env: str, out: str | Path | None = None, *, progress: bool = False, **settings: Any) -> Tuning:
    """Search for better settings with Optuna, and check the winner on fresh seeds. It needs the extra `tune`.

    Args:
        env: A Gymnasium id.
        out: The study's folder, by default `runs/tune-ENV`. A study that is there is carried on. It gets a `best.toml`.
        progress: Whether to show a bar.
        **settings: `trials`, `seeds`, `fresh_seeds` and `jobs`, and any setting of a run or of its agent, which is then
            not searched.
    """
    extra("optuna", "tune")
    chosen, values = TuneSettings.split(settings)
    fixed, folder = checked(values | {"env": env}), Path(out or f"runs/tune-{slug(env)}").expanduser()
    with new_run(fixed) as (loop, config):
        agent, usual = loop.agent, vars(config.agent)
        assert isinstance(agent, BaseAgent)
        form = "stationary" if isinstance(agent, StationaryVOQL) else "psrl" if agent.name == "psrl" else "episodic"
        numbers, idle = usual | agent.describe(), agent.idle_settings()
    if config.run.target < math.inf or not config.run.eval_episodes:
        raise UsageError("Trials are scored on whole evaluation curves. Set no target, and eval_episodes above 0.")
    ranges = {name: ends for name, ends in RANGES[form].items() if name not in fixed and name not in idle}
    if not ranges:
        raise UsageError(f"All that tune would search is given already, or has no effect: {', '.join(RANGES[form])}.")
    fixed, defaults = fixed | {"agent": config.run.agent}, {name: usual[name] for name in ranges}
    seeds = range(first_seed(fixed), first_seed(fixed) + chosen.seeds)
    try:
        with locked(folder):
            trials = Trials(folder, fixed, defaults, {name: numbers[name] for name in ranges}, ranges, seeds)
            _search(trials, chosen, progress)
            return _checked_winner(trials, range(seeds.stop, seeds.stop + chosen.fresh_seeds), chosen.jobs, progress)
    except OSError as error:
        raise UsageError(f"The study in {folder} stopped: {error}. Mend that, and give the same command.") from error


def _search(trials: Trials, chosen: TuneSettings, progress: bool) -> None:
    tasks = (trials.another() for _ in range(len(trials.ended()), chosen.trials))
    with (
        closing(interleaved(tasks, width(chosen.jobs, trials.fixed))) as running,
        progress_bar(len(trials.ended()), chosen.trials, "trials", progress) as show,
    ):
        for _ in running:
            show(len(trials.ended()), "")
        show(chosen.trials, "")


def _checked_winner(trials: Trials, fresh: range, wanted: int, progress: bool) -> Tuning:
    best, config = trials.settings(trials.winner()), trials.out / "best.toml"
    write_output(config, tomli_w.dumps(trials.fixed | best).encode())
    winner, default = (trials.jobs("checks", params, fresh) for params in (best, trials.defaults))
    jobs = winner if best == trials.defaults else winner + default
    follow(jobs, locally([job for job in jobs if not job.finished], wanted), progress)
    if outcome(jobs).failed:
        raise UsageError(f"The winner is in {config}, but its check is not whole. {outcome(jobs)}")
    scores, default_scores = ([fmean(evaluations(job)) for job in side] for side in (winner, default))
    ended = trials.ended()
    pruned = sum(trial.state == trials.states.PRUNED for trial in ended)
    return Tuning(config, best, len(ended), pruned, trials.failures(), scores, default_scores, best == trials.defaults)
