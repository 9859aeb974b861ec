"""Nine very plain tasks, each of which has misled a learner. They have no parameters to draw."""

import math

import numpy as np
from gymnasium.spaces import Dict, Discrete

from ordinary.task import Task, best_allowed, box, clip, floats


class Stateless(Task):
    """The observation is noise."""

    observation_space = box(-1, 1)
    limit, budget = 20, 2000

    def observe(self):
        return floats(self.np_random.uniform(-1, 1))


class Price(Stateless):
    """Set a price, where the best is far from the middle of the range. The rule is optimal."""

    action_space = box(0, 10)

    def advance(self, action):
        price = float(action[0])
        return price * 100 * math.exp(-price / 2)

    def rule(self, observation):
        return floats(2)


class Newsvendor(Stateless):
    """Buy for a fixed demand, so that the profit peaks at a kink. The rule is optimal."""

    action_space, demand = box(0, 100), 20

    def advance(self, action):
        bought = float(action[0])
        return 4 * bought - 10 * max(bought - self.demand, 0)

    def rule(self, observation):
        return floats(self.demand)


class Progress(Task):
    """Move along a line, and be paid for the distance gained on a target. The rule is optimal."""

    observation_space, action_space = box(-9, 9), box(-1, 1)
    limit, budget, episodes, target = 30, 2000, 330, 0.3

    def begin(self):
        self.position = self.np_random.uniform(-1, 1)

    def observe(self):
        return floats(self.position)

    def advance(self, action):
        distance = abs(self.target - self.position)
        self.position += float(action[0]) / 10
        return 10 * (distance - abs(self.target - self.position))

    def rule(self, observation):
        return floats(clip(10 * (self.target - observation[0]), -1, 1))


class Shop(Task):
    """Stock a shelf of four for a hidden daily demand, of 1 or 2 all episode. The rule, up to 2, is a heuristic."""

    observation_space, action_space = Discrete(5), Discrete(4)
    limit, budget, episodes = 30, 4000, 200

    def begin(self):
        self.demand, self.stock = int(self.np_random.integers(1, 3)), 0

    def observe(self):
        return self.stock

    def mask(self):
        return np.arange(4) <= 4 - self.stock

    def advance(self, action):
        shelf = self.stock + int(action)
        self.stock = max(shelf - self.demand, 0)
        return 500 * (shelf - self.stock) - 200 * action - 100 * self.stock

    def rule(self, observation):
        return max(0, 2 - observation)


class Lamp(Task):
    """One action always earns 1 and the other loses 1, beside an irrelevant blinking lamp. The rule is optimal."""

    observation_space, action_space = Discrete(3), Discrete(2)
    limit, budget, episodes = 200, 3000, 30

    def begin(self):
        self.colour = int(self.np_random.integers(1, 3))

    def observe(self):
        return self.colour if self.time % 2 else 0

    def advance(self, action):
        return -1 if action else 1

    def rule(self, observation):
        return 0


class Notch(Task):
    """Turn a dial by small notches, and ship at exactly the seventh. The rule is optimal."""

    observation_space, action_space = box(-9, 9), Discrete(3)
    limit, budget, episodes = 100, 4000, 150
    right, width = 7, 0.02

    def begin(self):
        self.notch = 0

    def observe(self):
        return floats(self.np_random.normal(self.width * self.notch, 0.001))

    def advance(self, action):
        if action < 2:
            self.notch += 1 if action else -1
            return -abs(self.right - self.notch) / 100
        self.terminated = self.notch == self.right
        return 5 if self.terminated else -0.2

    def rule(self, observation):
        notch = round(observation[0] / self.width)
        return 2 if notch == self.right else int(notch < self.right)


class Insurance(Stateless):
    """Pay 1, or run a 2% risk of losing 100. The rule is optimal."""

    action_space, budget = Discrete(2), 10_000

    def advance(self, action):
        return -1 if action else self.gamble(-100, 0.02)[1]

    def rule(self, observation):
        return 1


class Context(Task):
    """Copy the first of 64 random features. The rule is optimal."""

    observation_space, action_space = box(-1, 1, 64), box(-1, 1)
    limit, budget = 20, 3000

    def observe(self):
        features = floats(*self.np_random.uniform(-1, 1, 64))
        self.wanted = features[0]
        return features

    def advance(self, action):
        return -((self.wanted - action[0]) ** 2)

    def rule(self, observation):
        return floats(observation[0])


class Jobs(Task):
    """Start one of eight queued jobs on one of three machines, or wait. The rule, shortest first, is a heuristic.

    A job's row has its shares of processor and memory, its length and its wait. A machine's has its free shares, and
    the steps until a job on it ends.
    """

    observation_space = Dict(queue=box(0, np.inf, 8, 4), machines=box(0, np.inf, 3, 3))
    action_space, wait = Discrete(25), 24
    limit, budget, episodes = 200, 20_000, 50

    def arrival(self):
        rng = self.np_random
        shares = rng.uniform(0.1, 0.7, 2)
        return [*shares, rng.integers(*((1, 4) if rng.random() < 0.65 else (10, 20))), 0]

    def begin(self):
        self.queue, self.running = np.array([self.arrival() for _ in range(4)]), []

    def observe(self):
        self.machines, queue = np.array([[1.0, 1, 0]] * 3), np.zeros((8, 4), np.float32)
        for machine, shares, end in sorted(self.running, key=lambda job: -job[2]):
            self.machines[machine, :2] -= shares
            self.machines[machine, 2] = end - self.time
        queue[: len(self.queue)] = self.queue
        return {"queue": queue, "machines": self.machines.clip(0).astype(np.float32)}

    def mask(self):
        fits = np.zeros((8, 3), bool)
        fits[: len(self.queue)] = (self.queue[:, None, :2] <= self.machines[:, :2]).all(2)
        return np.append(fits, True)

    def advance(self, action):
        if action != self.wait:
            row, machine = divmod(action, 3)
            self.running.append((machine, self.queue[row, :2], self.time - 1 + self.queue[row, 2]))
            self.queue = np.delete(self.queue, row, 0)
        self.running = [job for job in self.running if job[2] > self.time]
        self.queue[:, 3] += 1
        slowdown, turned_away = (1 / self.queue[:, 2]).sum(), False
        if self.np_random.random() < 0.72:
            turned_away = len(self.queue) == 8
            self.queue = np.vstack([self.queue, self.arrival()])[:8]
        return -slowdown - turned_away

    def rule(self, observation):
        lengths, room = observation["queue"][:, 2], observation["machines"][:, :2].sum(1)
        tightest_fit_of_shortest = -(10 * lengths[:, None] + room).ravel()
        return best_allowed(np.append(tightest_fit_of_shortest, np.float64(-1000)), self.allowed)


TASKS = Price, Newsvendor, Progress, Shop, Lamp, Notch, Insurance, Context, Jobs
