"""One environment or a vector of them, as lanes that each begin and step through their own episodes."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from neural_voql.errors import UsageError
from neural_voql.runs.episodes import Outcome, Seen, clock, reset, step


class OneLane:
    count, replays = 1, True

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env

    def begin(self, seeds: dict[int, int], total_time: float | None) -> dict[int, Seen]:
        return {0: reset(self.env, seeds[0], total_time)}

    def step(self, actions: dict[int, Any], meanwhile: Callable[[], None]) -> dict[int, Outcome]:
        meanwhile()
        return {0: step(self.env, actions[0])}


class VectorLanes:
    """Where single environments can be reset, each episode gets its seed, and so `replays`.

    Any other vector resets by itself: within an episode's last step, or in one more step, which is no transition.
    """

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.count = env, env.num_envs
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self.mode == AutoresetMode.NEXT_STEP and not getattr(env.unwrapped, "shared_memory", True):
            raise UsageError(
                "Without shared memory, Gymnasium's workers may reset again right after a reset, unseen. "
                "Give the vector autoreset_mode=AutoresetMode.DISABLED."
            )
        self.plain = type(env) in (SyncVectorEnv, AsyncVectorEnv)
        self.replays = self.plain or self.mode == AutoresetMode.DISABLED
        self.actions: dict[int, Any] = {}
        self.ready: dict[int, Seen] = {}

    def begin(self, seeds: dict[int, int], total_time: float | None) -> dict[int, Seen]:
        """The first observations of those among these lanes that can begin now."""
        if self.replays:
            mask = {"reset_mask": np.isin(range(self.count), list(seeds))} if len(seeds) < self.count else {}
            seed: Any = [seeds.get(lane) for lane in range(self.count)]
            self.ready = self._split(*self.env.reset(seed=seed, options=clock(total_time) | mask or None))
        elif not self.actions:
            self.ready = self._split(*self.env.reset(seed=seeds[0], options=clock(total_time) or None))
        return {lane: self.ready.pop(lane) for lane in seeds if lane in self.ready}

    def step(self, actions: dict[int, Any], meanwhile: Callable[[], None]) -> dict[int, Outcome]:
        """A lane without an action is being reset, and ignores the old one that it is sent."""
        self.actions |= actions
        space, chosen = self.env.single_action_space, [self.actions[lane] for lane in range(self.count)]
        batch: Any = chosen  # As a list, a Discrete action stays a Python int.
        if not (self.plain and isinstance(space, gym.spaces.Discrete)):
            batch = create_empty_array(space, self.count)
            batch = concatenate(space, chosen, batch)
        observations, rewards, terminated, truncated, infos = self._stepped(batch, meanwhile)
        self.ready, outcomes = self._split(observations, infos), {}
        for lane in actions:
            ended = terminated[lane] or truncated[lane]
            if ended and self.mode == AutoresetMode.SAME_STEP:
                observation, info = infos["final_obs"][lane], _info_of(infos.get("final_info", {}), lane)
            else:
                observation, info = self.ready.pop(lane)
            outcomes[lane] = observation, rewards[lane], terminated[lane], truncated[lane], info
        return outcomes

    def _stepped(self, batch: Any, meanwhile: Callable[[], None]) -> tuple[Any, ...]:
        """Where the environments have processes of their own, `meanwhile` runs beside them."""
        if type(self.env) is not AsyncVectorEnv:
            meanwhile()
            return self.env.step(batch)
        self.env.step_async(batch)
        try:
            meanwhile()
        finally:
            outcome = self.env.step_wait()  # Or the vector would refuse every later call.
        return outcome

    def _split(self, observations: Any, infos: dict[str, Any]) -> dict[int, Seen]:
        each = enumerate(iterate(self.env.observation_space, observations))
        return {lane: (observation, _info_of(infos, lane)) for lane, observation in each}


def _info_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    """A vector's info has a column for each key, and under `_key` the lanes that gave it."""
    return {
        key: _info_of(column, lane) if isinstance(column, dict) else column[lane]
        for key, column in infos.items()
        if (infos[f"_{key}"][lane] if f"_{key}" in infos else key == "action_mask")
    }
