"""The bonus and the memories belong to the network: they see what it sees, and what it has learned."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import neural_voql as nv
from neural_voql.bonuses import BisectedWidth, Elliptical, Layout, NetworkRegression, Sensitivity, make_bonus
from neural_voql.classes import Shape, make_oracle
from neural_voql.networks import mlp
from neural_voql.regression import Regression, Training
from neural_voql.spaces import ObservationSpec, Points, Scaler
from neural_voql.state import normal

LEARNED = ["ensemble", "elliptical", "sensitivity", "sensitivity-kernel"]


def oracle_of(factory, size, network="mlp", seed=0):
    training, rng = Training(6e-3, 0.03, rotates=True), np.random.default_rng(seed)
    return make_oracle(network, factory, 4000, Shape(ObservationSpec(size), outputs=1), training, rng)


def fit(oracle, x, targets, rounds=60):
    points, one = Points.standard(x), torch.ones(1)
    for _ in range(rounds):
        fitted = oracle.network.predict(x)[:, :, 0]
        oracle.network.fit(x, Regression.plain(targets, torch.ones_like(targets), fitted, one, 0.01 * one), 5)
    oracle.refresh(points)


def widths_after(bonus, oracle, x, weight=50.0):
    """The function from inputs to widths, once the bonus has seen `x`."""
    bonus = make_bonus(bonus)
    oracle.refresh(Points.standard(x))
    bonus.start(Layout(x.shape[1], 1, 1, embedding=oracle.embedding), seed=0)
    bonus.add(Points.standard(x), torch.zeros(len(x), dtype=torch.int64), torch.full((len(x), 1), weight))
    return lambda queries: bonus.width(Points.standard(queries)).flatten()


class FirstOnly(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.inner = mlp((1,))

    def forward(self, x):
        return self.inner(x[:, :1])


@pytest.mark.parametrize("name", [*LEARNED, "ensemble-fixed"])
def test_a_blind_network_has_a_blind_bonus(name):
    x = normal(np.random.default_rng(0), 100, 2) / 2
    width = widths_after(name, oracle_of(FirstOnly, 2), x)
    assert width(x).mean() < 0.1 < 0.5 < width(x + torch.tensor([3.0, 0])).mean()
    assert torch.equal(width(x), width(x + torch.tensor([0, 3.0]))) == (name in LEARNED)


def convolutional(shape):
    return nn.Sequential(nn.Unflatten(1, (1, 12, 12)), nn.Conv2d(1, 32, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten())


@pytest.mark.parametrize(("factory", "carries"), [(convolutional, True), (mlp, False)])
def test_a_convolution_carries_its_confidence_to_a_shifted_picture(factory, carries):
    def pictures(seed, at):
        images = torch.zeros(20, 12, 12)
        images[:, at : at + 3, at : at + 3] = 4 * normal(np.random.default_rng(seed), 20, 3, 3)
        return images.flatten(1)

    width = widths_after("ensemble", oracle_of(factory, 144), pictures(0, at=2))
    assert width(pictures(0, at=2)).mean() < 0.2 < 0.6 < width(pictures(1, at=2)).mean()
    assert (width(pictures(0, at=7)).mean() < 0.2) == carries


def wave(x):
    return (2 * x[:, :1]).sin() * x[:, 1:2].cos()


@pytest.mark.parametrize("seed", range(3))
def test_the_width_ranks_the_true_error(seed):
    rng, oracle = np.random.default_rng(seed), oracle_of(mlp, 2, seed=seed)
    x, fresh = normal(rng, 200, 2), 2 * normal(rng, 500, 2)
    fit(oracle, x, wave(x))
    errors = (oracle.network.predict(fresh)[:, :, 0] - wave(fresh)).abs().flatten()
    ranks = torch.stack([errors, widths_after("ensemble", oracle, x)(fresh)]).argsort().argsort().float()
    assert torch.corrcoef(ranks)[0, 1] > 0.5


@pytest.fixture(scope="module")
def cluttered():
    """A network that has learned a function of two inputs out of 34, with its data."""
    oracle, x = oracle_of(mlp, 34, "mcnn"), normal(np.random.default_rng(0), 4000, 34)
    x[:, 0] = -x[:, 0].abs()
    fit(oracle, x, x[:, :1] + x[:, 1:2].sin(), rounds=200)
    return oracle, x


def test_what_is_only_noise_is_ignored(cluttered):
    oracle, x = cluttered
    renewed = torch.cat([x[:300, :2], normal(np.random.default_rng(1), 300, 32)], dim=1)
    elsewhere = torch.cat([1 - x[:300, :1], renewed[:, 1:]], dim=1)
    learned, fixed = (widths_after(name, oracle, x) for name in ("ensemble", "ensemble-fixed"))
    assert learned(elsewhere).mean() > 2 * learned(renewed).mean()
    assert fixed(elsewhere).mean() < 1.2 * fixed(renewed).mean()


def test_memories_are_retrieved_by_what_the_network_has_learned(cluttered):
    oracle, x = cluttered
    oracle.index.admit(Points.standard(x[:500]), everything=True)
    queries = x[500:700]
    by_features, by_inputs = (
        oracle.index.retrieve(Points.standard(queries)).slots,
        torch.cdist(queries, x[:500]).argmin(1),
    )
    learned, raw = ((x[slots, :2] - queries[:, :2]).norm(dim=1).mean() for slots in (by_features, by_inputs))
    assert learned < 0.6 * raw


def test_widths_survive_the_features_changing():
    rng, oracle = np.random.default_rng(0), oracle_of(mlp, 2)
    x, bonus = normal(rng, 300, 2) / 2, Sensitivity()
    width = widths_after(bonus, oracle, x)
    before, kept = width(x), bonus.kept.x.clone()
    oracle.network.fit(x, Regression.plain(wave(x), torch.ones(300, 1), 0 * wave(x), torch.ones(1), torch.ones(1)), 50)
    assert torch.equal(width(x), before)  # They are frozen until a refresh.
    fit(oracle, x, wave(x))
    assert width(x).mean() > 3 * before.mean()
    assert bonus.carry_on(lambda x: x)
    assert torch.equal(bonus.kept.x, kept)
    assert width(x).mean() < 2 * before.mean() < width(x + 3).mean() / 3


def test_a_run_carries_its_subsample_on(monkeypatch):
    bonus, env, given = Sensitivity(), gym.make("MountainCar-v0"), []
    add = bonus.add
    monkeypatch.setattr(bonus, "add", lambda points, *rest: (given.append(len(points)), add(points, *rest)))
    agent = nv.VOQL(env, bonus=bonus, updates=1)
    nv.train(agent, env, 1500)
    replay = agent.learner.replay
    assert sum(given) == agent.learner.q.rows > 1400 > len(bonus.kept)
    assert torch.cdist(bonus.kept.x, replay.points(replay.rows["here"]).x).amin(1).max() < 0.01


def test_inputs_are_converted_to_a_new_scale():
    scaler, raw = Scaler(ObservationSpec(2)), np.random.default_rng(0).normal(5, [1, 9], (50, 2))
    scaler.fit(raw[:10])
    old = torch.cat([scaler(raw), torch.ones(50, 1)], dim=1)
    scaler.fit(3 * raw)
    assert_close(scaler.converted(old), torch.cat([scaler(raw), torch.ones(50, 1)], dim=1))


def test_the_general_route_through_a_network_has_the_closed_form_as_its_limit():
    def small(shape):
        return nn.Sequential(nn.Linear(2, 8), nn.Tanh())

    rng, oracle = np.random.default_rng(0), oracle_of(small, 2)
    x, queries = normal(rng, 30, 2), normal(rng, 2, 2)
    closed = widths_after(Elliptical(), oracle, x, weight=4)(queries)
    stiff, supple = (
        widths_after(BisectedWidth(NetworkRegression(stiffness, steps=5)), oracle, x, weight=4)(queries)
        for stiffness in (1e4, 1.0)
    )
    assert_close(stiff, closed, atol=0, rtol=0.01)
    assert (supple > 1.03 * closed).all()  # A trunk that may move is a larger class.


def test_a_scaler_with_slack_moves_no_further_than_it_must():
    scaler, raw = Scaler(ObservationSpec(1)), np.array([[-1.0], [1.0]])
    scaler.fit(raw)
    scaler.fit(1.2 * raw + 0.3, slack=0.5)
    assert (scaler.mean, scaler.gain) == (0, 1)
    scaler.fit(4 * raw + 10, slack=0.5)
    assert [*scaler.mean, *scaler.gain] == pytest.approx([10 - 0.5 * 4, np.exp(0.5) / 4])
