"""One state in one safetensors file: versioned, checksummed, replaced atomically, and free of pickles."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from neural_voql.errors import UsageError
from neural_voql.state import State

FORMAT_VERSION = 1
_TENSOR = "$tensor"


def write(path: Path, state: State) -> str:
    """Store `state` and return its checksum. Until the new file is whole, the old one stays."""
    arrays: dict[str, np.ndarray] = {}  # Not tensors: safetensors refuses those that share memory, as tied weights do.

    def set_aside(tensor: Any) -> dict[str, str]:
        if not isinstance(tensor, torch.Tensor):
            raise UsageError(f"A state may hold tensors and JSON values, but this one has a {type(tensor).__name__}.")
        name = f"{len(arrays):05}"
        arrays[name] = tensor.detach().contiguous().numpy()
        return {_TENSOR: name}

    tree = json.dumps(state, default=set_aside)
    checksum = _checksum(tree, arrays)
    partial = path.with_suffix(".partial")
    try:
        save_file(arrays, partial, {"format": str(FORMAT_VERSION), "state": tree, "sha256": checksum})
        partial.chmod(path.parent.stat().st_mode & 0o666)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)
    return checksum


def read(path: Path) -> tuple[State, str]:
    """The stored state and its checksum."""
    header = _header(path)
    with safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dictionary)
    if _checksum(header["state"], arrays) != header["sha256"]:
        raise UsageError(f"The checkpoint {path} is damaged: its checksum is wrong. Restore it from a copy.")

    def put_back(node: dict[str, Any]) -> Any:
        return torch.from_numpy(arrays[node[_TENSOR]]) if _TENSOR in node else node

    return json.loads(header["state"], object_hook=put_back), header["sha256"]


def stored_checksum(path: Path) -> str:
    return _header(path)["sha256"]


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            header = {key: (file.metadata() or {})[key] for key in ("format", "state", "sha256")}
    except (SafetensorError, KeyError) as error:
        raise UsageError(f"The checkpoint {path} is damaged ({error}). Restore it from a copy.") from error
    if header["format"] != str(FORMAT_VERSION):
        raise UsageError(
            f"The checkpoint {path} has format {header['format']}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade neural-voql."
        )
    return header


def _checksum(tree: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()
