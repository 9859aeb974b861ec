"""Arrays that grow a row at a time."""

import numpy as np
import torch
from numpy.typing import DTypeLike

from neural_voql.state import State


class Table:
    """Named columns of equal length. `table["name"]` is a view of the rows in use, valid until the table grows."""

    def __init__(self, **columns: DTypeLike) -> None:
        self._columns = {name: np.zeros(16, dtype) for name, dtype in columns.items()}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][: self._length]

    def put(self, row: int, **values: object) -> None:
        """Overwrite columns of a row, or add the row, with zeros elsewhere, if it is `len(self)`."""
        self._length = max(self._length, row + 1)
        if row == len(next(iter(self._columns.values()))):
            for name, column in self._columns.items():
                self._columns[name] = np.zeros((2 * row + 16, *column.shape[1:]), column.dtype)
                self._columns[name][:row] = column
        for name, value in values.items():
            self._columns[name][row] = value

    def state_dict(self) -> State:
        return {name: torch.from_numpy(self[name]) for name in self._columns}

    def load_state_dict(self, state: State) -> None:
        self._columns = {name: state[name].numpy().copy() for name in self._columns}
        self._length = len(next(iter(self._columns.values())))
