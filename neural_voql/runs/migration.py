"""Brings the state in a checkpoint of an earlier format up to the present one."""

import torch

from neural_voql.state import State


def from_format_1(state: State, fresh: State) -> None:
    """Format 1 had VOQL alone, with one `Discrete` action, no masks and no history. `fresh` is a new agent's state."""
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
