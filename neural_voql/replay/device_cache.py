"""Keeps stored rows on the device, so that a batch is gathered there and only its row numbers travel."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import HOST, current_device, to_device

_SENT_BYTES = 2**24  # At a time. Each piece passes through memory that the host cannot page out.


class DeviceCache:
    """The device's copy of an array. The array stays the record, and on the CPU it is its own copy."""

    def __init__(self) -> None:
        self._bytes: Tensor | None = None
        self._changed: list[int] = []

    def note(self, *rows: int) -> None:
        """These rows of the array have been added or overwritten."""
        if self._bytes is not None:
            self._changed.extend(rows)

    def take(self, array: np.ndarray, rows: np.ndarray) -> Tensor:
        """`array[rows]`. Rows move as bytes, since torch cannot index every dtype."""
        stored = torch.from_numpy(array)
        source = stored.view(torch.uint8)
        if current_device() != HOST:
            source = self._updated(source)
        return source.index_select(0, to_device(rows.ravel())).view(stored.dtype).unflatten(0, rows.shape)

    def _updated(self, source: Tensor) -> Tensor:
        if self._bytes is None:
            self._bytes, self._changed = torch.empty(source.shape, dtype=torch.uint8), list(range(len(source)))
        if len(self._bytes) < len(source):
            more = len(source) + len(source) // 4 - len(self._bytes)
            self._bytes = torch.cat([self._bytes, self._bytes.new_empty(more, source.shape[1])])
        changed, self._changed = np.unique(np.array(self._changed, np.int64)), []
        step = _SENT_BYTES // source.shape[1] + 1
        for start in range(0, len(changed), step):
            rows = changed[start : start + step]
            self._bytes.index_copy_(0, to_device(rows), to_device(source.numpy()[rows]))
        return self._bytes
