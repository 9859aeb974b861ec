"""The default network."""

import math

from torch import Tensor, nn


class Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sin()


def mlp(shape: tuple[int, ...], width: int = 128, frequency: float = 1.0) -> nn.Module:
    """Two hidden layers. The first is sines, which fit fine detail far sooner than ReLUs."""
    (size,) = shape
    waves = nn.Linear(size, width)
    nn.init.normal_(waves.weight, std=frequency / math.sqrt(size))
    nn.init.uniform_(waves.bias, -math.pi, math.pi)
    return nn.Sequential(waves, Sine(), nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(inplace=True))


def smooth_mlp(shape: tuple[int, ...], width: int = 64) -> nn.Module:
    """What `mlp` means for a model of dynamics. Fitted to a few episodes, it errs less on new ones than sines do."""
    return nn.Sequential(nn.Linear(shape[0], width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
