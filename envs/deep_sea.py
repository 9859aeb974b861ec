"""Deep Sea, by the rules of bsuite (Osband et al., 2020)."""

from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import ImageDraw

from neural_voql.envs.checks import require_action, require_whole
from neural_voql.envs.rendered import AGENT, GOAL, RenderedEnv

_COST_OF_FULL_DIVE = 0.01


class DeepSea(RenderedEnv):
    """A diver starts at the top left of a square grid and sinks one row at each step, to the left or the right.

    Going right costs 0.01 / size, and pays 1 in the last column, which only an unbroken run of rights reaches.
    Which action means right differs from cell to cell, and is fixed by `mapping_seed`. If `stochastic`, a move to
    the right fails with probability 1 / size, and the two bottom corners add standard normal noise to the reward.
    `info["strayed"]` says whether the diver has chosen to leave the diagonal: bsuite's "bad episode".
    `info["regret"]` is V*(x) − Q*(x, a).
    """

    def __init__(
        self, size: int = 10, stochastic: bool = False, mapping_seed: int = 42, render_mode: str | None = None
    ) -> None:
        require_whole(2, size=size)
        super().__init__(2, render_mode)
        self.size, self.stochastic = size, stochastic
        self.slip = 1 / size if stochastic else 0.0
        # The legacy generator, so that a seed means the same grid as in bsuite.
        self.right = np.random.RandomState(mapping_seed).binomial(1, 0.5, (size, size))
        self.observation_space = spaces.Box(0, 1, (size, size), np.float32)
        self.cell = max(400 // size, 2)
        self.canvas = (self.cell * size, self.cell * size)
        self.row = self.column = 0
        self.strayed = False
        self.q_star, values, columns = np.zeros((size, size, 2)), np.zeros(size), np.arange(size)
        for row in reversed(range(size)):
            moved = values[np.minimum(columns + 1, size - 1)] * (1 - self.slip) + values * self.slip
            self.q_star[row, columns, self.right[row]] = (columns == size - 1) - _COST_OF_FULL_DIVE / size + moved
            self.q_star[row, columns, 1 - self.right[row]] = values[np.maximum(columns - 1, 0)]
            values = self.q_star[row].max(1)
        self.optimal_return = float(values[0])

    def optimal_values(self) -> np.ndarray:
        """Q* of each action, here and now."""
        return self.q_star[self.row, self.column]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row = self.column = 0
        self.strayed = False
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        require_action(action, self.actions)
        last, values = self.size - 1, self.optimal_values()
        reward = 0.0
        if self.stochastic and self.row == last and self.column in (0, last):
            reward += self.np_random.standard_normal()
        if action == self.right[self.row, self.column]:
            reward += (self.column == last) - _COST_OF_FULL_DIVE / self.size
            if not self.stochastic or self.np_random.random() > self.slip:
                self.column = min(self.column + 1, last)
        else:
            self.strayed |= self.row == self.column
            self.column = max(self.column - 1, 0)
        self.row += 1
        info = {"strayed": self.strayed, "regret": float(values.max() - values[action])}
        return self._observation(), reward, self.row == self.size, False, info

    def _observation(self) -> np.ndarray:
        grid = np.zeros((self.size, self.size), np.float32)
        if self.row < self.size:
            grid[self.row, self.column] = 1
        return grid

    def draw(self, pen: ImageDraw.ImageDraw) -> None:
        def box(row: int, first: int, last: int) -> tuple[int, int, int, int]:
            return first * self.cell, row * self.cell, (last + 1) * self.cell - 1, (row + 1) * self.cell - 1

        for row in range(self.size):
            depth = row / self.size
            pen.rectangle(box(row, 0, row), fill=(int(210 - 70 * depth), int(232 - 45 * depth), 245))
        pen.rectangle(box(self.size - 1, self.size - 1, self.size - 1), fill=GOAL)
        pen.ellipse(box(min(self.row, self.size - 1), self.column, self.column), fill=AGENT)
