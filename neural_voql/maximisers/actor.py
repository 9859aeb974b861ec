"""The maximiser for actions with a continuous part: a network that proposes it."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_voql.devices import to_device
from neural_voql.maximisers.protocol import Candidates, Objective, Proposer
from neural_voql.networks import Factory, build
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, ObservationSpec, Points
from neural_voql.state import Stateful, normal

_MOST_STARTS = 4
_UPDATES = 3
_LONGEST_STEP, _SHORTEST_STEP = 0.5, 0.05
_ANCHOR = 0.3  # The weight of a proposal that no challenger beats, beside one that is beaten by the mean gain.
_RESOLUTION = 0.3
_NOISE, _TRIES = 0.3, 2
_CENTRING, _CENTRED_FITS = 0.2, 300
_OVERSHOOT = 2.0
_AROUND, _REACH = 8, 0.8


class Actor(Stateful):
    """Fits its proposals by weighted regression to better actions, each weighted by what it gains.

    A proposal is challenged by a step up the objective's gradient, or by a jump in one dimension, which gets it off a
    plateau or a lower peak. Either is scored, so a step that overshoots teaches nothing.

    It has proposals for each of its `objectives`. Each discrete option may want a continuous part of its own, so there
    are several `starts` for each, among which the options are shared out.
    """

    saved = ("network", "rng")

    def __init__(
        self,
        factory: Factory,
        obs_spec: ObservationSpec,
        action_spec: ActionSpec,
        objectives: int,
        training: Training,
        rng: np.random.Generator,
    ) -> None:
        self.action_spec, self.objectives, (self.rng, network_rng) = action_spec, objectives, rng.spawn(2)
        scored = action_spec.scored
        self.starts = min(max(scored.sizes), _MOST_STARTS)
        outputs = objectives * self.starts * action_spec.continuous_dims
        self.network = NetworkFit(
            *build(factory, obs_spec, network_rng), outputs, ActionSpec((1,)), training, network_rng
        )
        option = np.concatenate([np.arange(size) for size in scored.sizes])
        turns = np.minimum(scored.sizes, self.starts)[scored.group_of]
        self._foreign = to_device((np.arange(self.starts)[:, None] - option) % turns != 0)  # (starts, columns)

    def propose(self, states: Points) -> Tensor:
        return self._outputs(states).clamp(-1, 1)

    def explore(self, states: Points) -> Tensor:
        tries = self.propose(states).repeat(1, _TRIES, 1)
        return (tries + _NOISE * normal(self.rng, *tries.shape)).clamp(-1, 1)

    def snapshot(self) -> Proposer:
        module = self.module()
        return lambda states: module(states.x)

    def module(self) -> nn.Module:
        """The `snapshot`, for standardised inputs."""
        return _Proposals(self.network.snapshot(), self.starts, self.action_spec.continuous_dims)

    def improve(self, states: Points, forbidden: np.ndarray | None, objective: Objective) -> None:
        rows = self.rng.permutation(len(states))[: _UPDATES * self.network.training.batch_size]
        states, forbidden = Points.standard(states.x[to_device(rows)]), None if forbidden is None else forbidden[rows]

        def scored(actions: Tensor) -> Tensor:
            return self._scores(Candidates(self.action_spec, states, actions.flatten(1, -2), forbidden), objective)

        fitted = self._outputs(states)
        with torch.enable_grad():
            now = fitted.clamp(-1, 1).requires_grad_()
            value = scored(now)[:, 0]
            (slope,) = torch.autograd.grad(value.nan_to_num(neginf=0).sum(), now, materialize_grads=True)
        now, value = now.detach(), value.detach()
        challengers = self._challengers(now, slope)
        gains = (scored(challengers)[:, 0] - value).nan_to_num(0).clamp(min=0)
        better = challengers.where(gains[..., None] > 0, now) - self._centring() * now
        # Outputs may pass a bound that is the best action, or the network would have to learn the clipping as well.
        better = better.where((better.abs() < 1) | (better * fitted < 1), fitted.clamp(-_OVERSHOOT, _OVERSHOOT))
        weights = (gains / gains.mean(0).clamp(min=1e-30) + _ANCHOR)[..., None].expand_as(better)
        ones = torch.ones(better[0].numel())
        problem = Regression.plain(better.flatten(1), weights.flatten(1), fitted.flatten(1), ones, _RESOLUTION * ones)
        self.network.fit(states.x, problem, _UPDATES)

    def _outputs(self, states: Points) -> Tensor:
        return self.network.predict(states.x).flatten(1).unflatten(1, (-1, self.action_spec.continuous_dims))

    def _centring(self) -> float:
        """The share by which targets are drawn to the middle of the range. It fades, as an entropy bonus would.

        With many dimensions an early critic errs in most directions, and to follow it at once leads to a poor gait.
        """
        return _CENTRING * (1 - 1 / self.action_spec.continuous_dims) / (1 + self.network.fits / _CENTRED_FITS)

    def _challengers(self, actions: Tensor, slope: Tensor) -> Tensor:
        """Each of the `actions` a step uphill or, now and then, with one of its dimensions drawn anew."""
        dimensions = self.action_spec.continuous_dims
        chosen = to_device(self.rng.integers(dimensions, size=(*actions.shape[:2], 1)))
        redrawn = actions.scatter(2, chosen, normal(self.rng, *chosen.shape))
        return redrawn.where(
            to_device(self.rng.random(chosen.shape) < 1 / (1 + dimensions)), self._uphill(actions, slope)
        ).clamp(-1, 1)

    def _uphill(self, actions: Tensor, slope: Tensor) -> Tensor:
        """A step of random length along the slope, leaving out what only pushes against a bound."""
        slope = slope.where((actions.abs() < 1) | (slope * actions < 0), 0)
        lengths = _LONGEST_STEP * (_SHORTEST_STEP / _LONGEST_STEP) ** self.rng.random(
            (*actions.shape[:2], 1), np.float32
        )
        return actions + to_device(lengths) * slope / slope.norm(dim=2, keepdim=True).clamp(min=1e-30)

    def _scores(self, candidates: Candidates, objective: Objective) -> Tensor:
        """Of the shape (states, tries, proposals): each by its own objective, and over its own start's columns."""
        values = candidates.allowed(objective(candidates.inputs)).unflatten(1, (-1, self.objectives, self.starts))
        own = values.diagonal(dim1=2, dim2=4).movedim(-1, 2)
        return self.action_spec.peak(own.masked_fill(self._foreign, -torch.inf)).flatten(2)


class _Proposals(nn.Module):
    """The network's proposals, and fixed `steps` around them. Where a quick switch matters, a critic is the sharper."""

    steps: Tensor

    def __init__(self, network: nn.Module, starts: int, dimensions: int) -> None:
        super().__init__()
        self.network, self.starts, self.dimensions = network, starts, dimensions
        directions = nn.functional.normalize(normal(np.random.default_rng(0), _AROUND, dimensions))
        steps = directions * _REACH / dimensions**0.5 * (torch.arange(1, _AROUND + 1)[:, None] / _AROUND) ** 1.5
        self.register_buffer("steps", torch.cat([torch.zeros(1, dimensions), steps, -steps]))

    def forward(self, x: Tensor) -> Tensor:
        proposals = self.network(x).flatten(1).unflatten(1, (-1, self.dimensions))[:, None, : self.starts].clamp(-1, 1)
        return (proposals + self.steps[:, None]).flatten(1, 2).clamp(-1, 1)
