import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from toys import NETWORKS, tanh_network

import neural_voql as nv
from neural_voql.networks import TRUNKS, build
from neural_voql.regression import NetworkFit, Regression, Training, at
from neural_voql.regression.optimiser import Axes
from neural_voql.spaces import ActionSpec, ObservationSpec
from neural_voql.state import normal


def fitted(name, x, actions, targets, weights, rounds, resolution=1e-2):
    rng = np.random.default_rng(0)
    network = NetworkFit(
        *build(TRUNKS[name], ObservationSpec(x.shape[1]), rng), 1, ActionSpec((2,)), Training(2e-2, 0, len(x)), rng
    )
    here = torch.arange(len(x))
    for _ in range(rounds):
        now = at(network.predict(x), here, actions)
        network.fit(x, Regression(here, actions, targets, weights, now, torch.ones(1), torch.tensor([resolution])), 8)
    return network


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    x, actions = normal(rng, 200, 3), torch.arange(200)[:, None] % 2
    return x, actions, x[:, :1].square() + actions * x[:, 1:2], (2 * x[:, :1]).exp().clamp(max=9)


def test_linear_fit_is_weighted_least_squares(data):
    x, actions, targets, weights = data
    found = fitted("linear", *data, rounds=150).snapshot()(x)[:, 0]
    design = torch.cat([x, torch.ones(200, 1)], dim=1)
    for action in range(2):
        rows, root = actions[:, 0] == action, weights.sqrt()
        weighted = design @ torch.linalg.lstsq((design * root)[rows], (targets * root)[rows]).solution
        unweighted = design @ torch.linalg.lstsq(design[rows], targets[rows]).solution
        assert_close(found[:, action], weighted[:, 0], atol=0.03, rtol=0)
        assert (found[:, action] - unweighted[:, 0]).abs().max() > 1


def test_mlp_fits_what_a_line_cannot(data):
    x, actions, targets, _ = data
    errors = {
        name: (
            at(fitted(name, x, actions, targets, torch.ones(200, 1), 40).predict(x), torch.arange(200), actions)
            - targets
        ).std()
        for name in ("mlp", "linear")
    }
    assert errors["mlp"] < 0.15 < 1 < errors["linear"]


def test_axes_turn_to_the_eigenvectors_of_the_gradients():
    axes, slanted = Axes(2), torch.tensor([[0.6, -0.8], [0.8, 0.6]])
    for _ in range(12):
        axes.gather(slanted.T * torch.tensor([[3.0], [1.0]]))
        before, change = axes.basis, axes.turn()
        assert_close(before @ change, axes.basis)
    assert_close((axes.basis.T @ slanted).abs(), torch.eye(2), atol=1e-4, rtol=0)


def test_steps_in_a_layers_own_axes_fit_more_closely():
    x, one, errors = normal(np.random.default_rng(0), 512, 3), torch.ones(1), []
    targets = (2 * x[:, :1]).sin() * x[:, 1:2] + x[:, 2:].abs()
    for rotates in (True, False):
        rng = np.random.default_rng(1)
        network = NetworkFit(
            *build(TRUNKS["mlp"], ObservationSpec(3), rng), 1, ActionSpec((1,)), Training(1e-2, 0, 128, rotates), rng
        )
        for _ in range(80):
            network.fit(x, Regression.plain(targets, torch.ones(512, 1), network.predict(x)[:, 0], one, one), 4)
        errors.append((network.snapshot()(x)[:, 0] - targets).std())
    assert errors[0] < errors[1] / 1.15


def test_the_units_of_the_targets_do_not_matter(data):
    x, actions, targets, weights = data
    plain = fitted("linear", x, actions, targets, weights, 5).predict(x)
    scaled = fitted("linear", x, actions, 1000 * targets - 5e4, weights, 5, resolution=10).predict(x)
    assert_close((scaled + 5e4) / 1000, plain, atol=1e-2, rtol=0)


def test_divergence_is_an_error(data):
    x, actions, targets, weights = data
    with pytest.raises(FloatingPointError, match="learning_rate"):
        fitted("mlp", x, actions, targets * torch.nan, weights, 1).require_finite()


def with_dropout_and_batch_norm(shape):
    return nn.Sequential(nn.LazyLinear(32), nn.BatchNorm1d(32), nn.Tanh(), nn.Dropout(0.1))


def with_frozen_and_tied_layers(shape):
    tied = nn.Linear(16, 16)
    return nn.Sequential(nn.Linear(shape[0], 16).requires_grad_(False), tied, nn.Tanh(), tied)


@pytest.mark.parametrize(
    "network", [*NETWORKS, "toys:tanh_network", with_dropout_and_batch_norm, with_frozen_and_tied_layers]
)
def test_networks_conform(network):
    nv.check_network(network)


@pytest.mark.parametrize("network", ["mcnn", "transformer"])
def test_any_trunk_conforms(network):
    nv.check_network(network, trunk=tanh_network)


class Blind(nn.Module):
    def forward(self, x):
        return torch.ones(len(x), 4)


class ReadsItsBatch(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@pytest.mark.parametrize(("module", "rule"), [(Blind, "must fit"), (ReadsItsBatch, "depend on its batch")])
def test_conformance_catches_a_bad_network(module, rule):
    with pytest.raises(AssertionError, match=rule):
        nv.check_network(lambda shape: module())
