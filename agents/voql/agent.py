"""The agent. It acts by Eq. 9, and a `horizon` decides which form does the learning."""

from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from neural_voql.agents.base import BaseAgent, OpenEpisode, TrajectorySample
from neural_voql.agents.voql.equations import switches
from neural_voql.agents.voql.module.policy import PolicyModule
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.agents.voql.values import F1, F2
from neural_voql.classes import cell_factory
from neural_voql.devices import HOST, working_on
from neural_voql.errors import UsageError
from neural_voql.imports import resolve
from neural_voql.settings import keywords_of
from neural_voql.spaces import Actions, EncodedObservation, Env, Preprocessor, Task
from neural_voql.spaces.goals import has_goals

_SWITCH_MEMORY = 1000
LEVELS = 5  # The paper's form has no actor, so it cuts a continuous dimension into levels.


class VOQLEpisode(OpenEpisode):
    saved = (*OpenEpisode.saved, "switched")

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__(preprocessor)
        self.switched = False


class VOQL[E: VOQLEpisode](BaseAgent[E]):
    """Variance-weighted optimistic Q-learning, for discrete, continuous and mixed actions.

    Train it with `nv.train(agent, env, steps)`, or with `act` and `observe` in a loop of your own, and play
    `agent.policy()`. Every keyword has a default, and "auto" is inferred from the task: see `describe()`.
    """

    name: ClassVar[str] = "voql"
    saved = (*BaseAgent.saved, "switched_share")
    Settings: ClassVar[type[VOQLSettings]] = VOQLSettings
    settings: VOQLSettings

    if not TYPE_CHECKING:  # An editor would show this in place of `__init__`.

        @keywords_of(VOQLSettings)
        def __new__(cls, env: Env | Task | None = None, **settings: Any) -> VOQL:
            """Chooses the form that the `horizon` and the `network` ask for."""
            if cls is not VOQL:
                return super().__new__(cls)
            chosen = cls.Settings.from_mapping(settings)
            form = "recurrent:RecurrentVOQL" if cell_factory(chosen.network) else "stationary:StationaryVOQL"
            form = "episodic.agent:EpisodicVOQL" if chosen.horizon else form
            return super().__new__(resolve("agent", f"{__package__}.{form}", {}))

    @keywords_of(VOQLSettings)
    def __init__(self, env: Env | Task, **settings: Any) -> None:
        """An untrained agent for the spaces and the time limit of `env`: a Gymnasium environment, or a vector."""
        self.settings = self.Settings.from_mapping(settings)
        stepwise = self.settings.horizon or self.Settings is not VOQLSettings
        super().__init__(env, self.settings, self.settings.bins or (LEVELS if stepwise else 0))
        self.horizon = self.settings.horizon
        if self.Settings is not VOQLSettings and not self.horizon:  # A preset has only the episodic form.
            if not self.task.time_limit:
                raise UsageError(f"{self.name} needs a horizon, and this environment has no time limit. Set horizon.")
            self.horizon = self.Settings(horizon=self.task.time_limit).horizon
        self.settings.require_sense(self.idle_settings(), settings)
        self.switched_share = 0.0

    def metrics(self) -> dict[str, float]:
        """The current value of each curve, by its TensorBoard tag."""
        raise NotImplementedError

    def module(self) -> PolicyModule:
        """What `policy()` does now, as a frozen torch module on the CPU, from a batch of observations to actions."""
        agent: Any = self.on_host()
        with working_on(HOST):
            return PolicyModule(agent.preprocessor, agent.learner, needs_mask=bool(self.mask_source))

    def values_along(self, trajectory: TrajectorySample) -> np.ndarray:
        """The mean estimate of each step of a `trajectory`, for the action that was taken."""
        obs_spec, action_spec = self.preprocessor.obs_spec, self.preprocessor.action_spec
        frames = np.asarray(trajectory.inputs).reshape(-1, obs_spec.history, obs_spec.frame_size)
        if obs_spec.differences:
            frames = np.concatenate([frames[:, :1], frames[:, :1] - frames[:, 1:].cumsum(1)], axis=1)
        taken, continuous = np.split(trajectory.moves, [action_spec.columns], axis=1)
        with working_on(self.device):
            estimate = self._estimator()
            summaries = repeat(None) if trajectory.summaries is None else trajectory.summaries
            seen = map(EncodedObservation, frames.astype(obs_spec.frame_dtype), repeat(None), summaries)
            means = np.array([estimate(*step)[0, 0] for step in zip(seen, continuous[:, None], strict=True)])
        return means.mean(1, where=taken > 0 if action_spec.columns else True)

    def idle_settings(self) -> dict[str, str]:
        continuous = bool(Actions(self.task.action_space).action_spec.continuous_dims)
        goals = (
            {} if has_goals(self.task.observation_space) else {"hindsight": "without an achieved and a desired goal"}
        )
        return super().idle_settings() | goals | self.settings.idle(self.horizon, self._network(), continuous)

    def _guide(self, episode: E, peaks: Sequence[float], threshold: float) -> int:
        """Eq. 9: f₁ until it falls too far below f₂, and f₂ from then on. `peaks` are a state's values."""
        episode.switched |= switches(peaks[F1], peaks[F2], threshold)
        return F2 if episode.switched else F1

    def _count_switch(self, episode: E) -> None:
        self.switched_share += (episode.switched - self.switched_share) / min(self.steps, _SWITCH_MEMORY)

    def _switching(self, threshold: float) -> dict[str, float]:
        return {"switch/share_of_steps": self.switched_share, "switch/threshold": threshold}
