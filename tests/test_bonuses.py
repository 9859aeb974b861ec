import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

import neural_voql as nv
from neural_voql.bonuses import (
    BONUSES,
    BisectedWidth,
    Elliptical,
    Ensemble,
    KernelWidth,
    Layout,
    Sensitivity,
    largest_gap,
)
from neural_voql.bonuses.features import FourierFeatures, gaussian_kernel
from neural_voql.bonuses.sensitivity import copies, sensitivity
from neural_voql.spaces import Points
from neural_voql.state import normal

LAYOUT = Layout(size=2, actions=2, weightings=2)


def rows(count, seed=0, spread=0.5):
    rng = np.random.default_rng(seed)
    weights = torch.stack([normal(rng, count).exp(), torch.ones(count)], dim=1)
    return Points.standard(spread * normal(rng, count, 2)), torch.from_numpy(rng.integers(2, size=count)), weights


def fed(bonus, *data, seed=0):
    bonus.start(LAYOUT, seed)
    bonus.add(*data)
    return bonus


def closed_form(features, points, actions, weights, queries):
    """√(φᵀ(I + Σ w φφᵀ)⁻¹φ), in a plain loop."""
    widths = np.zeros((len(queries), 2, 2))
    phi, asked = features(points.x).double().numpy(), features(queries.x).double().numpy()
    for weighting, action in np.ndindex(2, 2):
        gram = np.eye(phi.shape[1])
        for row in np.flatnonzero(actions == action):
            gram += float(weights[row, weighting]) * np.outer(phi[row], phi[row])
        widths[:, weighting, action] = np.sqrt(np.einsum("ij,jk,ik->i", asked, np.linalg.inv(gram), asked))
    return torch.from_numpy(widths).float()


QUERIES = rows(30, seed=9, spread=1.0)[0]


@pytest.mark.parametrize("name", [name for name in BONUSES if name != "none"])
def test_bonuses_conform(name):
    nv.check_bonus(name)


class IgnoresWeights(Elliptical):
    def add(self, points, actions, weights):
        super().add(points, actions, torch.ones_like(weights))


class Forgetful(Elliptical):
    saved = ()


@pytest.mark.parametrize(("bonus", "rule"), [("none", "near 1"), (IgnoresWeights, "heavier"), (Forgetful(), "state")])
def test_conformance_catches_a_bad_bonus(bonus, rule):
    with pytest.raises(AssertionError, match=rule):
        nv.check_bonus(bonus)


def test_elliptical_is_the_closed_form():
    bonus = fed(Elliptical(), *rows(300))
    assert_close(bonus.width(QUERIES), closed_form(bonus.features, *rows(300), QUERIES), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("members", "tolerance"), [(16, 0.6), (2000, 0.07)])
def test_ensemble_estimates_the_closed_form(members, tolerance):
    bonus = fed(Ensemble(members), *rows(300))
    assert_close(bonus.width(QUERIES), closed_form(bonus.features, *rows(300), QUERIES), atol=0, rtol=tolerance)


def test_one_point_by_hand():
    point = Points.standard(torch.zeros(1, 2))
    bonus = fed(KernelWidth(), point, tensor([1]), tensor([[3.0, 15.0]]))
    assert_close(bonus.width(point), tensor([[[1, 0.5], [1, 0.25]]]))


@pytest.mark.parametrize("make", [Elliptical, KernelWidth, Sensitivity])
def test_exact_widths_never_grow(make):
    bonus = fed(make(), *rows(5))
    for seed in range(1, 10):
        before = bonus.width(QUERIES)
        bonus.add(*rows(20, seed))
        assert (bonus.width(QUERIES) <= before + 1e-5).all()
        assert bonus.width(QUERIES).mean() < before.mean()


def test_features_approach_the_kernel():
    x = normal(np.random.default_rng(0), 40, 512) / 4
    features = FourierFeatures(512, 512, np.random.default_rng(1))(x)
    assert (features @ features.T - gaussian_kernel(x, x)).abs().mean() < 0.05 < gaussian_kernel(x, x).min()


def test_features_of_a_picture_approach_the_kernel_too():
    rng = np.random.default_rng(0)
    x = normal(rng, 1, 7056) + torch.linspace(0, 1.5, 30)[:, None] * normal(rng, 1, 7056)
    features = FourierFeatures(7056, 512, rng)
    assert len(features.frequencies) < 1100
    assert (features(x) @ features(x).T - gaussian_kernel(x, x)).abs().max() < 0.15


def test_sensitivity_and_copies_by_hand():
    assert_close(sensitivity(tensor([4.0, 4.0]), tensor([0.25, 2.0])), tensor([0.25, 1.0]))
    assert copies(tensor([1, 0.3, 0.15, 0.0625]), oversampling=2).tolist() == [1, 1, 3, 8]


def kernel_ridge(kernel):
    def regress(x, targets, weights):
        gram = kernel(x, x)
        dual = torch.linalg.solve(gram + torch.diag(1 / weights), targets)
        return gram @ dual, float(dual @ gram @ dual)

    return regress


@pytest.mark.parametrize("kind", ["features", "kernel"])
def test_the_general_route_agrees_with_the_closed_forms(kind):
    closed = fed(Elliptical() if kind == "features" else KernelWidth(), *rows(40))

    def inner_product(x, y):
        return closed.features(x.float()).double() @ closed.features(y.float()).double().T

    general = fed(BisectedWidth(kernel_ridge(inner_product if kind == "features" else gaussian_kernel)), *rows(40))
    assert_close(general.width(QUERIES[:8]), closed.width(QUERIES[:8]), atol=0, rtol=1e-3)


def test_both_routes_keep_the_same_rows():
    closed, general = (
        fed(Sensitivity(widths, oversampling=1), *rows(100, spread=0.2))
        for widths in (KernelWidth(), BisectedWidth(kernel_ridge(gaussian_kernel)))
    )
    assert len(closed.kept) < 80
    assert torch.equal(closed.kept.x, general.kept.x)


def test_the_general_route_on_a_class_with_no_closed_form():
    def constants_up_to_a_tenth(x, targets, weights):
        return (weights @ targets / weights.sum()).clamp(-0.1, 0.1).expand(len(x)), 0.0

    gaps = [largest_gap(constants_up_to_a_tenth, torch.zeros(n, 1), torch.ones(n), torch.zeros(1)) for n in (4, 400)]
    assert gaps == pytest.approx([0.1, 0.05], rel=1e-3)  # The class's own bound, then the data's 1/√400.


@pytest.mark.parametrize("seed", range(3))
def test_proposition_13(seed):
    kept, full = fed(Sensitivity(), *rows(500, seed), seed=seed), fed(Elliptical(), *rows(500, seed), seed=seed)
    sizes, count = [len(kept.kept)], 500
    for stage in range(4):
        for bonus in (kept, full):
            bonus.add(*rows(3 * count, seed=[seed, stage]))
        count *= 4
        sizes.append(len(kept.kept))
        ratio = kept.width(QUERIES) / full.width(QUERIES)
        assert 0.5 < ratio.min() <= ratio.max() < 2
    # Four times the data adds about the same number of rows each time, and it was not the cap that did it.
    growth = np.diff(sizes)
    assert growth[-1] < 1.7 * growth[-2]
    assert sizes[-1] < count / 30
    assert kept.rate == kept.oversampling


def test_at_the_cap_new_data_still_counts():
    bonus = fed(Sensitivity(cap=128), *rows(5000, spread=0.3))
    assert bonus.rate < bonus.oversampling
    points, actions, weights = rows(3000, seed=1, spread=0.1)
    elsewhere = Points.standard(points.x + 3)
    before = bonus.width(elsewhere).mean()
    bonus.add(elsewhere, actions, weights)
    assert len(bonus.kept) <= 128
    assert bonus.width(elsewhere).mean() < before / 4
