"""The settings of a run and of an evaluation, as opposed to those of an agent."""

import math
from dataclasses import dataclass
from typing import Any

from neural_voql.errors import UsageError
from neural_voql.runs.arguments import stored
from neural_voql.settings import IntOrAuto, Settings, setting

WATCHING = ("eval_every", "eval_episodes", "animate", "save_seconds", "threads")
"""The settings of a run that are not about what it learns."""


@dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    env: str = setting("", "a Gymnasium id, or module:Id with the module in the current folder")
    agent: str = setting("auto", "voql, psrl, lsvi-ucb or f-lsvi; auto is voql, unless a setting is only psrl's")
    steps: int = setting(20_000, "environment steps to train for, in total; 0 learns from data alone")
    env_arg: dict[str, Any] = setting({}, "an argument for gymnasium.make")
    wrapper: tuple[str, ...] = setting((), "a function that takes the environment and returns it wrapped")
    data: tuple[str, ...] = setting((), "episodes to start from: a Minari dataset, a run folder or an .npz")
    data_weight: float = setting(1.0, "what a step of the data counts as, beside one of the run's own", 1e-6, 1)
    num_envs: int = setting(1, "copies of the environment that are stepped together", low=1, high=1024)
    asynchronous: bool = setting(True, "give each of several copies a process of its own")
    target: float = setting(math.inf, "stop once an evaluation's mean return reaches this", low=-math.inf)
    eval_every: int = setting(0, "steps between evaluations; 0 spreads 5 to 20 over the run")
    eval_episodes: IntOrAuto = setting(
        "auto", "episodes in each evaluation; auto plays 5 to 20, and 0 evaluates nothing"
    )
    animate: bool = setting(True, "end an evaluated run by showing its policy in TensorBoard")
    save_seconds: float = setting(30.0, "seconds between checkpoints")
    threads: int = setting(1, "torch threads; small networks are fastest on one", low=1, high=1024)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "env_arg", stored(self.env_arg))
        if self.data_weight < 1 and not self.data:
            raise UsageError("The setting data_weight has no effect without data.")
        if self.target < math.inf and not self.eval_episodes:
            raise UsageError("A target is checked in evaluations. Set eval_episodes above 0.")


def require_work(steps: int, has_data: bool) -> None:
    if not (steps or has_data):
        raise UsageError("The setting steps must be a whole number, at least 1, unless there is data to learn from.")


@dataclass(frozen=True, kw_only=True)
class EvalSettings(Settings):
    episodes: int = setting(20, "episodes to play", low=1)
    seed: int = setting(0, "seed of the episodes")
    max_steps: int = setting(10_000, "where to cut an episode, if the environment has no time limit", low=1)


@dataclass(frozen=True, kw_only=True)
class WatchSettings(EvalSettings):
    episodes: int = setting(1, "episodes to play", low=1)
    max_steps: int = setting(1000, "where to cut an episode, if the environment has no time limit", low=1)
