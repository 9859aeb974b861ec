"""Hands each image of a flat input to a network of its own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from neural_voql.networks.mlp import mlp
from neural_voql.spaces import Grid, ObservationSpec

_WIDTH = 128
_PICTURES = 128  # More at once would not fit the CPU's cache.


class GridReader(nn.Module):
    """Each of `grids` goes to `factory`'s module as (channels, height, width), with its history as more channels.

    If the input holds anything else, that goes through an `mlp`, and one more layer joins them all.
    """

    rest: Tensor

    def __init__(
        self, factory: Callable[[tuple[int, ...]], nn.Module], obs_spec: ObservationSpec, grids: list[Grid]
    ) -> None:
        super().__init__()
        self.obs_spec, self.grids = obs_spec, grids
        self.readers = nn.ModuleList(factory((grid.shape[0] * obs_spec.history, *grid.shape[1:])) for grid in grids)
        self.register_buffer("rest", obs_spec.outside(grids), persistent=False)
        self.others = mlp((len(self.rest),), _WIDTH // 2) if len(self.rest) else None
        self.join = nn.Sequential(nn.LazyLinear(_WIDTH), nn.ReLU()) if len(grids) > 1 or self.others else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training and inputs.is_cpu and not torch.compiler.is_compiling() and len(inputs) > _PICTURES:
            return torch.cat([self._read(part) for part in inputs.split(_PICTURES)])
        return self._read(inputs)

    def _read(self, inputs: Tensor) -> Tensor:
        features = []
        for grid, reader in zip(self.grids, self.readers, strict=True):
            images = self.obs_spec.frames(inputs)[..., grid.columns].unflatten(2, grid.stored_shape)
            features.append(reader((images.movedim(4, 2) if grid.channels_last else images).flatten(1, 2).contiguous()))
        if self.others:
            features.append(self.others(inputs[:, self.rest]))
        return self.join(torch.cat(features, dim=1))
