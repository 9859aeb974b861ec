"""Each distinct observation, stored once."""

import hashlib
from collections import OrderedDict
from itertools import islice

import numpy as np
import torch

from neural_voql.replay.device_cache import DeviceCache
from neural_voql.replay.table import Table
from neural_voql.state import Block, State, Stateful

_BLOCK_BYTES = 2**24
_WIDE_ROW = 1024  # Bytes. Narrower rows are saved whole.


class DistinctRows(Stateful):
    """Gives each row of values a slot, by its key. A slot is reused once no stored transition can refer to it."""

    saved = ("uses", "recycled")

    def __init__(self, size: int, dtype: np.dtype, room: int = 0) -> None:
        self.row_bytes = size * dtype.itemsize
        self.room = room // self.row_bytes if self.row_bytes >= _WIDE_ROW else 0
        self.table = Table(self.room, value=(dtype, (size,)), key=np.int64, step=np.int64, use=np.int64)
        self.uses, self.recycled = 0, False
        self._slots: OrderedDict[int, int] = OrderedDict()  # From key to slot, the longest unused first.
        self._cache = DeviceCache()

    def __len__(self) -> int:
        return len(self.table)

    def slot(self, key: int, value: np.ndarray, step: int, lifetime: int) -> int:
        """The slot of a row that the transition numbered `step` refers to, and so keeps for `lifetime` steps."""
        slot = self._slots.pop(key, None)
        if slot is None:
            oldest = next(iter(self._slots.values()), None) if step > lifetime else None
            expired = oldest is not None and int(self.table["step"][oldest]) < step - lifetime
            self.recycled |= expired
            slot = self._slots.popitem(last=False)[1] if expired else len(self.table)
            self.table.put(slot, value=value, key=key)
            self._cache.note(slot)
        self._slots[key] = slot
        self.uses += 1
        self.table.put(slot, step=step, use=self.uses)
        return slot

    def slots(self, keys: np.ndarray, values: np.ndarray, step: int, lifetime: int) -> np.ndarray:
        """The same for many rows, of which the transition numbered `step` is the last to refer to any."""
        distinct, first, places = np.unique(keys, return_index=True, return_inverse=True)
        slots = np.array([self._slots.pop(key, -1) for key in distinct.tolist()], np.int64)
        (new,) = (slots < 0).nonzero()
        new = new[first[new].argsort()]
        oldest = np.fromiter(islice(self._slots.values(), len(new) * (step > lifetime)), np.int64)
        expired = oldest[self.table["step"][oldest] < step - lifetime]
        for key in self.table["key"][expired].tolist():
            del self._slots[key]
        self.recycled |= bool(len(expired))
        slots[new] = np.concatenate([expired, len(self.table) + np.arange(len(new) - len(expired))])
        self.table.put_all(slots[new], value=values[first[new]], key=distinct[new])
        self._cache.note(*slots[new].tolist())
        self._slots.update(zip(distinct.tolist(), slots.tolist(), strict=True))
        self.table.put_all(slots, step=step, use=self.uses + 1 + np.arange(len(slots)))
        self.uses += len(slots)
        return slots[places]

    def take(self, slots: np.ndarray) -> torch.Tensor:
        """The rows in these slots, on the device."""
        return self._cache.take(self.table["value"], slots)

    def state_dict(self) -> State:
        """Many wide rows are cut into blocks, named by their keys, so that a save writes only those that changed."""
        table, rows = self.table.state_dict(), max(_BLOCK_BYTES // self.row_bytes, 1)
        if self.room and len(self) > rows:
            pieces = zip(table["value"].split(rows), table["key"].split(rows), strict=True)
            table["value"] = [Block.of(_name(keys), values) for values, keys in pieces]
        return {"table": table, **super().state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.table.load_state_dict(state["table"])
        order, self._cache = np.argsort(self.table["use"]), DeviceCache()
        self._slots = OrderedDict(zip(self.table["key"][order].tolist(), order.tolist(), strict=True))


def _name(keys: torch.Tensor) -> str:
    return hashlib.sha256(keys.numpy().tobytes()).hexdigest()[:32]
