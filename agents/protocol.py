"""What the training loop and a run folder ask of an agent."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from torch import nn

from neural_voql.settings import Settings
from neural_voql.spaces import Task
from neural_voql.state import State


class Policy(Protocol):
    def __call__(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """An action as the environment defines it."""


class Agent(Protocol):
    name: ClassVar[str]
    task: Task
    seed: int
    steps: int
    """Steps observed."""
    episodes: int
    """Episodes finished or abandoned."""
    total_time: float | None
    """The last `info["total_time"]`, from an environment whose clock spans episodes. No learner reads it."""
    mask_source: str
    """Where the task gives its action masks, apart from the observation: a key of `info`, or "" for nowhere."""
    seed_bits: int
    """The size of its episodes' seeds: 31, which fits a C `int`, or 32 for a run that was begun with those."""

    @property
    def settings(self) -> Settings: ...

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """Choose an action, exploring."""

    def act_batch(self, seen: Mapping[int, tuple[Any, dict[str, Any] | None]]) -> dict[int, Any]:
        """The same for several environments, each by its lane."""

    def observe(
        self,
        observation: Any,
        reward: Any,
        terminated: bool,
        truncated: bool,
        info: dict[str, Any] | None = None,
        lane: int = 0,
        later: bool = False,
    ) -> None:
        """Learn what followed the last action. With `later`, the agent may leave its fitting to `catch_up`."""

    def catch_up(self) -> None:
        """Do any fitting that is due. The time for that is while the environments are busy with their actions."""

    def end_episode(self, lane: int | None = None) -> None:
        """Abandon the open episode of a lane, or of all of them."""

    def require_lanes(self, count: int) -> None:
        """Refuse this many episodes at once, if the settings rule that out."""

    def policy(self) -> Policy:
        """The best guess as it stands now, for one episode. Using it never changes the agent."""

    def module(self) -> nn.Module:
        """The same policy as a torch module, from a batch of observations to actions."""

    def describe(self) -> dict[str, Any]:
        """The parts in use, and all that is inferred. A run does without it, and then says nothing of the agent."""

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...
