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
from neural_voql.bonuses import Bonus, Layout, is_differentiable, make_bonus
from neural_voql.classes import Shape, cell_factory, make_oracle, takes_differences, trunk_factory
from neural_voql.errors import UsageError
from neural_voql.networks import mlp
from neural_voql.networks.cells import CellFactory, made_cell
from neural_voql.recurrence.encoder import WIDTH
from neural_voql.regression import Oracle, Regression, Training, at
from neural_voql.runs import checkpoint
from neural_voql.runs.evaluation import evaluate
from neural_voql.runs.training import train
from neural_voql.spaces import ActionSpec, Encoder, Env, Points
from neural_voql.state import normal, torch_seeded_by

_ACTIONS, _ROWS, _STEPS = 2, 256, 128
_LONG_EPISODE, _LARGEST_STATE = 1000, 100
Observations = int | tuple[int, ...] | gym.Space[Any]


def check_network(
    network: object,
    size: Observations | Env = 4,
    *,
    env: Env | None = None,
    continuous: bool = False,
    **settings: Any,
) -> None:
    """Check a `network`, which is a name or a factory. A recurrent one is checked with its `trunk`.

    Give your own environment, as `env` or in place of `size`, to check it on those observations and actions, and
    then to train and act in it for a few steps. Otherwise observations have `size` values, or that shape, or come
    from that space, and with `continuous` it is checked as the critic and the actor of a continuous action.
    `settings` are VOQL's, such as a `trunk` or a `history`.
    """
    env, dims = size if isinstance(size, Env) else env, int(continuous)
    if env is not None:
        if continuous or (size is not env and size != 4):
            raise UsageError("An environment has its own observations and actions. Leave out size and continuous.")
        agent: VOQL = VOQL(env, **{"network": network, **_quick(settings)})
        size, dims = agent.task.observation_space, agent.preprocessor.action_spec.continuous_dims
        settings.pop("bins", None)
    assert not isinstance(size, Env)
    if cell := cell_factory(network):
        _check_cell(cell)
    _check_on_known_answers(network, _SignTask(size, dims), dims, settings)
    if env is not None:
        _train_briefly(agent, env)
        evaluate(agent, env, 1, max_steps=_STEPS)


def _check_cell(factory: CellFactory) -> None:
    rng = np.random.default_rng(0)
    with torch_seeded_by(rng):
        cell, size = made_cell(factory, WIDTH)
    first, second = normal(rng, 2, 8, WIDTH)
    with torch.no_grad():
        state = cell(first, torch.zeros(len(first), size))
        given = second.clone(), state.clone()
        after = cell(*given)
        _require(all(map(torch.equal, given, (second, state))), "it must not change its arguments in place")
        _require(torch.equal(after, cell(second, state)), "it must not be random, or remember outside its state")
        alone = cell(second[:1], state[:1])
        _require(torch.allclose(after[:1], alone, atol=1e-3), "a row must not depend on its batch")
        for _ in range(_LONG_EPISODE):
            state = cell(first, state)
    _require(state.abs().max() < _LARGEST_STATE, f"its state must stay under {_LARGEST_STATE} in a long episode")

    def two_steps_on(points: Points) -> Tensor:
        states = cell(second, cell(second, cell(points.x, torch.zeros(len(first), size))))
        return states * normal(rng, size)

    _require(_has_gradient(two_steps_on, Points.standard(first)), "its state must have a gradient in earlier inputs")


def _check_on_known_answers(network: object, env: "_SignTask", dims: int, settings: dict[str, Any]) -> None:
    """`dims` are the continuous dimensions of an action."""
    rng, trunk = np.random.default_rng(0), settings.get("trunk", "auto")
    factory, differences = trunk_factory(network, trunk, mlp), takes_differences(network, trunk)
    obs_spec = Encoder(env.observation_space, settings.get("history", 1), differences=differences).obs_spec
    points = Points.standard(normal(rng, _ROWS // 4, obs_spec.size))
    here, actions = torch.arange(_ROWS) % len(points), torch.arange(_ROWS) // len(points) % _ACTIONS
    truth, actions = (points.x[here, 0] + 2 * actions - 1)[:, None], actions[:, None]
    shape = Shape(obs_spec, 1, ActionSpec((_ACTIONS,)))
    if dims:  # The two actions become two opposite corners.
        points = points.with_actions(torch.tensor([[-1.0], [1.0]]).expand(len(points), -1, dims))
        here, actions, shape = _ACTIONS * here + actions[:, 0], 0 * actions, Shape(obs_spec.followed_by(dims), 1)
    # Half of the rows repeat the others with a wrong target and a tiny weight, which the fit has to respect.
    wrong = (torch.arange(_ROWS) >= _ROWS // 2)[:, None]
    targets, weights = truth + 5 * wrong, torch.where(wrong, 1e-3, 1.0)

    def fresh() -> Oracle:
        return make_oracle(network, factory, 16, shape, Training(1e-2, 0.0, 64), np.random.default_rng(1))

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
    _require(not dims or _has_gradient(oracle.predict, points), "it must have a gradient in the action")
    _check_in_agent(env, {"network": network, **_quick(settings)})


def check_bonus(bonus: object, size: int = 4, *, continuous: bool = False) -> None:
    """Check a `bonus` on observations of `size` values: a name, a class, or an object, which is left as it is.

    With `continuous`, an action is one more value of the input, and the widths have a single column.
    """
    rng = np.random.default_rng(0)
    seen, far = Points.standard(normal(rng, _ROWS, size) / 10), Points.standard(normal(rng, 32, size) / 2 + 4)
    layout, untried = Layout(size, _ACTIONS, weightings=2), seen
    if continuous:
        layout, ends = Layout(size + 1, 1, weightings=2), torch.ones(_ROWS, 1, 1)
        seen, untried, far = seen.with_actions(-ends), seen.with_actions(ends), far.with_actions(-ends[: len(far)])
    actions, weights = torch.zeros(_ROWS, dtype=torch.int64), torch.tensor([4.0, 0.01]).expand(_ROWS, 2)

    def fresh() -> Bonus:
        made = make_bonus(copy.deepcopy(bonus), lazy=True)
        made.start(layout, seed=1)
        return made

    def fed(made: Bonus) -> Tensor:
        made.add(seen, actions, weights)
        return made.width(seen)

    subject = fresh()
    prior = subject.width(seen)
    shape = _ROWS, layout.weightings, layout.actions
    _require(prior.shape == shape, f"widths must be (points, weightings, actions), not {prior.shape}")
    _require(0.5 < prior.mean() < 2, "with no data, widths must be near 1")
    widths = fed(subject)
    _require(bool((widths.isfinite() & (widths >= 0)).all()), "widths must be finite, and not negative")
    _require(widths[:, 0, 0].mean() < 0.25, "widths must shrink where data gathers")
    _require(widths[:, 0, 0].mean() < 0.5 * widths[:, 1, 0].mean(), "heavier weights must shrink widths further")
    _require(subject.width(far).mean() > 0.5, "widths must stay wide far from the data")
    _require(subject.width(untried)[:, 0, -1].mean() > 0.5, "widths must stay wide for an action that was never taken")
    if is_differentiable(subject):
        _require(_has_gradient(subject.width, seen), "it says that it is differentiable, so it needs a gradient")
    _require(torch.equal(widths, subject.width(seen)), "asking for widths must not change them")
    _require(torch.equal(widths, fed(fresh())), "the same seed must give the same widths")
    _require(torch.equal(fed(_restored(subject, fresh)), fed(subject)), "state_dict must hold all of its state")
    subject.clear()
    _require(subject.width(seen).mean() > 0.5, "clear must forget the data")
    form = {"horizon": 1} if getattr(subject, "lazy", False) else {}
    _check_in_agent(_SignTask(size, int(continuous)), {"bonus": copy.deepcopy(bonus), **_quick(form)})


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


def _has_gradient(function: Callable[[Points], Tensor], points: Points) -> bool:
    """Whether its gradient is finite, and somewhere not zero in the last value of an input."""
    x = points.x.clone().requires_grad_()
    try:
        with torch.enable_grad():
            (slope,) = torch.autograd.grad(function(Points.standard(x)).sum(), x)
    except RuntimeError:  # It left torch, or overwrote what the gradient needs.
        return False
    return bool(slope.isfinite().all() and slope[:, -1].any())


def _quick(settings: dict[str, Any]) -> dict[str, Any]:
    """The `settings`, with early and short fits."""
    return {"updates": 2} | ({} if settings.get("horizon") else {"warmup": 32}) | settings


def _train_briefly(agent: VOQL, env: Env) -> None:
    train(agent, env, _STEPS)
    _require(all(map(np.isfinite, agent.metrics().values())), "VOQL's estimates must stay finite with it")


def _check_in_agent(env: "_SignTask", settings: dict[str, Any]) -> None:
    outside = torch.get_rng_state()
    _train_briefly(VOQL(env, **settings), env)
    _require(torch.equal(outside, torch.get_rng_state()), "it must leave torch's global generator alone")


class _SignTask(gym.Env[Any, Any]):
    """One step: name the sign of the first encoded value."""

    def __init__(self, size: Observations, dims: int) -> None:
        given = size if isinstance(size, gym.Space) else gym.spaces.Box(-np.inf, np.inf, np.zeros(size).shape)
        self.observation_space, self.encode = copy.deepcopy(given), Encoder(given)
        self.action_space = gym.spaces.Box(-1, 1, (dims,)) if dims else gym.spaces.Discrete(_ACTIONS)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        positive = self.encode(self.shown, "in a check")[0] > 0
        return self.shown, float((np.ravel(action)[0] > 0) == positive), True, False, {}
