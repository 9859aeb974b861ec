"""The half of the suite that only tests. Choose nothing about a learner by these tasks or by its results on them."""

import math
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

from ordinary.task import Task, best_allowed, box, clip, floats, sigmoid, solve


class Menu(Task):
    """Pricing: price two rival dishes for 30 diners, given the day's costs and mood. The rule is optimal."""

    observation_space, action_space = box(-5, 10, 3), box(0, 40, 2)
    limit, budget = 20, 5000

    def draw(self, rng):
        self.worths, self.spread = rng.uniform(12, 22, 2), rng.uniform(2.5, 4)

    def shares(self, prices, mood):
        appeal = np.exp((self.worths + mood - prices) / self.spread)
        return appeal / (1 + appeal.sum(-1, keepdims=True))

    def observe(self):
        self.day = self.np_random.uniform([2, 2, -5], [10, 10, 5])
        return floats(*self.day)

    def advance(self, action):
        shares, margins = self.shares(action, self.day[2]), action - self.day[:2]
        orders = np.bincount(shares.cumsum().searchsorted(self.np_random.random(30)), minlength=3)[:2]
        return self.noisy(orders @ margins, 30 * shares @ margins)

    def rule(self, observation):
        markups = np.arange(0, 30, 0.25)  # Under logit demand the best markup is the same on both.
        prices = observation[:2] + markups[:, None]
        return floats(*prices[(markups * self.shares(prices, observation[2]).sum(1)).argmax()])


class Dairy(Task):
    """Inventory: order milk that comes tomorrow and keeps three days, for a small fridge and a weekly demand.

    The rule, a base-stock level for each weekday, is a heuristic.
    """

    observation_space, action_space = Dict(stock=box(0, 14, 3), weekday=Discrete(7)), Discrete(9)
    limit, budget, episodes = 56, 10_000, 100

    def draw(self, rng):
        self.demand = rng.uniform(1.2, 2, 7) + np.roll([3, 3, 0, 0, 0, 0, 0], rng.integers(7))

    def begin(self):
        self.stock = np.array([0, 0, 3])

    def observe(self):
        return {"stock": floats(*self.stock), "weekday": self.time % 7}

    def mask(self):
        return np.arange(9) + self.stock.sum() <= 14

    def advance(self, action):
        sold = min(self.np_random.poisson(self.demand[(self.time - 1) % 7]), self.stock.sum())
        left = (self.stock.cumsum() - sold).clip(0, self.stock)
        self.stock = np.array([*left[1:], action])
        return 5 * sold - 2 * action - left[0] - 0.2 * left.sum()

    def rule(self, observation):
        day, stock = observation["weekday"], observation["stock"]
        left = clip(stock.sum() - self.demand[day], 0, stock[1:].sum())
        return best_allowed(-abs(np.arange(9) - (1.15 * self.demand[(day + 1) % 7] + 0.5 - left)), self.allowed)


class HotWater(Task):
    """Energy storage: heat a tank by electricity, cheap at night, or by gas, beside a large rent that is earned anyway.

    The rule, which fills the tank at night and burns gas only to avoid running out, is a heuristic.
    """

    observation_space, action_space = box(0, 24, 2), Dict(fuel=Discrete(2), power=box(0, 3))
    limit, budget, capacity = 72, 8000, 12

    def draw(self, rng):
        self.use, self.gas, self.dawn = rng.uniform(0.8, 1.1), rng.uniform(2.5, 3.2), rng.integers(6, 10)

    def begin(self):
        self.heat = self.np_random.uniform(0, 3)

    def observe(self):
        return floats(self.heat, self.time % 24)

    def advance(self, action):
        power, electricity = float(action["power"][0]), 1 if (self.time - 1) % 24 < self.dawn else 5
        heat = self.heat + power - self.use * self.np_random.uniform(0.7, 1.3)
        self.heat = clip(heat, 0, self.capacity)
        return 200 - power * (self.gas if action["fuel"] else electricity) - 8 * max(-heat, 0)

    def rule(self, observation):
        heat, hour = observation
        wanted = self.capacity + self.use if hour < self.dawn else 1.3 * self.use
        return {"fuel": int(hour >= self.dawn), "power": floats(clip(wanted - heat, 0, 3))}


class Taxis(Task):
    """Scheduling: send one of seven taxis to each call. The rule, the free one that comes soonest, is a heuristic.

    Each row has a taxi's offset from the caller, its speed, and the steps for which it is still busy.
    """

    observation_space, action_space = box(-10, 10, 7, 4), Discrete(7)
    budget = 6000

    def draw(self, rng):
        self.size = rng.uniform(6, 10)

    def begin(self):
        self.places, self.busy = self.np_random.uniform(0, self.size, (7, 2)), np.zeros(7)
        self.speeds = self.np_random.uniform(0.6, 1.4, 7)

    def observe(self):
        self.offsets = self.places - self.np_random.uniform(0, self.size, 2)
        return np.column_stack([self.offsets, self.speeds, self.busy]).astype(np.float32)

    def mask(self):
        return self.busy == 0

    def advance(self, action):
        self.busy = np.maximum(self.busy - 1, 0)
        self.places[action], self.busy[action] = self.np_random.uniform(0, self.size, 2), self.np_random.integers(4)
        wait = abs(self.offsets[action]).sum() / self.speeds[action]
        return -self.noisy(wait * self.np_random.uniform(0.5, 1.5), wait)

    def rule(self, observation):
        return best_allowed(-abs(observation[:, :2]).sum(1) / observation[:, 2], self.allowed)


class Pumps(Task):
    """Maintenance: overhaul any of three pumps, by noisy signs of their wear. Failures are rare and ruinous.

    The rule, a threshold, is a memoryless heuristic.
    """

    observation_space, action_space = box(-np.inf, np.inf, 3), MultiDiscrete([2, 2, 2])
    limit, budget = 100, 10_000

    def draw(self, rng):
        self.wearing, self.overhaul = rng.uniform(0.03, 0.06, 3), rng.uniform(6, 10)

    def begin(self):
        self.wear = self.np_random.uniform(0, 0.5, 3)

    def observe(self):
        return floats(*self.np_random.normal(self.wear, 0.05))

    def advance(self, action):
        self.wear[action == 1] = 0
        failed, losses = zip(*(self.gamble(-200, 0.08 * wear**4) for wear in self.wear), strict=True)
        self.wear = np.where(failed, 0, np.minimum(self.wear + self.wearing * self.np_random.uniform(0, 2, 3), 1))
        return sum(losses) - self.overhaul * action.sum()

    def rule(self, observation):
        return (observation > (self.overhaul * self.wearing / 12.8) ** 0.2).astype(np.int64)


class Chlorine(Task):
    """Dosing: treat water that was measured upstream two steps ago, at today's temperature. The rule is optimal."""

    observation_space, action_space = box(0, 25, 2), box(0, 8)
    limit, budget = 40, 5000
    settings: ClassVar = {"history": 3}

    def draw(self, rng):
        self.strength, self.warming = rng.uniform(0.25, 0.4), rng.uniform(0.03, 0.08)

    def begin(self):
        self.pipe, self.temperature = [0.0, 0.0], self.np_random.uniform(5, 25)

    def observe(self):
        self.pipe = [*self.pipe[-2:], self.np_random.uniform(0, 10)]
        return floats(self.pipe[-1], self.temperature)

    def needed(self):
        return self.strength * self.pipe[0] + self.warming * self.temperature

    def advance(self, action):
        excess = action[0] - self.needed()
        return -max(excess, -2 * excess)

    def rule(self, observation):
        return floats(self.needed())


class Telescope(Task):
    """Tracking: keep a star centred with a skewed mount, under a hidden drift, among eight irrelevant readings.

    The rule, proportional control, is a memoryless heuristic.
    """

    observation_space, action_space = box(-np.inf, np.inf, 10), box(-1, 1, 2)
    budget = 6000

    def draw(self, rng):
        self.mount = rng.uniform(0.15, 0.3) * np.linalg.qr(rng.normal(size=(2, 2)))[0]
        self.inverse = np.linalg.inv(self.mount)

    def begin(self):
        self.error, self.drift = self.np_random.uniform(-1, 1, 2), self.np_random.uniform(-0.05, 0.05, 2)

    def observe(self):
        return floats(*self.error, *self.np_random.normal(0, 1, 8))

    def advance(self, action):
        self.error = (self.error + self.mount @ action + self.np_random.normal(self.drift, 0.02)).clip(-2, 2)
        return 1 / (1 + 4 * self.error @ self.error)

    def rule(self, observation):
        return floats(*(-self.inverse @ observation[:2]).clip(-1, 1))


class Auction(Task):
    """Bandit: choose an advert and a first-price bid for each visitor, in episodes of one step. The rule is optimal.

    Two of the eight features matter, and the best rival bid is uniform.
    """

    observation_space, action_space = box(-1, 1, 8), Tuple([Discrete(3), box(0, 10)])
    budget, episodes = 5000, 2000

    def draw(self, rng):
        angles = rng.uniform(0, math.tau) + np.arange(3) * math.tau / 3
        self.appeal = np.zeros((3, 8))
        self.appeal[:, rng.choice(8, 2, replace=False)] = 4 * np.c_[np.cos(angles), np.sin(angles)]
        self.ceiling = rng.uniform(5, 8)

    def worths(self, visitor):
        return 10 * sigmoid(self.appeal @ visitor)

    def observe(self):
        self.visitor = self.np_random.uniform(-1, 1, 8)
        return floats(*self.visitor)

    def advance(self, action):
        advert, (bid,) = action
        self.terminated = True
        return self.gamble(self.worths(self.visitor)[advert] - bid, min(bid / self.ceiling, 1))[1]

    def rule(self, observation):
        worths = self.worths(observation)
        return int(worths.argmax()), floats(worths.max() / 2)


class Admission(Task):
    """Queues: admit or refuse customers of four classes to six servers, which free up slowly. The rule is optimal."""

    observation_space, action_space = Discrete(28), Discrete(2)
    limit, budget, episodes = 100, 8000, 100

    def draw(self, rng):
        self.fees, self.leaving = rng.permutation([1, 2, 6, 16]) * rng.uniform(0.9, 1.1, 4), rng.uniform(0.05, 0.08)
        staying = np.zeros((7, 7))
        staying[0, 0] = 1
        for busy in range(1, 7):
            staying[busy] = np.convolve(staying[busy - 1], [self.leaving, 1 - self.leaving])[:7]
        busy, kind = np.divmod(np.arange(28), 4)
        transitions = staying[np.c_[busy, np.minimum(busy + 1, 6)]].repeat(4, 2) / 4
        self.best = solve(transitions, np.c_[np.zeros(28), self.fees[kind] * (busy < 6)]) * (busy < 6)

    def begin(self):
        self.busy = int(self.np_random.integers(3, 7))

    def observe(self):
        self.kind = int(self.np_random.integers(4))
        return 4 * self.busy + self.kind

    def mask(self):
        return np.array([True, self.busy < 6])

    def advance(self, action):
        self.busy = int((self.np_random.random(6)[: self.busy + action] >= self.leaving).sum())
        return action * self.fees[self.kind]

    def rule(self, observation):
        return int(self.best[observation])


class Ferry(Task):
    """Navigation: cross a river with a current to a jetty, which alone pays. The rule, a heuristic, always arrives."""

    observation_space, action_space = box(0, 1, 2), Discrete(4)
    limit, budget, episodes = 40, 8000, 150
    headings = 0.1 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])

    def draw(self, rng):
        self.jetty, self.current = np.array([0.9, rng.uniform(0.4, 0.7)]), rng.uniform(0.015, 0.03)

    def begin(self):
        self.place = self.np_random.uniform([0, 0.2], [0.15, 0.8])

    def observe(self):
        return floats(*self.place)

    def advance(self, action):
        flow = [0, -self.current * math.sin(math.pi * self.place[0])]
        self.place = (self.place + self.headings[action] + self.np_random.normal(flow, 0.015)).clip(0, 1)
        self.terminated = math.dist(self.place, self.jetty) < 0.12
        return self.terminated

    def rule(self, observation):
        return int((self.headings @ (self.jetty - observation)).argmax())


class Noughts(Task):
    """Game: open at noughts and crosses against an opponent who often plays at random. The rule is a heuristic.

    It wins, blocks, forks, or takes the centre or a corner, in that order.
    """

    observation_space, action_space = box(-1, 1, 3, 3), Discrete(9)
    budget, episodes = 12_000, 1500
    lines = np.array(
        [*np.eye(3).repeat(3, 1), *np.tile(np.eye(3), 3), np.eye(3).ravel(), np.eye(3)[::-1].ravel()], np.float32
    )

    def draw(self, rng):
        self.skill = rng.uniform(0.2, 0.4)

    def begin(self):
        self.board = np.zeros(9, np.float32)

    def observe(self):
        return self.board.reshape(3, 3).copy()

    def mask(self):
        return (self.board == 0) | self.terminated

    def urgency(self, board):
        sums = self.lines @ board
        return (100 * (sums == 2) + 20 * (sums == -2) + 2 * (sums == 1) + 1) @ self.lines

    def advance(self, action):
        for side in 1, -1:
            self.board[action if side == 1 else self.reply()] = side
            won = (side * self.lines @ self.board == 3).any()
            if won or self.board.all():
                self.terminated = True
                return side * won
        return 0

    def reply(self):
        careful = self.np_random.random() < self.skill
        return best_allowed(self.np_random.random(9) + careful * self.urgency(-self.board), self.mask())

    def rule(self, observation):
        return best_allowed(self.urgency(observation.ravel()), self.allowed)


class Athlete(Task):
    """Long delay: rest pays a little at once, and fitness pays in a race after 80 days. The rule is a heuristic.

    Training does less for a tired athlete, and then does harm. The observation has the day, fatigue and fitness.
    """

    observation_space, action_space = box(-200, 200, 3), Discrete(2)
    limit, budget, episodes = 80, 15_000, 60

    def draw(self, rng):
        self.strain, self.recovery = rng.uniform(0.16, 0.24), rng.uniform(0.07, 0.1)

    def begin(self):
        self.fatigue, self.fitness = self.np_random.uniform(0, 0.5), 0.0

    def observe(self):
        return floats(self.time, self.fatigue, self.fitness)

    def advance(self, action):
        self.fitness += action * (2 - 3 * self.fatigue)
        change = self.strain if action else -self.recovery
        self.fatigue = clip(self.fatigue + change * self.np_random.uniform(0.7, 1.3), 0, 1)
        self.terminated = self.time == self.limit
        return self.fitness * self.terminated + 0.1 * (1 - action)

    def rule(self, observation):
        return int(observation[1] < 0.1)


class Dealer(Task):
    """Outgrows a table: buy lots or pass. Sound choices raise a rank, which brings ever more kinds of lot.

    Each shows its whole-number size and price, and a mistake halves the rank. The rule is optimal.
    """

    observation_space, action_space = box(0, 120, 3), Discrete(2)
    budget, top = 6000, 12

    def draw(self, rng):
        self.worth = rng.uniform(0.7, 0.95)

    def begin(self):
        self.rank = 0

    def observe(self):
        self.largest = 2 + self.rank**3 // 16
        self.size, self.price = 1 + (self.largest * self.np_random.random(2)).astype(int)
        return floats(self.rank, self.size, self.price)

    def advance(self, action):
        margin = self.worth * self.size - self.price
        profit = action * (1 + self.rank / 4) * margin / self.largest
        self.rank = min(self.rank + 1, self.top) if action == (margin > 0) else self.rank // 2
        return profit

    def rule(self, observation):
        return int(self.worth * observation[1] > observation[2])


TASKS = Menu, Dairy, HotWater, Taxis, Pumps, Chlorine, Telescope, Auction, Admission, Ferry, Noughts, Athlete, Dealer
