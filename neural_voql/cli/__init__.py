"""The `neural-voql` command."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from neural_voql.cli.arguments import parse
from neural_voql.errors import UsageError


def main(argv: Sequence[str] | None = None) -> int:
    outside = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        command, arguments = parse(argv)
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))  # For module:name. A console script starts without it.
        from neural_voql.cli.commands import COMMANDS  # Imports torch, which --help should not wait for.

        COMMANDS[command](**arguments)
    except (UsageError, FloatingPointError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, outside)
    return 0
