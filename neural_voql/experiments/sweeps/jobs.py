"""The runs that a sweep asks for, and how far each has come."""

import itertools
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neural_voql.agents import chosen_agent
from neural_voql.errors import UsageError
from neural_voql.imports import UNSTORED
from neural_voql.runs.arguments import restored, unstorable, without_credentials
from neural_voql.runs.config import FILE, PARTS, Config, run_settings
from neural_voql.runs.files import slug
from neural_voql.runs.migration.settings import as_begun
from neural_voql.runs.settings import WATCHING
from neural_voql.runs.tables import PROGRESS, Result

_ENV_ARG = "env_arg."
_MAY_CHANGE = ("steps", "asynchronous", "device", *WATCHING)


@dataclass(frozen=True)
class Job:
    """`values` are settings as in a TOML file, and `paths` are where the user's modules may be."""

    folder: Path
    values: dict[str, Any]
    paths: list[str] = field(default_factory=lambda: [str(Path(path).absolute()) for path in sys.path])

    @property
    def log(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")

    @property
    def budget(self) -> int:
        return run_settings(self.values).steps

    @property
    def finished(self) -> bool:
        result = Result.read(self.folder)
        return result is not None and (result.steps >= self.budget or result.steps < result.budget)

    def steps(self) -> int:
        return min(max((mark.step for mark in PROGRESS.read(self.folder)), default=0), self.budget)

    def failure(self) -> str:
        """The last words of its process."""
        lines = self.log.read_text(encoding="utf-8", errors="replace").strip().splitlines() if self.log.exists() else []
        return lines[-1] if lines else "It ended without a word: it was killed, or it never started."

    def changes(self) -> dict[str, Any]:
        """The settings that may differ from those with which its folder was begun."""
        return {name: value for name, value in self.values.items() if name in _MAY_CHANGE} | {"steps": self.budget}

    def require_own_folder(self) -> None:
        if not (self.folder / FILE).exists():
            return
        stored = Config.of_run(self.folder).to_mapping()
        wanted = _config(as_begun(self.values, stored, self.folder), stored["agent"])
        for name in wanted:
            if name not in _MAY_CHANGE and wanted[name] != stored.get(name):
                old, new = (
                    without_credentials(each[name]) if name == "env_arg" else each.get(name)
                    for each in (stored, wanted)
                )
                raise UsageError(
                    f"{self.folder} was trained with {name} = {old!r}, not {new!r}. "
                    "Give the same settings, or another folder."
                )


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in their own types."""
    config = _config(values)
    for name in unstorable(config["env_arg"]):
        raise UsageError(
            f"Other processes cannot be given the argument {name}. Build it in a wrapper or a constructor."
        )
    for part in PARTS:
        if config[part] == UNSTORED:
            raise UsageError(f"Other processes cannot import this {part}. Define it at the top of a module of its own.")
    return {name: values[name] if name == "agent" else config[name] for name in values}


def seeded(folder: Path, values: Mapping[str, Any], seeds: Iterable[int]) -> list[Job]:
    jobs = [Job(folder / f"seed-{seed}", checked({**values, "seed": seed})) for seed in seeds]
    for job in jobs:
        job.require_own_folder()
    return jobs


def plan(envs: Iterable[str], grid: Mapping[str, Any], seeds: int, values: Mapping[str, Any], out: Path) -> list[Job]:
    """A folder `out/ENV/SETTING/seed-N` for each run. They come seed by seed, for an early first comparison."""
    if banned := grid.keys() & {"env", "env_arg", "seed"}:
        raise UsageError(f"A grid cannot hold {min(banned)}. Name environments, --seeds, or env_arg.KEY=A,B instead.")
    axes = {
        name: list(options) if isinstance(options, list | tuple | range) else [options]
        for name, options in grid.items()
    }
    if not all(axes.values()):
        raise UsageError("Each setting of a grid needs at least one value.")
    settings: dict[Path, dict[str, Any]] = {}
    for env, options in itertools.product(envs, itertools.product(*axes.values())):
        point = dict(zip(axes, options, strict=True))
        arguments = {name.removeprefix(_ENV_ARG): point.pop(name) for name in axes if name.startswith(_ENV_ARG)}
        chosen = checked({**values, **point, "env": env, "env_arg": run_settings(values).env_arg | arguments})
        folder = _folder(out / slug(env), {name: chosen[name] for name in point}, arguments, chosen, settings)
        if settings.setdefault(folder, chosen) != chosen:
            raise UsageError(f"Two settings would share the folder {folder}. Sweep them into different ones.")
    rows = (
        seeded(folder, chosen, range(first_seed(chosen), first_seed(chosen) + seeds))
        for folder, chosen in settings.items()
    )
    return [job for column in zip(*rows, strict=True) for job in column]


def _folder(
    parent: Path,
    point: dict[str, Any],
    arguments: dict[str, Any],
    chosen: Mapping[str, Any],
    planned: Mapping[Path, Mapping[str, Any]],
) -> Path:
    """That of a `point` of the grid with its `arguments`, whose settings are all those `chosen`.

    A credential gets a number in place of its value: the one that it has on disk, or else the first that is free.
    """

    def named(values: dict[str, Any]) -> Path:
        pairs = sorted((values | point).items())
        return parent / (",".join(f"{slug(name)}={slug(value)}" for name, value in pairs) or "default")

    def holds(folder: Path) -> list[Any]:
        """The values of the credentials that the runs in a folder have, or will have."""
        begun = [Config.of_run(file.parent).run.env_arg for file in folder.glob(f"seed-*/{FILE}")]
        runs = [planned[folder]["env_arg"]] if folder in planned else begun
        return [[each.get(name) for name in secret] for each in runs]

    plain = restored(arguments)
    secret = [name for name, shown in without_credentials(arguments).items() if repr(shown) != repr(plain[name])]
    if not secret or named(arguments).exists():  # An earlier release began it under that name.
        return named(arguments)
    count = len(planned) + len(list(parent.glob("*"))) + 1
    folders = [named(arguments | dict.fromkeys(secret, f"hidden-{number + 1}")) for number in range(count)]
    own = [chosen["env_arg"][name] for name in secret]
    return min(folders, key=lambda folder: (own not in holds(folder), bool(holds(folder))))


def first_seed(values: Mapping[str, Any]) -> int:
    return int(values.get("seed", 0))


def _config(values: Mapping[str, Any], begun_with: str = "auto") -> dict[str, Any]:
    """All settings. Unless they name an agent, a run keeps the one that it was `begun_with`."""
    named = run_settings(values).agent
    agent = chosen_agent(begun_with if named == "auto" else named, values)
    return Config.from_mapping({**values, "agent": agent}).to_mapping()
