"""The network for images and grids."""

import math

from torch import nn

from neural_voql.networks.mlp import Sine

_CHANNELS, _WIDTH = 16, 128
_LARGEST_MAP = 12  # Pixels on a side, at which strided layers have shrunk an image enough.
_FREQUENCY = 2.0


def cnn(shape: tuple[int, ...]) -> nn.Module:
    """Takes (channels, height, width). A large picture is shrunk by strides, as in DQN (Mnih et al., 2015).

    A small one may be a grid of category codes, which are apart but in no order. So each cell first goes through sines.
    """
    channels, *sides = shape
    layers: list[nn.Module] = []
    if max(sides) <= _LARGEST_MAP:
        waves = nn.Conv2d(channels, _CHANNELS, 1)
        nn.init.normal_(waves.weight, std=_FREQUENCY / math.sqrt(channels))
        layers += [waves, Sine(), nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=int(min(sides) < 5)), nn.ReLU()]
    while max(sides) > _LARGEST_MAP:
        strides = [4 if side > 4 * _LARGEST_MAP else 2 if side > _LARGEST_MAP else 1 for side in sides]
        # Each kernel is two pixels wider than its stride, and the padding lets it reach the last of any side.
        height, width = (stride + 2 for stride in strides)
        padding = (height - 1) // 2, (width - 1) // 2
        layers += [nn.Conv2d(channels, _CHANNELS, (height, width), (strides[0], strides[1]), padding), nn.ReLU()]
        channels, sides = _CHANNELS, [math.ceil(side / stride) for side, stride in zip(sides, strides, strict=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(_WIDTH), nn.LayerNorm(_WIDTH), nn.ReLU(inplace=True))
