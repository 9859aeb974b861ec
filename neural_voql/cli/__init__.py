"""The `neural-voql` command."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neural_voql.cli.arguments import parse
from neural_voql.cli.commands import COMMANDS
from neural_voql.errors import UsageError
from neural_voql.runs.config import FILE, Config
from neural_voql.runs.trust import is_own


def main(argv: Sequence[str] | None = None) -> int:
    outside = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        command, arguments = parse(argv)
        if _may_import_from_here(arguments) and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))  # A console script needs that, for module:name.
        return 1 if COMMANDS[command](**arguments) else 0
    except UsageError as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, outside)


def _may_import_from_here(arguments: dict[str, Any]) -> bool:
    """Not beside someone else's run: a module from the same archive could stand in for any library that is missing."""
    if "folder" not in arguments:
        return "sources" not in arguments
    folder = arguments["folder"].expanduser()
    vouched = arguments.get("trust") or (
        (folder / FILE).is_file() and is_own(folder, Config.of_run(folder).to_mapping())
    )
    return vouched and not Path.cwd().is_relative_to(folder.resolve())
