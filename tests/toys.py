"""Small environments with known answers, and helpers."""

import os
import random
import re
import shutil
import socket
import sys
import time
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tomli_w
import torch
from gymnasium import spaces

import neural_voql as nv

PROGRAM = Path(sys.executable).with_name("neural-voql")
NETWORKS = ["mlp", "linear", "mcnn", "transformer"]
"""Those that take a flat observation."""
BONUSES = ["ensemble", "elliptical", "sensitivity", "sensitivity-kernel", "none"]
QUICK = {"warmup": 64, "updates": 2, "batch_size": 32}
FLAGS = "--warmup 64 --updates 2 --eval-episodes 0"
"""For a quick run from the command line."""

agents = pytest.mark.parametrize("agent", [nv.VOQL, nv.PSRL], ids=["voql", "psrl"])


def quick(agent, env, **settings):
    return agent(env, **(QUICK if agent is nv.VOQL else {"effort": 0.25}) | settings)


def trained(agent, env, steps, **settings):
    learner = quick(agent, env, **settings)
    nv.train(learner, env, steps)
    return learner


class Anything(gym.Env):
    """Shows random observations for ten steps, and accepts only actions of its space."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.left = 10
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.left -= 1
        return self.observation_space.sample(), zlib.crc32(repr(action).encode()) / 2**32, not self.left, False, {}


class Riddle(gym.Env):
    """One step. `show(side, rng)` makes the observation, and naming the side pays 1. A mask hides a third action."""

    def __init__(self, space, show, masked=False):
        self.observation_space, self.action_space, self.show = space, spaces.Discrete(2 + masked), show
        self.info = {"action_mask": np.int8([1, 1, 0])} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.show(self.side, self.np_random), self.info

    def pay(self, action):
        assert action in (0, 1)
        return float(action == self.side)

    def step(self, action):
        return self.show(self.side, self.np_random), self.pay(action), True, False, self.info


class Sign(gym.Env):
    """One step. Naming the sign of the first value pays 1, and the other action pays 0."""

    def __init__(self, scale=1.0, offset=0.0, reward=1.0, start=0):
        self.scale, self.offset, self.reward, self.start = scale, offset, reward, start
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        self.action_space = spaces.Discrete(2, start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.standard_normal(3) * [1, 1, 0]
        return self.x * self.scale + self.offset, {}

    def step(self, action):
        assert type(action) is int and action in self.action_space
        return (
            self.x * self.scale + self.offset,
            self.reward * ((action - self.start) == (self.x[0] > 0)),
            True,
            False,
            {},
        )


class NoisySign(Sign):
    """The same, with reward noise of size 30 wherever the second value is large."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + (self.x[1] > 0.8) * 30 * self.np_random.standard_normal(), *rest


class Jackpot(Sign):
    """Action 0 pays 1. Action 1 pays nothing, except where the second value is large: there, 10 ± 30."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, (self.x[1] > 0.8) * self.np_random.normal(10, 30) if action else 1.0, *rest


class Drip(gym.Env):
    """Pays 1 at each step, and ends after each step: by termination, or by a time limit."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, terminates, repeats):
        self.terminates, self.repeats = terminates, repeats

    def draw(self):
        return np.zeros(1, np.float32) if self.repeats else self.np_random.uniform(-1, 1, 1).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        return self.draw(), 1.0, self.terminates, not self.terminates, {}


class Tiller(gym.Env):
    """One step. An angle pays 1 less its squared miss of the value seen, which a random one makes about 0.2.

    If `mixed`, the action also names that value's sign, or else loses 0.5. A mask hides a third option.
    """

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, mixed=False):
        self.mixed, angle = mixed, spaces.Box(-1, 1, (1,))
        self.action_space = spaces.Tuple([spaces.Discrete(3), angle]) if mixed else angle
        self.info = {"action_mask": (np.int8([1, 1, 0]), None)} if mixed else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, self.info

    def step(self, action):
        assert action in self.action_space
        sign, angle = action if self.mixed else (self.x[0] > 0, action)
        assert sign != 2
        return self.x, float(1 - (angle[0] - self.x[0]) ** 2 - (sign != (self.x[0] > 0)) / 2), True, False, self.info


class Faulty(gym.Wrapper):
    """Passes the outcome of its `at`-th step through `fault`."""

    def __init__(self, env, at, fault):
        super().__init__(env)
        self.left, self.fault = at, fault

    def step(self, action):
        self.left -= 1
        outcome = self.env.step(action)
        return self.fault(outcome) if self.left == 0 else outcome


def tanh_network(shape):
    return torch.nn.Sequential(torch.nn.Linear(shape[0], 32), torch.nn.Tanh())


def bonus_of_the_manual():
    page = Path(__file__).parent.parent.joinpath("docs", "swapping.md").read_text(encoding="utf-8")
    names = {"torch": torch, "np": np}
    exec(re.search(r"class GridCounts:.*?\n\n\n", page, re.DOTALL)[0], names)
    return names["GridCounts"]


def halved(env):
    return gym.wrappers.TransformReward(env, lambda reward: reward / 2)


def geared(env):
    """Gives a continuous action a discrete part, which multiplies it."""
    space = spaces.Dict(gear=spaces.Discrete(3, start=-1), push=env.action_space)
    return gym.wrappers.TransformAction(env, lambda action: action["gear"] * action["push"], space)


def needs(*programs):
    """Skips a test without these programs, except in CI, which installs them."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and "CI" not in os.environ, reason=f"needs {', '.join(missing)}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {condition}.")
        time.sleep(0.2)


def write_run(folder, returns, **settings):
    """The plain files of a run that had these evaluations, 100 steps and 2 seconds apart."""
    Path(folder).mkdir(parents=True)
    Path(folder, "config.toml").write_text(tomli_w.dumps({"env": "CartPole-v1", "agent": "voql"} | settings))
    Path(folder, "episodes.csv").write_text("episode,step,return,length,regret\n")
    rows = (f"{100 * k},{2 * k},{value}\n" for k, value in enumerate(returns, 1))
    Path(folder, "progress.csv").write_text("".join(["step,seconds,return\n", *rows]))


def global_generators():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002


def same_run(first, second):
    same_rows = Path(first, "episodes.csv").read_text() == Path(second, "episodes.csv").read_text()
    return same_rows and same_state(nv.load(first).state_dict(), nv.load(second).state_dict())


def same_state(first, second):
    if isinstance(first, list):
        return len(first) == len(second) and all(map(same_state, first, second, strict=True))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same_state(first[key], second[key]) for key in first)
    return torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second
