"""Directives that write reference pages from the settings' and the commands' own declarations."""

import math
import pkgutil
import re
from dataclasses import MISSING, Field, fields
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from neural_voql.cli.arguments import parsers
from neural_voql.settings import FloatOrAuto, IntOrAuto


class SettingsTable(SphinxDirective):
    """`{settings} module:Class` lists its fields. With a second class, only what is new or changed since that."""

    required_arguments, optional_arguments = 1, 1

    def run(self) -> list[nodes.Node]:
        kind, *bases = map(pkgutil.resolve_name, self.arguments)
        inherited = {(spec.name, spec.default) for base in bases for spec in fields(base)}
        helps = {name: re.sub(r"--[\w-]+", r"`\g<0>`", text) for name, text in kind.helps().items()}
        rows = [
            f"| `{spec.name}` | {_default(spec)} | {_range(spec)} | {helps[spec.name]} |"
            for spec in fields(kind)
            if (spec.name, spec.default) not in inherited
        ]
        table = ["| setting | default | range | meaning |", "|---|---|---|---|", *rows]
        return self.parse_text_to_nodes("\n".join(table))


class CommandHelp(SphinxDirective):
    """`{command-help} name` shows what `neural-voql name --help` prints."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        command = parsers()[1][self.arguments[0]]
        command.color = False
        text = command.format_help()
        return [nodes.literal_block(text, text, language="text")]


def _default(spec: Field[Any]) -> str:
    return "none" if spec.default in (MISSING, (), "") else f"`{spec.default!r}`"


def _range(spec: Field[Any]) -> str:
    if spec.type not in (int, float, IntOrAuto, FloatOrAuto):
        return ""
    low, high, exclusive = (spec.metadata[key] for key in ("low", "high", "exclusive"))
    opens = "(" if exclusive == "low" or math.isinf(low) else "["
    closes = ")" if exclusive == "high" or math.isinf(high) else "]"
    return f"{opens}{low:.10g},&nbsp;{high:.10g}{closes}".replace("inf", "∞")


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("settings", SettingsTable)
    app.add_directive("command-help", CommandHelp)
    return {"parallel_read_safe": True}
