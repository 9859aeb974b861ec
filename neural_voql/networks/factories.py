"""Builds a network from its factory, and checks that it is one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from neural_voql.devices import HOST, working_on
from neural_voql.errors import UsageError
from neural_voql.networks.cnn import cnn
from neural_voql.networks.grids import GridReader
from neural_voql.networks.items import ItemReader, items
from neural_voql.networks.mlp import mlp, smooth_mlp
from neural_voql.networks.named import NamedReader, Shapes, named_shapes, reads_by_name
from neural_voql.spaces import Grid, ObservationSpec
from neural_voql.state import torch_seeded_by

Factory = Callable[[tuple[int, ...]], nn.Module]


def linear(shape: tuple[int, ...]) -> nn.Module:
    """The observation is its own feature vector, so the fit is linear in it."""
    return nn.Identity()


def constant(shape: tuple[int, ...]) -> nn.Module:
    """One feature, which is the same everywhere."""
    return _Constant()


class _Constant(nn.Module):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ones_like(inputs[:, :1])


TRUNKS: dict[str, Factory] = {"mlp": mlp, "cnn": cnn, "items": items, "linear": linear}


def grids_read_by(factory: object, obs_spec: ObservationSpec) -> list[Grid]:
    """`cnn` reads the images, or else any grids. A user's network gets an image as such if it stands alone."""
    if factory is cnn:
        if not obs_spec.grids:
            raise UsageError(
                "cnn needs an image or a grid: an observation with 2 or 3 dimensions. Use mlp for this one."
            )
        return obs_spec.images or list(obs_spec.grids)
    alone = [grid for grid in obs_spec.images if grid.columns == slice(0, obs_spec.frame_size)]
    return [] if factory in (mlp, smooth_mlp, linear, items, constant) else alone


def build(factory: Factory, obs_spec: ObservationSpec, rng: np.random.Generator) -> tuple[nn.Module, int]:
    """The module, which takes flat inputs and is in evaluation mode, and the number of features that it returns.

    It is built on the host, so that a seed gives the same weights for every device.
    """
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(
            f"The network must be a name or a factory, as in lambda shape: module, not a {type(factory).__name__}."
        )
    grids = grids_read_by(factory, obs_spec)
    with working_on(HOST), torch_seeded_by(rng), torch.no_grad():
        module: nn.Module
        if factory is items and obs_spec.lists:
            module = ItemReader(obs_spec)
        elif reads_by_name(factory):
            module = NamedReader(_made(factory, named_shapes(obs_spec)), obs_spec)
        else:
            module = _reader(factory, obs_spec, grids) if grids else _made(factory, (obs_spec.size,))
        return module, module.eval()(torch.zeros(2, obs_spec.size)).shape[1]


def _reader(factory: Factory, obs_spec: ObservationSpec, grids: list[Grid]) -> nn.Module:
    """A network that was written for vectors serves for an image too, which it gets flat."""
    try:
        return GridReader(lambda shape: _made(factory, shape), obs_spec, grids)
    except ValueError as error:
        try:
            return _made(factory, (obs_spec.size,))
        except ValueError, IndexError:
            raise error from None


def _made(factory: Callable[[Any], nn.Module], shape: tuple[int, ...] | Shapes) -> nn.Module:
    try:
        module = factory(shape)
    except KeyError as error:
        if not isinstance(shape, dict):
            raise
        raise UsageError(f"The network's factory asks for {error}, but its inputs are {shape}.") from error
    if not isinstance(module, nn.Module):
        raise UsageError(f"The network's factory must return a torch module, not a {type(module).__name__}.")
    batch: torch.Tensor | dict[str, torch.Tensor]
    if isinstance(shape, dict):
        batch, described = {name: torch.zeros(2, *sides) for name, sides in shape.items()}, f"the shapes {shape}"
    else:
        batch, described = torch.zeros(2, *shape), f"the shape ({', '.join(map(str, ('n', *shape)))})"
    try:
        features = module.eval()(batch)
    except (RuntimeError, KeyError) as error:
        reason = f"it asks for {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"The network cannot take a float32 batch of {described}: {reason}") from error
    if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
        found = tuple(features.shape) if isinstance(features, torch.Tensor) else type(features).__name__
        raise UsageError(f"The network must map a batch of 2 to features of the shape (2, k), but it gave {found}.")
    return module
