"""Keeps a run folder from running code without the user's say.

A folder that names code is signed with a key that only its author has. So one's own runs open wherever they are
moved, and neither someone else's nor an edited one does.
"""

import hmac
import json
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from neural_voql.errors import UsageError
from neural_voql.runs.arguments import without_credentials
from neural_voql.runs.config import PARTS
from neural_voql.runs.files import replace_file

FILE = "signature"
ENVIRONMENT = ("env", "wrapper", "env_arg")
_CODE = (*ENVIRONMENT, *PARTS)
_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def named_code(values: Mapping[str, Any], settings: Iterable[str] = _CODE) -> list[tuple[str, str]]:
    """Each name of code in these settings of a config, after its setting."""
    found = []
    for setting in settings:
        if setting == "env_arg":
            names = [name for name in without_credentials(values[setting]).values() if _is_import_path(name)]
        else:
            names = values[setting] if setting == "wrapper" else [values[setting]]
        found += [(setting, name) for name in names if isinstance(name, str) and ":" in name]
    return found


def sign(folder: Path, values: Mapping[str, Any]) -> None:
    """Vouch for a config that the user gave. Without a home folder to keep the key in, the run will need `trust`."""
    if named_code(values) and (key := _key(create=True)):
        replace_file(folder / FILE, _signature(key, values))


def is_own(folder: Path, values: Mapping[str, Any]) -> bool:
    """Whether this user signed the config that the folder holds."""
    key, path = _key(create=False), folder / FILE
    return bool(key) and path.is_file() and hmac.compare_digest(path.read_bytes().strip(), _signature(key, values))


def require_trusted(folder: Path, values: Mapping[str, Any], settings: Iterable[str] = _CODE) -> None:
    """Refuse the folder's config if these settings name code that the user has not vouched for."""
    names = named_code(values, settings)
    if names and not is_own(folder, values):
        listed = ", ".join(f"{setting} = {name!r}" for setting, name in names)
        raise UsageError(
            f"Opening {folder} would run code from the run folder's settings, which are not known to be yours: "
            f"{listed}. If you trust its config.toml, pass --trust, or trust=True in Python."
        )


def _is_import_path(value: object) -> bool:
    return isinstance(value, str) and bool(_IMPORT_PATH.fullmatch(value))


def _signature(key: bytes, values: Mapping[str, Any]) -> bytes:
    text = json.dumps([values[setting] for setting in _CODE], sort_keys=True, default=str)
    return hmac.new(key, text.encode(), "sha256").hexdigest().encode()


def _key(create: bool) -> bytes:
    with suppress(OSError, RuntimeError):  # The latter, if there is no home folder.
        path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "neural-voql", "key")
        if create and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(path.with_suffix(".lock")):  # The runs of a sweep begin together.
                if not path.exists():
                    replace_file(path, secrets.token_bytes(32))
        return path.read_bytes()
    return b""
