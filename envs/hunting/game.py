"""The environment."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import ImageDraw

from neural_voql.envs.checks import require_action, require_whole
from neural_voql.envs.hunting.growth import Growth
from neural_voql.envs.hunting.reference import Reference, solution
from neural_voql.envs.hunting.rules import MOVES, REWARD_NOISE, Rules
from neural_voql.envs.rendered import AGENT, GOAL, INK, RenderedEnv

_FIRST_RADIUS, _FIRST_SCALE = 2.0, 0.5
_RADIUS_STEP = 1.15  # Regret is measured in a solution for the next power of this, so that few have to be found.
_SIDE = 400


class HuntingGame(RenderedEnv):
    """The hunter earns by staying near a target that dodges and flees. Action 0 leaves it alone.

    The target's mean position stays within g_P(t) = 2 · `state_growth`(t), and mean rewards below
    g_R(t) = min(1, `reward_growth`(t) / 2), for the total time t at which the episode began. That time is in
    `info["total_time"]`. It runs on across resets; a seeded reset rewinds it, and `options={"total_time": t}` sets it.
    """

    def __init__(
        self,
        state_growth: str | Callable[[float], float] = "constant",
        reward_growth: str | Callable[[float], float] = "constant",
        tails: str = "gaussian",
        noise: float = 0.1,
        complexity: int = 2,
        interval: float = 0.5,
        target_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(len(MOVES), render_mode)
        require_whole(0, complexity=complexity, target_seed=target_seed)
        if tails not in ("gaussian", "heavy"):
            raise ValueError(f"tails must be 'gaussian' or 'heavy', not {tails!r}")
        if not (0.02 <= interval <= 1 and 0 <= noise <= 10):
            raise ValueError(f"interval must be from 0.02 to 1 and noise from 0 to 10, not {interval!r} and {noise!r}")
        self.rules = Rules(interval, complexity, noise, tails == "heavy", target_seed)
        self.state_growth, self.reward_growth = (
            Growth("state_growth", state_growth),
            Growth("reward_growth", reward_growth),
        )
        self.observation_space, self.canvas = spaces.Box(-np.inf, np.inf, (2,), np.float32), (_SIDE, _SIDE)
        self.total_time, self.path, self.action = 0.0, [np.zeros(2)], 0
        self.radius, self.scale = self.bounds(0)

    def bounds(self, total_time: float) -> tuple[float, float]:
        """g_P and g_R."""
        return _FIRST_RADIUS * self.state_growth(total_time), min(_FIRST_SCALE * self.reward_growth(total_time), 1)

    def reference(self, total_time: float | None = None) -> Reference:
        """The best mean return of an episode that begins then, or now."""
        radius, scale = self.bounds(self.total_time if total_time is None else total_time)
        return solution(self.rules, radius).reference(scale)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        total_time = float((options or {}).get("total_time", self.total_time if seed is None else 0))
        if not 0 <= total_time < math.inf:
            raise ValueError(f"total_time must be finite and not negative, not {total_time}")
        self.total_time, (self.radius, self.scale) = total_time, self.bounds(total_time)
        self.path, self.action = list(self.rules.starts(self.np_random, 1, self.radius)), 0
        return self.path[-1].astype(np.float32), {"total_time": self.total_time}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        require_action(action, self.actions)
        rules, state, step = self.rules, self.path[-1][None], len(self.path) - 1
        means = rules.means(state, self.radius)
        solved = _FIRST_RADIUS * _RADIUS_STEP ** math.ceil(math.log(self.radius / _FIRST_RADIUS, _RADIUS_STEP))
        values = solution(rules, solved).values(min(step, rules.steps - 1), state, means)[0]
        reward = rules.rewards(state)[0, action] + rules.interval * self.np_random.uniform(-REWARD_NOISE, REWARD_NOISE)
        self.path.append(means[0, action] + rules.shocks(self.np_random, 2))
        self.total_time, self.action = self.total_time + rules.interval, action
        info = {"total_time": self.total_time, "regret": self.scale * float(values.max() - values[action])}
        return self.path[-1].astype(np.float32), self.scale * float(reward), False, step + 1 >= rules.steps, info

    def draw(self, pen: ImageDraw.ImageDraw) -> None:
        """The hunter is in the middle, with its last lunge. The circle is g_P, and the line is the target's path."""

        def pixel(position: np.ndarray) -> tuple[float, float]:
            x, y = _SIDE / 2 * (1 + position * [1, -1] / (1.2 * self.radius))
            return float(x), float(y)

        def disc(position: np.ndarray, size: float, **colours: Any) -> None:
            x, y = pixel(position)
            pen.ellipse((x - size, y - size, x + size, y + size), **colours)

        origin = np.zeros(2)
        disc(origin, _SIDE / 2.4, outline=INK)
        pen.line([pixel(position) for position in self.path], fill=GOAL, width=2)
        pen.line([pixel(origin), pixel(MOVES[self.action] * self.radius / 5)], fill=AGENT, width=4)
        disc(origin, 9, fill=AGENT)
        disc(self.path[-1], 7, fill=GOAL, outline=INK)
