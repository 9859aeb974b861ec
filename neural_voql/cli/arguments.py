"""The commands, and the arguments of each."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from neural_voql.cli.flags import Parser, agent_settings, value_of
from neural_voql.errors import unknown
from neural_voql.experiments.sweeps.settings import SweepSettings, TuneSettings
from neural_voql.runs.settings import EvalSettings, RunSettings, WatchSettings
from neural_voql.settings import Settings

_RUN = {spec.name: spec for spec in fields(RunSettings)}
_TRUST = "import and call the code that someone else's run folder names"


def parse(argv: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name, and the arguments that the user gave it."""
    parser, commands = parsers()
    given, extra = parser.parse_known_args(argv)
    arguments = vars(given)
    command = arguments.pop("command")
    if extra and extra[0].startswith("-"):
        raise unknown("setting", extra[0].partition("=")[0], commands[command].flags)
    if extra:
        commands[command].error(f"unexpected argument {extra[0]!r}")
    return command, arguments


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """The program's own parser, and each command's by its name."""
    parser = Parser(prog="neural-voql", description="Reinforcement learning that explores on purpose.")
    commands = parser.add_subparsers(dest="command", required=True, parser_class=Parser)

    def training(name: str, text: str, own: type[Settings] = Settings, **out: Any) -> None:
        many = own is SweepSettings
        command = commands.add_parser(name, help=text, usage=f"%(prog)s ENV {'... ' * many}[options]")
        shape: dict[str, Any] = {"nargs": "*", "default": []} if many else {"nargs": "?"}
        command.add_argument("envs" if many else "env", metavar="ENV", help=_RUN["env"].metadata["help"], **shape)
        command.add_argument("--out", type=Path, metavar="DIR", **out)
        command.add_argument(
            "--config", type=Path, metavar="FILE", help="a TOML file of settings, which flags override"
        )
        command.add_argument("--trust", action="store_true", help=f"{_TRUST}, if --config or --data is such a folder's")
        for spec in (*fields(own), *(spec for spec in _RUN.values() if spec.name != "env")):
            command.add_setting(spec)
        for spec, default in agent_settings():
            command.add_setting(spec, default)

    def on_a_run(name: str, text: str, own: type[Settings] = Settings, policy: bool = False) -> Parser:
        command = commands.add_parser(name, help=text)
        command.add_argument("folder", type=Path, metavar="DIR")
        command.add_argument("--trust", action="store_true", help=_TRUST)
        for spec in (*fields(own), _RUN["env_arg"]) if fields(own) else ():
            command.add_setting(spec)
        if policy:
            command.add_argument("--best", action="store_true", help="the policy of the best evaluation, not the last")
        return command

    training("train", "train an agent in a new run folder", help="a new or empty folder [runs/ENV-1, -2, ...]")
    resume = on_a_run("resume", "carry on with a run")
    resume.add_argument("--steps", metavar="TOTAL", help="a new total of steps [the run's own]")
    resume.add_argument("--target", metavar="X", help="a new return to stop at, or inf for none [the run's own]")
    resume.add_argument("--device", metavar="NAME", help="cpu, cuda, cuda:N or auto [the run's own]")
    evaluate = on_a_run("eval", "measure a run's policy", EvalSettings, policy=True)
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print the result as JSON")
    watch = on_a_run("watch", "show a run's policy in a window, or as a GIF", WatchSettings, policy=True)
    watch.add_argument("--gif", nargs="?", const="", metavar="FILE", help="write a GIF [DIR/policy.gif]")
    export = on_a_run("export", "write a VOQL policy as ONNX", policy=True)
    export.add_argument("--out", type=Path, metavar="FILE", help="where to write it [DIR/policy.onnx]")
    on_a_run("diagnose", "say why a run is not learning, and what to try")
    training(
        "sweep", "train environments × settings × seeds", SweepSettings, required=True, help="the folder of all runs"
    )
    training("tune", "search for better settings", TuneSettings, help="the study's folder [runs/tune-ENV]")

    report = commands.add_parser("report", help="compare runs on one page")
    report.add_argument("sources", nargs="+", metavar="DIR", help="holds runs or monitor files; NAME=DIR labels them")
    report.add_argument("--out", type=Path, metavar="DIR", help="where to write the page, PNG and CSV [report]")
    report.add_argument(
        "--returns", metavar="KIND", help="evaluation or training [evaluation, for a task whose runs all have those]"
    )
    text = "the return to count steps to [the run's own, or Gymnasium's threshold]"
    report.add_argument("--target", action="extend", nargs="+", type=_target, metavar="[TASK=]X", help=text)

    return parser, commands.choices


def _target(text: str) -> tuple[str, Any]:
    task, _, value = text.rpartition("=")
    return task, value_of(value)
