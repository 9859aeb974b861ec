"""Tasks that differ only by a constant in every reward. Each is scored without it, so their steps can be compared."""

import math

import numpy as np
from gymnasium.spaces import Discrete

from ordinary.task import Task, box, clip, floats


class Cruise(Task):
    """Brake, coast or accelerate to hold a set speed. It never terminates. The rule, greedy, is all but optimal."""

    observation_space, action_space = box(0, 1, 2), Discrete(3)
    limit, budget, episodes = 30, 5000, 100

    def draw(self, rng):
        self.pushes = rng.uniform(0.04, 0.07) * np.array([-1, -0.2, 1])

    def begin(self):
        self.wanted = self.np_random.uniform(0.1, 0.9)
        self.speed = (self.wanted + 0.5) % 1

    def observe(self):
        return floats(self.speed, self.wanted)

    def advance(self, action):
        self.speed = clip(self.speed + self.np_random.normal(self.pushes[action], 0.01), 0, 1)
        return -min(abs(self.speed - self.wanted), 0.3)

    def rule(self, observation):
        return int(abs(observation[0] + self.pushes - observation[1]).argmin())


class CruisePlus100(Cruise):
    offset = 100.0


class CruiseMinus100(Cruise):
    offset = -100.0


class Goal(Task):
    """Cross a room to a goal, which pays 1, where other steps pay 0. The rule is optimal."""

    observation_space, action_space = box(0, 1, 2), Discrete(4)
    limit, budget, episodes = 40, 8000, 60
    strides = 0.1 * np.vstack([np.eye(2), -np.eye(2)])

    def draw(self, rng):
        self.goal = rng.uniform(0.65, 0.85, 2)

    def begin(self):
        self.place = self.np_random.uniform(0, 0.3, 2)

    def observe(self):
        return floats(*self.place)

    def advance(self, action):
        self.place = self.np_random.normal(self.place + self.strides[action], 0.01).clip(0, 1)
        self.terminated = math.dist(self.place, self.goal) < 0.15
        return self.terminated

    def rule(self, observation):
        return int((self.strides @ (self.goal - observation)).argmax())


class GoalMinus1(Goal):
    offset = -1.0


TASKS = Cruise, CruisePlus100, CruiseMinus100, Goal, GoalMinus1
