"""The settings of a sweep and of a tuning study, beside those of their runs."""

from dataclasses import dataclass
from typing import Any

from neural_voql.settings import Settings, setting

_JOBS = "runs at a time; 0 takes one for each core"


@dataclass(frozen=True, kw_only=True)
class SweepSettings(Settings):
    seeds: int = setting(5, "runs of each setting on each environment, counting up from --seed", low=1, high=10_000)
    grid: dict[str, Any] = setting({}, "a setting and its values, as in optimism=1,2 or env_arg.size=10,20")
    jobs: int = setting(0, _JOBS)
    slurm: bool = setting(False, "submit the runs to Slurm")
    slurm_arg: dict[str, Any] = setting({}, "an option of sbatch, as in partition=cpu, time=240 or mem=4G")


@dataclass(frozen=True, kw_only=True)
class TuneSettings(Settings):
    trials: int = setting(20, "settings to try in total, the defaults first", low=1)
    seeds: int = setting(2, "runs in each trial, counting up from --seed", low=1, high=10_000)
    fresh_seeds: int = setting(
        5, "further seeds on which the winner is checked against the defaults", low=1, high=10_000
    )
    jobs: int = setting(0, _JOBS)
