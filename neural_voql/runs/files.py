"""Writes files so that neither a kill nor a full disk can leave half of one."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from neural_voql.errors import UsageError

LOCK = ".lock"
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0, 5.0)


def replace_file(path: Path, data: bytes) -> None:
    partial = path.with_suffix(".partial")
    try:
        with writing(path), partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _rename(source: Path, target: Path) -> None:
    """Windows refuses for as long as a reader has the target open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut, where a folder can be synced: not on Windows, nor on some network drives."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_output(path: Path, data: bytes) -> None:
    """A file that the user asked for, such as a report."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def locked(folder: Path) -> AbstractContextManager[object]:
    """Make the folder, and keep other processes out of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UsageError(f"Another process is working in {folder}. Stop it, or use another folder.") from error
    except OSError as error:
        raise UsageError(f"Cannot write {folder}: {error.strerror}. Choose another folder.") from error


def slug(name: object) -> str:
    """A name that is safe for a file."""
    return re.sub(r"[^\w.-]+|^\.+$", "-", str(name))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in an error that names no file, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
