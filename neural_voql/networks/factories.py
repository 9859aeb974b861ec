"""Builds a network from its factory, and checks that it is one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from neural_voql.devices import HOST, working_on
from neural_voql.errors import UsageError
from neural_voql.networks.cnn import cnn
from neural_voql.networks.grids import GridReader
from neural_voql.networks.mlp import mlp, smooth_mlp
from neural_voql.spaces import Form, Grid
from neural_voql.state import torch_seeded_by

Factory = Callable[[tuple[int, ...]], nn.Module]


def linear(shape: tuple[int, ...]) -> nn.Module:
    """The observation is its own feature vector, so the fit is linear in it."""
    return nn.Identity()


TRUNKS: dict[str, Factory] = {"mlp": mlp, "cnn": cnn, "linear": linear}


def grids_read_by(factory: object, form: Form) -> list[Grid]:
    """`cnn` reads the images, or else any grids. A user's network gets an image as such if it stands alone."""
    if factory is cnn:
        if not form.grids:
            raise UsageError(
                "cnn needs an image or a grid: an observation with 2 or 3 dimensions. Use mlp for this one."
            )
        return form.images or list(form.grids)
    alone = [grid for grid in form.images if grid.columns == slice(0, form.frame_size)]
    return [] if factory in (mlp, smooth_mlp, linear) else alone


def build(factory: Factory, form: Form, rng: np.random.Generator) -> tuple[nn.Module, int]:
    """The module, which takes flat inputs and is in evaluation mode, and the number of features that it returns.

    It is built on the host, so that a seed gives the same weights for every device.
    """
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(
            f"The network must be a name or a factory, as in lambda shape: module, not a {type(factory).__name__}."
        )
    grids = grids_read_by(factory, form)
    with working_on(HOST), torch_seeded_by(rng), torch.no_grad():
        module = _reader(factory, form, grids) if grids else _made(factory, (form.size,))
        return module, module.eval()(torch.zeros(2, form.size)).shape[1]


def _reader(factory: Factory, form: Form, grids: list[Grid]) -> nn.Module:
    """A network that was written for vectors serves for an image too, which it gets flat."""
    try:
        return GridReader(lambda shape: _made(factory, shape), form, grids)
    except ValueError as error:
        try:
            return _made(factory, (form.size,))
        except (ValueError, IndexError):
            raise error from None


def _made(factory: Factory, shape: tuple[int, ...]) -> nn.Module:
    module = factory(shape)
    if not isinstance(module, nn.Module):
        raise UsageError(f"The network's factory must return a torch module, not a {type(module).__name__}.")
    try:
        features = module.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        batch = ", ".join(map(str, ("n", *shape)))
        raise UsageError(f"The network cannot take a float32 batch of the shape ({batch}): {error}") from error
    if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
        found = tuple(features.shape) if isinstance(features, torch.Tensor) else type(features).__name__
        raise UsageError(f"The network must map a batch of 2 to features of the shape (2, k), but it gave {found}.")
    return module
