"""Encoding and decoding, on randomly built spaces and on cases worked by hand."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import Anything, agents, quick, same_state, tanh_network

import neural_voql as nv
from neural_voql.networks import build, cnn
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import Actions, ActionSpec, EncodedObservation, Encoder, Preprocessor, Task
from neural_voql.spaces.actions import from_row, to_row
from neural_voql.spaces.parts import leaf_values


def random_space(rng, acts, depth=0):
    def shape(most):
        return tuple(rng.integers(1, 4, rng.integers(most + 1)).tolist())

    def box():
        dims, dtype = shape(2), rng.choice([np.float32, np.float64, np.int32, np.uint8])
        low = rng.integers(0 if dtype is np.uint8 else -50, 50, dims)
        if not acts and dtype is np.float64:
            return spaces.Box(-np.inf, np.inf, dims, dtype)
        return spaces.Box(np.array(low, dtype), np.array(low + rng.integers(1, 99, dims), dtype), dims, dtype)

    def multi_discrete():
        counts = rng.integers(1, 5, (2, *shape(1)))
        return spaces.MultiDiscrete(counts, rng.choice([np.int64, np.int8]), start=rng.integers(-3, 3, counts.shape))

    def several():
        return [random_space(rng, acts, depth + 1) for _ in range(rng.integers(1, 4))]

    makers = [
        box,
        multi_discrete,
        lambda: spaces.Discrete(int(rng.integers(1, 6)), start=int(rng.integers(-3, 3))),
        lambda: spaces.MultiBinary((2, *shape(1))),
    ]
    if not acts:
        makers += [lambda: spaces.Text(8), lambda: spaces.Box(0, 255, (*rng.integers(4, 15, 2).tolist(), 3), np.uint8)]
    if depth < 2:
        makers += [
            lambda: spaces.Tuple(several()),
            lambda: spaces.OneOf(several()),
            lambda: spaces.Dict([(f"key{9 - index}", part) for index, part in enumerate(several())]),
        ]
    space = makers[rng.integers(len(makers))]()
    space.seed(int(rng.integers(999)))
    return space


@pytest.mark.parametrize("seed", range(100))
def test_any_observation_is_stored_as_it_was_seen(seed):
    rng = np.random.default_rng(seed)
    task = Task(random_space(rng, acts=False), spaces.Discrete(2))
    history = int(rng.integers(1, 4))
    preprocessor = Preprocessor(task, history, bins=0)
    restored = Preprocessor(Task.from_json(json.loads(json.dumps(task.to_json()))), history, bins=0)
    replay, earlier, seen = (
        ReplayBuffer(preprocessor.obs_spec, preprocessor.action_spec, 99, storage=1),
        preprocessor.no_frames(),
        {},
    )
    for _ in range(6):
        observation = task.observation_space.sample()
        encoded = preprocessor(observation, {}, earlier, [], "")
        assert np.array_equal(encoded.frames, restored(observation, {}, earlier, [], "").frames)
        assert np.array_equal(encoded.frames[1:], (earlier if len(earlier) else encoded.frames)[:-1])
        earlier, seen[replay.slot(encoded)] = encoded.frames, replay.seen([encoded])
        if "Text" not in repr(task) and "OneOf" not in repr(task):
            assert np.array_equal(encoded.frames[0], spaces.flatten(task.observation_space, observation))
    stored = replay.points(np.array(list(seen)))
    assert np.array_equal(stored.raw, [point.raw[0] for point in seen.values()])
    assert stored.keys.tolist() == [point.keys[0] for point in seen.values()]


@pytest.mark.parametrize("seed", range(100))
@pytest.mark.parametrize("bins", [0, 5])
def test_any_choice_is_an_action_of_the_space(seed, bins):
    rng = np.random.default_rng(seed)
    space = random_space(rng, acts=True)
    actions = Actions(space, bins)
    for _ in range(5):
        action = actions.decode(actions.action_spec.random(rng, None))
        assert action in space
        replayed = from_row(space, to_row(space, action))
        assert repr(replayed) == repr(action)
        assert not any(isinstance(part, np.generic) for part in leaf_values(space, action))


@agents
@pytest.mark.parametrize("seed", range(12))
def test_any_spaces_train_save_and_carry_on(tmp_path, agent, seed):
    def make():
        rng = np.random.default_rng(seed)
        return Anything(random_space(rng, acts=False), random_space(rng, acts=True))

    env = make()
    first = quick(agent, env, history=1 + seed % 2)
    nv.train(first, env, 80, tmp_path, eval_episodes=0)
    second = nv.load(tmp_path)
    assert nv.evaluate(first, make(), 1) == nv.evaluate(second, make(), 1)
    assert nv.train(first, make(), 30) == nv.train(second, make(), 30)
    assert same_state(first.state_dict(), second.state_dict())


def test_a_box_is_covered_from_end_to_end():
    space = spaces.Box(np.float32([[-1, 0.1]]), np.float32([[7, 0.3]]))
    binned, continuous_dims = Actions(space, bins=3), Actions(space)
    assert binned.action_spec == ActionSpec((9,))
    assert [binned.decode([column]).tolist()[0][0] for column in range(9)] == [-1] * 3 + [3] * 3 + [7] * 3
    assert np.array_equal(continuous_dims.decode([-1, 1]), np.float32([[-1, 0.3]]))
    assert np.array_equal(continuous_dims.decode([np.nan, 9]), np.float32([[3, 0.3]]))


def test_choices_grow_with_the_sum_of_the_sizes():
    assert Actions(spaces.MultiDiscrete([10] * 30)).action_spec.columns == 300
    assert Actions(spaces.MultiBinary(64)).action_spec.columns == 128
    assert Actions(spaces.Box(-1, 1, (17,)), bins=5).action_spec.columns == 85
    assert ActionSpec((2, 3)).peak(torch.tensor([1.0, 3, 9, 0, 2])) == 6


@pytest.mark.parametrize(
    ("space", "mask", "forbidden"),
    [
        (spaces.Discrete(3, start=-1), np.int8([1, 0, 1]), [1]),
        (spaces.Discrete(3), [True, True, False], [2]),
        (spaces.MultiDiscrete([2, 2]), (np.int8([0, 1]), np.int8([1, 1])), [0, 1]),
        (spaces.MultiDiscrete([20, 2]), np.arange(22) != 21, [21]),
        (spaces.MultiBinary(6), np.int8([0, 1, 2, 2, 2, 2]), [1, 2]),
        (spaces.Dict(a=spaces.Box(0, 1), b=spaces.Discrete(2)), {"b": [0, 1], "a": None}, [0]),
    ],
)
def test_masks_as_people_write_them(space, mask, forbidden):
    assert np.flatnonzero(Actions(space).forbidden(mask, "")).tolist() == forbidden


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((84, 84, 4), np.uint8, (4, 84, 84)),
        ((4, 84, 84), np.uint8, (4, 84, 84)),
        ((4, 84, 84, 1), np.uint8, (4, 84, 84)),
        ((210, 160, 3), np.uint8, (3, 210, 160)),
        ((3, 20, 50), np.float32, (3, 20, 50)),
        ((10, 10, 7), bool, (7, 10, 10)),
        ((8, 8, 111), bool, (111, 8, 8)),
        ((12, 5, 5), np.int64, (12, 5, 5)),
        ((6, 7), np.int8, (1, 6, 7)),
    ],
)
def test_images_reach_a_network_with_their_channels_first(shape, dtype, expected):
    obs_spec, shown = Encoder(spaces.Box(0, 1, shape, dtype)).obs_spec, []

    class Spy(torch.nn.Module):
        def forward(self, x):
            shown.append(x)
            return x.flatten(1)

    image = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    build(lambda _: Spy(), obs_spec, np.random.default_rng(0))[0](torch.from_numpy(image.reshape(1, -1)))
    assert shown[-1].shape == (1, *expected)
    assert np.array_equal(
        shown[-1][0],
        image.reshape(expected)
        if image.size == np.prod(expected[1:]) or shape[:3] == expected
        else np.moveaxis(image, 2, 0),
    )
    assert build(cnn, obs_spec, np.random.default_rng(0))[1] == 128


def test_a_network_for_vectors_gets_an_image_flat_and_a_broken_one_is_named():
    env = Anything(spaces.Box(0, 255, (6, 6, 3), np.uint8), spaces.Discrete(2))
    assert nv.VOQL(env, network=tanh_network).learner.q.oracle.network.trunk[0].in_features == 108
    with pytest.raises(nv.UsageError, match=r"shape \(n, 3, 6, 6\)"):
        nv.VOQL(env, network=lambda shape: torch.nn.Conv2d(5, 1, 1))


def test_a_frame_is_stored_once_in_its_own_dtype():
    space = spaces.Dict(camera=spaces.Box(0, 255, (20, 20, 3), np.uint8), joints=spaces.Box(-1, 1, (2,), np.float64))
    env = Anything(space, spaces.Discrete(2))
    agent = nv.VOQL(env, history=4)
    nv.train(agent, env, 100)
    assert agent.learner.replay.observations.frames.table["value"].nbytes == (100 + 10) * (20 * 20 * 3 + 2 * 8)


def test_stored_frames_stop_at_the_storage():
    obs_spec = Encoder(spaces.Box(0, 255, (32, 32), np.uint8)).obs_spec
    replay, rng = ReplayBuffer(obs_spec, ActionSpec((2,)), 10**6, storage=300 / 2**20), np.random.default_rng(0)
    frames = rng.integers(256, size=(1001, 1, 1024), dtype=np.uint8)
    for step in range(1000):
        here, after = (replay.slot(EncodedObservation(frame)) for frame in frames[step : step + 2])
        replay.add(here, [0], step, after, False, True)
    assert len(replay.rows) == 299
    assert len(replay.observations.frames) <= 302
    steps = replay.rows["reward"].astype(int)
    assert np.array_equal(replay.points(replay.rows["here"]).raw, frames[steps, 0])


def nested(levels):
    return spaces.Tuple([nested(levels - 1)]) if levels else spaces.Discrete(2)


@agents
@pytest.mark.parametrize(
    ("observations", "actions", "settings", "message"),
    [
        (spaces.Discrete(10**12), nested(0), {}, "1,000,000,000,000 values, and the limit is 262,144"),
        (spaces.Box(0, 255, (256, 256, 3), np.uint8), nested(0), {"history": 2}, "393,2.. values"),
        (nested(0), spaces.Discrete(10**9), {}, "1,000,000,000 choices in all, and the limit is 8,192"),
        (nested(17), nested(0), {}, "17 levels or more, and the limit is 16"),
        (spaces.Box(0, 1, (9000,)), nested(0), {"storage": 0.001}, "holds under 256 observations"),
        (nested(0), nested(0), {"capacity": 1e9}, "capacity must be"),
        (spaces.Tuple([spaces.Sequence(nested(0))]), nested(0), {}, r"observation\[0\], a Sequence space"),
        (spaces.Dict(g=spaces.Graph(nested(0), None)), nested(0), {}, r"observation\['g'\], a Graph space"),
        (nested(0), spaces.Dict(push=spaces.Box(0, np.inf)), {}, r"action\['push'\] Box.* is unbounded"),
        (nested(0), spaces.Text(3), {}, "action, a Text space"),
        (spaces.Dict(), nested(0), {}, "is empty"),
    ],
)
def test_what_cannot_be_handled_is_refused_by_name(agent, observations, actions, settings, message):
    with pytest.raises(nv.UsageError, match=message):
        agent(Anything(observations, actions), **settings)
