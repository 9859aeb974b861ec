"""Builds a network from its factory, and checks that it is one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from neural_voql.errors import UsageError
from neural_voql.networks.mlp import mlp
from neural_voql.state import torch_seeded_by

Factory = Callable[[tuple[int, ...]], nn.Module]


def linear(shape: tuple[int, ...]) -> nn.Module:
    """The observation is its own feature vector, so the fit is linear in it."""
    return nn.Identity()


TRUNKS: dict[str, Factory] = {"mlp": mlp, "linear": linear}


def build(factory: Factory, size: int, rng: np.random.Generator) -> tuple[nn.Module, int]:
    """The module, in evaluation mode, and the number of features that it returns."""
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(
            f"The network must be a name or a factory, as in lambda shape: module, not a {type(factory).__name__}."
        )
    with torch_seeded_by(rng), torch.no_grad():
        module = factory((size,))
        if not isinstance(module, nn.Module):
            raise UsageError(f"The network's factory must return a torch module, not a {type(module).__name__}.")
        try:
            features = module.eval()(torch.zeros(2, size))
        except RuntimeError as error:
            raise UsageError(f"The network cannot take a float32 batch of the shape (n, {size}): {error}") from error
    if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
        found = tuple(features.shape) if isinstance(features, torch.Tensor) else type(features).__name__
        raise UsageError(f"The network must map a batch of 2 to features of the shape (2, k), but it gave {found}.")
    return module, features.shape[1]
