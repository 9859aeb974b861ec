"""The choices of a table, found by an exact match of the observation and its mask."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.agents.voql.module.estimates import Standardiser
from neural_voql.devices import to_numpy
from neural_voql.replay import ReplayBuffer


class TableLookup(nn.Module):
    """A random projection stands in for the hash. The entry that is nearest along it is then compared in full."""

    inputs: Tensor
    forbidden: Tensor
    columns: Tensor
    direction: Tensor
    keys: Tensor

    def __init__(self, replay: ReplayBuffer, tabled: np.ndarray) -> None:
        """`tabled` has a column, or −1, for each slot of `replay`."""
        super().__init__()
        store, slots = replay.observations, np.flatnonzero(tabled >= 0)
        inputs, forbidden = to_numpy(store.inputs(slots)), store.forbidden(slots)
        if np.array_equal(narrow := inputs.clip(0, 255).astype(np.uint8), inputs):
            inputs = narrow
        self.standardise = Standardiser(replay.scaler.mean, replay.scaler.gain)
        tables = {
            "inputs": inputs,
            "forbidden": np.zeros((len(slots), store.columns), bool) if forbidden is None else forbidden,
            "columns": tabled[slots],
            "direction": np.random.default_rng(0).standard_normal((inputs.shape[1] + store.columns, 1)),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))
        chunks = replay.in_chunks(np.arange(len(slots)))
        keys = [self._keys(self.inputs[rows], self.forbidden[rows]) for rows in chunks]
        self.register_buffer("keys", torch.cat(keys)[:, 0])

    def forward(self, raw: Tensor, forbidden: Tensor | None, otherwise: Tensor) -> Tensor:
        """The table's column (n,) for the inputs `raw` (n, size) with `forbidden` (n, columns), or `otherwise`."""
        if forbidden is None:
            forbidden = raw.new_zeros(raw.shape[0], self.forbidden.shape[1], dtype=torch.bool)
        nearest = (self._keys(raw, forbidden) - self.keys).float().abs().argmin(1)
        differs = torch.cat([self.inputs[nearest].double() != raw, self.forbidden[nearest] != forbidden], dim=1)
        return torch.where(differs.any(1), otherwise, self.columns[nearest])

    def _keys(self, raw: Tensor, forbidden: Tensor) -> Tensor:
        return torch.cat([self.standardise(raw), forbidden.double()], dim=1) @ self.direction
