"""The states in which PSRL's model moves."""

import numpy as np
import torch
from torch import Tensor

from neural_voql.devices import to_device
from neural_voql.networks import build, smooth_mlp
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import ActionSpec, ObservationSpec, Points
from neural_voql.state import Stateful, normal

_WIDEST, _FEATURES = 64, 32
_POWER_STEPS, _SAMPLED_VALUES, _MOST_ROWS = 2, 2**23, 4096
_TRAINING, _UPDATES = Training(4e-3, 0.3), 16
_SKILL_RATE = 0.3
_DISCOUNT = 0.9  # Of the later rewards that the features are to predict.


class StateCode(Stateful):
    """A state is the standardised observation or, if that is wide, a few linear features of it.

    A `probe` network predicts the reward, later rewards and termination from the whole observation. The features span
    the directions in which its predictions change most (an active subspace; Constantine et al., 2014), however little
    the data vary there. Directions in which the data do vary fill what room is left.

    A probe that has only memorised its rows would hand the model features that do the same. So each prediction counts
    by its `skill`: the share of its target's variance that it explained on new rows.
    """

    saved = ("basis", "gain", "probe", "skill")

    def __init__(self, obs_spec: ObservationSpec, action_spec: ActionSpec, rng: np.random.Generator) -> None:
        self.action_spec, self.projects = action_spec, obs_spec.size > _WIDEST
        self.size = _FEATURES if self.projects else obs_spec.size
        self.chunk = _SAMPLED_VALUES // obs_spec.size
        self.basis, self.gain, self.probe = torch.zeros(0), 1.0, None
        self.skill = torch.zeros(3)
        if self.projects:
            self.basis, (rng,) = _orthonormal(normal(rng, obs_spec.size, self.size)), rng.spawn(1)
            trunk, features = build(smooth_mlp, ObservationSpec(obs_spec.size + action_spec.width), rng)
            self.probe = NetworkFit(trunk, features, 3, ActionSpec((1,)), _TRAINING, rng)

    def __call__(self, points: Points) -> Tensor:
        if not self.projects:
            return points.x
        chunks = (points[start : start + self.chunk].x for start in range(0, len(points), self.chunk))
        return torch.cat([x @ self.basis for x in chunks]) * self.gain

    def observations(self, states: Tensor) -> Tensor:
        """The standardised observations that the states stand for."""
        return states @ self.basis.T / self.gain if self.projects else states

    def fit(self, replay: ReplayBuffer, newest: int, fits: int) -> None:
        """Test the probe on the `newest` rows, fit it, and move the features by steps of subspace iteration."""
        if not (probe := self.probe):
            return
        batch = replay.transitions(probe.rng, min(self.chunk, _MOST_ROWS), newest)
        moves, x, goes_on = self.action_spec.vectors(batch.actions), batch.here.x, batch.continues.float()
        here, after = (torch.cat([seen, moves], dim=1) for seen in (x, batch.after.x))
        for fit in range(fits):
            later = _DISCOUNT * goes_on * probe.predict(after)[:, :2, 0].sum(1)  # If the action were held.
            targets, ones = torch.stack([batch.rewards, later, 1 - goes_on], dim=1), torch.ones(3)
            resolution = to_device([*[float(batch.rewards.abs().max()) or 1] * 2, 1]) / 100
            fitted = probe.predict(here)[:, :, 0]
            if not fit:
                errors = (targets - fitted)[-min(newest, len(x) // 4 + 1) :].square().mean(0)
                explained = (1 - errors / targets.var(0, correction=0)).nan_to_num(0).clamp(min=0)
                self.skill = self.skill.lerp(explained, _SKILL_RATE)
            probe.fit(here, Regression.plain(targets, torch.ones_like(targets), fitted, ones, resolution), _UPDATES)
        probe.require_finite()
        with torch.enable_grad():
            outputs = probe.predict(here.requires_grad_())[:, :, 0] / probe.scale
            # With random signs, one pass gives the sum of the outputs' outer products, on average.
            (slopes,) = torch.autograd.grad(outputs, here, normal(probe.rng, *outputs.shape).sign() * self.skill)
        spans = [part / part.norm().clamp(min=1e-30) for part in (slopes[:, : x.shape[1]], x)]
        spans[0] *= self.skill.max() ** 2
        for _ in range(_POWER_STEPS):
            pulled = spans[0].T @ (spans[0] @ self.basis) + spans[1].T @ (spans[1] @ self.basis)
            self.basis = _orthonormal(pulled + 1e-2 / x.shape[1] * self.basis)
        self.gain = 1 / (float((x @ self.basis).square().mean().sqrt()) or 1.0)


def _orthonormal(matrix: Tensor) -> Tensor:
    """The nearest matrix with orthonormal columns."""
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    return left @ right
