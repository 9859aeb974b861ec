"""Other people's tasks. They have no rule, so a peer's return stands beside ours."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium import wrappers


@dataclass(frozen=True)
class ThirdParty:
    id: str
    budget: int
    episodes: int
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def make(self) -> gym.Env:
        return gym.make(self.id, **self.options)

    def make_for_peer(self) -> gym.Env:
        """With flat observations, without MiniGrid's text, and with as many frames as our agent is given."""
        env = self.make()
        if isinstance(env.observation_space, gym.spaces.Dict):
            env = wrappers.FilterObservation(env, ["image", "direction"])
        frames = wrappers.FrameStackObservation(wrappers.FlattenObservation(env), self.settings.get("history", 1))
        return wrappers.FlattenObservation(frames)


TASKS = {
    "FlappyBird": ThirdParty(
        "flappy_bird_gymnasium:FlappyBird-v0", 20_000, 20, {"use_lidar": False, "max_episode_steps": 1000}
    ),
    "DoorKey": ThirdParty("minigrid:MiniGrid-DoorKey-5x5-v0", 15_000, 30),
    "RepeatPrevious": ThirdParty("popgym:popgym-RepeatPreviousEasy-v0", 8000, 50, settings={"history": 4}),
    # PPO first learns at step 2,048, so no smaller budget would compare with it.
    "Highway": ThirdParty("highway_env:highway-fast-v0", 2500, 20),
}
