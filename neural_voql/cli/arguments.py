"""The command line, built from the settings' own declarations."""

import argparse
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, NoReturn

from neural_voql.agents import AGENTS, settings_class
from neural_voql.errors import UsageError, unknown
from neural_voql.runs.settings import EvalSettings, RunSettings


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        self.flags: list[str] = []
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        self.flags += [name for name in names if name.startswith("--")]
        return super().add_argument(*names, **options)

    def add_setting(self, spec: Field[Any], default: str = "") -> None:
        """Values stay text here: the settings convert and check them, as they do for Python and TOML."""
        flag, text = spec.name.replace("_", "-"), spec.metadata["help"]
        default = default or str(spec.default)
        if spec.name == "env_arg":
            self.add_argument(f"--{flag}", help=text, action="extend", nargs="+", type=_pair, metavar="KEY=VALUE")
        elif spec.name == "wrapper":
            self.add_argument(f"--{flag}", help=text, action="extend", nargs="+", metavar="MODULE:FUNCTION")
        elif spec.type is bool:
            self.add_argument(f"--{flag}", help=f"{text} [{default}]", nargs="?", const=True, metavar="BOOL")
            self.add_argument(f"--no-{flag}", help=f"the same as --{flag} false", dest=spec.name, action="store_false")
        else:
            metavar = {int: "N", float: "X"}.get(spec.type, "NAME")  # type: ignore[arg-type]
            self.add_argument(f"--{flag}", help=f"{text} [{default}]", metavar=metavar)


def _pair(text: str) -> tuple[str, Any]:
    """KEY=VALUE. The value is read as in TOML, with True and False allowed too, and is text otherwise."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    for convert in (int, float, lambda item: {"true": True, "false": False}[item.lower()]):
        try:
            return key, convert(value)
        except (ValueError, KeyError):
            continue
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _agent_settings() -> Iterator[tuple[Field[Any], str]]:
    """Each setting of any agent, with its default or, unless all agents share one, with each one's."""
    by_name: dict[str, dict[str, Field[Any]]] = {}
    for agent in AGENTS:
        for spec in fields(settings_class(agent)):
            by_name.setdefault(spec.name, {})[agent] = spec
    for specs in by_name.values():
        shared = len(specs) == len(AGENTS) and len({spec.default for spec in specs.values()}) == 1
        first = {
            spec.default: agent for agent, spec in reversed(specs.items())
        }  # A preset repeats most of its agent's.
        defaults = ", ".join(f"{agent}: {spec.default}" for agent, spec in specs.items() if agent in first.values())
        yield next(iter(specs.values())), "" if shared else defaults


def parse(argv: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name, and the arguments that the user gave it."""
    parser = _Parser(prog="neural-voql", description="Reinforcement learning that explores on purpose.")
    commands = parser.add_subparsers(dest="command", required=True, parser_class=_Parser)
    run = {spec.name: spec for spec in fields(RunSettings)}

    train = commands.add_parser("train", help="train an agent in a new run folder", usage="%(prog)s ENV [options]")
    train.add_argument("env", nargs="?", metavar="ENV", help=run.pop("env").metadata["help"])
    train.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder [runs/ENV-1, -2, ...]")
    train.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings, which flags override")
    for spec in run.values():
        train.add_setting(spec)
    for spec, default in _agent_settings():
        train.add_setting(spec, default)

    resume = commands.add_parser("resume", help="carry on with a run")
    resume.add_argument("folder", type=Path, metavar="DIR")
    resume.add_argument("--steps", metavar="TOTAL", help="a new total of steps [the run's own]")

    evaluate = commands.add_parser("eval", help="measure a run's policy")
    evaluate.add_argument("folder", type=Path, metavar="DIR")
    for spec in (*fields(EvalSettings), run["env_arg"]):
        evaluate.add_setting(spec)
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print the result as JSON")

    diagnose = commands.add_parser("diagnose", help="say whether a run is still finding and learning things")
    diagnose.add_argument("folder", type=Path, metavar="DIR")

    given, extra = parser.parse_known_args(argv)
    arguments = vars(given)
    command = arguments.pop("command")
    if extra and extra[0].startswith("-"):
        raise unknown("setting", extra[0].partition("=")[0], commands.choices[command].flags)
    if extra:
        commands.choices[command].error(f"unexpected argument {extra[0]!r}")
    if "env_arg" in arguments:
        arguments["env_arg"] = dict(arguments["env_arg"])
    return command, arguments
