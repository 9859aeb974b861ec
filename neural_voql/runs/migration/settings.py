"""Reads the config.toml of an earlier release. It lists every setting, and so holds that release's defaults.

What needs torch is imported on use, since `--help` and `report` read configs too.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neural_voql.agents.former_defaults import FORMER_DEFAULTS
from neural_voql.errors import UsageError

if TYPE_CHECKING:
    from neural_voql.spaces import ObservationSpec

_ALWAYS_LISTED = {"agent", "seed", "network", "trunk", "bonus", "weighted", "capacity", "memories", "warmup"}


def upgraded(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The `values` of a config in `folder`, saying what they said when they were written."""
    values = dict(values)
    if not values.keys() >= _ALWAYS_LISTED or "reward_scale" in values:
        return values
    stepwise = values["agent"] in ("f-lsvi", "lsvi-ucb") or bool(values.get("horizon"))
    for name in ("dither", "discount", "trace") if stepwise else ("dither",):
        if values.get(name) in FORMER_DEFAULTS[name]:
            values[name] = "auto"
    network, trunk = values["network"], values["trunk"]
    if network not in ("mcnn", "transformer") and trunk == "mlp":
        # It was ignored, except that a horizon makes `auto` an mcnn, whose own trunk for images is another.
        if not (stepwise and network == "auto" and _layout(folder).images):
            values["trunk"] = "auto"
    elif network == "transformer" and trunk == "auto" and values["agent"] != "psrl":
        layout = _layout(folder)
        values["trunk"] = "mlp" if layout.lists and not layout.images else "auto"
    return values


def as_begun(given: Mapping[str, Any], stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """What the settings that are `given` meant to the release that began the run in `folder`, whose are `stored`."""
    agent = _stored(folder, "agent")
    if agent is None or agent.get("seed_bits", 32) != 32:  # Only a run from before format 5 has those.
        return dict(given)
    values = dict(given)
    for name in FORMER_DEFAULTS.keys() & stored.keys():
        former = FORMER_DEFAULTS[name]
        if name not in given and stored[name] in former:
            values[name] = stored[name]
        elif name in ("trunk", "dither") and given.get(name) in former and stored[name] == "auto":
            values[name] = "auto"
    return values


def _layout(folder: Path) -> ObservationSpec:
    from neural_voql.spaces import Encoder, ObservationSpec, Task

    task = _stored(folder, "task")
    return Encoder(Task.from_json(task).observation_space).obs_spec if task else ObservationSpec(0)


def _stored(folder: Path, key: str) -> Any:
    """From the last checkpoint, or None. Whoever needs its weights reports one that is missing or damaged."""
    from neural_voql.runs import checkpoint

    with suppress(UsageError):
        return checkpoint.stored_value(folder / f"{checkpoint.LAST}.safetensors", key)
    return None
