"""The solver for models with continuous states: a critic and a maximiser, trained along imagined paths."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device
from neural_voql.maximisers import Actor, Candidates, Enumeration, Maximiser
from neural_voql.networks import build, mlp
from neural_voql.planning.model import Model, is_sound
from neural_voql.planning.returns import lambda_returns
from neural_voql.regression import NetworkFit, Regression, Training, at
from neural_voql.spaces import ActionSpec, ObservationSpec, Points
from neural_voql.state import Stateful, normal

_TRAINING = Training(6e-3, 0.01, 256, rotates=True, momentum=0.8, full_rate_fits=200, least_share=1 / 4, averaged=20)
_ACTOR_RATE = 0.5  # Of the critic's learning rate.
_UPDATES, _IMPROVEMENTS = 8, 2
_PATHS, _STEPS, _TRACE = 128, 8, 0.8
_GAP = 0.7  # Advantage learning's α: the critic holds each action's shortfall at 1/(1 − α) times its size.
_NOISE, _RANDOM = 0.3, 0.15  # Around the best continuous action; and the chance of any at all. For one dimension.
# Paths start this far from a given state, in each value and at most in all, so that values are right beside the data.
_JITTER, _FARTHEST_JITTER = 0.1, 0.2
_CARRIED = 0.75  # The share of paths that go on from where the last round left them.
_REAL = 0.25  # The share of the first model's paths that begin with a real step.
_LEAST_WEIGHT = 0.02  # Of a state that is imagined after the episode has probably ended.

Forbids = Callable[[Tensor], np.ndarray | None]
"""Maps n states to the columns that are ruled out at each, of the shape (n, columns), or to None."""


class Steps(NamedTuple):
    """Transitions. `continues` is the chance that the episode goes on."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    after: Tensor
    continues: Tensor


class _Imagined(NamedTuple):
    """Each has the shape (steps, paths, ...). A step that diverged has no weight, and no trace reaches it."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    continues: Tensor
    values: Tensor
    traces: Tensor
    weights: Tensor


class ActorCritic(Stateful):
    """Solves several models at once. The critic has an output for each, and the maximiser an objective.

    A round follows each model's greedy policy, with noise, for a few steps of many paths. It fits the critic to their
    λ-returns, and then the maximiser to the critic. Both carry over, so slightly different models take few rounds.
    """

    saved = ("critic", "maximiser", "ends", "alive", "rng")

    def __init__(
        self,
        size: int,
        action_spec: ActionSpec,
        models: int,
        discount: float,
        rng: np.random.Generator,
        hidden: int = 0,
    ) -> None:
        """The networks read the first `size` values of a state. The `hidden` ones that follow are for the models."""
        self.size, self.action_spec, self.models, self.discount = size, action_spec, models, discount
        self.rng, critic_rng, actor_rng = rng.spawn(3)
        trunk, features = build(mlp, ObservationSpec(size + action_spec.continuous_dims), critic_rng)
        self.critic = NetworkFit(trunk, features, models, action_spec.scored, _TRAINING, critic_rng)
        self.maximiser: Maximiser = Enumeration()
        if action_spec.continuous_dims:
            slower = replace(_TRAINING, learning_rate=_ACTOR_RATE * _TRAINING.learning_rate)
            self.maximiser = Actor(mlp, ObservationSpec(size), action_spec, models, slower, actor_rng)
        self.ends, self.alive = torch.zeros(models * _PATHS, size + hidden), torch.zeros(models * _PATHS)
        self._paths = torch.arange(models * _PATHS)
        self._owners = self._paths // _PATHS

    def solve(
        self,
        models: Sequence[Model],
        starts: Tensor,
        rounds: int,
        real: Steps | None = None,
        forbids: Forbids = lambda _: None,
        resolution: float = 1e-4,
    ) -> None:
        """Improve the policies around the states `starts`.

        `real` steps stand in for some of the first model's. Differences in value below `resolution` are not worth
        fitting.
        """
        with torch.no_grad():
            for _ in range(rounds):
                self._round(models, starts, real, forbids, resolution)
        self.critic.require_finite()

    def scored(self, states: Tensor, forbidden: np.ndarray | None, explores: bool) -> tuple[Candidates, Tensor]:
        """The candidates at n `states`, and their values, of the shape (n, proposals, models, columns)."""
        points = Points.standard(states)
        proposals = self.maximiser.explore(points) if explores else self.maximiser.propose(points)
        candidates = Candidates(self.action_spec, points, proposals, forbidden)
        return candidates, candidates.allowed(self._objective(candidates.inputs))

    def _objective(self, inputs: Points) -> Tensor:
        return self.critic.predict(inputs.x)

    def _round(
        self, models: Sequence[Model], starts: Tensor, real: Steps | None, forbids: Forbids, resolution: float
    ) -> None:
        path, last = self._imagine(models, starts, real, forbids)
        states, (columns, continuous) = path.states.flatten(0, 1), self.action_spec.split(path.actions.flatten(0, 1))
        inputs, here = torch.cat([states, continuous], dim=1), torch.arange(len(states))
        fitted, owners = at(self.critic.predict(inputs), here, columns), self._owners.repeat(_STEPS)
        later, discounts = torch.cat([path.values[1:], last[None]]), self.discount * path.continues
        returns = lambda_returns(path.rewards, discounts, later, torch.zeros_like(later), path.traces)
        targets = (returns.flatten() - _GAP * (path.values.flatten() - fitted[here, owners]))[:, None]
        weights = path.weights.view(-1, 1) * (owners[:, None] == torch.arange(self.models))
        ones = torch.ones(self.models)
        problem = Regression(
            here, columns, targets.where(weights > 0, fitted), weights, fitted, ones, resolution * ones
        )
        self.critic.fit(inputs, problem, _UPDATES)
        if self.action_spec.continuous_dims:
            points, forbidden = Points.standard(states), forbids(states)
            for _ in range(_IMPROVEMENTS):
                self.maximiser.improve(points, forbidden, self._objective)

    def _imagine(
        self, models: Sequence[Model], starts: Tensor, real: Steps | None, forbids: Forbids
    ) -> tuple[_Imagined, Tensor]:
        """The paths, and the values of their last states. A path starts afresh where it ends or diverges."""
        rng, paths, size = self.rng, len(self.ends), self.size
        fresh = starts[to_device(rng.integers(len(starts), size=(_STEPS + 1, paths)))]
        fresh[..., :size] += min(_JITTER, _FARTHEST_JITTER / size**0.5) * normal(rng, _STEPS + 1, paths, size)
        carried = to_device(rng.random(paths)) < _CARRIED * self.alive
        states, alive, rows = self.ends.where(carried[:, None], fresh[-1]), torch.ones(paths), []
        if real:
            picked = to_device(rng.integers(len(real.states), size=int(_REAL * _PATHS)))
            real = Steps(*(column[picked] for column in real))
            states[: len(picked)] = real.states
        for step, shocks in enumerate(normal(rng, _STEPS, paths, size)):
            actions, peaks, strays = self._explore(states[:, :size], forbids)
            parts = (part.split(_PATHS) for part in (states, self.action_spec.vectors(actions), shocks))
            outcomes = (model(*own) for model, *own in zip(models, *parts, strict=True))
            rewards, after, continues = map(torch.cat, zip(*outcomes, strict=True))
            if real and not step:
                for imagined, seen in zip((actions, rewards, after, continues), real[1:], strict=True):
                    imagined[: len(seen)] = seen
            sound = is_sound(rewards, after, continues)
            rewards, continues = rewards.where(sound, 0), continues.where(sound, 0)
            traces, weights = _TRACE * (sound & ~strays), alive.clamp(min=_LEAST_WEIGHT) * sound
            rows.append(_Imagined(states[:, :size], actions, rewards, continues, peaks, traces, weights))
            goes_on = continues > 0
            states, alive = after.where(goes_on[:, None], fresh[step]), (alive * continues).where(goes_on, 1)
        self.ends, self.alive = states, alive
        return _Imagined(*map(torch.stack, zip(*rows, strict=True))), self._explore(states[:, :size], forbids)[1]

    def _explore(self, states: Tensor, forbids: Forbids) -> tuple[Tensor, Tensor, Tensor]:
        """For each path: an action, the value of the best one for its own model, and whether it is a random one."""
        spec, points, rng = self.action_spec, Points.standard(states), self.rng
        proposals = self.maximiser.propose(points)
        if spec.continuous_dims:
            proposals = proposals.unflatten(1, (self.models, -1))[self._paths, self._owners]
        candidates = Candidates(spec, points, proposals, forbids(states))
        values = candidates.allowed(self._objective(candidates.inputs))[self._paths, :, self._owners]
        peaks, best = spec.peak(values).max(1)
        dimensions = max(spec.continuous_dims, 1)  # Noise in many at once would ruin every path, and call for timidity.
        parts, anything = [], to_device(rng.random((len(states), 1)) < _RANDOM / dimensions)
        if spec.sizes:
            values = values[self._paths, best]
            values = normal(rng, *values.shape).where(anything & values.isfinite(), values)
            parts += [group.start + values[:, group].argmax(1, keepdim=True) for group in spec.groups]
        if spec.continuous_dims:
            noise = normal(rng, len(states), spec.continuous_dims)
            near = proposals[self._paths, best] + _NOISE / dimensions**0.25 * noise
            parts.append(noise.where(anything, near).clamp_(-1, 1))
        return torch.cat(parts, dim=1).float(), peaks, anything[:, 0]
