"""The passive T-maze (Ni et al., 2023), which asks for a long memory and little else."""

from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import ImageDraw

from neural_voql.envs.checks import require_action, require_whole
from neural_voql.envs.rendered import AGENT, GOAL, RenderedEnv

RIGHT, UP, LEFT, DOWN = range(4)
_FLOOR = (225, 225, 225)


class TMaze(RenderedEnv):
    """A corridor of `length` steps ends in a junction. Only the first observation says which arm holds the goal.

    An observation is (0, ±1) at first, for up or down, then (0, 0) in the corridor, (1, 0) at the junction and (1, ±1)
    in an arm. The actions are right, up, left and down. An episode has `length` + 1 steps, so there is none to spare.
    The last pays 1 at the goal. Any other costs 1 / `length` if the agent has fallen behind by then. The best return
    is 1, and 0.5 without a memory. `info["is_success"]` comes with the last step.
    """

    def __init__(self, length: int = 50, render_mode: str | None = None) -> None:
        require_whole(1, length=length)
        super().__init__(4, render_mode)
        self.length, self.cell = length, max(600 // (length + 1), 2)
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)
        self.canvas = (self.cell * (length + 1), self.cell * 3)
        self.time = self.x = self.y = 0
        self.goal = 1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = self.x = self.y = 0
        self.goal = int(self.np_random.choice([-1, 1]))
        return np.array([0, self.goal], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        require_action(action, self.actions)
        self.time += 1
        if action in (RIGHT, LEFT):
            self.x = min(max(self.x + (1 if action == RIGHT else -1), 0), self.length)
        elif action in (UP, DOWN) and self.x == self.length:
            self.y = 1 if action == UP else -1
        observation = np.array([self.x == self.length, self.y], np.float32)
        if self.time > self.length:
            return observation, float(self.y == self.goal), True, False, {"is_success": self.y == self.goal}
        return observation, -(self.x < self.time) / self.length, False, False, {}

    def draw(self, pen: ImageDraw.ImageDraw) -> None:
        def box(left: int, right: int, top: int, bottom: int) -> tuple[int, int, int, int]:
            return left * self.cell, (1 - top) * self.cell, (right + 1) * self.cell - 1, (2 - bottom) * self.cell - 1

        pen.rectangle(box(0, self.length, 0, 0), fill=_FLOOR)
        pen.rectangle(box(self.length, self.length, 1, -1), fill=_FLOOR)
        pen.rectangle(box(self.length, self.length, self.goal, self.goal), fill=GOAL)
        pen.ellipse(box(self.x, self.x, self.y, self.y), fill=AGENT)
