"""What our small episodic MDPs share: sampling from their tables, and their exact optimal values."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from neural_voql.envs.checks import require_action


class FiniteMDP(gym.Env[Any, Any]):
    """An episode starts in state 0 and is truncated after `horizon` steps. Each pays at most 1 / horizon.

    `transitions` has the shape (horizon, states, actions, states), and `payments` (horizon, states, actions): a step's
    mean reward in shares of 1 / horizon. If `lottery`, it pays all or nothing. With `features` of the shape
    (states, actions, d), the observation is the state's table of them; otherwise it is the state's number.
    `info["regret"]` is V*(x) − Q*(x, a). Its sum over an episode has the episode's regret as its mean.
    """

    def __init__(
        self, transitions: np.ndarray, payments: np.ndarray, lottery: bool = False, features: np.ndarray | None = None
    ) -> None:
        self.horizon, states, actions = payments.shape
        self.transitions, self.payments, self.lottery, self.features = transitions, payments, lottery, features
        self.action_space = spaces.Discrete(actions)
        self.observation_space = (
            spaces.Discrete(states) if features is None else spaces.Box(-1, 1, features.shape[1:], np.float64)
        )
        self.q_star, values = np.zeros(payments.shape), np.zeros(states)
        for step in reversed(range(self.horizon)):
            self.q_star[step] = payments[step] / self.horizon + transitions[step] @ values
            values = self.q_star[step].max(1)
        self.optimal_return = float(values[0])
        self.time = self.state = 0

    def optimal_values(self) -> np.ndarray:
        """Q* of each action, here and now."""
        return self.q_star[self.time, self.state]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = self.state = 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        require_action(action, self.payments.shape[2])
        place, values, (ticket, move) = (self.time, self.state, action), self.optimal_values(), self.np_random.random(2)
        share = ticket < self.payments[place] if self.lottery else self.payments[place]
        self.time, self.state = self.time + 1, int(self.transitions[place][:-1].cumsum().searchsorted(move, "right"))
        info = {"regret": float(values.max() - values[action])}
        return self._observation(), float(share / self.horizon), False, self.time == self.horizon, info

    def _observation(self) -> Any:
        return self.state if self.features is None else self.features[self.state].copy()
