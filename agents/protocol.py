"""What the training loop and a run folder ask of an agent."""

from typing import Any, ClassVar, Protocol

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

    @property
    def settings(self) -> Settings: ...

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """Choose an action, exploring."""

    def observe(
        self, observation: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any] | None = None
    ) -> None:
        """Learn what followed the last action."""

    def end_episode(self) -> None:
        """Abandon the open episode, if there is one."""

    def policy(self) -> Policy:
        """The best guess as it stands now, for one episode. Using it never changes the agent."""

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...
