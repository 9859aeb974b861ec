"""The network for lists of like items, such as jobs, offers or vehicles."""

import torch
from torch import Tensor, nn

from neural_voql.errors import UsageError
from neural_voql.networks.mlp import mlp
from neural_voql.spaces import ObservationSpec

_WIDTH, _ITEM_FEATURES = 32, 8


def items(shape: tuple[int, ...]) -> nn.Module:
    """The name of `ItemReader`, which `build` makes from the observation's layout. Where that is lost, it refuses."""
    raise UsageError("items needs VOQL, and a list: an observation with 2 dimensions and a row for each item. Use mlp.")


class _Rows(nn.Module):
    """Reads each row of one list with the same weights: first alone, and then in the light of the whole input."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.code = nn.Sequential(nn.Linear(size, _WIDTH), nn.ReLU())
        self.own, self.context = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.read = nn.Linear(_WIDTH, _ITEM_FEATURES)

    def forward(self, codes: Tensor, summary: Tensor) -> Tensor:
        """From (n, rows, width) and (n, width) to (n, rows × features)."""
        return self.read((self.own(codes) + self.context(summary)[:, None]).relu()).flatten(1)


class ItemReader(nn.Module):
    """Its features are those of an `mlp`, a summary that ignores the order of rows, and a few for each row.

    What is learned of one row holds for all, so where rows are alike that path fits first and does the work. Where
    they are not, the `mlp` does. The regression weighs the two, and no rule has to.
    """

    rest: Tensor

    def __init__(self, obs_spec: ObservationSpec) -> None:
        super().__init__()
        self.obs_spec, self.plain = obs_spec, mlp((obs_spec.size,))
        self.register_buffer("rest", obs_spec.outside(obs_spec.lists), persistent=False)
        self.lists = nn.ModuleList(_Rows(grid.stored_shape[2] * obs_spec.history) for grid in obs_spec.lists)
        size = len(self.rest) + _WIDTH * len(self.lists)
        self.summary = nn.Sequential(nn.Linear(size, _WIDTH), nn.LayerNorm(_WIDTH), nn.ReLU())

    def forward(self, inputs: Tensor) -> Tensor:
        frames, codes = self.obs_spec.frames(inputs), []
        for grid, reader in zip(self.obs_spec.lists, self.lists, strict=True):
            assert isinstance(reader, _Rows)
            codes.append(
                reader.code(frames[..., grid.columns].unflatten(2, grid.stored_shape[1:]).transpose(1, 2).flatten(2))
            )
        summary = self.summary(torch.cat([inputs[:, self.rest], *(code.mean(1) for code in codes)], dim=1))
        rows = (reader(code, summary) for reader, code in zip(self.lists, codes, strict=True))
        return torch.cat([self.plain(inputs), summary, *rows], dim=1)
