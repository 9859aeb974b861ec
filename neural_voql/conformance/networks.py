"""The rules that a network has to keep."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_voql.agents.voql.agent import VOQL
from neural_voql.classes import Shape, cell_factory, make_oracle, takes_differences, trunk_factory
from neural_voql.conformance.trials import (
    ACTIONS,
    ROWS,
    STEPS,
    Observations,
    SignTask,
    check_in_agent,
    has_gradient,
    quick,
    require,
    restored,
    train_briefly,
)
from neural_voql.errors import UsageError
from neural_voql.networks import mlp
from neural_voql.networks.cells import CellFactory, made_cell
from neural_voql.recurrence.encoder import WIDTH
from neural_voql.regression import Oracle, Regression, Training, at
from neural_voql.runs.evaluation import evaluate
from neural_voql.spaces import ActionSpec, Encoder, Env, Points
from neural_voql.state import normal, torch_seeded_by

_LONG_EPISODE, _LARGEST_STATE = 1000, 100


def check_network(
    network: object,
    size: Observations | Env = 4,
    *,
    env: Env | None = None,
    continuous: bool = False,
    **settings: Any,
) -> None:
    """Check that a network keeps the rules, and raise `AssertionError` with the first that it breaks.

    Args:
        network: A name or a factory. A recurrent one is checked with its `trunk`.
        size: The observations: their number of values, their shape or their space. An environment stands for `env`.
        env: Your own environment, to check it on those observations and actions, and then to train and act in it for a
            few steps.
        continuous: Whether to check it as the critic and the actor of a continuous action.
        **settings: VOQL's, such as a `trunk` or a `history`.
    """
    env, dims = size if isinstance(size, Env) else env, int(continuous)
    if env is not None:
        if continuous or (size is not env and size != 4):
            raise UsageError("An environment has its own observations and actions. Leave out size and continuous.")
        agent: VOQL = VOQL(env, **{"network": network, **quick(settings)})
        size, dims = agent.task.observation_space, agent.preprocessor.action_spec.continuous_dims
        settings.pop("bins", None)
    assert not isinstance(size, Env)
    if cell := cell_factory(network):
        _check_cell(cell)
    _check_on_known_answers(network, SignTask(size, dims), dims, settings)
    if env is not None:
        train_briefly(agent, env)
        evaluate(agent, env, 1, max_steps=STEPS)


def _check_cell(factory: CellFactory) -> None:
    rng = np.random.default_rng(0)
    with torch_seeded_by(rng):
        cell, size = made_cell(factory, WIDTH)
    first, second = normal(rng, 2, 8, WIDTH)
    with torch.no_grad():
        state = cell(first, torch.zeros(len(first), size))
        given = second.clone(), state.clone()
        after = cell(*given)
        require(all(map(torch.equal, given, (second, state), strict=True)), "it must not change its arguments in place")
        require(torch.equal(after, cell(second, state)), "it must not be random, or remember outside its state")
        alone = cell(second[:1], state[:1])
        require(torch.allclose(after[:1], alone, atol=1e-3), "a row must not depend on its batch")
        for _ in range(_LONG_EPISODE):
            state = cell(first, state)
    require(state.abs().max() < _LARGEST_STATE, f"its state must stay under {_LARGEST_STATE} in a long episode")

    def two_steps_on(points: Points) -> Tensor:
        states = cell(second, cell(second, cell(points.x, torch.zeros(len(first), size))))
        return states * normal(rng, size)

    require(has_gradient(two_steps_on, Points.standard(first)), "its state must have a gradient in earlier inputs")


def _check_on_known_answers(network: object, env: SignTask, dims: int, settings: dict[str, Any]) -> None:
    """`dims` are the continuous dimensions of an action."""
    rng, trunk = np.random.default_rng(0), settings.get("trunk", "auto")
    factory, differences = trunk_factory(network, trunk, mlp), takes_differences(network, trunk)
    obs_spec = Encoder(env.observation_space, settings.get("history", 1), differences=differences).obs_spec
    points = Points.standard(normal(rng, ROWS // 4, obs_spec.size))
    here, actions = torch.arange(ROWS) % len(points), torch.arange(ROWS) // len(points) % ACTIONS
    truth, actions = (points.x[here, 0] + 2 * actions - 1)[:, None], actions[:, None]
    shape = Shape(obs_spec, 1, ActionSpec((ACTIONS,)))
    if dims:  # The two actions become two opposite corners.
        points = points.with_actions(torch.tensor([[-1.0], [1.0]]).expand(len(points), -1, dims))
        here, actions, shape = ACTIONS * here + actions[:, 0], 0 * actions, Shape(obs_spec.followed_by(dims), 1)
    # Half of the rows repeat the others with a wrong target and a tiny weight, which the fit has to respect.
    wrong = (torch.arange(ROWS) >= ROWS // 2)[:, None]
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
    require(torch.equal(fit(oracle, 1), fit(fresh(), 1)), "the same seed must give the same fit")
    snapshot = oracle.snapshot()
    before, values = snapshot(points), fit(oracle, 60)
    error = float((at(values, here, actions) - truth).square().mean().sqrt())
    require(error < 0.5, f"it must fit a weighted linear target of spread 1.4, but its error is {error:.2f}")
    require(torch.equal(values, oracle.predict(points)), "a prediction must not be random, or change the network")
    require(torch.allclose(values[:1], oracle.predict(points[:1]), atol=1e-2), "a row must not depend on its batch")
    require(torch.equal(before, snapshot(points)), "a snapshot must not change with later fits")
    require(torch.equal(fit(restored(oracle, fresh), 1), fit(oracle, 1)), "state_dict must hold all of its state")
    require(not dims or has_gradient(oracle.predict, points), "it must have a gradient in the action")
    check_in_agent(env, {"network": network, **quick(settings)})
