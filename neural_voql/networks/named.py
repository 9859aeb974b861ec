"""Hands a user's network each part of an observation by its name."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from neural_voql.errors import UsageError
from neural_voql.spaces import ObservationSpec

Shapes = dict[str, tuple[int, ...]]
ACTION, MEMORY = "action", "memory"


def by_name(factory: Callable[[Shapes], nn.Module]) -> Callable[[Any], nn.Module]:
    """Decorate a function that makes a network, so that the network gets a dict of tensors and not a flat input.

    `factory` takes the shape of each entry, without the batch axis. Its module maps a dict of standardised float32
    batches of those shapes to features of the shape (n, k). The entries are:

    - each part of a `Dict` or `Tuple` under its key, with "/" between nested keys, or else "observation". A part has
      its own shape, and a discrete one is one-hot. With a history it has a leading axis of frames, the oldest first;
    - for a critic of continuous actions, "action", of the shape (dimensions,) and between −1 and 1;
    - as the `trunk` of a recurrent network, "memory" for the critic and the actor, but not for the cell's own copy.
    """
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(f"by_name takes a function from shapes to a module, not a {type(factory).__name__}.")

    @functools.wraps(factory, updated=())
    def named(shapes: Shapes) -> nn.Module:
        return factory(shapes)

    vars(named)["reads_by_name"] = True
    return named


def reads_by_name(factory: object) -> bool:
    return getattr(factory, "reads_by_name", False)


def named_shapes(obs_spec: ObservationSpec) -> Shapes:
    """What a `by_name` factory is given."""
    frames = (obs_spec.history,) if obs_spec.history > 1 else ()
    entries = [(part.name, (*frames, *part.shape)) for part in obs_spec.parts]
    entries += [(name, (size,)) for name, size in _extras(obs_spec).items()]
    ((name, count),) = Counter(name for name, _ in entries).most_common(1)
    if count > 1:
        raise UsageError(
            f"A by_name network would get two inputs called {name!r}. Rename that part of the observation."
        )
    return dict(entries)


def _extras(obs_spec: ObservationSpec) -> dict[str, int]:
    sizes = {MEMORY: obs_spec.summary, ACTION: obs_spec.extra - obs_spec.summary}
    return {name: size for name, size in sizes.items() if size}


class NamedReader(nn.Module):
    """Cuts a flat input into the entries of `named_shapes`, for `module`."""

    def __init__(self, module: nn.Module, obs_spec: ObservationSpec) -> None:
        super().__init__()
        self.module, self.obs_spec = module, obs_spec

    def forward(self, inputs: Tensor) -> Tensor:
        obs_spec, frames = self.obs_spec, self.obs_spec.frames(inputs)
        frames = frames.flip(1) if obs_spec.history > 1 else frames[:, 0]
        named = {
            part.name: frames[..., part.columns].reshape(*frames.shape[:-1], *part.shape) for part in obs_spec.parts
        }
        if extras := _extras(obs_spec):
            named |= zip(extras, inputs[:, -obs_spec.extra :].split(list(extras.values()), dim=1), strict=True)
        return self.module({name: values.contiguous() for name, values in named.items()})
