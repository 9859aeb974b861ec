"""Checks for your own network or bonus. Each raises `AssertionError` with the rule that was broken."""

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
from neural_voql.bonuses import Bonus, Layout, make_bonus
from neural_voql.classes import Shape, make_oracle, trunk_factory
from neural_voql.networks import mlp
from neural_voql.regression import Oracle, Regression, Training, at
from neural_voql.runs import checkpoint
from neural_voql.runs.training import train
from neural_voql.spaces import ActionSpec, Encoder, Points
from neural_voql.state import normal

_ACTIONS, _ROWS = 2, 256


def check_network(network: object, size: int | tuple[int, ...] = 4, **settings: Any) -> None:
    """Check a name or a factory, on observations of `size` values or of that shape. `settings` may name a `trunk`."""
    rng, obs_spec = np.random.default_rng(0), Encoder(_Guess(size).observation_space).obs_spec
    points = Points.standard(normal(rng, _ROWS // 4, obs_spec.size))
    here, actions = torch.arange(_ROWS) % len(points), torch.arange(_ROWS) // len(points) % _ACTIONS
    truth, actions = (points.x[here, 0] + 2 * actions - 1)[:, None], actions[:, None]
    # Half of the rows repeat the others with a wrong target and a tiny weight, which the fit has to respect.
    wrong = (torch.arange(_ROWS) >= _ROWS // 2)[:, None]
    targets, weights = truth + 5 * wrong, torch.where(wrong, 1e-3, 1.0)

    def fresh() -> Oracle:
        shape, training = Shape(obs_spec, 1, ActionSpec((_ACTIONS,))), Training(1e-2, 0.0, 64)
        factory = trunk_factory(network, settings.get("trunk", "auto"), mlp)
        return make_oracle(network, factory, 16, shape, training, np.random.default_rng(1))

    def fit(oracle: Oracle, rounds: int) -> Tensor:
        for _ in range(rounds):
            oracle.admit(points, finite=False)
            fitted = at(oracle.predict(points), here, actions)
            oracle.fit(points, Regression(here, actions, targets, weights, fitted, torch.ones(1), torch.ones(1)), 8)
        return oracle.predict(points)

    oracle = fresh()
    _require(torch.equal(fit(oracle, 1), fit(fresh(), 1)), "the same seed must give the same fit")
    snapshot = oracle.snapshot()
    before, values = snapshot(points), fit(oracle, 60)
    error = float((at(values, here, actions) - truth).square().mean().sqrt())
    _require(error < 0.5, f"it must fit a weighted linear target of spread 1.4, but its error is {error:.2f}")
    _require(torch.equal(values, oracle.predict(points)), "a prediction must not be random, or change the network")
    _require(torch.allclose(values[:1], oracle.predict(points[:1]), atol=1e-2), "a row must not depend on its batch")
    _require(torch.equal(before, snapshot(points)), "a snapshot must not change with later fits")
    _require(torch.equal(fit(_restored(oracle, fresh), 1), fit(oracle, 1)), "state_dict must hold all of its state")
    _check_in_agent(size, lambda: {"network": network, "warmup": 32, **settings})


def check_bonus(bonus: object, size: int = 4) -> None:
    """Check a name, a class or an object, which is copied and left as it is."""
    rng = np.random.default_rng(0)
    seen, far = Points.standard(normal(rng, _ROWS, size) / 10), Points.standard(normal(rng, 32, size) / 2 + 4)
    actions, weights = torch.zeros(_ROWS, dtype=torch.int64), torch.tensor([4.0, 0.01]).expand(_ROWS, 2)

    def fresh() -> Bonus:
        made = make_bonus(copy.deepcopy(bonus), lazy=True)
        made.start(Layout(size, _ACTIONS, weightings=2), seed=1)
        return made

    def fed(made: Bonus) -> Tensor:
        made.add(seen, actions, weights)
        return made.width(seen)

    subject = fresh()
    prior = subject.width(seen)
    _require(prior.shape == (_ROWS, 2, _ACTIONS), f"widths must be (points, weightings, actions), not {prior.shape}")
    _require(0.5 < prior.mean() < 2, "with no data, widths must be near 1")
    widths = fed(subject)
    _require(bool((widths.isfinite() & (widths >= 0)).all()), "widths must be finite, and not negative")
    _require(widths[:, 0, 0].mean() < 0.25, "widths must shrink where data gathers")
    _require(widths[:, 0, 0].mean() < 0.5 * widths[:, 1, 0].mean(), "heavier weights must shrink widths further")
    _require(subject.width(far).mean() > 0.5, "widths must stay wide far from the data")
    _require(widths[:, 0, 1].mean() > 0.5, "widths must stay wide for an action that was never taken")
    _require(torch.equal(widths, subject.width(seen)), "asking for widths must not change them")
    _require(torch.equal(widths, fed(fresh())), "the same seed must give the same widths")
    _require(torch.equal(fed(_restored(subject, fresh)), fed(subject)), "state_dict must hold all of its state")
    subject.clear()
    _require(subject.width(seen).mean() > 0.5, "clear must forget the data")
    form = {"horizon": 1} if getattr(subject, "lazy", False) else {"warmup": 32}
    _check_in_agent(size, lambda: {"bonus": copy.deepcopy(bonus), **form})


def _require(holds: bool | Tensor, rule: str) -> None:
    if not holds:
        raise AssertionError(f"Conformance: {rule}.")


def _restored(part: Any, fresh: Callable[[], Any]) -> Any:
    """A new part with the state of `part`, by way of a real checkpoint."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, other = Path(folder, "part.safetensors"), fresh()
        checkpoint.write(path, part.state_dict())
        other.load_state_dict(checkpoint.read(path)[0])
    return other


def _check_in_agent(size: int | tuple[int, ...], settings: Callable[[], dict[str, Any]]) -> None:
    env, outside = _Guess(size), torch.get_rng_state()
    agent: VOQL = VOQL(env, updates=2, **settings())
    train(agent, env, 128)
    _require(all(map(np.isfinite, agent.metrics().values())), "VOQL's estimates must stay finite with it")
    _require(torch.equal(outside, torch.get_rng_state()), "it must leave torch's global generator alone")


class _Guess(gym.Env[np.ndarray, Any]):
    """One step: name the sign of the first value."""

    def __init__(self, size: int | tuple[int, ...]) -> None:
        self.shown = np.zeros(size, np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.shown.shape)
        self.action_space = gym.spaces.Discrete(_ACTIONS)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.shown = self.np_random.standard_normal(self.shown.shape, np.float32)
        return self.shown, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return self.shown, float(action == (self.shown.flat[0] > 0)), True, False, {}
