import numpy as np
import pytest
import torch

from neural_voql.agents.voql.counted import CountedModel
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import ActionSpec, EncodedObservation, ObservationSpec, Scaler


def record(replay, before, after, action=0, reward=0.0, terminated=False, follows=True):
    here, there = (replay.slot(EncodedObservation(np.array([[x]], np.float32))) for x in (before, after))
    replay.add(here, [action], reward, there, terminated, follows)


def fresh(capacity=1000):
    return ReplayBuffer(ObservationSpec(1), ActionSpec((2,)), capacity, storage=1)


@pytest.mark.parametrize("seed", range(10))
def test_segments_match_the_history_across_resets_and_wraparound(seed):
    rng = np.random.default_rng(seed)
    capacity, states = int(rng.integers(8, 40)), int(rng.choice([3, 10**6]))
    replay, history, x, first = fresh(capacity), [], 0, True
    for step in range(int(rng.integers(20, 300))):
        after, ended = int(rng.integers(states)), rng.random() < 0.2
        record(replay, x, after, reward=step, follows=not first)
        history.append((x, after, first))
        x, first = int(rng.integers(states)) if ended else after, ended
    batch = replay.segments(rng, length=4, count=50, newest=8)
    steps, raw = batch.rewards.long().numpy(), batch.points.raw[:, 0]
    assert steps.min() >= len(history) - capacity
    assert set(range(len(history) - 8, len(history))) <= set(steps.ravel())
    for t, k in np.ndindex(4, 50):
        before, after, first = history[steps[t, k]]
        assert (raw[batch.here[t, k]], raw[batch.after[t, k]]) == (before, after)
        if t:
            assert batch.follows[t, k] == (steps[t, k] == steps[t - 1, k] + 1 and not first)
    assert len(replay.observations.frames) <= 2 * capacity + 2


def test_a_repeated_observation_is_stored_once():
    replay = fresh()
    for step in range(500):
        record(replay, step % 5, (step + 1) % 5)
    assert len(replay.observations.frames) == 5
    assert replay.repeats


def test_new_observations_do_not_count_as_repeats():
    replay = fresh()
    for step in range(50):
        record(replay, step, step + 1)
    assert not replay.repeats


def test_pairs_merge_their_outcomes():
    replay = fresh()
    for after, reward in [(1, 1.0), (1, 2.0), (1, 6.0), (2, 10.0)]:
        record(replay, 0, after, reward=reward, terminated=after == 2)
    record(replay, 0, 1, action=1, reward=-1.0)
    model = CountedModel(replay.counts, slots=3)
    assert model.visits.tolist() == [4, 1]
    assert model.shares.tolist() == [0.75, 0.25, 1]
    assert model.continues.tolist() == [True, False, True]
    assert model.reward_variances.tolist() == pytest.approx([14 / 3, 0, 0])
    assert model.average(model.rewards).tolist() == [4.75, -1]


def test_scaler_removes_units_and_offsets_and_survives_a_constant():
    data = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 0]
    plain, other = Scaler(ObservationSpec(3)), Scaler(ObservationSpec(3))
    plain.fit(data)
    other.fit(data * [1e3, 1e-3, 1] + 1e6)
    torch.testing.assert_close(other(data * [1e3, 1e-3, 1] + 1e6), plain(data), atol=1e-4, rtol=0)
    assert plain(data).square().mean() == pytest.approx(1, rel=1e-4)
