"""What an agent says of itself: the parts in use, and what it infers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from neural_voql.agents.settings import AgentSettings
from neural_voql.bonuses import BONUSES
from neural_voql.classes import has_trunk


@dataclass(frozen=True)
class Parts:
    """`network` and `bonus` are as in the settings, unless the agent has made the choice that they left open."""

    network: object
    default_trunk: object
    """What `auto` stands for, as a network or a trunk."""
    bonus: object
    maximiser: str
    table_pairs: int | None
    """The state-action pairs in its table now, or None if it never has one."""


def description(
    agent: str, settings: AgentSettings, parts: Parts, values: Mapping[str, float], idle: Mapping[str, str]
) -> dict[str, Any]:
    """`values` are those of the settings that can be inferred. `idle` has the cause for each that has no effect."""
    given, pairs = settings.given(), parts.table_pairs
    values = {name: value for name, value in values.items() if name not in idle}
    network, trunk = (
        _name(parts.default_trunk if part == "auto" else part) for part in (parts.network, settings.trunk)
    )
    usual_bonus = next(name for name in reversed(BONUSES) if BONUSES[name] is BONUSES["auto"])
    return {
        "agent": agent,
        "network": network,
        "trunk": trunk if has_trunk(parts.network) else None,
        "bonus": usual_bonus if parts.bonus == "auto" else _name(parts.bonus),
        "maximiser": parts.maximiser,
        "table": None if pairs is None else {"in_use": pairs > 0, "pairs": pairs},
        **values,
        "inferred": [name for name in values if name not in given],
        "given": given,
        "unused": {name: idle[name] for name in given if name in idle},
    }


def _name(part: object) -> str:
    return part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)
