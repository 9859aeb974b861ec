"""From the names of a network and a bonus to a function class: an oracle, and the bonus that measures it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_voql.bonuses import Bonus, NoBonus, make_bonus
from neural_voql.errors import UsageError
from neural_voql.imports import resolve
from neural_voql.memory.bonus import MemoryBonus
from neural_voql.memory.function import description_size
from neural_voql.memory.index import MemoryIndex
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.memory.reader import NEIGHBOURS, NeighbourReader
from neural_voql.networks import TRUNKS, Factory, build
from neural_voql.regression import NetworkFit, NeuralOracle, Oracle, Training

MEMORY_NETWORKS = ("mcnn", "transformer")
NETWORKS = (*TRUNKS, *MEMORY_NETWORKS)


@dataclass(frozen=True)
class Shape:
    """What goes into a function class, and what comes out."""

    size: int
    dtype: np.dtype
    outputs: int
    actions: int


def make_oracle(
    network: object, trunk: object, memories: int, shape: Shape, training: Training, rng: np.random.Generator
) -> Oracle:
    has_memory = network in MEMORY_NETWORKS
    if trunk != "mlp" and not has_memory:
        raise UsageError(
            "A trunk is the network inside mcnn or transformer. Choose one of those, or set network alone."
        )
    factory = _factory("trunk", trunk, TRUNKS) if has_memory else _factory("network", network, NETWORKS)
    module, features = build(factory, shape.size, rng)
    if network == "transformer":
        description = description_size(shape.size, shape.outputs, shape.actions)
        parts = (module, shape.size, features, description)
        module, features = build(lambda _: NeighbourReader(*parts), shape.size + NEIGHBOURS * description, rng)
    fit = NetworkFit(module, features, shape.outputs, shape.actions, training, rng)
    if not has_memory:
        return NeuralOracle(fit)
    return MemoryOracle(MemoryIndex(shape.size, shape.dtype, memories), fit, reads_neighbours=network == "transformer")


def bonus_for(oracle: Oracle, choice: object) -> Bonus:
    bonus = make_bonus(choice)
    if isinstance(oracle, MemoryOracle) and not isinstance(bonus, NoBonus):
        return MemoryBonus(oracle.index, bonus)
    return bonus


def _factory(kind: str, choice: Any, names: Iterable[str]) -> Factory:
    """`names` are all that may stand here, for an error to list."""
    return resolve(kind, choice, {name: TRUNKS.get(name) for name in names}) if isinstance(choice, str) else choice
