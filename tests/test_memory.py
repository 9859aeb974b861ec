from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from neural_voql.bonuses import Layout, make_bonus
from neural_voql.classes import Shape, bonus_for, make_oracle
from neural_voql.memory import MemoryIndex
from neural_voql.memory.function import blend
from neural_voql.memory.index import RADIUS, SHARPNESS
from neural_voql.networks import mlp
from neural_voql.regression import Embedding, Regression, Training, at
from neural_voql.spaces import ObservationSpec, Points, Scaler
from neural_voql.state import normal

both = pytest.mark.parametrize("network", ["mcnn", "transformer"])


def oracle_for(network, cap=500, seed=0):
    shape = Shape(ObservationSpec(2), outputs=1)
    return make_oracle(network, mlp, cap, shape, Training(3e-3, 0.1, 64), np.random.default_rng(seed))


def fit(oracle, points, targets, weights=None, here=None, finite=False):
    here = torch.arange(len(points)) if here is None else here
    actions, weights = torch.zeros_like(here)[:, None], torch.ones_like(targets) if weights is None else weights
    oracle.admit(points, finite)
    now = at(oracle.predict(points), here, actions)
    oracle.fit(points, Regression(here, actions, targets, weights, now, torch.ones(1), torch.full((1,), 0.01)), 4)


def draw(rng, count=256):
    return Points.standard(normal(rng, count, 2))


def truth(points):
    return points.x[:, :1].sin() + points.x[:, 1:] / 2


def trained(network, seed=0, **options):
    oracle, rng = oracle_for(network, seed=seed, **options), np.random.default_rng(0)
    for _ in range(10):
        points = draw(rng)
        oracle.refresh(points)
        fit(oracle, points, truth(points) + normal(rng, 256, 1))
    return oracle


def test_blend_by_hand():
    assert_close(blend(tensor([4.0, 4, 4]), tensor([1, 0.25, 0]), tensor([-4.0, -4, -4])), tensor([4.0, -2, -4]))


@both
def test_a_memory_returns_its_label(network):
    oracle = trained(network)
    memories = oracle.index.points(np.arange(len(oracle.index)), Scaler(ObservationSpec(2)))
    assert torch.equal(oracle.predict(memories), oracle.labels)
    # The label is the limit from nearby too, and is not merely what the network says.
    assert_close(oracle.predict(Points.standard(memories.x + 1e-4)), oracle.labels, atol=0.05, rtol=0)
    function = oracle.function()
    assert (function.bounded(function.inputs(memories)) - oracle.labels).abs().max() > 0.2


@both
@pytest.mark.parametrize("shift", [0.0, 0.7])
def test_two_members_differ_by_at_most_the_bound(network, shift):
    member = trained(network).function()
    wild = trained(network, seed=1).function().network
    first = replace(member, network=lambda inputs: 1e6 * wild(inputs))
    second = replace(member, network=lambda inputs: -1e6 * wild(inputs), labels=member.labels + shift)
    points = draw(np.random.default_rng(5), 1000)
    memories, queries = (member.index.embedding(x) for x in (torch.from_numpy(member.index.table["value"]), points.x))
    w = torch.exp(-SHARPNESS * torch.cdist(queries.double(), memories.double()).amin(1) / queries.shape[1] ** 0.5)
    slack = 2 * member.bound * (1 - w) + w * shift - (first(points) - second(points)).abs().flatten()
    assert slack.min() > -1e-2
    assert slack.quantile(0.2) < 1e-2  # These two are extreme members, so the bound is tight.


@pytest.mark.parametrize("sparse", [False, True])
def test_search_is_exact_when_nothing_repeats(sparse):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(303, 200 if sparse else 5))
    if sparse:
        data *= np.arange(200) == rng.integers(50, size=(303, 1))
    data = data * np.logspace(-3, 3, data.shape[1]) + 1e6
    scaler = Scaler(ObservationSpec(data.shape[1]))
    scaler.fit(data)
    index, stored, queries = (
        MemoryIndex(data.shape[1], data.dtype, 999, Embedding(torch.nn.Identity(), data.shape[1])),
        Points.of(data[3:], scaler),
        Points.of(data[:3], scaler),
    )
    index.admit(stored, everything=True)
    expected = (torch.cdist(queries.x.double(), stored.x.double()) / data.shape[1] ** 0.5).topk(4, largest=False)
    slots, distances = index.search(queries, 4)
    assert torch.equal(slots, expected.indices)
    assert_close(distances, expected.values.float(), atol=1e-3, rtol=1e-3)
    assert torch.equal(index.retrieve(queries).slots, expected.indices[:, 0])


def test_memories_are_spread_out_and_cover_the_data():
    index, rng = MemoryIndex(2, np.dtype(np.float32), 999, Embedding(torch.nn.Identity(), 2)), np.random.default_rng(0)
    batches = [draw(rng) for _ in range(8)]
    for points in batches:
        index.admit(points, everything=False)
    assert torch.pdist(torch.from_numpy(index.table["value"])).min() / 2**0.5 > RADIUS - 1e-3
    assert max(index.retrieve(points).distances.max() for points in batches) < RADIUS + 1e-3


@both
@pytest.mark.parametrize("cap", [500, 5])
def test_follows_noisy_moving_targets_also_at_the_cap(network, cap):
    oracle, rng = oracle_for(network, cap), np.random.default_rng(0)
    for round_ in range(70):
        points, level = draw(rng), min(round_, 40) / 4
        fit(oracle, points, truth(points) + level + normal(rng, 256, 1))
    points = draw(rng)
    assert (oracle.snapshot()(points)[:, 0] - truth(points) - 10).square().mean().sqrt() < 0.3
    assert len(oracle.index) == cap if cap == 5 else len(oracle.index) < cap


def test_a_finite_label_is_the_weighted_mean():
    oracle, points = oracle_for("mcnn"), Points.standard(tensor([[0.0, 0], [0, 0.01]]))
    fit(oracle, points, tensor([[1.0], [5], [-3]]), tensor([[3.0], [1], [0.1]]), tensor([0, 0, 1]), finite=True)
    assert oracle.predict(points).flatten().tolist() == pytest.approx([2, -3])


def test_a_label_is_as_uncertain_as_the_weight_that_it_gathered():
    oracle, points = oracle_for("mcnn"), Points.standard(tensor([[0.0, 0], [0, 0.01]]))
    bonus = bonus_for(oracle, make_bonus("sensitivity"))
    bonus.start(Layout(2, 1, 1), 0)
    oracle.admit(points, finite=True)
    bonus.add(points[np.array([0, 0])], tensor([0, 0]), tensor([[5.0], [10.0]]))
    assert bonus.width(points).flatten().tolist() == [0.25, 1]
