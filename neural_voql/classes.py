"""From the names of a network and a bonus to a function class: an oracle, and the bonus that measures it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from neural_voql.bonuses import Bonus, NoBonus
from neural_voql.errors import UsageError
from neural_voql.imports import resolve
from neural_voql.memory.bonus import MemoryBonus
from neural_voql.memory.function import description_size
from neural_voql.memory.index import MemoryIndex
from neural_voql.memory.oracle import MemoryOracle
from neural_voql.memory.reader import NEIGHBOURS, NeighbourReader
from neural_voql.networks import TRUNKS, Factory, build, cnn, items, mlp, reads_by_name
from neural_voql.networks.cells import GRU, CellFactory, makes_cells
from neural_voql.regression import Embedding, NetworkFit, NeuralOracle, Oracle, Training
from neural_voql.spaces import ActionSpec, ObservationSpec

MEMORY_NETWORKS = ("mcnn", "transformer")
NETWORKS = (*TRUNKS, *MEMORY_NETWORKS, "gru", "table")


@dataclass(frozen=True)
class Shape:
    """What goes into a function class, and what comes out: each output, for each column of `action_spec`."""

    obs_spec: ObservationSpec
    outputs: int
    action_spec: ActionSpec = ActionSpec((1,))  # noqa: RUF009 (frozen)


def default_trunk(obs_spec: ObservationSpec) -> Factory:
    return cnn if obs_spec.images else items if obs_spec.lists else mlp


def cell_factory(network: Any) -> CellFactory | None:
    """That of a recurrent `network`, or None for any other."""
    found = GRU if network == "gru" else _factory("network", network, NETWORKS, mlp)
    return cast(CellFactory, found) if makes_cells(found) else None


def has_trunk(network: object) -> bool:
    return network in MEMORY_NETWORKS or cell_factory(network) is not None


def trunk_factory(network: object, trunk: object, automatic: Factory) -> Factory:
    """The factory of the module that is trained: `network`'s own, or that of the `trunk` inside it."""
    if has_trunk(network):
        if makes_cells(factory := _factory("trunk", trunk, TRUNKS, automatic)):
            raise UsageError("A trunk reads one observation. Give a recurrent module as the network.")
        return factory
    if network == "table":
        raise UsageError("The network table is for VOQL without a horizon. Use auto, which has a table where one fits.")
    if trunk != "auto":
        raise UsageError(
            "A trunk is the network inside mcnn, transformer or gru. Choose one of those, or set network alone."
        )
    return _factory("network", network, NETWORKS, automatic)


def takes_differences(network: object, trunk: object) -> bool:
    """Whether a history is encoded as differences. A `by_name` network gets the frames themselves."""
    if network == "auto" and trunk != "auto":  # Only a horizon allows that, by making it an mcnn.
        network = "mcnn"
    return network == "table" or not reads_by_name(trunk_factory(network, trunk, mlp))


def make_oracle(
    network: object, factory: Factory, memories: int, shape: Shape, training: Training, rng: np.random.Generator
) -> Oracle:
    """`factory` is the `trunk_factory` of `network`."""
    module, features = build(factory, shape.obs_spec, rng)
    size, trunk = shape.obs_spec.size, (module, features)
    if network == "transformer":
        description = description_size(size, shape.outputs, shape.action_spec.columns)
        parts = (module, size, features, description)
        module, features = build(
            lambda _: NeighbourReader(*parts), ObservationSpec(size + NEIGHBOURS * description), rng
        )
    fit = NetworkFit(module, features, shape.outputs, shape.action_spec, training, rng)
    embedding = Embedding(*trunk)  # Only now is it on the device.
    if network not in MEMORY_NETWORKS:
        return NeuralOracle(fit, embedding)
    return MemoryOracle(
        MemoryIndex(size, shape.obs_spec.dtype, memories, embedding), fit, reads_neighbours=network == "transformer"
    )


def bonus_for(oracle: Oracle, bonus: Bonus) -> Bonus:
    if isinstance(oracle, MemoryOracle) and not isinstance(bonus, NoBonus):
        return MemoryBonus(oracle, bonus)
    return bonus


def _factory(kind: str, choice: Any, names: Iterable[str], automatic: Factory) -> Factory:
    """`names` are all that may stand here, for an error to list."""
    known = {"auto": automatic} | {name: TRUNKS.get(name) for name in names}
    return resolve(kind, choice, known) if isinstance(choice, str) else choice
