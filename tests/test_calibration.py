"""What VOQL infers from its data."""

import gymnasium as gym
import numpy as np
import pytest
from toys import QUICK, Anything, Sign

import neural_voql as nv
from neural_voql.agents.voql.calibration import typical_size
from neural_voql.agents.voql.values import MEAN


def test_typical_size_ignores_zeros_and_outliers():
    assert typical_size(np.array([0, 0, 0, 0, -1, 2, 100.0])) == 2
    assert typical_size(np.zeros(3)) == 0


@pytest.mark.parametrize(
    ("task", "finite", "sparse", "holds"),
    [
        ("CartPole-v1", False, False, False),
        ("MountainCar-v0", False, False, True),
        ("CliffWalking-v1", True, False, False),
        ("neural_voql/DeepSea-v0", True, True, False),
        ("neural_voql/CartpoleSwingup-v0", False, True, True),
    ],
)
def test_kinds_of_task(task, finite, sparse, holds):
    env = gym.make(task)
    agent = nv.VOQL(env, updates=1)
    nv.train(agent, env, 256)
    found = agent.learner.calibration
    assert (found.finite, found.sparse, found.hold > 1) == (finite, sparse, holds)


@pytest.mark.parametrize(("shape", "decay"), [((25,), 0.01), ((5, 5), 0.03)])
def test_auto_depends_on_the_observation_and_a_given_number_does_not(shape, decay):
    env = Anything(gym.spaces.Box(0, 9, shape, np.uint8), gym.spaces.Discrete(2))
    agent = nv.VOQL(env, learning_rate="1e-3", weight_decay="Auto", trace=0, batch_size=32)
    training, resolved = agent.learner.oracle.network.training, agent.resolved_settings()
    assert (training.learning_rate, training.weight_decay, training.batch_size) == (1e-3, decay, 32)
    assert (resolved["learning_rate"], resolved["weight_decay"], resolved["trace"]) == (1e-3, decay, 0)


class Drift(gym.Env):
    """Forty values that move slowly. But the first is a flag, which each step flips with the chance `cue`."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (40,), np.float64), gym.spaces.Discrete(2)

    def __init__(self, cue=0.0, reward=1.0):
        self.cue, self.reward, self.time, self.flag = cue, reward, 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        values = np.sin(self.time * np.linspace(0.02, 0.05, 40))
        values[0] = self.flag = self.flag ^ (self.np_random.random() < self.cue)
        return values, self.reward, False, False, {}


@pytest.mark.parametrize(("cue", "reward", "hold"), [(0.02, 1, 2), (0.2, 1, 1), (0.5, 1, 1), (0.02, 0, 6), (0.2, 0, 1)])
def test_one_value_that_often_jumps_rules_out_holding(cue, reward, hold):
    env = Drift(cue, reward)
    agent = nv.VOQL(env, updates=1)
    nv.train(agent, env, 256)
    assert agent.learner.calibration.hold == hold


def test_single_and_held_steps_are_each_discounted_by_their_length():
    """The warm-up's states come to be worth 1 / (1 − 0.8), and later ones 2 / (1 − 0.8²)."""
    env = Drift()
    agent = nv.VOQL(env, discount=0.8, weighted=False)
    nv.train(agent, env, 800)
    rows, _, backup = agent.learner.update()
    steps, targets = agent.learner.replay.rows["steps"][rows], backup.regression.targets[:, MEAN].numpy()
    assert [np.median(targets[steps == length]) for length in (1, 2)] == pytest.approx([5, 5.56], abs=0.1)


def test_a_held_action_is_one_transition_that_ends_with_the_episode():
    agent, actions = nv.VOQL(Sign(), hold=3), []
    for step in range(1, 8):
        actions.append(agent.act(np.full(3, step - 1.0)))
        agent.observe(np.full(3, float(step)), step, step == 7, False)
    rows = agent.learner.replay.rows
    assert (agent.steps, agent.episodes) == (7, 1)
    assert actions == np.repeat(rows["action"], [3, 3, 1]).tolist()
    assert (rows["reward"].tolist(), rows["steps"].tolist()) == ([6, 15, 7], [3, 3, 1])
    assert agent.learner.replay.points(rows["after"]).raw[:, 0].tolist() == [3, 6, 7]
    assert (rows["gap"].tolist(), rows["continues"].tolist()) == ([0, 1, 1], [True, True, False])


def test_a_late_first_reward_sets_the_units_at_once():
    env = Sign(reward=0.0)
    agent = nv.VOQL(env, **QUICK)
    nv.train(agent, env, 1024)
    env.reward = 1e-3
    nv.train(agent, env, 32)
    assert agent.learner.calibration.unit == pytest.approx(1e-3)
