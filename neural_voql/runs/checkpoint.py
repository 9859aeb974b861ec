"""One state in one safetensors file: versioned, checksummed, replaced atomically, and free of pickles.

Large tensors that rarely change, such as stored images, lie beside it as blocks, each a file of the same kind.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from neural_voql.errors import UsageError
from neural_voql.runs.files import replace_file
from neural_voql.state import Block, State

FORMAT_VERSION = 5
LAST, BEST = "checkpoint", "best"
_TENSOR, _BLOCK = "$tensor", "$block"
_BLOCKS = "checkpoint.blocks"
_BLOCK_NAME = re.compile(rf'"{re.escape(_BLOCK)}": "(\w+)"')


def write(path: Path, state: State) -> str:
    """Store `state` and return its checksum. Until the new file is whole, the old one stays, with its blocks."""
    arrays: dict[str, np.ndarray] = {}  # Not tensors: safetensors refuses those that share memory, as tied weights do.

    def set_aside(part: Any) -> dict[str, str]:
        if isinstance(part, Block):
            place = _block_file(path, part.name)
            if not place.exists():
                place.parent.mkdir(exist_ok=True)
                write(place, {"block": part.read()})
            return {_BLOCK: part.name}
        if not isinstance(part, torch.Tensor):
            raise UsageError(f"A state may hold tensors and JSON values, but this one has a {type(part).__name__}.")
        name = f"{len(arrays):05}"
        arrays[name] = part.contiguous().numpy(force=True)
        return {_TENSOR: name}

    tree = json.dumps(state, default=set_aside)
    checksum = _checksum(tree, arrays)
    _drop_unused_blocks(path, tree)
    replace_file(path, save(arrays, {"format": str(FORMAT_VERSION), "state": tree, "sha256": checksum}))
    return checksum


def read(path: Path) -> tuple[State, str, int]:
    """The stored state, its checksum and its format."""
    _header(path)  # Refuses what is no checkpoint of ours.
    with safe_open(path, "numpy") as file:
        header = file.metadata()  # A run that is still training may have replaced the file since.
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dictionary)
    if _checksum(header["state"], arrays) != header["sha256"]:
        raise UsageError(f"The checkpoint {path} is damaged: its checksum is wrong. Restore it from a copy.")

    def put_back(node: dict[str, Any]) -> Any:
        if _BLOCK in node:
            return Block(node[_BLOCK], lambda: read(_block_file(path, node[_BLOCK]))[0]["block"])
        return torch.from_numpy(arrays[node[_TENSOR]]) if _TENSOR in node else node

    return json.loads(header["state"], object_hook=put_back), header["sha256"], int(header["format"])


def stored_checksum(path: Path) -> str:
    return _header(path)["sha256"]


def stored_value(path: Path, key: str) -> Any:
    """A plain value at the top of the state, without reading any tensor."""
    return json.loads(_header(path)["state"])[key]


def _block_file(path: Path, name: str) -> Path:
    return path.with_name(_BLOCKS) / f"{Path(name).name}.safetensors"


def _drop_unused_blocks(path: Path, tree: str) -> None:
    """Keep those of the coming checkpoint and of the present ones, which share them."""
    files = list(path.with_name(_BLOCKS).glob("*"))
    if files:
        present = {path, path.with_stem(LAST), path.with_stem(BEST)} & set(path.parent.iterdir())
        used = set(_BLOCK_NAME.findall(tree + "".join(_header(other)["state"] for other in present)))
        for file in files:
            if file.name.removesuffix(".safetensors") not in used:
                file.unlink()


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            header = {key: (file.metadata() or {})[key] for key in ("format", "state", "sha256")}
    except (SafetensorError, KeyError, FileNotFoundError) as error:
        raise UsageError(f"The checkpoint {path} is damaged ({error}). Restore it from a copy.") from error
    if header["format"] not in [str(version + 1) for version in range(FORMAT_VERSION)]:
        raise UsageError(
            f"The checkpoint {path} has format {header['format']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade neural-voql."
        )
    return header


def _checksum(tree: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()
