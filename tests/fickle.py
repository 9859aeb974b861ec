"""An environment for other processes to import, which misbehaves on request."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class Fickle(CartPoleEnv):
    """At its 100th step it raises or is killed, while a file of that name exists. It crawls while `slow` does."""

    def __init__(self, fault="none"):
        super().__init__()
        self.fault, self.count = fault, 0
        with Path("built").open("a") as file:
            print(os.environ.get("OMP_NUM_THREADS"), file=file)

    def step(self, action):
        self.count += 1
        if self.count == 100 and Path(self.fault).exists():
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ZeroDivisionError("the user's own")
        if self.count > 100 and Path("slow").exists():
            Path("crawling").touch()
            time.sleep(0.3)
        return super().step(action)


gym.register("Fickle-v0", Fickle, max_episode_steps=200)
