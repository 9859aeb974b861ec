"""What VOQL infers from its data."""

import gymnasium as gym
import numpy as np
import pytest
from toys import QUICK, Sign

import neural_voql as nv
from neural_voql.agents.voql.calibration import typical_size


def test_typical_size_ignores_zeros_and_outliers():
    assert typical_size(np.array([0, 0, 0, 0, -1, 2, 100.0])) == 2
    assert typical_size(np.zeros(3)) == 0


@pytest.mark.parametrize(
    ("task", "finite", "sparse", "holds"),
    [
        ("CartPole-v1", False, False, False),
        ("MountainCar-v0", False, False, False),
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


def test_a_held_action_is_one_transition_that_ends_with_the_episode():
    agent, actions = nv.VOQL(Sign(), hold=3), []
    for step in range(1, 8):
        actions.append(agent.act(np.full(3, step - 1.0)))
        agent.observe(np.full(3, float(step)), step, step == 7, False)
    rows = agent.learner.experience.rows
    assert (agent.steps, agent.episodes) == (7, 1)
    assert actions == np.repeat(rows["action"], [3, 3, 1]).tolist()
    assert rows["reward"].tolist() == [6, 15, 7]
    assert agent.learner.experience.points(rows["after"]).raw[:, 0].tolist() == [3, 6, 7]
    assert (rows["gap"].tolist(), rows["continues"].tolist()) == ([0, 1, 1], [True, True, False])


def test_a_late_first_reward_sets_the_units_at_once():
    env = Sign(reward=0.0)
    agent = nv.VOQL(env, **QUICK)
    nv.train(agent, env, 1024)
    env.reward = 1e-3
    nv.train(agent, env, 32)
    assert agent.learner.calibration.unit == pytest.approx(1e-3)
