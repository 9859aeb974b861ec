"""The commands that the program suggests."""

import os
import shlex
import shutil
import sys
from pathlib import Path


def command(name: str) -> str:
    """How to call a program of this Python environment, whether or not that has been activated."""
    program = Path(sys.executable).with_name(name)
    return name if shutil.which(name) or not program.exists() else shlex.quote(os.path.relpath(program))
