"""Reinforcement learning that explores on purpose."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neural_voql.errors import UsageError
from neural_voql.openers import register_opener

if Path(__file__).with_name("envs").is_file():  # A clone without symlinks has text files in place of the two links.
    __path__.append(str(Path(__file__).parent.parent))

from neural_voql import envs

if TYPE_CHECKING:
    from neural_voql.agents.action_values import QValues
    from neural_voql.agents.psrl.agent import PSRL
    from neural_voql.agents.voql.agent import VOQL
    from neural_voql.agents.voql.episodic.agent import FLSVI, LSVIUCB
    from neural_voql.conformance import check_bonus, check_network
    from neural_voql.experiments.diagnosis import diagnose
    from neural_voql.experiments.export import export
    from neural_voql.experiments.reports.report import report
    from neural_voql.experiments.sweeps.sweep import sweep
    from neural_voql.experiments.sweeps.tune import tune
    from neural_voql.experiments.watching import watch
    from neural_voql.networks import by_name, recurrent
    from neural_voql.runs.collecting import collect
    from neural_voql.runs.evaluation import Evaluation, evaluate
    from neural_voql.runs.folder import load
    from neural_voql.runs.moments import Moment
    from neural_voql.runs.training import train

# Most of these need torch, which takes seconds to import, so they load on first use.
_HOMES = {
    "FLSVI": "agents.voql.episodic.agent",
    "LSVIUCB": "agents.voql.episodic.agent",
    "PSRL": "agents.psrl.agent",
    "QValues": "agents.action_values",
    "VOQL": "agents.voql.agent",
    "by_name": "networks",
    "check_bonus": "conformance",
    "check_network": "conformance",
    "collect": "runs.collecting",
    "diagnose": "experiments.diagnosis",
    "Evaluation": "runs.evaluation",
    "evaluate": "runs.evaluation",
    "load": "runs.folder",
    "export": "experiments.export",
    "recurrent": "networks",
    "report": "experiments.reports.report",
    "sweep": "experiments.sweeps.sweep",
    "tune": "experiments.sweeps.tune",
    "watch": "experiments.watching",
    "Moment": "runs.moments",
    "train": "runs.training",
}

__all__ = [
    "FLSVI",
    "LSVIUCB",
    "PSRL",
    "VOQL",
    "Evaluation",
    "Moment",
    "QValues",
    "UsageError",
    "by_name",
    "check_bonus",
    "check_network",
    "collect",
    "diagnose",
    "envs",
    "evaluate",
    "export",
    "load",
    "recurrent",
    "report",
    "sweep",
    "train",
    "tune",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


@register_opener
def _open_run_folder(source: object) -> object:
    from neural_voql.runs.folder import as_data

    return as_data(source)
