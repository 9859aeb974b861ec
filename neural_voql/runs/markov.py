"""Does the past predict what the observation does not? A test of the Markov property on an agent's own steps.

A regression that sees the past beats one that does not even on a fully observed task, because the last step shows
that regression's own error nearby. So the two are compared on pairs of *nearest neighbours*: steps from different times
with nearly the same observation and action. Whatever is a function of those cancels in a pair's difference, and what
the past still predicts of that difference is hidden state.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neural_voql.runs.experience import Experience, Sample

_LEAST_ROWS, _FEATURES, _BLOCKS = 400, 96, 16
_APART = 8  # Rows. Neighbours in time share their hidden state too.
# Mean square distances, where that of successive observations is 1. The closer half of the pairs is used, with any
# other that is as good as the same, and no verdict is given unless they are near on average.
_SAME, _NEAR = 0.01, 0.5
_EXPLAINED = 1 / 3  # Of what the observation leaves open. Averaging two readings of a noisy sensor explains a quarter.
_MATERIAL = 0.1  # Of the target's whole variance.
_SIGNIFICANT = 3.5
_ROUNDING = 1e-4  # In standard deviations. A change that varies less is constant, like a clock's.


@dataclass(frozen=True)
class Predictability:
    hidden: float
    """The share of what the observation leaves open in the `target` that the past predicts, or 0 if none is proven."""
    target: str
    reward_noise: float
    """The share of the rewards' variance that nothing predicts."""


def predictability(experience: Experience) -> Predictability | None:
    """None if there are too few steps to tell. It uses no generator but its own."""
    if experience.sample_size < _LEAST_ROWS:
        return None
    sample, generator = experience.sample(), torch.Generator().manual_seed(0)
    changes = sample.changes * (sample.changes.std(0) > _ROUNDING)
    seen, actions = _standard(sample.observations), _standard(sample.actions)
    present, targets = torch.cat([seen, actions], 1), _standard(np.column_stack([sample.rewards, changes]))
    blocks = torch.arange(len(present)) * _BLOCKS // len(present)
    left = targets - _held_out(_features(present, actions, present, generator), targets, blocks)
    one, other, distance = _neighbours(sample, seen, actions, generator)
    open_ = (left[one] - left[other]).square() / 2
    best, noise = torch.zeros(targets.shape[1]), min(left[:, 0].square().mean(), open_[:, 0].mean())
    for past in map(_standard, sample.pasts):
        inputs = torch.cat([past, present], 1)
        rest = left - _held_out(_features(inputs, actions, past, generator), left, blocks)
        gains = open_ - (rest[one] - rest[other]).square() / 2
        by_block = torch.zeros(_BLOCKS, gains.shape[1]).index_add(0, blocks[one], gains)
        proven = by_block.mean(0) > _SIGNIFICANT * by_block.std(0) / _BLOCKS**0.5
        share = gains.mean(0) / open_.mean(0)
        best = best.maximum(share.where(proven & (share > _EXPLAINED) & (gains.mean(0) > _MATERIAL), 0))
        noise = min(noise, rest[:, 0].square().mean())
    target = "reward" if best[0] else "next observation"
    hidden = float(best[0] or best.max()) if distance < _NEAR else 0.0
    return Predictability(hidden, target, float((noise / targets[:, 0].var()).nan_to_num(0).clamp(max=1)))


def _standard(values: np.ndarray) -> Tensor:
    """A constant column becomes 0, and an outlier is cut back so that it cannot decide alone."""
    x = torch.from_numpy(values).double()
    return ((x - x.mean(0)) / (x.std(0) + 1e-9 * x.abs().amax(0) + 1e-30)).clamp(-6, 6).float()


def _features(inputs: Tensor, actions: Tensor, paired: Tensor, generator: torch.Generator) -> Tensor:
    """The `inputs`, random Fourier features of them, and products of the `actions` with the `paired` values."""
    weights = torch.randn(inputs.shape[1], _FEATURES, generator=generator) / inputs.shape[1] ** 0.5
    angles = inputs @ weights * torch.linspace(0.3, 2, _FEATURES)
    products = (actions[:, : max(2 * _FEATURES // paired.shape[1], 1), None] * paired[:, None]).flatten(1)
    return torch.cat([torch.ones(len(inputs), 1), inputs, products, angles.cos() / 2, angles.sin() / 2], 1)


def _held_out(features: Tensor, targets: Tensor, blocks: Tensor) -> Tensor:
    """Ridge regression. The even blocks are predicted from the odd ones, and the other way round.

    Each target gets the penalty that suits it best, since one may be exact and the next all noise.
    """
    fits = torch.zeros(3, *targets.shape)
    for known in (blocks % 2 == 0, blocks % 2 == 1):
        x = features[known].double()
        gram, moments = x.T @ x, x.T @ targets[known].double()
        for fit, penalty in zip(fits, (0.3, 30, 3000), strict=True):
            factor = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram)))
            fit[~known] = features[~known] @ torch.cholesky_solve(moments, factor).float()
    return fits.take_along_dim((fits - targets).square().mean(1).argmin(0)[None, None], 0)[0]


def _neighbours(
    sample: Sample, seen: Tensor, actions: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor, float]:
    """The rows of the closest pairs, and their mean square distance, in units of each value's change in a step."""
    spread = torch.from_numpy(sample.observations).std(0)
    step = (torch.from_numpy(sample.changes).square().mean(0).sqrt() / spread).nan_to_num(1).clamp(0.05, 2)
    places = torch.cat([seen / step, actions], 1)
    places = places + 0.01 * torch.randn(places.shape, generator=generator)  # Breaks the ties between equal steps.
    distances = torch.cdist(places, places)
    for offset in range(-_APART, _APART + 1):
        distances.diagonal(offset).fill_(torch.inf)
    nearest, other = distances.min(1)
    nearest = nearest.square() / max(int(places.std(0).gt(0.1).sum()), 1)
    (one,) = (nearest <= nearest.quantile(0.5).clamp(min=_SAME)).nonzero(as_tuple=True)
    return one, other[one], float(nearest[one].mean())
