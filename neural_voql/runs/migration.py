"""Brings the state in a checkpoint of an earlier format up to the present one."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from neural_voql.spaces import Task
from neural_voql.spaces.masks import INFO
from neural_voql.spaces.parts import leaf_sizes
from neural_voql.state import State


def migrate(state: State, stored_format: int, fresh: State) -> None:
    """In place. `fresh` is the state of a new agent with the same settings."""
    for step in (_from_format_1, _from_format_2, _from_format_3, _from_format_4)[stored_format - 1 :]:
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
    for old, new in _parts(state["agent"], fresh, "trunk", "optimiser"):
        if any(name.endswith(".places.0.weight") for name in new["trunk"].keys() - old["trunk"].keys()):
            _renew_cnn(old, new)
        moved = {name: old.pop(name) for name in ("momentum", "energy", "steps")}
        old["optimiser"] = new["optimiser"] | moved | {"count": int(moved["steps"])}


def _from_format_3(state: State, fresh: State) -> None:
    """Format 3 took every action to last the usual hold, and its optimiser had axes for each layer's outputs too."""
    hold = state["agent"].get("learner", {}).get("calibration", {}).get("hold", 1)
    for old, _ in _parts(state["agent"], fresh, "rows", "tally"):
        old["rows"]["steps"] = torch.full_like(old["rows"]["gap"], hold)
    for old, new in _parts(state["agent"], fresh, "axes", "energy"):
        if len(old["axes"]) > len(new["axes"]):
            # The averages of recent gradients were kept in both sets of axes. They start anew, with their count.
            old |= {name: new[name] for name in ("momentum", "energy", "steps")} | {"axes": old["axes"][1::2]}


def _from_format_4(state: State, fresh: State) -> None:
    """Format 4 had seeds of 32 bits, which a run keeps, no note of where masks come from, and actions as JSON."""
    agent = state["agent"]
    masked = any(len(sights["masks"]["table"]["key"]) for sights, _ in _parts(agent, agent, "links", "masks"))
    agent |= {"seed_bits": 32 if agent["steps"] else fresh["seed_bits"], "mask_source": INFO if masked else ""}
    sizes = leaf_sizes(Task.from_json(state["task"]).action_space)
    for play in state["loop"]["plays"]:
        rows = [
            [number for part, size in zip(action, sizes, strict=True) for number in part or [math.nan] * size]
            for action in play["actions"]
        ]
        play["actions"] = torch.tensor(rows, dtype=torch.float64)


def _parts(old: Any, fresh: Any, *keys: str) -> Iterator[tuple[State, State]]:
    """Each part of the fresh state that has these keys, after the part in the same place of the old one."""
    if isinstance(fresh, list):
        for pair in zip(old, fresh, strict=False):
            yield from _parts(*pair, *keys)
    elif isinstance(fresh, dict) and fresh.keys() >= set(keys):
        yield old, fresh
    elif isinstance(fresh, dict):
        for name in fresh.keys() & old.keys():
            yield from _parts(old[name], fresh[name], *keys)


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
