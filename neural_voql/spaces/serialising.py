"""Gymnasium's spaces, to and from JSON."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def space_to_json(space: gym.Space[Any], bounds: bool = True) -> dict[str, Any]:
    """Without `bounds`, it leaves out limits and dtypes, and so tells only how values are laid out."""
    dtype = {"dtype": str(space.dtype)} if bounds else {}
    match space:
        case spaces.Box():
            limits = {"low": _compact(space.low), "high": _compact(space.high), **dtype}
            return {"kind": "Box", "shape": list(space.shape), **(limits if bounds else {})}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), **dtype}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"kind": kind, "parts": [space_to_json(part, bounds) for part in space.spaces]}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[key, space_to_json(part, bounds)] for key, part in space.spaces.items()]}
    return {"kind": "Text"}


def _compact(bound: np.ndarray) -> Any:
    """One number, if that is all there is to say: an image has many thousands of bounds."""
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


def space_from_json(data: dict[str, Any]) -> gym.Space[Any]:
    """The inverse of `space_to_json` with bounds."""
    match data["kind"]:
        case "Box":
            low, high = (np.full(data["shape"], data[end], data["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data.get("dtype", np.int64), start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([space_from_json(part) for part in data["parts"]])
        case "OneOf":
            return spaces.OneOf([space_from_json(part) for part in data["parts"]])
        case "Text":
            return spaces.Text(2**16)
        case _:
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["parts"]])
