"""The agents, by the names that `--agent` takes. Their settings load without torch."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.voql.settings import FLSVISettings, LSVIUCBSettings, VOQLSettings
from neural_voql.errors import unknown
from neural_voql.imports import resolve
from neural_voql.settings import Settings

if TYPE_CHECKING:
    from neural_voql.agents.protocol import Agent

AGENTS: dict[str, tuple[type[Settings], str]] = {
    "voql": (VOQLSettings, "neural_voql.agents.voql.agent:VOQL"),
    "psrl": (PSRLSettings, "neural_voql.agents.psrl.agent:PSRL"),
    "lsvi-ucb": (LSVIUCBSettings, "neural_voql.agents.voql.episodic.agent:LSVIUCB"),
    "f-lsvi": (FLSVISettings, "neural_voql.agents.voql.episodic.agent:FLSVI"),
}


def chosen_agent(choice: str, given: Iterable[str]) -> str:
    """`auto` is VOQL, unless the names of the `given` settings hold one that only PSRL has."""
    if choice != "auto":
        return choice
    return "psrl" if set(given) & (set(PSRLSettings.names()) - set(VOQLSettings.names())) else "voql"


def settings_class(name: str) -> type[Settings]:
    if name not in AGENTS:
        raise unknown("agent", name, AGENTS)
    return AGENTS[name][0]


def agent_class(name: str) -> Callable[..., Agent]:
    return resolve("agent", AGENTS[name][1], {})
