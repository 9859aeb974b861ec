"""The agents, by the names that `--agent` takes. Their settings load without torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.errors import unknown
from neural_voql.imports import resolve
from neural_voql.settings import Settings

if TYPE_CHECKING:
    from neural_voql.agents.protocol import Agent

AGENTS = {"voql": (VOQLSettings, "neural_voql.agents.voql.agent:VOQL")}


def settings_class(name: str) -> type[Settings]:
    if name not in AGENTS:
        raise unknown("agent", name, AGENTS)
    return AGENTS[name][0]


def agent_class(name: str) -> "Callable[..., Agent]":
    return resolve("agent", AGENTS[name][1], {})
