"""Recurrent cells: ours, and the protocol for a user's."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from neural_voql.errors import UsageError

CellFactory = Callable[[int], nn.Module]
_LONGEST_MEMORY = 100


def recurrent[F: CellFactory](factory: F) -> F:
    """Decorate a class or a function that makes a recurrent cell, so that it can be a `network`.

    `factory` takes the size of an input. Its module has an attribute `state_size`, and maps `inputs` (n, size) and a
    `state` (n, state_size) to the next state, as `torch.nn.GRUCell` does. An episode's state starts as zeros.
    """
    if isinstance(factory, nn.Module) or not callable(factory):
        raise UsageError(f"recurrent takes a class, or a function from a size to a module, not {factory!r}.")
    setattr(factory, "is_recurrent", True)  # noqa: B010 (no type has it)
    return factory


def makes_cells(factory: object) -> bool:
    return getattr(factory, "is_recurrent", False)


@recurrent
class GRU(nn.GRUCell):
    """Its units start with memories of 1 to 100 steps, since a gradient cannot find what is already forgotten."""

    def __init__(self, size: int, state_size: int = 64) -> None:
        super().__init__(size, state_size)
        self.state_size = state_size
        with torch.no_grad():
            self.bias_hh[state_size : 2 * state_size] = torch.linspace(-2, math.log(_LONGEST_MEMORY), state_size)
            nn.init.orthogonal_(self.weight_hh[2 * state_size :])


def made_cell(factory: CellFactory, size: int) -> tuple[nn.Module, int]:
    """The cell for inputs of this size, in evaluation mode, and the size of its state."""
    cell = factory(size)
    if not isinstance(cell, nn.Module):
        raise UsageError(f"A recurrent network's factory must return a torch module, not a {type(cell).__name__}.")
    width = getattr(cell, "state_size", None)
    if not isinstance(width, int) or width < 1:
        raise UsageError(f"A recurrent network needs an attribute state_size, of 1 or more, but it has {width!r}.")
    try:
        state = cell.eval()(torch.zeros(2, size), torch.zeros(2, width))
    except (RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"The recurrent network cannot take inputs (n, {size}) and a state (n, {width}): {error}"
        ) from error
    if not isinstance(state, Tensor) or state.shape != (2, width):
        found = tuple(state.shape) if isinstance(state, Tensor) else f"a {type(state).__name__}"
        raise UsageError(f"A recurrent network must return the next state, (2, {width}) here, but it gave {found}.")
    return cell, width
