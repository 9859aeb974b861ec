"""Cartpole swing-up, by the rules of bsuite (Osband et al., 2020)."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from PIL import ImageDraw

from neural_voql.envs.checks import require_action
from neural_voql.envs.rendered import AGENT, GOAL, INK, RenderedEnv

_GRAVITY, _FORCE = 9.8, 10.0
_POLE_MASS, _TOTAL_MASS, _HALF_POLE = 0.1, 1.1, 0.5
_TICK, _DURATION = 0.01, 10.0
_TRACK, _PUSH_COST, _STEADY = 3.0, 0.1, 1.0


class CartpoleSwingup(RenderedEnv):
    """The pole starts hanging down. The actions are push left, rest and push right, and a push costs 0.1.

    A step pays 1 while the pole is high and steady and the cart is central. `height`, from 0 to 19, is the
    difficulty: it asks for cos(angle) > height / 20 and |x| < 1 - height / 20. An episode terminates after ten
    seconds, which the observation shows, or when the cart leaves the track.
    """

    metadata: ClassVar[dict[str, Any]] = {**RenderedEnv.metadata, "render_fps": 100}  # type: ignore[misc]
    canvas = (600, 240)

    def __init__(self, height: int = 10, render_mode: str | None = None) -> None:
        if height not in range(20):
            raise ValueError(f"height must be a whole number from 0 to 19, not {height!r}")
        super().__init__(3, render_mode)
        self.high, self.central = height / 20, 1 - height / 20
        largest = np.finfo(np.float32).max
        bound = np.array([2, largest, 1, 1, largest, 2, 1, 1], np.float32)
        self.observation_space = spaces.Box(-bound, bound)
        self.x = self.speed = self.angle = self.spin = self.time = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.x, self.speed, self.angle, self.spin = self.np_random.uniform(-0.05, 0.05, 4).tolist()
        self.angle += math.pi
        self.time = 0.0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        require_action(action, self.actions)
        push = int(action) - 1
        sin, cos = math.sin(self.angle), math.cos(self.angle)
        lever = _POLE_MASS * _HALF_POLE / _TOTAL_MASS
        drive = push * _FORCE / _TOTAL_MASS + lever * self.spin**2 * sin
        spin_change = (_GRAVITY * sin - cos * drive) / (_HALF_POLE * 4 / 3 - lever * cos**2)
        self.x += _TICK * self.speed
        self.speed += _TICK * (drive - lever * spin_change * cos)
        self.angle = (self.angle + _TICK * self.spin) % math.tau
        self.spin += _TICK * spin_change
        self.time += _TICK
        balanced = math.cos(self.angle) > self.high and abs(self.spin) < _STEADY and abs(self.x) < self.central
        ended = self.time > _DURATION or abs(self.x) > _TRACK
        return self._observation(), balanced - _PUSH_COST * abs(push), ended, False, {}

    def _observation(self) -> np.ndarray:
        cart = [self.x / _TRACK, self.speed / _TRACK]
        pole = [math.sin(self.angle), math.cos(self.angle), self.spin]
        flags = [1 if met else -1 for met in (abs(self.x) < self.central, abs(self.spin) < _STEADY)]
        return np.array([*cart, *pole, self.time / _DURATION, *flags], np.float32)

    def draw(self, pen: ImageDraw.ImageDraw) -> None:
        metre, middle, rail = 90, self.canvas[0] / 2, self.canvas[1] / 2
        pole, cart = 2 * _HALF_POLE * metre, middle + self.x * metre
        reach = self.central * metre
        pen.rectangle((middle - reach, rail - pole - 4, middle + reach, rail - self.high * pole), fill=GOAL)
        pen.line((middle - _TRACK * metre, rail, middle + _TRACK * metre, rail), fill=INK, width=2)
        pen.rectangle((cart - 20, rail - 9, cart + 20, rail + 9), fill=INK)
        tip = cart + pole * math.sin(self.angle), rail - pole * math.cos(self.angle)
        pen.line((cart, rail, *tip), fill=AGENT, width=6)
