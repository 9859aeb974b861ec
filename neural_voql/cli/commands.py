"""What each command does. Each imports what it needs when it runs, so that none waits for another's libraries."""

import json
import shlex
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neural_voql.cli.hints import command
from neural_voql.cli.output import prints_to_stderr
from neural_voql.errors import UsageError
from neural_voql.runs.config import FILE, Config, read_config
from neural_voql.runs.settings import RunSettings
from neural_voql.runs.tables import EPISODES
from neural_voql.runs.trust import require_trusted


def train(out: Path | None = None, **flags: Any) -> None:
    from neural_voql.cli.training import new_folder, train_and_tell
    from neural_voql.runs.folder import RunFolder
    from neural_voql.runs.launch import new_run

    with new_run(_with_config(**flags), flags.get("trust", False)) as (loop, config):
        train_and_tell(loop, config, RunFolder(out or new_folder(config.run.env)))


def resume(folder: Path, trust: bool = False, **flags: Any) -> None:
    from neural_voql.cli.training import train_and_tell
    from neural_voql.runs.folder import RunFolder
    from neural_voql.runs.launch import stored_run

    with stored_run(RunFolder(folder, trust), **flags) as (loop, config):
        train_and_tell(loop, config, RunFolder(folder))


def eval_(
    folder: Path,
    env_arg: dict[str, Any] | None = None,
    best: bool = False,
    as_json: bool = False,
    trust: bool = False,
    **flags: Any,
) -> None:
    import torch

    from neural_voql.runs.environments import make_env
    from neural_voql.runs.evaluation import evaluate
    from neural_voql.runs.folder import RunFolder

    stored = RunFolder(folder, trust)
    with (
        prints_to_stderr() if as_json else nullcontext(),
        stored.rebuilt(make_env, env_arg, device="cpu") as (settings, env),
    ):
        torch.set_num_threads(settings.run.threads)
        result = evaluate(stored.restore(settings, best=best)[0], env, **flags)
    found = {name: value for name, value in asdict(result).items() if value is not None}
    print(json.dumps({"mean": result.mean, "std": result.std, **found}) if as_json else f"Return: {result}")


def watch(folder: Path, gif: str | None = None, **flags: Any) -> None:
    from neural_voql.experiments.watching import watch

    path = None if gif is None else Path(gif or folder / "policy.gif")
    watch(folder, path, **flags)
    if path:
        print(f"The GIF is in {path}")


def export(folder: Path, **flags: Any) -> None:
    from neural_voql.experiments.export import export

    print(export(folder, **flags))


def diagnose(folder: Path, **flags: Any) -> None:
    from neural_voql.experiments.diagnosis import diagnose

    print(diagnose(folder, **flags))


def sweep(envs: list[str], out: Path, **flags: Any) -> bool:
    from neural_voql.experiments.sweeps.sweep import sweep

    values = _with_config(**flags)
    from_file = [values.pop("env")] if "env" in values else []
    try:
        result = sweep(envs or from_file, out, progress=True, **values)
    except KeyboardInterrupt, SystemExit:
        state = "The jobs go on in Slurm" if values.get("slurm") else "Stopped"
        print(f"{state}. Carry on by giving the same command again.", file=sys.stderr)
        raise
    print(result)
    if result.finished:
        print(f"Compare them with: {command('neural-voql')} report {shlex.quote(str(out))}")
    return bool(result.failed)


def tune(out: Path | None = None, **flags: Any) -> None:
    from neural_voql.experiments.sweeps.tune import tune

    values = _with_config(**flags)
    try:
        result = tune(values.pop("env", ""), out, progress=True, **values)
    except KeyboardInterrupt, SystemExit:
        print("Stopped. Carry on by giving the same command again.", file=sys.stderr)
        raise
    print(f"{result}\nTrain it with: {command('neural-voql')} train --config {shlex.quote(str(result.config))}")


def report(sources: list[str], target: list[tuple[str, Any]] | None = None, **flags: Any) -> None:
    from neural_voql.experiments.reports.report import report

    targets = dict(target or [])
    if "" in targets and len(targets) > 1:
        raise UsageError("Give one target for all tasks, or TASK=X for each, not both.")
    print(report(*sources, target=targets.get("", targets), **flags))


def _with_config(config: Path | None = None, trust: bool = False, **flags: Any) -> dict[str, Any]:
    """Flags override the file."""
    from_file = read_config(config) if config else {}
    if config and config.name == FILE and not trust and _is_run(config.parent):
        require_trusted(config.parent, Config.of_run(config.parent).to_mapping())
    if "env_arg" in flags:
        flags["env_arg"] = RunSettings(env_arg=from_file.get("env_arg", {})).env_arg | flags["env_arg"]
    return from_file | flags


def _is_run(folder: Path) -> bool:
    return (folder / EPISODES.file).exists() or (folder / "checkpoint.safetensors").exists()


COMMANDS: dict[str, Callable[..., bool | None]] = {
    function.__name__.rstrip("_"): function
    for function in (train, resume, eval_, watch, export, diagnose, sweep, tune, report)
}
"""Each returns true if some of its work failed."""
