"""The solver for a model with continuous states: fitted value iteration along imagined episodes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device
from neural_voql.networks import build, mlp
from neural_voql.planning.greedy import Greedy
from neural_voql.planning.model import Model, guarded_step
from neural_voql.planning.moves import Moves
from neural_voql.planning.returns import lambda_returns
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import Stateful, normal

_WIDTH, _FREQUENCY = 64, 1.3
_TRAINING, _UPDATES = Training(6e-3, 0.01), 8
_STEPS, _TRACE = 16, 0.8
_PATHS, _FEWEST_PATHS, _CANDIDATES = 64, 8, 1024  # Fewer paths are followed where each has many moves to try.
_JITTER = 0.1  # Paths start this far from a given state, so that values are right beside the data too.
_CARRIED = 0.5  # The share of paths that go on from where the last round left them.
_LEAST_WEIGHT = 0.02  # Of a state that is imagined after the episode has surely ended.
_SHOCKS = 8


class FittedValues(Stateful):
    """Each round follows the greedy policy through the model for a few steps, and fits V to the λ-returns.

    The values carry over from one model to the next, so a slightly different model takes only a few rounds.
    """

    saved = ("network", "ends", "alive", "shocks", "rng")

    def __init__(self, size: int, moves: Moves, discount: float, rng: np.random.Generator) -> None:
        self.moves, self.discount, self.rng = moves, discount, rng
        trunk, features = build(lambda shape: mlp(shape, _WIDTH, _FREQUENCY), ObservationSpec(size), rng)
        self.network = NetworkFit(trunk, features, 1, ActionSpec((1,)), _TRAINING, rng)
        paths = min(max(_CANDIDATES // len(moves.changes), _FEWEST_PATHS), _PATHS)
        self.ends, self.alive = torch.zeros(paths, size), torch.zeros(paths)
        shocks = normal(rng, _SHOCKS, size)
        self.shocks = torch.cat([shocks, -shocks]) / shocks.square().mean(0).sqrt()

    def solve(self, model: Model, starts: Tensor, rounds: int, resolution: float = 1e-4) -> None:
        """Improve the values around `starts`. Differences in value below `resolution` are not worth fitting."""
        with torch.no_grad():
            for _ in range(rounds):
                self._round(model, self._beginnings(starts), resolution)
        self.network.require_finite()

    def policy(self, model: Model) -> Greedy:
        """Greedy on a frozen average of the latest values."""
        return self._greedy(model, self.network.snapshot(), self.shocks)

    def _greedy(self, model: Model, value: Callable[[Tensor], Tensor], shocks: Tensor) -> Greedy:
        return Greedy(model, value, self.moves, self.discount, shocks)

    def _beginnings(self, starts: Tensor) -> Tensor:
        paths, size = self.ends.shape
        fresh = starts[to_device(self.rng.integers(len(starts), size=paths))] + _JITTER * normal(self.rng, paths, size)
        carried = to_device(self.rng.random(paths)) < _CARRIED * self.alive
        return torch.where(carried[:, None], self.ends, fresh)

    def _round(self, model: Model, first: Tensor, resolution: float) -> None:
        paths, size = first.shape
        shock = normal(self.rng, 1, size).sign()
        greedy = self._greedy(model, self.network.predict, torch.cat([shock, -shock]))
        states, moves, steps = [first], self.moves.first(paths), []
        # The step that is scored has noise of its own, so the choice of a move cannot profit from foreseeing it.
        for shocks in normal(self.rng, _STEPS, paths, size):
            moves = greedy.improve(states[-1], moves)
            reward, after, continues = guarded_step(model, states[-1], moves, shocks)
            states.append(after)
            steps.append((reward, continues))
        rewards, continues = (torch.stack(column) for column in zip(*steps, strict=True))
        x = torch.cat(states)
        values = self.network.predict(x).view(-1, paths)
        traces = torch.full_like(rewards, _TRACE)
        returns = lambda_returns(rewards, self.discount * continues, values[1:], torch.zeros_like(rewards), traces)
        alive = torch.cat([torch.ones(1, paths), continues.cumprod(0)])
        self.ends, self.alive = states[-1], alive[-1]
        weights, fitted = alive[:-1].clamp(min=_LEAST_WEIGHT).view(-1, 1), values[:-1].view(-1, 1)
        problem = Regression.plain(returns.view(-1, 1), weights, fitted, torch.ones(1), to_device([resolution]))
        self.network.fit(x, problem, _UPDATES)
