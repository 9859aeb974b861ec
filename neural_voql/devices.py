"""Where an agent's tensors live.

An agent makes its device torch's default while it works. So no part, a user's own included, has to be told of it.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from neural_voql.errors import UsageError, unknown

HOST = torch.device("cpu")
Array = TypeVar("Array", Tensor, np.ndarray)
"""What one function takes both as tensors on the device and, where there are few values, as quicker arrays."""

_current = ContextVar("device", default=HOST)  # Asking torch would cost as much as a small layer.
current_device = _current.get


def find_device(name: str) -> torch.device:
    """The device that a setting names, if this machine has it."""
    if not re.fullmatch(r"cpu|auto|cuda(:\d+)?", name):
        raise unknown("device", name, ("cpu", "auto", "cuda", "cuda:1"))
    if name == "cpu" or (name == "auto" and not has_device("cuda")):
        return HOST
    if not has_device(name):
        raise UsageError(
            f"There is no device {name}: torch {torch.__version__} finds {torch.cuda.device_count()} GPUs here. "
            "Set device to cpu, or install a build of torch for your GPU."
        )
    return torch.device("cuda", _index(name))


def has_device(name: str) -> bool:
    return not name.startswith("cuda") or (torch.cuda.is_available() and _index(name) < torch.cuda.device_count())


def _index(name: str) -> int:
    number = name.partition(":")[2]
    return int(number) if number.isdecimal() else 0


def working_on(device: torch.device) -> AbstractContextManager[None]:
    """Make `device` and float32 torch's defaults, whatever the user's program has set.

    Changing the default device slows every torch call, so it is left alone where it is right already.
    """
    usual = torch.empty(0)
    if current_device() == device == usual.device and usual.dtype == torch.float32:
        return nullcontext()
    return _changed_to(device, usual)


@contextmanager
def _changed_to(device: torch.device, usual: Tensor) -> Iterator[None]:
    token = _current.set(device)
    torch.set_default_dtype(torch.float32)
    try:
        with nullcontext() if device == usual.device else device:
            yield
    finally:
        torch.set_default_dtype(usual.dtype)
        _current.reset(token)


def to_device(values: Any) -> Tensor:
    """An array, a list or a tensor, on the default device. The host does not wait for the copy, if there is one."""
    device = current_device()
    if isinstance(values, np.ndarray):
        values = torch.from_numpy(values)
    elif not isinstance(values, Tensor):
        values = torch.tensor(values, device=HOST)
    if values.device == device:
        return values
    if values.is_cpu and device.type == "cuda":
        values = values.contiguous().pin_memory()  # From other memory, CUDA may first finish all its queued work.
    return values.to(device, non_blocking=device != HOST)


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def to_numpy(values: Tensor | np.ndarray) -> np.ndarray:
    """On the host, which waits for the device to get this far."""
    return values.numpy(force=True) if isinstance(values, Tensor) else values
