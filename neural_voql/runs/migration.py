"""Brings the state in a checkpoint of an earlier format up to the present one."""

from typing import Any

import torch

from neural_voql.state import State


def migrate(state: State, stored_format: int, fresh: State) -> None:
    """In place. `fresh` is the state of a new agent with the same settings."""
    for step in (_from_format_1, _from_format_2)[stored_format - 1 :]:
        step(state, fresh)


def _from_format_1(state: State, fresh: State) -> None:
    """Format 1 had VOQL alone, with one `Discrete` action, no masks and no history."""
    agent, experience = state["agent"], state["agent"]["learner"]["experience"]
    blank, frames = fresh["learner"]["experience"], experience.pop("observations")
    keys = frames["table"]["key"]
    values = torch.stack([keys, torch.full_like(keys, -1), torch.arange(len(keys))], dim=1)
    links = frames | {"table": frames["table"] | {"value": values}}
    experience |= {"sights": blank["sights"] | {"frames": frames, "links": links}, "capacity": blank["capacity"]}
    experience["delay"], experience["rows"]["gap"] = 0, experience["rows"].pop("follows").int()
    for table in (experience["rows"], experience["tally"]["pairs"]):
        table["action"] = table["action"][:, None]
    agent["learner"]["avoids_loops"] = False
    episode, actions = agent.pop("episode"), state["loop"]["actions"]
    no_frames = frames["table"]["value"][:0]
    episode |= {"action": [episode["action"]], "earlier": no_frames, "frames": no_frames, "novel": [], "taken": {}}
    episode["stored"] = experience["added"] - 1 if episode["length"] > episode["held"] else -1
    agent |= {"lanes": [[0, episode]], "total_time": None}
    play = {"lane": 0, "number": agent["episodes"], "began": None, "actions": [[[action]] for action in actions]}
    state["loop"] = {"plays": [state["loop"] | play] if actions else []}


def _from_format_2(state: State, fresh: State) -> None:
    """Format 2 kept the optimiser's state in the network, and the bonus's in the learner."""
    learner = state["agent"].get("learner", {})
    if "bonus_at" in learner:
        kept = {"bonus": "bonus", "rows": "bonus_at", "pairs": "bonus_pairs"}
        learner["optimism"] = {name: learner.pop(old) for name, old in kept.items()}
        learner["fitted_at"] = learner["experience"]["added"] if learner["calibration"]["measured_at"] else 0
    _renew_networks(state["agent"], fresh)


def _renew_networks(old: Any, fresh: Any) -> None:
    if isinstance(fresh, list):
        for pair in zip(old, fresh, strict=False):
            _renew_networks(*pair)
    elif isinstance(fresh, dict) and {"trunk", "optimiser"} <= fresh.keys():
        if any(name.endswith(".places.0.weight") for name in fresh["trunk"].keys() - old["trunk"].keys()):
            _renew_cnn(old, fresh)
        moved = {name: old.pop(name) for name in ("momentum", "energy", "steps")}
        old["optimiser"] = fresh["optimiser"] | moved | {"count": int(moved["steps"])}
    elif isinstance(fresh, dict):
        for name in fresh.keys() & old.keys():
            _renew_networks(old[name], fresh[name])


def _renew_cnn(old: State, fresh: State) -> None:
    """`cnn` had other names for the same weights, and no patterns. They join with no say, so no value changes."""
    trunk = {name: tensor.cpu() * (".patterns.read." not in name) for name, tensor in fresh["trunk"].items()}
    trunk |= zip([name for name in trunk if ".patterns." not in name], old["trunk"].values(), strict=True)
    added = torch.cat([torch.full((tensor.numel(),), ".patterns." in name) for name, tensor in trunk.items()])
    values = torch.cat([tensor.flatten() for tensor in trunk.values()])
    head = len(fresh["vector"]) - len(values)
    for name, share in (("vector", 1), ("average", 1), ("momentum", 0), ("energy", 0)):
        old[name] = torch.cat([old[name][:head], (values * share).masked_scatter(~added, old[name][head:])])
    old["trunk"] = trunk
