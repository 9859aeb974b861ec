"""Arrays that grow a row at a time."""

import numpy as np
import torch
from numpy.typing import DTypeLike

from neural_voql.state import State, Stateful


class Table(Stateful):
    """Named columns of equal length. `table["name"]` is a view of the rows in use, valid until the table grows."""

    def __init__(self, room: int = 0, /, **columns: DTypeLike) -> None:
        """`room` rows are set aside. They take no memory until they are written, and save a copy as the table grows."""
        self._columns = {name: np.zeros(room + 16, dtype) for name, dtype in columns.items()}
        self._length, self._room = 0, room + 16

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][: self._length]

    def put(self, row: int, **values: object) -> None:
        """Overwrite columns of a row, or add the row, with zeros elsewhere, if it is `len(self)`."""
        if row == self._length:
            self._length += 1
        if row == self._room:
            self._grow()
        for name, value in values.items():
            self._columns[name][row] = value

    def put_all(self, rows: np.ndarray, **values: object) -> None:
        """The same for several distinct rows."""
        self._length = max(self._length, int(rows.max(initial=-1)) + 1)
        while self._length > self._room:
            self._grow()
        for name, value in values.items():
            self._columns[name][rows] = value

    def _grow(self) -> None:
        self._room *= 2
        for name, column in self._columns.items():
            self._columns[name] = np.zeros((self._room, *column.shape[1:]), column.dtype)
            self._columns[name][: len(column)] = column

    def state_dict(self) -> State:
        return {name: torch.from_numpy(self[name]) for name in self._columns}

    def load_state_dict(self, state: State) -> None:
        """A column may come as a list of blocks, which are read one at a time."""
        self._length = max(len(state[name]) for name in self._columns)
        self._room = max(self._room, self._length)
        self._columns = {name: column[:0].copy() for name, column in self._columns.items()}  # Frees the old room first.
        for name, column in self._columns.items():
            self._columns[name] = np.zeros((self._room, *column.shape[1:]), column.dtype)
            pieces, row = (block.read() for block in state[name]) if isinstance(state[name], list) else [state[name]], 0
            for piece in pieces:
                self._columns[name][row : row + len(piece)] = piece.numpy()
                row += len(piece)
