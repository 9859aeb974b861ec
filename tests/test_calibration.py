"""What VOQL infers from its data."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import QUICK, Anything, Sign

import neural_voql as nv
from neural_voql.agents.voql import horizon, overfitting
from neural_voql.agents.voql.horizon import Horizon
from neural_voql.agents.voql.overfitting import Overfitting
from neural_voql.agents.voql.recipes import PICTURES, VECTORS
from neural_voql.agents.voql.rewards import RewardScale, typical_size


def measured(rewards, ends=(), unit=None):
    """At a horizon of 10. `ends` are the steps that terminate."""
    scale, rewards = RewardScale(unit), np.array(rewards, float)
    terminated = np.isin(np.arange(len(rewards)), ends)
    for reward, ended in zip(rewards, terminated.tolist(), strict=True):
        scale.note(reward, ended, 10)
    scale.measure(rewards, terminated, 10, len(rewards))
    return scale


def test_rewards_are_centred_on_their_mean_and_sized_from_their_median():
    """The sizes are 2, 1, 0, 1 and 7: twice their lower quartile, plus the mean excess of 1."""
    scale = measured([0, 1, 2, 3, 9])
    assert (scale.centre, scale.median, scale.unit, scale.span) == (3, 2, 3, (-3, 6))
    assert measured([0, 1, 2, 3, 9], unit=9).unit == 9
    assert measured([4, 4, 4]).unit == 1


@pytest.mark.parametrize(
    ("ordinary", "final", "size"),
    [
        ([1, -1] * 9 + [50, -50], [], 2),
        ([0] * 999 + [5], [], 5 / 10),
        ([], [0, 0, 1, 1, 1], 0.4),
        ([0] * 3, [8], 0.75 * 8 / 10),
    ],
    ids=["loud noise on a few steps", "a rare reward", "one step", "a goal"],
)
def test_typical_size(ordinary, final, size):
    assert typical_size(np.array(ordinary, float), np.array(final, float), horizon=10) == pytest.approx(size)


def test_a_termination_counts_as_a_horizon_of_zeros():
    """The last step's excess is −1 + 10."""
    scale = measured([-1, -1, -1, -1], ends=[3])
    assert (scale.centre, scale.unit) == pytest.approx((-4 / 13, 0.75 * 9 / 10))
    assert scale.span == pytest.approx((-9 / 13, 4 / 13))


@pytest.mark.parametrize("wins", [40, 60])
def test_the_unit_of_a_task_of_one_step_does_not_jump_once_it_is_mostly_won(wins):
    assert measured([1] * wins + [0] * (100 - wins), ends=range(100)).unit == pytest.approx(0.4)


@pytest.mark.parametrize("offset", [-1, 1000])
def test_without_terminations_an_offset_moves_only_the_centre(offset):
    rewards = np.random.default_rng(0).exponential(size=50)
    plain, shifted = measured(rewards), measured(rewards + offset)
    assert (shifted.centre - offset, shifted.unit, *shifted.span) == pytest.approx(
        (plain.centre, plain.unit, *plain.span)
    )


def test_the_units_are_measured_again_after_more_rows_or_one_large_reward():
    scale = measured([0] * 99 + [1])
    assert not scale.is_stale(101) and scale.is_stale(200)
    scale.note(0, False, 10)
    assert not scale.is_stale(101)
    scale.note(1, False, 10)
    assert scale.is_stale(102)


def test_the_slowest_quantity_sets_the_horizon_up_to_the_time_limit():
    found, times = Horizon(None), horizon._MIXING_TIMES
    assert found.steps == pytest.approx(horizon._LONGEST)
    found.observations, found.variance, found.change = 0.0, 1.0, 2.0
    assert found.steps == pytest.approx(times)
    for name, value, mixing_time in [("observations", 0.5, 2), ("change", 0.5, 4), ("table", 0.8, 5)]:
        setattr(found, name, value)
        assert (found.steps, found.discount) == pytest.approx((times * mixing_time, 1 - 1 / (times * mixing_time)))
    found.time_limit = 4
    assert found.discount == 0.75


def test_a_given_discount_is_kept():
    given = Horizon(0.999)
    given.observations, given.variance, given.change, given.time_limit = 0.0, 1.0, 2.0, 4
    assert (given.discount, given.steps, given.longest) == pytest.approx((0.999, 1000, 1000))


def test_the_persistence_of_values_leaves_terminations_out():
    """The variance is 4, and the changes that count are 2 and 0."""
    found = Horizon(None)
    for _ in range(200):
        found.follow(torch.tensor([0.0, 2, 4]), torch.tensor([2.0, 2, 99]), torch.tensor([True, True, False]))
    assert found.values == pytest.approx(1 - 2 / 8)


class Drift(gym.Env):
    """The first value has the autocorrelation `memory`, and the second none. The action changes nothing."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64), gym.spaces.Discrete(2)

    def __init__(self, memory):
        self.memory, self.x = memory, np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.x, {}

    def step(self, action):
        self.x = self.x * [self.memory, 0] + self.np_random.normal(size=2)
        return self.x, self.x[1], False, False, {}


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_persistence_of_observations_is_that_of_the_slowest_value(memory):
    env = Drift(memory)
    agent = nv.VOQL(env, warmup=2000, updates=1)
    nv.train(agent, env, 2000)
    assert agent.learner.calibration.horizon.observations == pytest.approx(memory, abs=0.05)


def test_one_wild_batch_does_not_outweigh_the_later_ones():
    found, calm = Horizon(None), torch.tensor([0.0, 2, 4])
    found.follow(1e6 * calm, -1e6 * calm, torch.ones(3, dtype=torch.bool))
    for _ in range(30):
        found.follow(calm, calm, torch.ones(3, dtype=torch.bool))
    assert found.values > 0.99


def test_overfitting_follows_new_and_old_rows_apart():
    """The targets have the variance 4 under equal weights. Their errors are 2 where new, and 1 where old."""
    found, targets, new = Overfitting(), np.array([0.0, 4, 0, 4]), np.array([True, True, False, False])
    for _ in range(3000):
        found.follow(targets, targets + np.array([2, -2, 1, -1]), np.ones(4), np.arange(4) > 0, new)
    assert (found.new, found.old, found.going_on) == pytest.approx((1, 0.25, 0.75), rel=1e-3)


@pytest.mark.parametrize(
    ("new", "persistence", "going_on", "share"),
    [(0.32, 0, 1, 0.02), (0.32, 1, 1, 0), (0.32, 1, 0, 0.02), (0.32, 5 / 6, 1, 0.02 / 8), (0.2, 0, 1, 0)],
)
def test_weight_decay_needs_a_gap_and_values_that_are_drawn_anew(new, persistence, going_on, share):
    found = Overfitting()
    assert found.weight_decay(0, 0) == 0
    found.new, found.old, found.going_on = new, 0.3, going_on
    assert found.weight_decay(persistence, 0) == pytest.approx(overfitting._DECAY * share)
    assert found.weight_decay(persistence, 0.5) == pytest.approx(overfitting._DECAY * max(share, (new - 0.3) / 2))


@pytest.mark.parametrize(("shape", "recipe"), [((25,), VECTORS), ((5, 5), PICTURES)])
def test_auto_depends_on_the_observation_and_a_given_number_does_not(shape, recipe):
    env, decay = Anything(gym.spaces.Box(0, 9, shape, np.uint8), gym.spaces.Discrete(2)), recipe.training.weight_decay
    agent = nv.VOQL(env, learning_rate="1e-3", weight_decay="Auto", trace=0, batch_size=32)
    training, found = agent.learner.q.oracle.network.training, agent.describe()
    assert (training.learning_rate, training.weight_decay, training.batch_size) == (1e-3, decay, 32)
    assert (found["learning_rate"], found["weight_decay"], found["trace"]) == (1e-3, decay, 0)


@pytest.mark.parametrize("hold", [1, 4])
def test_each_step_of_a_held_action_is_a_transition_of_its_own(hold):
    env = Anything(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(-1, 1, (1,)))
    agent, actions = nv.VOQL(env, hold=hold, dither=0, **QUICK | {"warmup": 8}), []
    for step in range(400):
        actions.append(agent.act(np.float32([step / 400, 0]))[0])
        agent.observe(np.float32([(step + 1) / 400, 0]), step % 7, False, False)
    replay = agent.learner.replay
    assert replay.rows["reward"].tolist() == [step % 7 for step in range(400)]
    assert replay.rows["action"][:, 0] == pytest.approx(actions, abs=1e-6)
    assert replay.points(replay.rows["after"]).raw[:, 0] == pytest.approx(np.arange(1, 401) / 400)
    inside = np.array(actions[20:])[np.abs(actions[20:]) < 1]  # Fresh choices at a bound look alike.
    assert len(inside) / len(set(inside)) == pytest.approx(hold, rel=0.25)


def test_a_late_first_reward_sets_the_units_at_once():
    env = Sign(reward=0.0)
    agent = nv.VOQL(env, **QUICK)
    nv.train(agent, env, 1024)
    assert agent.describe()["reward_scale"] == 1
    env.reward = 1e-3
    nv.train(agent, env, 32)
    assert 0 < agent.describe()["reward_scale"] < 1e-3
