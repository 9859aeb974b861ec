"""One environment or a vector of them, as lanes that each begin and step through their own episodes."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from neural_voql.agents.protocol import Policy
from neural_voql.errors import UsageError
from neural_voql.runs.adapters import Checked, lossless
from neural_voql.runs.episodes import Outcome, Seen, clock
from neural_voql.runs.vector_infos import info_of
from neural_voql.runs.workers import Workers
from neural_voql.spaces import Env
from neural_voql.spaces.masks import METHOD, has_mask_method


class OneLane:
    count, replays = 1, True

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = Checked(env)

    def begin(self, seeds: dict[int, int], total_time: float | None) -> dict[int, Seen]:
        return {0: self.env.reset(seed=seeds[0], options=clock(total_time))}

    def step(self, actions: dict[int, Any], meanwhile: Callable[[], None]) -> dict[int, Outcome]:
        meanwhile()
        return {0: self.env.step(actions[0])}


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
        self.plain = type(env) in (SyncVectorEnv, AsyncVectorEnv, Workers)
        self.replays = self.plain or self.mode == AutoresetMode.DISABLED
        self.asks_masks = not isinstance(env.unwrapped, SyncVectorEnv | Workers) and has_mask_method(env)
        """Whether masks have to be fetched from the vector, as its environments cannot be wrapped."""
        self.actions: dict[int, Any] = {}
        self.ready: dict[int, Seen] = {}

    def begin(self, seeds: dict[int, int], total_time: float | None) -> dict[int, Seen]:
        """The first observations of those among these lanes that can begin now."""
        if self.replays:
            mask = {"reset_mask": np.isin(range(self.count), list(seeds))} if len(seeds) < self.count else {}
            seed: Any = [seeds.get(lane) for lane in range(self.count)]
            self._reset(seed, clock(total_time) | mask)
        elif not self.actions:
            self._reset(seeds[0] % (2**31 - self.count), clock(total_time))  # The vector counts on from its seed.
        return {lane: self.ready.pop(lane) for lane in seeds if lane in self.ready}

    def step(self, actions: dict[int, Any], meanwhile: Callable[[], None]) -> dict[int, Outcome]:
        """A lane without an action is being reset, and ignores the old one that it is sent."""
        self.actions |= actions
        space, chosen = self.env.single_action_space, [self.actions[lane] for lane in range(self.count)]
        batch: Any = chosen  # As a list, a Discrete action stays a Python int.
        if not (self.plain and isinstance(space, gym.spaces.Discrete)):
            batch = create_empty_array(space, self.count)
            batch = concatenate(space, chosen, batch)
        with lossless(self.env):
            observations, rewards, terminated, truncated, infos = self._stepped(batch, meanwhile)
        self.ready, outcomes = self._split(observations, infos), {}
        for lane in actions:
            ended = terminated[lane] or truncated[lane]
            if ended and self.mode == AutoresetMode.SAME_STEP:
                following = self.ready[lane][1]
                observation, info = following["final_obs"], following.get("final_info", {})
            else:
                observation, info = self.ready.pop(lane)
            outcomes[lane] = observation, rewards[lane], terminated[lane], truncated[lane], info
        return outcomes

    def _reset(self, seed: Any, options: dict[str, Any]) -> None:
        with lossless(self.env):
            self.ready = self._split(*self.env.reset(seed=seed, options=options or None))

    def _stepped(self, batch: Any, meanwhile: Callable[[], None]) -> tuple[Any, ...]:
        """Where the environments have processes of their own, `meanwhile` runs beside them."""
        if not (self.plain and isinstance(self.env, AsyncVectorEnv)):
            meanwhile()
            return self.env.step(batch)
        self.env.step_async(batch)
        try:
            meanwhile()
        finally:
            outcome = self.env.step_wait()  # Or the vector would refuse every later call.
        return outcome

    def _split(self, observations: Any, infos: Any) -> dict[int, Seen]:
        each = infos if isinstance(infos, list | tuple) else [info_of(infos, lane) for lane in range(self.count)]
        if self.asks_masks:
            base: Any = self.env.unwrapped
            masks = base.call(METHOD) if isinstance(base, AsyncVectorEnv) else base.action_masks()
            each = [info | {METHOD: mask} for info, mask in zip(each, masks, strict=True)]
        return dict(enumerate(zip(iterate(self.env.observation_space, observations), each, strict=True)))


def lanes_of(env: Env) -> OneLane | VectorLanes:
    return VectorLanes(env) if isinstance(env, VectorEnv) else OneLane(env)


def rollout(
    env: Env, seeds: Callable[[int], int], total_time: float | None, policies: Callable[[], Policy]
) -> Iterator[dict[int, Outcome]]:
    """Play without learning and without end. Each episode gets its lane's seed and a new policy.

    Yields no outcome after the first reset, and then those of each step.
    """
    lanes, playing, started = lanes_of(env), dict[int, tuple[Policy, Seen]](), False
    while True:
        if idle := {lane: seeds(lane) for lane in range(lanes.count) if lane not in playing}:
            playing |= {lane: (policies(), seen) for lane, seen in lanes.begin(idle, total_time).items()}
        if not started:
            started = True
            yield {}
        outcomes = lanes.step({lane: policy(*seen) for lane, (policy, seen) in playing.items()}, lambda: None)
        for lane, (observation, _, terminated, truncated, info) in outcomes.items():
            policy, _ = playing.pop(lane)
            if not (terminated or truncated):
                playing[lane] = policy, (observation, info)
        yield outcomes
