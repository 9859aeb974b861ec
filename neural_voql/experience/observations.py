"""Each distinct observation, stored once."""

from collections import OrderedDict

import numpy as np

from neural_voql.experience.table import Table
from neural_voql.spaces import Points, Scaler
from neural_voql.state import State, Stateful


class Observations(Stateful):
    """Gives each observation a slot. A slot is reused once no stored transition can refer to it."""

    saved = ("table", "uses", "recycled")

    def __init__(self, size: int, dtype: np.dtype, lifetime: int) -> None:
        self.table = Table(value=(dtype, (size,)), key=np.int64, step=np.int64, use=np.int64)
        self.lifetime, self.uses, self.recycled = lifetime, 0, False
        self._slots: OrderedDict[int, int] = OrderedDict()  # From key to slot, the longest unused first.

    def slot(self, point: Points, step: int) -> int:
        """The slot of one observation, which the transition numbered `step` refers to."""
        key = int(point.keys[0])
        slot = self._slots.pop(key, None)
        if slot is None:
            oldest = next(iter(self._slots.values()), None)
            expired = oldest is not None and int(self.table["step"][oldest]) < step - self.lifetime
            self.recycled |= expired
            slot = self._slots.popitem(last=False)[1] if expired else len(self.table)
            self.table.put(slot, value=point.raw[0], key=key)
        self._slots[key] = slot
        self.uses += 1
        self.table.put(slot, step=step, use=self.uses)
        return slot

    def points(self, slots: np.ndarray, scaler: Scaler) -> Points:
        return Points(self.table["key"][slots], self.table["value"], slots, scaler)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        order = np.argsort(self.table["use"])
        self._slots = OrderedDict(zip(self.table["key"][order].tolist(), order.tolist(), strict=True))
