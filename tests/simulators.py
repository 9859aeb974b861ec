"""Environments as users bring them, for this process and for others to import."""

import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

HANDLES = itertools.count()


class Walk(gym.Env):
    """Ten steps, each of which pays `pay`."""

    observation_space, action_space = spaces.Box(-99, 99, (2,)), spaces.Discrete(2)
    opened = 0

    def __init__(self, pay=1.0, **arguments):
        type(self).opened += 1
        self.handle = next(HANDLES)
        self.pay, self.arguments, self.time, self.episodes = pay, arguments, 0, 0

    def seen(self):
        return np.float32([self.time, self.noise])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.noise, self.episodes = 0, self.np_random.random(), self.episodes + 1
        return self.seen(), {}

    def step(self, action):
        self.time += 1
        return self.seen(), self.pay, self.time >= 10, False, {}


class Shared(Walk):
    """All handles drive one simulator, which does not heed seeds."""

    simulator: ClassVar = {"time": 0}
    draws = itertools.count()
    time = property(lambda self: self.simulator["time"], lambda self, value: self.simulator.update(time=value))

    def seen(self):
        return np.float32([self.time, next(self.draws) % 7])


class Device(Walk):
    def __init__(self, **arguments):
        if type(self).opened:
            raise OSError("The device is busy.")
        super().__init__(**arguments)
        self.lock = threading.Lock()


class Remade(Walk, EzPickle):
    """A copy of it is made anew, as those of Box2D and MuJoCo are."""

    def __init__(self):
        Walk.__init__(self)
        EzPickle.__init__(self)


class Maze(Walk):
    def __init__(self, goal=None, prices=None, x=0, **arguments):
        super().__init__(float(goal == (1, 1) and prices == {1: 2.0} and x is None), **arguments)


class Narrow(Walk):
    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31
        return super().reset(seed=seed)


class Chatty(Walk):
    def step(self, action):
        print("stepping")
        os.write(1, b"stepping natively\n")
        return super().step(action)


class Ragged(Walk):
    """Its infos differ in kind and length from copy to copy. Only action 0 is legal wherever there is a mask."""

    def step(self, action):
        assert not (action and self.noise > 0.5 and self.time)
        observation, reward, terminated, truncated, _ = super().step(action)
        info = {"contacts": np.zeros(int(9 * self.noise)), "regret": 0.5 if self.noise > 0.5 else 0}
        info |= {"action_mask": np.int8([1, 0]) if self.noise > 0.5 else None, "more": {} if action else None}
        return observation, np.array([reward * (self.noise > 0.5)]), terminated, truncated, info


class Parent(Walk):
    """Runs a child process until it is closed. With `hang`, its 30th step never returns."""

    def __init__(self, hang=False):
        super().__init__()
        self.hang, self.child = hang, subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
        Path(f"child-{self.child.pid}").touch()

    def step(self, action):
        if self.hang and (self.episodes, self.time) == (3, 9):
            Path("hanging").touch()
            time.sleep(300)
        return super().step(action)

    def close(self):
        self.child.terminate()
        self.child.wait()


class Picky(gym.Env):
    """Accepts two of its four actions at each step, and says which by way of `where`."""

    action_space = spaces.Discrete(4)

    def __init__(self, where):
        self.where, self.observation_space = where, spaces.Dict(x=spaces.Box(0, 1, (1,)))
        if where in ("action_mask", "mask"):
            self.observation_space[where] = spaces.Box(0, 1, (4,), np.int8)

    def seen(self):
        self.legal = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        observation = {"x": self.np_random.random(1, np.float32)}
        observation |= {self.where: self.legal} if self.where in self.observation_space.spaces else {}
        return observation, {"action_mask": self.legal} if self.where == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3 + self.np_random.integers(3)
        return self.seen()

    def step(self, action):
        assert self.legal[action]
        self.left -= 1
        observation, info = self.seen()
        return observation, float(action), bool(self.left == 0), False, info


class Asked(Picky):
    def action_masks(self):
        return self.legal.astype(bool).tolist()


def picky(where):
    return (Asked if where == "method" else Picky)(where)


for kind in (Walk, Shared, Device, Remade, Maze, Narrow, Chatty, Ragged, Parent, picky):
    gym.register(f"{kind.__name__.title()}-v0", kind, disable_env_checker=True)
