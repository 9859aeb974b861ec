"""The settings that all agents have."""

from dataclasses import dataclass, fields

from neural_voql.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class AgentSettings(Settings):
    seed: int = setting(0, "seed of the agent and of its training episodes", high=2**63 - 1)
    network: object = setting("auto", "auto, mlp, cnn, items, linear, gru, mcnn, transformer, table, or module:factory")
    trunk: object = setting("auto", "the network inside gru, mcnn and transformer")
    bonus: object = setting(
        "auto", "auto, ensemble[-fixed], elliptical, sensitivity[-kernel, -lazy], none, or module:name"
    )
    weighted: bool = setting(True, "weight each transition by its inverse variance")
    device: str = setting("cpu", "cpu, cuda, cuda:N, or auto for a GPU if there is one")
    history: int = setting(1, "observations that the agent sees at once, for tasks that hide some state", 1, 64)
    capacity: int = setting(500_000, "transitions stored; the oldest then make room", low=256, high=10**8)
    storage: float = setting(3.0, "GiB of stored observations; the oldest then make room", high=1024, exclusive="low")
    memories: int = setting(8192, "the most memories that mcnn and transformer keep", low=1)

    def given(self) -> list[str]:
        """The names of the settings that differ from their defaults."""
        return [spec.name for spec in fields(self) if getattr(self, spec.name) != spec.default]
