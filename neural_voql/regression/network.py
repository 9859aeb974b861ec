"""Weighted regression over any torch module, by a few gradient steps at a time."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from neural_voql.devices import current_device, to_device
from neural_voql.regression.optimiser import Optimiser, Training
from neural_voql.regression.problem import Regression
from neural_voql.spaces import ActionSpec
from neural_voql.state import State, Stateful, torch_seeded_by

_ADVANTAGE_GAIN = 0.5  # Differences between actions are small, so they learn slower and jitter less.
_SCALE_RATE = 0.1  # The share of the latest fit in the moving average.
_STATISTICS = ("running_mean", "running_var")


class NetworkFit(Stateful):
    """Adds linear outputs to a trunk's features, for each action, and fits both.

    An output is `offset + scale · (shared + the advantage of the choice in each group)`. The offset is solved exactly
    at each fit, as gradient steps are slowest at moving a whole function. The scale follows the targets' spread, with
    the last layer rescaled so that no prediction moves (PopArt, van Hasselt et al., 2016). So units never matter.
    """

    saved = (
        "trunk",
        "vector",
        "average",
        "mean_statistics",
        "optimiser",
        "offset",
        "mean_offset",
        "scale",
        "fits",
        "rng",
    )

    def __init__(
        self,
        trunk: nn.Module,
        features: int,
        outputs: int,
        action_spec: ActionSpec,
        training: Training,
        rng: np.random.Generator,
    ) -> None:
        self.trunk, self.training, self.rng = trunk.to(current_device()), training, rng
        self.action_spec, self.shape = action_spec, (outputs, action_spec.columns + 1, features)
        self.group_of = to_device(action_spec.group_of)
        self.shares = 1 / to_device(action_spec.sizes)[self.group_of]  # Of each column, in its group's mean.
        rows = outputs * (action_spec.columns + 1)
        self.parameters = [nn.Parameter(torch.zeros(rows, features)), nn.Parameter(torch.zeros(rows)), *trained(trunk)]
        # The parameters become views of one vector, so that a step or an average is a single torch call.
        self.vector = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(self.vector, self.parameters)
        self.average = self.vector.clone()
        self.mean_statistics = {
            name: kept.clone() for name, kept in trunk.named_buffers() if name.endswith(_STATISTICS)
        }
        """The moving averages of any batch norms' statistics, which belong with the `average` of the weights."""
        self.has_modes = bool(self.mean_statistics) or any(map(_drops_out, trunk.modules()))
        self.optimiser = Optimiser(self.vector, [parameter.shape for parameter in self.parameters], training)
        self.offset, self.mean_offset, self.scale = torch.zeros(outputs), torch.zeros(outputs), torch.ones(outputs)
        self.fits = 0
        self.predict = self._predictor(trunk, self.vector, self.offset)

    def snapshot(self) -> nn.Module:
        """A frozen copy of the moving average of recent fits, which is steadier than the latest."""
        trunk = copy.deepcopy(self.trunk)
        ours = sum(part.numel() for part in self.parameters[:2])
        vector_to_parameters(self.average[ours:].clone(), trained(trunk))
        for name, mean in self.mean_statistics.items():
            trunk.get_buffer(name).copy_(mean)
        return _Frozen(trunk, *self._folded(self.average, self.mean_offset))

    def fit(self, inputs: Tensor, problem: Regression, updates: int) -> None:
        self.fits += 1
        shares = problem.shares
        self.offset += (shares * (problem.targets - problem.fitted)).sum(0)
        self._rescale(problem, shares)

        size, rows = self.training.batch_size, len(problem.here)
        order = to_device(np.resize(self.rng.permutation(rows), updates * size))
        targets = ((problem.targets - self.offset) / self.scale)[order]
        weights = (shares * problem.importance * (rows / size))[order]
        columns = (problem.here[order], self._mix(problem.actions[order]), targets, weights)
        decay = self.training.weight_decay if problem.weight_decay is None else problem.weight_decay
        with torch_seeded_by(self.rng), torch.enable_grad():
            self.trunk.train()
            try:
                for here, *minibatch in zip(*(column.split(size) for column in columns), strict=True):
                    self._step(decay, inputs.index_select(0, here), *minibatch)
            finally:
                self.trunk.eval()
        rate = self.training.average_rate(self.fits)
        self.average.lerp_(self.vector, rate)
        self.mean_offset.lerp_(self.offset, rate)
        for name, mean in self.mean_statistics.items():
            mean.lerp_(self.trunk.get_buffer(name), rate)
        self.predict = self._predictor(self.trunk, self.vector, self.offset)

    def require_finite(self) -> None:
        """Apart from `fit`, so that several fits can be queued on a device before the host waits for it."""
        if not self.vector.sum().isfinite():
            raise FloatingPointError("The network's weights are no longer finite. Lower the learning_rate.")

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self.vector.numel() != sum(part.numel() for part in self.parameters):
            raise RuntimeError("The number of parameters differs.")
        vector_to_parameters(self.vector, self.parameters)
        self.mean_statistics = {name: to_device(mean).clone() for name, mean in self.mean_statistics.items()}
        self.predict = self._predictor(self.trunk, self.vector, self.offset)

    def _step(self, decay: float, x: Tensor, mix: Tensor, targets: Tensor, weights: Tensor) -> None:
        raw = nn.functional.linear(self.trunk(x), *self.parameters[:2])
        predictions = (raw.view(len(x), *self.shape[:2]) * mix).sum(2)
        errors = predictions - targets
        if self.has_modes:
            # The offset is solved in evaluation mode. Steps that fitted the mean in the other would chase it for ever.
            errors = errors - (weights * errors).sum(0) / weights.sum(0).clamp(min=1e-30)
        loss = (weights * errors.square()).sum() / 2
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.optimiser.step(self.vector, list(gradients), self.training.share(self.fits), decay)

    def _mix(self, actions: Tensor) -> Tensor:
        """What each raw output adds to the value of each action: advantages are centred within their groups."""
        taken = torch.zeros(len(actions), self.action_spec.columns).scatter_(1, actions, 1)
        return torch.cat([(taken - self.shares) * _ADVANTAGE_GAIN, torch.ones(len(actions), 1)], dim=1)[:, None]

    def _by_column(self, raw: Tensor) -> Tensor:
        """The same mixing along the second axis, for each column, so that an action's value is its columns' mean."""
        advantages, groups, group_of = raw[:, :-1], len(self.action_spec.sizes), self.group_of
        means = raw.new_zeros(len(raw), groups, raw.shape[2]).index_add_(1, group_of, advantages * self.shares[:, None])
        return raw[:, -1:] + (advantages - means[:, group_of]) * (_ADVANTAGE_GAIN * groups)

    def _rescale(self, problem: Regression, shares: Tensor) -> None:
        deviations = problem.targets - (shares * problem.targets).sum(0)
        spread = (shares * deviations.square()).sum(0).sqrt() + problem.resolution
        scale = self.scale.lerp(spread, max(_SCALE_RATE, 1 / self.fits))
        for vector in (self.vector, self.average):
            weight, bias = self._last_layer(vector)
            weight *= (self.scale / scale)[:, None, None]
            bias *= (self.scale / scale)[:, None]
        self.scale = scale

    def _last_layer(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        weights, biases = (part.numel() for part in self.parameters[:2])
        return vector[:weights].view(self.shape), vector[weights : weights + biases].view(self.shape[:2])

    def _folded(self, vector: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer with the mixing, the scale and the offset in it. Its bias has the shape (outputs, columns)."""
        weight, bias = self._last_layer(vector)
        weight = (self._by_column(weight) * self.scale[:, None, None]).flatten(0, 1)
        return weight, self._by_column(bias[:, :, None])[:, :, 0] * self.scale[:, None] + offset[:, None]

    def _predictor(self, trunk: nn.Module, vector: Tensor, offset: Tensor) -> Callable[[Tensor], Tensor]:
        """Maps inputs to (n, outputs, columns)."""
        weight, bias = self._folded(vector, offset)
        shape, bias = bias.shape, bias.flatten()

        def predict(inputs: Tensor) -> Tensor:
            with torch.set_grad_enabled(inputs.requires_grad):
                return nn.functional.linear(trunk(inputs), weight, bias).view(-1, *shape)

        return predict


class _Frozen(nn.Module):
    """A predictor that owns its weights."""

    weight: Tensor
    bias: Tensor

    def __init__(self, trunk: nn.Module, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.trunk, self.shape = trunk.requires_grad_(False), tuple(bias.shape)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias.flatten())

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(self.trunk(inputs), self.weight, self.bias).view(-1, *self.shape)


def _drops_out(module: nn.Module) -> bool:
    return isinstance(module, _DropoutNd) and module.p > 0


def trained(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
