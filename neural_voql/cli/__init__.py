"""The `neural-voql` command."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from neural_voql.cli.arguments import parse
from neural_voql.cli.commands import COMMANDS
from neural_voql.errors import UsageError


def main(argv: Sequence[str] | None = None) -> int:
    outside = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        command, arguments = parse(argv)
        # A console script needs the current folder added, for module:name. A run folder's code is never imported.
        inside_run = "folder" in arguments and Path.cwd().is_relative_to(arguments["folder"].resolve())
        if not inside_run and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return 1 if COMMANDS[command](**arguments) else 0
    except (UsageError, FloatingPointError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, outside)
