"""The environments that users bring, for both agents. Each task has a known best return."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import NETWORKS, Faulty, Riddle, Sign, agents, quick, trained
from users import without_velocities

import neural_voql as nv
from neural_voql.networks.grids import GridReader

LINE = spaces.Box(-np.inf, np.inf, (1,))


def score(agent, env, steps=400, **settings):
    return nv.evaluate(trained(agent, env, steps, **settings), env, 100).mean


def picture(side, rng, channels_last):
    """Noise, with a bright square on the left or the right of the second channel."""
    image = rng.integers(40, size=(3, 14, 16), dtype=np.uint8)
    image[1, 4:9, 1 + 9 * side : 6 + 9 * side] = 220
    return np.moveaxis(image, 0, 2).copy() if channels_last else image


def codes(side, rng, kinds=1):
    """One cell holds one of a few neighbouring codes, whose parity is the answer."""
    grid = rng.integers(2, size=(5, 5), dtype=np.uint8)
    grid[2, 2] = 2 + side + 2 * rng.integers(kinds)
    return grid


def shuffled(side, rng):
    items = [("noise", rng.normal(size=2)), ("deep", ({"cue": side - 1},)), ("flags", np.ones(3, np.int8))]
    return dict(items[index] for index in rng.permutation(3))


OBSERVATIONS = {
    "discrete": (spaces.Discrete(2, start=-1), lambda side, rng: side - 1),
    "scalar": (spaces.Box(-np.inf, np.inf, (), np.float64), lambda side, rng: side + rng.normal() / 9),
    "bool": (spaces.Box(0, 1, (9,), bool), lambda side, rng: np.append(rng.random(8) < 0.5, side == 1)),
    "offset": (spaces.Box(0, 2**40, (2,), np.int64), lambda side, rng: 2**39 + 1000 * side + rng.integers(200, size=2)),
    "nested": (
        spaces.Dict(
            noise=spaces.Box(-np.inf, np.inf, (2,), np.float64),
            deep=spaces.Tuple([spaces.Dict(cue=spaces.Discrete(2, start=-1))]),
            flags=spaces.MultiBinary(3),
        ),
        shuffled,
    ),
    "text": (
        spaces.Dict(mission=spaces.Text(40), noise=LINE),
        lambda side, rng: {"mission": ("put red on blue", "put blue on red")[side], "noise": rng.normal(size=1)},
    ),
    "one of": (spaces.OneOf([LINE, LINE]), lambda side, rng: (side, rng.normal(size=1))),
    "channels first": (spaces.Box(0, 255, (3, 14, 16), np.uint8), lambda side, rng: picture(side, rng, False)),
    "channels last": (spaces.Box(0, 255, (14, 16, 3), np.uint8), lambda side, rng: picture(side, rng, True)),
    "codes": (spaces.Box(0, 255, (5, 5), np.uint8), codes),
}


@agents
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_it_learns_from_every_kind_of_observation(agent, kind):
    assert score(agent, Riddle(*OBSERVATIONS[kind])) > 0.9


def test_codes_need_not_be_in_order():
    assert score(nv.VOQL, Riddle(OBSERVATIONS["codes"][0], lambda side, rng: codes(side, rng, 2)), 1200) > 0.9


@agents
def test_an_observation_without_the_answer_teaches_nothing(agent):
    assert score(agent, Riddle(LINE, lambda side, rng: rng.normal(size=1))) < 0.7


@agents
@pytest.mark.parametrize("network", [*NETWORKS, "cnn"])
def test_every_network_takes_an_image_beside_other_parts_with_a_mask(agent, network):
    space = spaces.Dict(camera=OBSERVATIONS["channels last"][0], speed=LINE)
    env = Riddle(
        space, lambda side, rng: {"speed": rng.normal(size=1), "camera": picture(side, rng, True)}, masked=True
    )
    # A linear model adds the effects of the state and of the action, so it cannot match one to the other.
    assert (score(agent, env, 300, network=network) > 0.9) == ((agent, network) != (nv.PSRL, "linear"))


def test_images_get_convolutions_by_default():
    def trunk(kind):
        return nv.VOQL(Riddle(*OBSERVATIONS[kind])).learner.q.oracle.network.trunk

    assert isinstance(trunk("channels last"), GridReader)
    assert isinstance(trunk("codes"), GridReader)
    assert not isinstance(trunk("nested"), GridReader)


@agents
@pytest.mark.parametrize("form", [{"scale": 1e3}, {"scale": 1e-3, "offset": 1e6}, {"reward": 1e3}, {"reward": 1e-3}])
def test_units_and_offsets_do_not_matter(agent, form):
    env = Sign(**form)
    assert score(agent, env) > 0.9 * env.reward


@agents
def test_a_feature_that_wakes_up_late_is_used(agent):
    calls = iter(range(10**6))

    def show(side, rng):
        return np.array([rng.normal(), 7 + (next(calls) > 2000) * (side - 0.5) / 100])

    assert score(agent, Riddle(spaces.Box(-np.inf, np.inf, (2,), np.float64), show), 2200) > 0.9


class Aim(Riddle):
    """Pays 1 less the mean squared miss, in shares of each dimension's range. The aim is one end or the other."""

    def __init__(self, space, low, high):
        super().__init__(LINE, lambda side, rng: side + rng.normal(size=1) / 9)
        self.action_space, self.low, self.high = space, np.asarray(low), np.asarray(high)

    def pay(self, action):
        assert action in self.action_space
        sample = self.action_space.sample()
        assert (
            type(action) is int if np.isscalar(sample) else (action.dtype, action.shape) == (sample.dtype, sample.shape)
        )
        shares = np.ravel((action - self.low) / (self.high - self.low))
        return 1 - np.square(shares - (np.arange(len(shares)) + self.side) % 2).mean()


@agents
@pytest.mark.parametrize(
    "aim",
    [
        (spaces.Discrete(3, start=-1), -1, 1),
        (spaces.MultiDiscrete([[3, 4], [5, 3]], start=[[-1, 0], [2, 5]]), [[-1, 0], [2, 5]], [[1, 3], [6, 7]]),
        (spaces.MultiBinary(10), 0, 1),
        (spaces.Box(np.float32([[-1, 0, 50]]), np.float32([[3, 0.1, 90]])), [[-1, 0, 50]], [[3, 0.1, 90]]),
        (spaces.Box(-2, 2, (), np.float64), -2, 2),
    ],
    ids=lambda aim: type(aim[0]).__name__,
)
def test_it_learns_every_kind_of_action(agent, aim):
    """A random action earns at most 0.67."""
    assert score(agent, Aim(*aim), 700) > 0.9


class Corridor(gym.Env):
    """Action 1 leads to a door and pays 0; action 0 ends with 1. At the door, action 1 would pay 5, and 0 pays 0.

    The mask forbids action 1 at the door, but only once `locked`.
    """

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-9, 9, (1,))

    def __init__(self, jitter):
        self.jitter, self.locked = jitter, False

    def show(self):
        mask = np.int8([1, not (self.door and self.locked)])
        return np.float32([self.door + self.jitter * self.np_random.normal()]), {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = False
        return self.show()

    def step(self, action):
        assert not (self.door and self.locked and action)
        reward, ended, self.door = 5.0 * action if self.door else 1.0 - action, self.door or not action, True
        observation, info = self.show()
        return observation, reward, ended, False, info


@pytest.mark.parametrize(("agent", "jitter"), [(nv.VOQL, 0), (nv.VOQL, 0.05), (nv.PSRL, 0)])
def test_a_masked_action_is_left_out_of_the_targets(agent, jitter):
    env = Corridor(jitter)
    learner = trained(agent, env, 256, capacity=512 if jitter else 10**4)
    assert nv.evaluate(learner, env, 5).mean == 5
    env.locked = True
    nv.train(learner, env, 2000)
    assert nv.evaluate(learner, env, 5).mean == 1
    if jitter:
        assert learner.q_values([0.0], {}).mean[1] < 0.5


@agents
def test_taxi_never_breaks_its_mask(agent):
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    env = Strict(gym.make("Taxi-v4"))
    assert nv.evaluate(trained(agent, env, 600), env, 2).mean >= -200


@agents
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda o: (o[0] | {"noise": [0, np.inf]}, *o[1:]), r"observation\['noise'\] at step 70 holds inf at index 1"),
        (lambda o: (o[0] | {"noise": np.eye(2)}, *o[1:]), r"observation\['noise'\] at step 70 has 4 values"),
        (lambda o: (o[0] | {"flags": [0, np.nan, 1]}, *o[1:]), r"observation\['flags'\] at step 70 holds nan"),
        (lambda o: (o[0] | {"deep": ({"cue": 1},)}, *o[1:]), r"\['deep'\]\[0\]\['cue'\] at step 70 is 1, which is out"),
        (lambda o: ({}, *o[1:]), "observation at step 70 does not fit.*KeyError"),
        (lambda o: (o[0], np.array([np.nan]), *o[2:]), "reward at step 70"),
        (lambda o: (*o[:4], {"action_mask": [1, 1, 1]}), "action_mask at step 70.*3 flags for 2 choices"),
        (lambda o: (*o[:2], False, False, {"action_mask": [0, 0]}), "action_mask at step 70 allows no action"),
        (lambda o: o[:4], "old gym API"),
    ],
)
def test_a_fault_is_named_and_the_folder_carries_on(tmp_path, agent, fault, message):
    env = Riddle(*OBSERVATIONS["nested"])
    with pytest.raises(nv.UsageError, match=message):
        nv.train(quick(agent, env), Faulty(env, 70, fault), 99, tmp_path, eval_episodes=0)
    loaded = nv.load(tmp_path)
    assert loaded.steps == 69
    assert len(nv.train(loaded, env, 10, tmp_path, eval_episodes=0)) == 10


@agents
def test_an_array_changed_in_place_is_stored_as_it_was(agent):
    learner, shared = agent(Sign()), np.zeros(3)
    for _ in range(3):
        learner.act(shared)
        shared += 1
        learner.observe(shared, np.array([2.0]), False, False, {})
    replay = getattr(learner, "learner", learner).replay
    assert replay.observations.frames.table["value"][:, 0].tolist() == [0, 1, 2, 3]
    assert replay.rows["reward"].tolist() == [2, 2, 2]


@agents
def test_without_a_time_limit_everything_ends(tmp_path, agent):
    env = gym.make("CliffWalking-v1")
    learner = agent(env)
    nv.train(learner, env, 10, tmp_path, eval_every=10, eval_episodes=1)
    assert "2 of them cut at 50 steps" in str(nv.evaluate(learner, env, 2, max_steps=50))
    nv.train(learner, env, 2500)
    assert nv.evaluate(learner, env, 1).returns == [-13]


@pytest.mark.parametrize(("agent", "steps"), [(nv.VOQL, 1000), (nv.PSRL, 250)])
@pytest.mark.parametrize("history", [1, 2])
def test_history_balances_a_pole_without_its_velocities(agent, steps, history):
    env = without_velocities(gym.make("CartPole-v1", max_episode_steps=150))
    learner, best = agent(env, history=history), 0
    for _ in range(3):
        nv.train(learner, env, steps)
        best = max(best, nv.evaluate(learner, env, 4).mean)
    assert (best > 100) == (history == 2)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_solved_table_stays_right_while_the_horizon_moves(seed):
    """The cliff puts the rewards' centre far below the usual step, so the goal's value changes much with it."""
    env = gym.make("CliffWalking-v1")
    agent = nv.VOQL(env, seed=seed)
    nv.train(agent, env, 500)
    for _ in range(2):
        nv.train(agent, env, 500)
        assert nv.evaluate(agent, env, 1, max_steps=50).returns == [-13]
