"""What the tasks have in common, and how a policy is scored on one."""

from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

Policy = Callable[[Any, dict], Any]
_FIRST_EVALUATION_SEED = 10**6


class Task(gym.Env):
    """A small environment with a rule to compare a learner with. `seed` draws its parameters.

    An `evaluation` copy has the same dynamics, but pays each noisy reward's mean, and no `offset`. That ranks policies
    as the task does, in far fewer episodes.
    """

    limit = 50
    """Episodes are truncated at this length."""
    budget: int
    """The steps in which a sample-efficient learner should get 0.9 of the way from random play to the rule."""
    episodes = 50
    """Enough to measure that share with a standard error under 0.04."""
    settings: ClassVar[dict[str, Any]] = {}
    """What a user would tell the agent, which is `history` at most."""
    offset = 0.0
    """Added to every reward in training."""

    def __init__(self, seed: int = 0, evaluation: bool = False) -> None:
        self.evaluation = evaluation
        self.draw(np.random.default_rng([seed, 1]))  # Apart from the stream of an episode with the same seed.

    def draw(self, rng: np.random.Generator) -> None:
        """Choose the parameters."""

    def begin(self) -> None:
        """Choose an episode's first state."""

    def observe(self) -> Any:
        """The observation. It is asked for once in each state."""
        raise NotImplementedError

    def advance(self, action: Any) -> float:
        """Take the action, set `terminated` if it ends the episode, and return the reward."""
        raise NotImplementedError

    def mask(self) -> np.ndarray | None:
        """Which discrete actions are allowed, if the task forbids any."""

    def rule(self, observation: Any) -> Any:
        """The action of a good policy. It knows the parameters, but of the state only what an agent is shown."""
        raise NotImplementedError

    def noisy(self, outcome: float, mean: float) -> float:
        return mean if self.evaluation else outcome

    def gamble(self, amount: float, chance: float) -> tuple[bool, float]:
        """Whether an event of this chance happens, and the reward if it pays `amount`."""
        happens = bool(self.np_random.random() < chance)
        return happens, self.noisy(amount * happens, amount * chance)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time, self.terminated = 0, False
        self.begin()
        return self.observe(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self.allowed is not None and not self.allowed[action]:
            raise ValueError(f"The mask of {type(self).__name__} forbids action {action}.")
        self.time += 1
        reward = float(self.advance(action)) + (0 if self.evaluation else self.offset)
        return self.observe(), reward, bool(self.terminated), self.time >= self.limit, self._info()

    def _info(self) -> dict:
        self.allowed = self.mask()
        return {} if self.allowed is None else {"action_mask": self.allowed.copy()}


def box(low: float, high: float, *shape: int) -> Box:
    return Box(low, high, shape or (1,))


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def best_allowed(scores: np.ndarray, allowed: np.ndarray) -> int:
    return int(np.where(allowed, scores, -np.inf).argmax())


def solve(transitions: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Each state's best action at a discount of 0.99, by policy iteration. Both are indexed by state, then action."""
    states, policy = np.arange(len(rewards)), np.zeros(len(rewards), int)
    while True:
        values = np.linalg.solve(np.eye(len(states)) - 0.99 * transitions[states, policy], rewards[states, policy])
        action_values = rewards + 0.99 * transitions @ values
        if (action_values.max(1) < values + 1e-8).all():
            return policy
        policy = action_values.argmax(1)


def returns(env: gym.Env, new_policy: Callable[[], Policy], episodes: int) -> np.ndarray:
    """Each episode's return. Every policy meets the same seeds."""
    totals = np.zeros(episodes)
    for episode in range(episodes):
        policy, ended = new_policy(), False
        observation, info = env.reset(seed=_FIRST_EVALUATION_SEED + episode)
        while not ended:
            observation, reward, terminated, truncated, info = env.step(policy(observation, info))
            totals[episode] += reward
            ended = terminated or truncated
    return totals


def random_returns(env: gym.Env, episodes: int) -> np.ndarray:
    space = env.action_space  # Some environments make a new one at each reset.

    def play(observation: Any, info: dict) -> Any:
        return space.sample(info["action_mask"].astype(np.int8) if "action_mask" in info else None)

    space.seed(0)
    return returns(env, lambda: play, episodes)


def rule_returns(env: Task, episodes: int) -> np.ndarray:
    return returns(env, lambda: lambda observation, info: env.rule(observation), episodes)
