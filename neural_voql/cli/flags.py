"""Flags, built from the settings' own declarations."""

import argparse
import tomllib
from collections.abc import Iterator
from dataclasses import Field, fields
from typing import Any, NoReturn

from neural_voql.agents import AGENTS, settings_class
from neural_voql.errors import UsageError
from neural_voql.settings import FloatOrAuto, IntOrAuto

_METAVARS: dict[object, str] = {int: "N", float: "X", FloatOrAuto: "X", IntOrAuto: "N"}


class Parser(argparse.ArgumentParser):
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
        if spec.type == dict[str, Any]:
            read, metavar = (axis, "KEY=A,B") if spec.name == "grid" else (pair, "KEY=VALUE")
            self.add_argument(f"--{flag}", help=text, action=_Update, nargs="+", type=read, metavar=metavar)
        elif spec.name == "wrapper":
            self.add_argument(f"--{flag}", help=text, action="extend", nargs="+", metavar="MODULE:FUNCTION")
        elif spec.name == "data":
            self.add_argument(f"--{flag}", help=text, action="append", metavar="SOURCE")
        elif spec.type is bool:
            self.add_argument(f"--{flag}", help=f"{text} [{default}]", nargs="?", const=True, metavar="BOOL")
            self.add_argument(f"--no-{flag}", help=f"the same as --{flag} false", dest=spec.name, action="store_false")
        else:
            metavar = _METAVARS.get(spec.type, "NAME")
            self.add_argument(f"--{flag}", help=f"{text} [{default}]", metavar=metavar)


class _Update(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | dict(values))


def pair(text: str) -> tuple[str, Any]:
    key, value = _halves(text)
    return key, value_of(value)


def axis(text: str) -> tuple[str, list[Any]]:
    """KEY=A,B. A list in brackets may hold values that have commas of their own."""
    key, values = _halves(text)
    listed = value_of(values)
    options = (
        listed if isinstance(listed, list) else [value_of(part.strip()) for part in values.split(",") if part.strip()]
    )
    return key.replace("-", "_"), options


def _halves(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key, value


def value_of(text: str) -> Any:
    """As in TOML, with True and False allowed too, and text otherwise."""
    for convert in (int, float, lambda item: {"true": True, "false": False}[item.lower()]):
        try:
            return convert(text)
        except ValueError, KeyError:
            continue
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def agent_settings() -> Iterator[tuple[Field[Any], str]]:
    """Each setting of any agent, with its default or, unless all agents share one, with each one's."""
    by_name: dict[str, dict[str, Field[Any]]] = {}
    for agent in AGENTS:
        for spec in fields(settings_class(agent)):
            by_name.setdefault(spec.name, {})[agent] = spec
    for specs in by_name.values():
        shared = len(specs) == len(AGENTS) and len({spec.default for spec in specs.values()}) == 1
        # A preset repeats most of its agent's.
        first = {spec.default: agent for agent, spec in reversed(specs.items())}
        defaults = ", ".join(f"{agent}: {spec.default}" for agent, spec in specs.items() if agent in first.values())
        yield next(iter(specs.values())), "" if shared else defaults
