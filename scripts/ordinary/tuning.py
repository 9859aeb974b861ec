"""The half of the suite on which learners may be tuned."""

import math
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

from ordinary.task import Task, best_allowed, box, clip, floats, sigmoid, solve


class Seats(Task):
    """Pricing: sell eight seats in 20 days, to one customer a day, and later ones pay more. The rule is optimal."""

    observation_space, action_space = box(0, 20, 2), box(0, 300)
    limit, budget, episodes, capacity = 20, 8000, 200, 8

    def draw(self, rng):
        self.worth, self.spread = rng.uniform(80, 130), rng.uniform(12, 20)
        prices, values = np.arange(301.0), np.zeros(self.capacity + 1)
        self.best = np.zeros((self.limit, self.capacity))
        for day in reversed(range(self.limit)):
            gains = self.chance(prices, day) * (prices - np.diff(values)[:, None])
            self.best[day] = prices[gains.argmax(1)]
            values[1:] += gains.max(1)

    def chance(self, price, day):
        return sigmoid((self.worth * (1 + 0.03 * day) - price) / self.spread)

    def begin(self):
        self.seats = self.capacity

    def observe(self):
        return floats(self.time, self.seats)

    def advance(self, action):
        sold, revenue = self.gamble(action[0], self.chance(action[0], self.time - 1))
        self.seats -= sold
        self.terminated = self.seats == 0 or self.time == self.limit
        return revenue

    def rule(self, observation):
        day, seats = observation.astype(int)
        return floats(self.best[day, seats - 1])


class Suppliers(Task):
    """Inventory: order from a cheap supplier three days away and a dear one next door. The rule is a heuristic.

    It has a base-stock level for each. Demand that finds no stock is lost.
    """

    observation_space, action_space = box(0, 20, 4), MultiDiscrete([5, 3])
    budget, episodes = 10_000, 100

    def draw(self, rng):
        self.demand, self.express_cost = rng.uniform(1.8, 2.6), rng.uniform(7, 8.5)

    def begin(self):
        self.stock, self.pipeline = 4, [2, 2, 2]

    def observe(self):
        return floats(self.stock, *self.pipeline)

    def advance(self, action):
        regular, express = action
        shelf = min(self.stock + self.pipeline.pop(0) + express, 20)
        self.pipeline.append(regular)
        sold = min(shelf, self.np_random.poisson(self.demand))
        self.stock = shelf - sold
        return 10 * sold - 4 * regular - self.express_cost * express - 0.6 * self.stock

    def rule(self, observation):
        express = clip(round(self.demand - observation[:2].sum()), 0, 2)
        regular = round(4 * self.demand + 1 - observation.sum() - express)
        return np.array([clip(regular, 0, math.ceil(self.demand)), express])


class Battery(Task):
    """Energy storage: idle, charge or discharge at a chosen rate, under a daily tariff and a large standing bill.

    The rule, which fills in the four cheapest hours and empties in the four dearest, is optimal but for the noise.
    """

    observation_space, action_space = box(-1, 60, 4), Dict(mode=Discrete(3), rate=box(0, 1))
    limit, budget = 72, 8000

    def draw(self, rng):
        self.angles = np.arange(24) * math.tau / 24
        self.tariff = 30 + rng.uniform(12, 20) * np.sin(self.angles + rng.uniform(2.5, 4.5))
        self.ranks = self.tariff.argsort().argsort()

    def begin(self):
        self.charge = 0.0

    def observe(self):
        hour = self.time % 24
        self.price = self.tariff[hour] + self.np_random.uniform(-2, 2)
        return floats(self.charge, self.price, math.sin(self.angles[hour]), math.cos(self.angles[hour]))

    def advance(self, action):
        flow = clip((0, 1, -1)[action["mode"]] * float(action["rate"][0]), -self.charge, 4 - self.charge)
        self.charge += flow
        return -500 - self.price * flow * (1 if flow > 0 else 0.9)

    def rule(self, observation):
        rank = self.ranks[round(math.atan2(*observation[2:]) * 24 / math.tau)]
        return {"mode": 1 if rank < 4 else 2 if rank >= 20 else 0, "rate": floats(1)}


class Leads(Task):
    """Scheduling: call one of up to eight sales leads before they lapse. The rule, greedy, is a heuristic.

    Each row has a lead's value, its chance of closing, its cost, and the steps that it has left.
    """

    observation_space, action_space = box(0, 10, 8, 4), Discrete(8)
    budget = 6000

    def draw(self, rng):
        self.arrivals = rng.uniform(0.5, 0.8)

    def begin(self):
        self.leads = np.zeros((8, 4))
        self.refill()

    def refill(self):
        rng = self.np_random
        fresh, arrives = rng.uniform([1, 0.2, 0, 1], [10, 1, 3, 4], (8, 4)), rng.random(8) < self.arrivals
        fresh[:, 3] = fresh[:, 3].round()
        arrives[rng.integers(8)] = True
        empty = self.leads[:, 3] <= 0
        self.leads[empty] = (fresh * arrives[:, None])[empty]

    def observe(self):
        return self.leads.astype(np.float32)

    def mask(self):
        return self.leads[:, 3] > 0

    def advance(self, action):
        value, chance, cost, _ = self.leads[action]
        self.leads[action] = 0
        self.leads[:, 3] -= 1
        self.refill()
        return self.gamble(value, chance)[1] - cost

    def rule(self, observation):
        value, chance, cost, left = observation.T
        return best_allowed(value * chance - cost - 0.2 * left, left > 0)


class Machine(Task):
    """Maintenance: run a wearing machine or service it. Breakdowns are rare and ruinous. The rule is optimal."""

    observation_space, action_space = Discrete(10), Discrete(2)
    limit, budget = 100, 8000

    def draw(self, rng):
        wear = np.arange(10)
        self.wearing, self.service, self.repair = rng.uniform(0.25, 0.4), rng.uniform(8, 14), 300
        self.output, self.risk = 10 - 0.1 * wear, rng.uniform(0.06, 0.1) * (wear / 9) ** 3
        transitions = np.zeros((10, 2, 10))
        transitions[wear, 0, wear] += (1 - self.risk) * (1 - self.wearing)
        transitions[wear, 0, np.minimum(wear + 1, 9)] += (1 - self.risk) * self.wearing
        transitions[:, 0, 0] += self.risk
        transitions[:, 1, 0] = 1
        self.best = solve(transitions, np.c_[self.output - self.repair * self.risk, np.full(10, -self.service)])

    def begin(self):
        self.wear = 0

    def observe(self):
        return self.wear

    def advance(self, action):
        (broken, loss), output = self.gamble(-self.repair, self.risk[self.wear]), self.output[self.wear]
        worn = min(self.wear + int(self.np_random.random() < self.wearing), 9)
        self.wear = 0 if action or broken else worn
        return -self.service if action else output + loss

    def rule(self, observation):
        return int(self.best[observation])


class Infusion(Task):
    """Dosing: hold a drug at a prescribed level, through a hidden depot, among eight irrelevant readings.

    The rule, proportional control, is a memoryless heuristic.
    """

    observation_space, action_space = box(-np.inf, np.inf, 10), box(0, 5)
    limit, budget, episodes = 40, 5000, 80

    def draw(self, rng):
        self.absorption, self.clearance = rng.uniform(0.4, 0.7), rng.uniform(0.15, 0.25)

    def begin(self):
        self.depot, self.level, self.target = 0.0, 0.0, self.np_random.uniform(3, 12)

    def observe(self):
        return floats(self.level + self.np_random.normal(0, 0.1), self.target, *self.np_random.normal(70, 10, 8))

    def advance(self, action):
        self.depot += float(action[0])
        self.level += self.absorption * self.depot - self.clearance * self.level
        self.depot *= 1 - self.absorption
        return -min(abs(self.level - self.target), 3)

    def rule(self, observation):
        level, target = observation[:2]
        return floats(clip(self.clearance * target + 0.4 * (target - level), 0, 5))


class Drone(Task):
    """Tracking: hover over a mark in gusts, seeing only the position. The rule, a PD controller, is a heuristic."""

    observation_space, action_space = box(-2, 2, 2), box(-1, 1, 2)
    budget = 6000
    settings: ClassVar = {"history": 2}

    def draw(self, rng):
        self.thrust, self.drag = rng.uniform(0.04, 0.08), rng.uniform(0.03, 0.1)

    def begin(self):
        self.position = self.previous = self.np_random.uniform(-1, 1, 2)

    def observe(self):
        return floats(*self.position)

    def advance(self, action):
        push = self.thrust * action + self.np_random.normal(0, 0.01, 2)
        velocity = (1 - self.drag) * (self.position - self.previous) + push
        self.previous, self.position = self.position, (self.position + velocity).clip(-2, 2)
        return -math.hypot(*self.position)

    def rule(self, observation):
        push = -0.3 * observation - 0.7 * (observation - self.previous)
        return floats(*(push / self.thrust).clip(-1, 1))


class Campaign(Task):
    """Bandit: choose a channel and a spend for each audience, in episodes of one step. The rule is optimal.

    Three of the ten features matter, and sales are noisy.
    """

    observation_space, action_space = box(-1, 1, 10), Tuple([Discrete(3), box(0, 10)])
    budget, episodes = 5000, 1500

    def draw(self, rng):
        self.tastes = np.zeros((3, 10))
        self.tastes[:, rng.choice(10, 3, replace=False)] = 4 * np.linalg.qr(rng.normal(size=(3, 3)))[0]

    def reach(self, audience):
        return 5 * sigmoid(self.tastes @ audience - 0.5)

    def observe(self):
        self.audience = self.np_random.uniform(-1, 1, 10)
        return floats(*self.audience)

    def advance(self, action):
        channel, (spend,) = action
        self.terminated, profit = True, self.reach(self.audience)[channel] * math.sqrt(spend) - spend
        return self.noisy(self.np_random.normal(profit, 2), profit)

    def rule(self, observation):
        reach = self.reach(observation)
        return int(reach.argmax()), floats(reach.max() ** 2 / 4)


class Router(Task):
    """Queues: send each request to one of three unequal servers. The rule, least expected delay, is a heuristic."""

    observation_space, action_space = MultiDiscrete([9, 9, 9]), Discrete(3)
    limit, budget, episodes = 100, 8000, 80

    def draw(self, rng):
        self.rates = rng.permutation([0.6, 0.4, 0.2]) * rng.uniform(0.95, 1.05, 3)

    def begin(self):
        self.lengths = np.zeros(3, np.int64)

    def observe(self):
        return self.lengths.copy()

    def advance(self, action):
        dropped = self.lengths[action] == 8
        self.lengths[action] += not dropped
        self.lengths = np.maximum(self.lengths - (self.np_random.random(3) < self.rates), 0)
        return -self.lengths.sum() - 20 * dropped

    def rule(self, observation):
        return int(((observation + 1) / self.rates).argmin())


class Vault(Task):
    """Navigation: fetch a key across a slippery grid, then reach the door, which alone pays. The rule is optimal."""

    side = 7
    observation_space, action_space = Discrete(2 * side**2), Discrete(4)
    limit, budget, episodes, slip = 50, 6000, 150, 0.1

    def draw(self, rng):
        cells, last = self.side**2, self.side - 1
        self.start, key, door = rng.permutation([0, last, cells - self.side, cells - 1])[:3]
        pillars = rng.choice([row * self.side + column for row in (1, 3, 5) for column in (1, 3, 5)], 6, replace=False)
        here = np.arange(cells)[:, None]
        rows, columns = here // self.side + [-1, 0, 1, 0], here % self.side + [0, 1, 0, -1]
        there = rows.clip(0, last) * self.side + columns.clip(0, last)
        there = np.where(np.isin(there, pillars), here, there)
        self.moves, self.goal = np.vstack([there + cells * (there == key), there + cells]), door + cells
        intended = np.eye(2 * cells)[self.moves]
        transitions = (1 - self.slip) * intended + self.slip * intended.mean(1, keepdims=True)
        transitions[self.goal] = 0
        self.best = solve(transitions, transitions[..., self.goal])

    def begin(self):
        self.state = self.start

    def observe(self):
        return int(self.state)

    def advance(self, action):
        slips, astray = self.np_random.random() < self.slip, self.np_random.integers(4)
        self.state = self.moves[self.state, astray if slips else action]
        self.terminated = self.state == self.goal
        return self.terminated

    def rule(self, observation):
        return int(self.best[observation])


class Nim(Task):
    """Game: take up to three from one of three heaps, and win with the last, against an opponent who sometimes errs.

    Every start can be won, and the rule is optimal.
    """

    observation_space, action_space = MultiDiscrete([6, 6, 6]), Discrete(9)
    budget, episodes = 10_000, 800
    moves = np.kron(np.eye(3, dtype=np.int64), [[1], [2], [3]])

    def draw(self, rng):
        self.skill = rng.uniform(0.5, 0.8)

    @staticmethod
    def lost(heaps):
        return np.bitwise_xor.reduce(heaps % 4, -1) == 0

    def begin(self):
        self.heaps = np.zeros(3, np.int64)
        while self.lost(self.heaps):
            self.heaps = self.np_random.integers(1, 6, 3)

    def observe(self):
        return self.heaps.copy()

    def mask(self):
        return (self.moves <= self.heaps).all(1) | self.terminated

    def advance(self, action):
        for outcome in 1, -1:
            self.heaps -= self.moves[action if outcome == 1 else self.reply()]
            if not self.heaps.any():
                self.terminated = True
                return outcome
        return 0

    def reply(self):
        careful = self.np_random.random() < self.skill
        return best_allowed(self.np_random.random(9) + careful * self.lost(self.heaps - self.moves), self.mask())

    def rule(self, observation):
        return best_allowed(self.lost(observation - self.moves), self.allowed)


class Crop(Task):
    """Long delay: water costs at once, and the harvest pays after 100 days. The rule, a threshold, is a heuristic.

    The crop grows when the soil is neither dry nor sodden. The observation has the day, the moisture and its size.
    """

    observation_space, action_space = box(0, 100, 3), Discrete(2)
    limit, budget, episodes = 100, 15_000, 30

    def draw(self, rng):
        self.ideal, self.drying = rng.uniform(0.35, 0.55), rng.uniform(0.04, 0.06)

    def begin(self):
        self.moisture, self.size = self.np_random.uniform(0.2, 0.7), 0.0

    def observe(self):
        return floats(self.time, self.moisture, self.size)

    def advance(self, action):
        self.moisture = clip(self.moisture + 0.15 * action - self.drying * self.np_random.uniform(0.5, 1.5), 0, 1)
        self.size += math.exp(-(((self.moisture - self.ideal) / 0.25) ** 2))
        self.terminated = self.time == self.limit
        return self.size * self.terminated - 0.3 * action

    def rule(self, observation):
        return int(observation[1] < self.ideal - 0.03)


class Mine(Task):
    """Outgrows a table: find the way down ten galleries, then dig the richest of three seams. The rule is optimal.

    A wrong turn leads back to the top, and random play all but never sees the real-valued readings at the bottom.
    """

    observation_space, action_space = box(-1, 10, 4), Discrete(3)
    budget, bottom = 6000, 10

    def draw(self, rng):
        self.way = rng.integers(3, size=self.bottom)

    def begin(self):
        self.depth = 0

    def observe(self):
        self.seams = self.np_random.uniform(-1, 1, 3) if self.depth == self.bottom else np.zeros(3)
        return floats(self.depth, *self.seams)

    def advance(self, action):
        if self.depth == self.bottom:
            return 0.2 + self.seams[action]
        self.depth = self.depth + 1 if action == self.way[self.depth] else 0
        return 0.1 * (self.depth > 0)

    def rule(self, observation):
        depth = int(observation[0])
        return int(observation[1:].argmax() if depth == self.bottom else self.way[depth])


TASKS = Seats, Suppliers, Battery, Leads, Machine, Infusion, Drone, Campaign, Router, Vault, Nim, Crop, Mine
