"""Small tasks, each with one reason not to be learned, and fully observed ones that only look as if they had one."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from toys import Sign


def keeping(name, columns):
    env = gym.make(name)
    space = spaces.Box(-np.inf, np.inf, (len(columns),))
    return gym.wrappers.TransformObservation(env, lambda seen: seen[columns], space)


def cluttered(env, sensor=0.0, extra=0):
    """Each value gets noise of the size `sensor`, and `extra` values are nothing but noise."""
    rng, size = np.random.default_rng(0), env.observation_space.shape[0]
    space = spaces.Box(-np.inf, np.inf, (size + extra,), float)
    return gym.wrappers.TransformObservation(
        env, lambda seen: np.r_[seen + sensor * rng.standard_normal(size), rng.standard_normal(extra)], space
    )


class Timed(gym.Env):
    """A subclass has a `state`, which it shows whole, for `limit` steps."""

    action_space, limit, terminates = spaces.Discrete(2), 50, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, self.first()
        return self.seen(), {}

    def step(self, action):
        reward, self.time = self.move(action), self.time + 1
        over = self.time == self.limit
        return self.seen(), float(reward), over and self.terminates, over and not self.terminates, {}

    def seen(self):
        return np.float32(self.state)


class Cue(Timed):
    """The first observation tells which action the tenth step pays for."""

    observation_space, limit, terminates = spaces.Box(-1, 1, (2,)), 10, True

    def first(self):
        return self.np_random.integers(2)

    def seen(self):
        return np.float32([(2 * self.state - 1) * (self.time == 0), self.time == 9])

    def move(self, action):
        return (self.time == 9) * (1 if action == self.state else -1)


class Chaos(Timed):
    """The logistic map. The reward undoes the map, so that it is far simpler in the last observation than in this."""

    observation_space = spaces.Box(0, 1, (1,))

    def first(self):
        return self.np_random.uniform(0.1, 0.9, 1)

    def move(self, action):
        before, self.state = self.state, (3.9 + 0.09 * action) * self.state * (1 - self.state)
        return np.sqrt(1 - before[0])


class Ripples(Timed):
    """A slow walk, pushed and paid by ripples too fine for a small regression. The last step shows the local ones."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def first(self):
        return self.np_random.uniform(-1, 1, 2)

    def move(self, action):
        ripples = np.sin(15 * self.state[::-1])
        self.state = self.state + 0.02 * ripples + 0.005 * self.np_random.standard_normal(2) + 0.01 * (action - 0.5)
        return ripples.prod()


class Patience(Timed):
    """At the first of six steps, action 0 pays 1 at once and action 1 pays 5 at the last. The choice stays in sight."""

    observation_space, limit, terminates = spaces.Box(0, 6, (2,)), 6, True

    def first(self):
        return np.zeros(2)

    def move(self, action):
        self.state = np.array([self.time + 1, self.state[1] if self.time else action])
        return 1 - action if self.time == 0 else 5 * self.state[1] * (self.time == 5)


class Lock(Timed):
    """Only 40 right actions in a row pay. Each right one has the `cost`."""

    observation_space, limit, terminates = spaces.Box(0, 40, (2,)), 40, True

    def __init__(self, cost=0.0):
        self.cost = cost

    def first(self):
        return np.zeros(2)

    def move(self, action):
        right = action == int(self.time * 1.618) % 2
        self.state = self.state + np.array([1, right])
        return (self.state[1] == 40) - self.cost * right


class Signs(Timed):
    """Names the sign of a fresh value at each of 100 steps, for a reward of 1 with noise of the size `noise`."""

    observation_space, limit = spaces.Box(-np.inf, np.inf, (1,)), 100

    def __init__(self, noise):
        self.noise = noise

    def first(self):
        return self.np_random.standard_normal(1)

    def move(self, action):
        right, self.state = action == (self.state[0] > 0), self.first()
        return right + self.noise * self.np_random.standard_normal()


class Grid(Timed):
    """Six by six, from any cell to the far corner, at a cost of 1 for each step."""

    observation_space, action_space = spaces.Box(0, 5, (2,)), spaces.Discrete(4)

    def first(self):
        return self.np_random.integers(3, size=2)

    def move(self, action):
        self.state = np.clip(self.state + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 5)
        return -1

    def step(self, action):
        seen, reward, _, truncated, info = super().step(action)
        return seen, reward, bool((self.state == 5).all()), truncated, info


FULLY_OBSERVED = {
    "Pendulum": lambda: gym.make("Pendulum-v1"),
    "Acrobot among noise": lambda: cluttered(gym.make("Acrobot-v1"), extra=8),
    "CartPole with noisy sensors": lambda: cluttered(gym.make("CartPole-v1"), sensor=0.02),
    "FrozenLake": lambda: gym.make("FrozenLake-v1"),
    "Taxi": lambda: gym.make("Taxi-v4"),
    "chaos": Chaos,
    "chaos among noise": lambda: cluttered(Chaos(), extra=8),
    "ripples": Ripples,
    "ripples among noise": lambda: cluttered(Ripples(), extra=4),
    "noisy rewards": lambda: Signs(5),
    "one step": Sign,
}
PARTLY_OBSERVED = {
    "CartPole without velocities": lambda: keeping("CartPole-v1", [0, 2]),
    "Pendulum without velocity": lambda: keeping("Pendulum-v1", [0, 1]),
    "cue": Cue,
}
