"""Fits stored weights into the present networks, so that no prediction changes."""

import torch
from torch import Tensor

from neural_voql.runs.migration.trees import paired_parts
from neural_voql.state import State

_AVERAGES = ("momentum", "energy", "steps")


def upgrade_networks(agent: State, fresh: State, stored_format: int) -> None:
    """In place, for each network in an `agent`'s state of that `stored_format`. `fresh` is a new agent's state."""
    for old, new in paired_parts(agent, fresh, "trunk", "optimiser"):
        added = new["trunk"].keys() - old["trunk"].keys()
        if stored_format <= 2:  # The optimiser's state lay in the network.
            if any(name.endswith(".places.0.weight") for name in added):
                _renew_cnn(old, new)
            moved = {name: old.pop(name) for name in _AVERAGES}
            old["optimiser"] = new["optimiser"] | moved | {"count": int(moved["steps"])}
        old["mean_statistics"] = {name: old["trunk"][name] for name in new["mean_statistics"]}
        optimiser = old["optimiser"]
        if added and {f"plain.{name}" for name in old["trunk"]} <= added:
            _add_items(old, new)
        elif stored_format == 3 and len(optimiser["axes"]) > len(new["optimiser"]["axes"]):
            # It had axes for each layer's outputs too, and kept its averages in both. They start anew.
            optimiser |= {name: new["optimiser"][name] for name in _AVERAGES} | {"axes": optimiser["axes"][1::2]}


def add_embeddings(agent: State, fresh: State) -> None:
    """Bonuses lay on the inputs. They start anew on the features, and are rebuilt once the agent is loaded."""
    for old, new in paired_parts(agent, fresh, "network", "embedding"):
        old["embedding"] = new["embedding"]
        if "index" in new:
            old["index"] = new["index"] | old["index"]
    for old, new in paired_parts(agent, fresh, "counts", "fits", "bonus"):
        if "oracle" in new["fits"]:
            old["bonus"] = new["bonus"]


def _renew_cnn(old: State, fresh: State) -> None:
    """`cnn` had other names for the same weights, and no patterns. They join with no say."""
    trunk = {name: tensor.cpu() * (".patterns.read." not in name) for name, tensor in fresh["trunk"].items()}
    trunk |= zip([name for name in trunk if ".patterns." not in name], old["trunk"].values(), strict=True)
    added = torch.cat([torch.full((tensor.numel(),), ".patterns." in name) for name, tensor in trunk.items()])
    values = _flat(trunk)
    head = len(fresh["vector"]) - len(values)
    for name, share in (("vector", 1), ("average", 1), ("momentum", 0), ("energy", 0)):
        old[name] = torch.cat([old[name][:head], (values * share).masked_scatter(~added, old[name][head:])])
    old["trunk"] = trunk


def _add_items(old: State, fresh: State) -> None:
    """`auto` read a list with an `mlp`, now the `plain` part of `items`. Its other features join with no say."""
    trunk = {name: old["trunk"].get(name.removeprefix("plain."), new.cpu()) for name, new in fresh["trunk"].items()}
    plain = torch.cat([torch.full((tensor.numel(),), name.startswith("plain.")) for name, tensor in trunk.items()])
    head, features = len(old["vector"]) - int(plain.sum()), len(list(old["trunk"].values())[-1])
    rows = head // (features + 1)
    more = (len(fresh["vector"]) - len(plain) - head) // rows
    for name in ("vector", "average"):
        weights, biases, inner = old[name].split([head - rows, rows, len(old[name]) - head])
        weights = torch.nn.functional.pad(weights.view(rows, features), (0, more))
        old[name] = torch.cat([weights.flatten(), biases, _flat(trunk).masked_scatter(plain, inner)])
    old |= {"trunk": trunk, "optimiser": fresh["optimiser"]}


def _flat(trunk: State) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in trunk.values()])
