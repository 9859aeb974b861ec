"""The network for images and grids."""

import math

import torch
from torch import Tensor, nn

from neural_voql.networks.mlp import Sine

_CHANNELS, _WIDTH = 16, 128
_LARGEST_MAP = 12  # Pixels on a side, at which strided layers have shrunk an image enough.
_FREQUENCY = 2.0
_PATTERNS, _PATTERN_SIDE = 32, 5


class Patterns(nn.Module):
    """How well each of some small patterns matches anywhere. So what is learned in one place holds in all."""

    def __init__(self, channels: int, padding: int) -> None:
        super().__init__()
        self.match = nn.Conv2d(channels, _PATTERNS, _PATTERN_SIDE, padding=padding)
        self.read = nn.Linear(_PATTERNS, _WIDTH, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        matches = self.match(images)
        return self.read(nn.functional.max_pool2d(matches, matches.shape[2:]).flatten(1).relu())


class Picture(nn.Module):
    """Features of what is where, plus those of any `patterns`."""

    def __init__(self, places: list[nn.Module], patterns: Patterns | None) -> None:
        super().__init__()
        self.places = nn.Sequential(*places, nn.Flatten(), nn.ReLU(inplace=True), nn.LazyLinear(_WIDTH))
        self.norm, self.patterns = nn.LayerNorm(_WIDTH), patterns

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)  # The quickest layout for convolutions.
        features = self.places(images)
        return self.norm(features + self.patterns(images) if self.patterns else features).relu_()


def cnn(shape: tuple[int, ...]) -> nn.Module:
    """Takes (channels, height, width). A large picture is shrunk by strides, as in DQN (Mnih et al., 2015).

    A small one may be a grid of category codes, which are apart but in no order. So each cell first goes through sines.
    """
    channels, *sides = shape
    if max(sides) <= _LARGEST_MAP:
        waves = nn.Conv2d(channels, _CHANNELS, 1)
        nn.init.normal_(waves.weight, std=_FREQUENCY / math.sqrt(channels))
        padding = int(min(sides) < _PATTERN_SIDE)
        places = [waves, Sine(), nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=padding)]
        return Picture(places, Patterns(channels, padding + 1))
    layers: list[nn.Module] = []
    while max(sides) > _LARGEST_MAP:
        strides = [4 if side > 4 * _LARGEST_MAP else 2 if side > _LARGEST_MAP else 1 for side in sides]
        # Each kernel is two pixels wider than its stride, and the padding lets it reach the last of any side.
        height, width = (stride + 2 for stride in strides)
        margins = (height - 1) // 2, (width - 1) // 2
        layers += [nn.Conv2d(channels, _CHANNELS, (height, width), (strides[0], strides[1]), margins), nn.ReLU(True)]
        channels, sides = _CHANNELS, [math.ceil(side / stride) for side, stride in zip(sides, strides, strict=True)]
    return Picture(layers[:-1], None)
