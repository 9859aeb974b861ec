"""VOQL's defaults on nine plain tasks that have each misled a learner, at a fraction of the suite's budgets."""

from statistics import median

import pytest
from gymnasium.wrappers import TransformReward
from ordinary import cases
from ordinary.task import random_returns, returns, rule_returns

import neural_voql as nv

QUICK = {
    cases.Price: (800, 0.9),
    cases.Newsvendor: (800, 0.9),
    cases.Progress: (1200, 0.9),
    cases.Shop: (1500, 0.9),
    cases.Lamp: (600, 0.9),
    cases.Notch: (4000, 0.9),
    cases.Insurance: (6000, 0.9),
    cases.Context: (2500, 0.9),
    cases.Jobs: (9000, 0.8),
}
"""The steps, and the least share of the way from random play to the task's rule."""


def share(task, steps, wrap=lambda env: env, seed=0):
    env, twin, episodes = wrap(task()), task(evaluation=True), max(task.episodes // 5, 10)
    agent = nv.VOQL(env, seed=seed)
    nv.train(agent, env, steps)
    random, rule = random_returns(twin, episodes).mean(), rule_returns(twin, episodes).mean()
    return (returns(twin, agent.policy, episodes).mean() - random) / (rule - random)


@pytest.mark.parametrize("task", cases.TASKS, ids=lambda task: task.__name__)
def test_the_defaults_get_near_the_rule(task):
    steps, least = QUICK[task]
    seeds = range(3 if task is cases.Notch else 1)  # About one seed in seven meets its prize too rarely to fit it.
    assert median(share(task, steps, seed=seed) for seed in seeds) > least


@pytest.mark.parametrize("task", cases.TASKS, ids=lambda task: task.__name__)
def test_learning_from_the_opposite_rewards_does_not(task):
    """Lamp's best action is its first, so an untrained agent would be no control."""
    assert share(task, min(QUICK[task][0], 1500), lambda env: TransformReward(env, lambda reward: -reward)) < 0.6
