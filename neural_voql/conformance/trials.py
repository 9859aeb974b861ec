"""What the checks of networks and of bonuses share."""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.agent import VOQL
from neural_voql.runs import checkpoint
from neural_voql.runs.training import train
from neural_voql.spaces import Encoder, Env, Points

ACTIONS, ROWS, STEPS = 2, 256, 128

Observations = int | tuple[int, ...] | gym.Space[Any]


def require(holds: bool | Tensor, rule: str) -> None:
    if not holds:
        raise AssertionError(f"Conformance: {rule}.")


def restored(part: Any, fresh: Callable[[], Any]) -> Any:
    """A new part with the state of `part`, by way of a real checkpoint."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, other = Path(folder, "part.safetensors"), fresh()
        checkpoint.write(path, part.state_dict())
        other.load_state_dict(checkpoint.read(path)[0])
    return other


def has_gradient(function: Callable[[Points], Tensor], points: Points) -> bool:
    """Whether its gradient is finite, and somewhere not zero in the last value of an input."""
    x = points.x.clone().requires_grad_()
    try:
        with torch.enable_grad():
            (slope,) = torch.autograd.grad(function(Points.standard(x)).sum(), x)
    except RuntimeError:  # It left torch, or overwrote what the gradient needs.
        return False
    return bool(slope.isfinite().all() and slope[:, -1].any())


def quick(settings: dict[str, Any]) -> dict[str, Any]:
    """The `settings`, with early and short fits."""
    return {"updates": 2} | ({} if settings.get("horizon") else {"warmup": 32}) | settings


def train_briefly(agent: VOQL, env: Env) -> None:
    train(agent, env, STEPS)
    require(all(map(np.isfinite, agent.metrics().values())), "VOQL's estimates must stay finite with it")


def check_in_agent(env: SignTask, settings: dict[str, Any]) -> None:
    outside = torch.get_rng_state()
    train_briefly(VOQL(env, **settings), env)
    require(torch.equal(outside, torch.get_rng_state()), "it must leave torch's global generator alone")


class SignTask(gym.Env[Any, Any]):
    """One step: name the sign of the first encoded value."""

    def __init__(self, size: Observations, dims: int) -> None:
        given = size if isinstance(size, gym.Space) else gym.spaces.Box(-np.inf, np.inf, np.zeros(size).shape)
        self.observation_space, self.encode = copy.deepcopy(given), Encoder(given)
        self.action_space = gym.spaces.Box(-1, 1, (dims,)) if dims else gym.spaces.Discrete(ACTIONS)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        positive = self.encode(self.shown, "in a check")[0] > 0
        return self.shown, float((np.ravel(action)[0] > 0) == positive), True, False, {}
