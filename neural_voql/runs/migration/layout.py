"""A step from each format's state to the next one's, in place. `fresh` is the state of a new agent like it."""

import math

import torch

from neural_voql.runs.migration.trees import parts
from neural_voql.spaces import Task
from neural_voql.spaces.masks import INFO
from neural_voql.spaces.parts import leaf_sizes
from neural_voql.state import State

_RENAMED = {
    "experience": "replay",
    "sights": "observations",
    "tally": "counts",
    "ledger": "counts",
    "endings": "terminations",
}


def _from_format_1(state: State, fresh: State) -> None:
    """Format 1 had VOQL alone, with one `Discrete` action, no masks and no history."""
    agent, experience = state["agent"], state["agent"]["learner"]["experience"]
    blank, frames = fresh["learner"]["replay"], experience.pop("observations")
    keys = frames["table"]["key"]
    values = torch.stack([keys, torch.full_like(keys, -1), torch.arange(len(keys))], dim=1)
    links = frames | {"table": frames["table"] | {"value": values}}
    experience |= {"sights": blank["observations"] | {"frames": frames, "links": links}, "capacity": blank["capacity"]}
    experience["delay"], experience["rows"]["gap"] = 0, experience["rows"].pop("follows").int()
    for table in (experience["rows"], experience["tally"]["pairs"]):
        table["action"] = table["action"][:, None]
    agent["learner"]["avoids_loops"] = False
    episode, actions = agent.pop("episode"), state["loop"]["actions"]
    no_frames = frames["table"]["value"][:0]
    episode |= {"action": [episode["action"]], "earlier": no_frames, "frames": no_frames}
    episode["stored"] = experience["added"] - 1 if episode["length"] > episode["held"] else -1
    agent |= {"lanes": [[0, episode]], "total_time": None}
    play = {"lane": 0, "number": agent["episodes"], "began": None, "actions": [[[action]] for action in actions]}
    state["loop"] = {"plays": [state["loop"] | play] if actions else []}


def _from_format_2(state: State, fresh: State) -> None:
    """Format 2 did not note when VOQL last fitted."""
    for learner in parts(state["agent"], "bonus_at"):
        learner["fitted_at"] = learner["experience"]["added"] if learner["calibration"]["measured_at"] else 0


def _from_format_3(state: State, fresh: State) -> None:
    """Format 3 took every action to last the usual hold."""
    hold = state["agent"].get("learner", {}).get("calibration", {}).get("hold", 1)
    for experience in parts(state["agent"], "rows", "tally"):
        experience["rows"]["steps"] = torch.full_like(experience["rows"]["gap"], hold)


def _from_format_4(state: State, fresh: State) -> None:
    """Format 4 had other names, seeds of 32 bits, which a run keeps, no note of where masks come from, and actions as
    JSON. Its network `auto` lay inside a memory, whose labels only VOQL without a horizon ever used.
    """
    agent = state["agent"]
    for old, new in _RENAMED.items():
        for part in parts(agent, old):
            part[new] = part.pop(old)
    for oracle in parts(agent, "memory", "tabulates"):
        oracle["network"] = oracle["memory"].pop("network")
    for replay in parts(agent, "rows", "counts"):
        replay["given"] = {"spans": []}
    agent |= {"given_steps": 0, "unfitted": False, "hindsight": fresh.get("hindsight")}
    masked = any(len(store["masks"]["table"]["key"]) for store in parts(agent, "links", "masks"))
    agent |= {"seed_bits": 32 if agent["steps"] else fresh["seed_bits"], "mask_source": INFO if masked else ""}
    sizes = leaf_sizes(Task.from_json(state["task"]).action_space)
    for play in state["loop"]["plays"]:
        rows = [
            [number for part, size in zip(action, sizes, strict=True) for number in part or [math.nan] * size]
            for action in play["actions"]
        ]
        play["actions"] = torch.tensor(rows, dtype=torch.float64)


STEPS = _from_format_1, _from_format_2, _from_format_3, _from_format_4
