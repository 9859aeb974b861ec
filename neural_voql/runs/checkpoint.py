"""One state in one safetensors file: versioned, checksummed, replaced atomically, and free of pickles."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from neural_voql.errors import UsageError
from neural_voql.state import State

FORMAT_VERSION = 1
_TENSOR = "$tensor"


def write(path: Path, state: State) -> str:
    """Store `state` and return its checksum. Until the new file is whole, the old one stays."""
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(tensor: Any) -> dict[str, str]:
        if not isinstance(tensor, torch.Tensor):
            raise UsageError(f"A state may hold tensors and JSON values, but this one has a {type(tensor).__name__}.")
        name = f"{len(tensors):05}"
        # Through NumPy, so that safetensors does not refuse tied weights for sharing their storage.
        tensors[name] = torch.from_numpy(tensor.detach().contiguous().numpy())
        return {_TENSOR: name}

    tree = json.dumps(state, default=set_aside)
    checksum = _checksum(tree, tensors)
    partial = path.with_suffix(".partial")
    try:
        save_file(tensors, partial, {"format": str(FORMAT_VERSION), "state": tree, "sha256": checksum})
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
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dictionary)
    if _checksum(header["state"], tensors) != header["sha256"]:
        raise UsageError(f"The checkpoint {path} is damaged: its checksum is wrong. Restore it from a copy.")
    state = json.loads(header["state"], object_hook=lambda node: tensors[node[_TENSOR]] if _TENSOR in node else node)
    return state, header["sha256"]


def stored_checksum(path: Path) -> str:
    return _header(path)["sha256"]


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            header = {key: (file.metadata() or {})[key] for key in ("format", "state", "sha256")}
    except (SafetensorError, KeyError) as error:
        raise UsageError(f"The checkpoint {path} is damaged ({error}). Restore it from a copy.") from error
    if header["format"] != str(FORMAT_VERSION):
        raise UsageError(
            f"The checkpoint {path} has format {header['format']}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade neural-voql."
        )
    return header


def _checksum(tree: str, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().numpy().data)
    return digest.hexdigest()
