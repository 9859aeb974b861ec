"""How a part exposes its state: as nested dictionaries of arrays and plain values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch

from neural_voql.devices import current_device, to_device

State = dict[str, Any]


@dataclass(frozen=True)
class Block:
    """A large tensor in a state. Its name changes with its contents, so it is stored only once, and read on demand."""

    name: str
    read: Callable[[], torch.Tensor] = field(compare=False)

    @staticmethod
    def of(name: str, tensor: torch.Tensor) -> Block:
        return Block(name, lambda: tensor)


class Stateful:
    """Gives `state_dict` and `load_state_dict` to a class that lists its changing attributes in `saved`.

    An attribute may be a tensor, an array, a random generator, a JSON value, or a part with those two methods.
    As in torch, the state shares memory with its owner, and loading copies it: to the default device, for a tensor.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> State:
        return {name: _expose(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: State) -> None:
        for name in self.saved:
            setattr(self, name, _restore(getattr(self, name), state[name]))


def _expose(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    return value.state_dict() if hasattr(value, "state_dict") else value


def _restore(current: Any, stored: Any) -> Any:
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = stored
        return current
    if hasattr(current, "load_state_dict"):
        current.load_state_dict(stored if isinstance(current, Stateful) else _on_device(stored))
        return current
    if isinstance(current, np.ndarray):
        return stored.numpy().copy()
    return to_device(stored).clone() if isinstance(stored, torch.Tensor) else stored


def _on_device(stored: Any) -> Any:
    """For a user's part, which need not know of devices."""
    if type(stored) is dict:
        return {key: _on_device(value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [_on_device(value) for value in stored]
    return to_device(stored) if isinstance(stored, torch.Tensor) else stored


def normal(rng: np.random.Generator, *shape: int) -> torch.Tensor:
    """Standard normal draws from a part's own generator."""
    return to_device(rng.standard_normal(shape, dtype=np.float32))


@contextmanager
def torch_seeded_by(rng: np.random.Generator) -> Iterator[None]:
    """Lend torch's global generator to code that takes no other (initialisers, dropout), then put it back."""
    device = current_device()
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    outside = generator.get_state()
    generator.manual_seed(int(rng.integers(2**63)))
    try:
        yield
    finally:
        generator.set_state(outside)
