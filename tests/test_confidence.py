"""The instruments of "Hunting Games", on classes whose answers are known."""

import math

import numpy as np
import pytest
import torch

import neural_voql as nv
from neural_voql import theory
from neural_voql.memory.function import MemoryFunction
from neural_voql.memory.index import SHARPNESS, MemoryIndex
from neural_voql.regression import Embedding
from neural_voql.spaces import Points

SLOPES = theory.FiniteClass([lambda z, slope=slope: slope * z for slope in (0, 1, 2, 5)])


def test_a_finite_confidence_set_by_hand():
    """The fit is the slope 1. On the points 1 and 1, its neighbours are at a squared distance of 2, and 5 is at 32."""
    points, targets = np.ones(2), np.array([0.8, 1.4])
    widths = [theory.ConfidenceSet(SLOPES, points, targets, beta).widths([3])[0] for beta in (1, 2.5, 33)]
    assert widths == [0, 6, 15]
    assert [theory.ConfidenceSet(SLOPES, points, targets, 2.5).holds(slope * points) for slope in (2, 5)] == [
        True,
        False,
    ]


def test_a_linear_width_is_twice_the_elliptical_one():
    points = np.array([[1.0, 0]] * 100 + [[0, 1]] * 25)
    found = theory.ConfidenceSet(theory.LinearClass(100), points, np.zeros(125), beta=4).widths(
        [[1, 0], [0, 1], [1, 1]]
    )
    assert found == pytest.approx(4 * np.sqrt([1 / 100, 1 / 25, 1 / 100 + 1 / 25]), rel=1e-3)
    unseen = theory.ConfidenceSet(theory.LinearClass(3), points[:100], np.zeros(100), beta=4).widths([[0, 1]])
    assert unseen == pytest.approx([6])


@pytest.mark.parametrize(("size", "low", "high"), [(1, 0.9, 1), (60, 0, 0.05)])
def test_beta_star_covers_a_small_class_and_not_a_large_one(size, low, high):
    rng, held = np.random.default_rng(0), []
    for _ in range(60):
        points = rng.normal(size=(100, size))
        truth = points[:, 0] / 2
        found = theory.ConfidenceSet(
            theory.LinearClass(), points, truth + rng.normal(size=100), theory.beta_star(1, 0.05)
        )
        held.append(found.holds(truth))
    assert low <= np.mean(held) <= high


def test_the_eluder_dimension_of_indicators_thresholds_and_lines():
    cells = np.arange(6).repeat(3)
    indicators = theory.FiniteClass([lambda z, k=k: z == k for k in range(-1, 6)])
    assert [theory.eluder_estimate(indicators, cells, epsilon) for epsilon in (0.5, 1)] == [6, 0]
    thresholds = theory.FiniteClass([lambda z, k=k: z >= k for k in range(7)])
    assert theory.eluder_estimate(thresholds, cells, 0.5) == 6
    assert theory.eluder_estimate(theory.LinearClass(1), np.eye(4)[[0, 1, 1, 2, 0, 3, 2]], 0.1) == 4
    with pytest.raises(nv.UsageError, match="epsilon"):
        theory.eluder_estimate(indicators, cells, 0)


def test_a_memory_consistent_class_stays_within_its_memories_at_a_coarse_scale():
    """Two members with the same labels differ by at most 2L(1 − w). Above that gap, only the labels can surprise."""
    rng, index, farthest = (
        np.random.default_rng(0),
        MemoryIndex(1, np.dtype(np.float32), 3, Embedding(torch.nn.Identity(), 1)),
        0.01,
    )
    index.admit(Points.standard(torch.tensor([[-1.0], [0], [1]])), everything=True)
    path = rng.choice([-1, 0, 1], 40) + rng.uniform(-farthest, farthest, 40)

    def member(labels, spike):
        def network(x):
            return torch.where((x - spike).abs() < 1e-6, 1.0, -1.0)[:, :, None]

        function = MemoryFunction(index, torch.tensor(labels).view(3, 1, 1), network, torch.ones(1), None)
        return lambda z: function(Points.standard(torch.tensor(z, dtype=torch.float32)[:, None])).numpy()

    labels = [np.eye(4, 3, dtype=np.float32)[k] for k in range(4)]
    members = theory.FiniteClass([member(row, 9) for row in labels] + [member(labels[3], spike) for spike in path])
    gap = 2 * (1 - math.exp(-SHARPNESS * farthest))
    assert theory.eluder_estimate(members, path, 2 * gap) == 3
    assert theory.eluder_estimate(members, path, gap / 20) > 30


def test_the_bounds_by_hand():
    assert theory.beta_star(0.5, math.exp(-3)) == pytest.approx(6)
    assert theory.wide_steps_bound(beta=2, epsilon=0.5, horizon=8, dimension=3) == 120
    assert theory.total_width_bound(beta=2, steps=50, horizon=5, growth=3, dimension=4) == 1 + 120 + 80
    rewards, dynamics = theory.Difficulty(growth=1, sigma=0, dimension=2), theory.Difficulty(3, 0, 1)
    assert theory.regret_bound(11, 5, rewards, dynamics, lipschitz=2) == pytest.approx(4 + 21 + 2 * 1.1 * 31)


def test_measured_widths_keep_within_the_lemmas():
    rng, functions, beta, horizon = np.random.default_rng(0), theory.LinearClass(1), 0.05, 5
    path = np.eye(3)[rng.integers(3, size=200)]
    sets = ((theory.ConfidenceSet(functions, path[:t], np.zeros(t), beta), t) for t in range(0, 200, horizon))
    widths = np.concatenate([found.widths(path[t : t + horizon]) for found, t in sets])
    assert 0.2 < widths.sum() / theory.total_width_bound(beta, 200, horizon, 1, 3) <= 1
    assert 0.2 < (widths > 0.1).sum() / theory.wide_steps_bound(beta, 0.1, horizon, 3) <= 1


def test_the_discovered_region_and_its_reach():
    path = [[0, 0], [0.5, 0], [3, 4], [0, 0.9], [0, 1.1]]
    assert theory.discovered(path, radius=1).tolist() == [1, 1, 2, 2, 3]
    assert theory.reach(path).tolist() == [0, 0.5, 5, 5, 5]
