"""The table: its statistics against numbers worked by hand, and its values against value iteration."""

import gymnasium as gym
import numpy as np
import pytest
from toys import Riddle

import neural_voql as nv
from neural_voql.agents.voql import counted
from neural_voql.agents.voql.counted import CountedModel
from neural_voql.replay.counts import TransitionCounts


def model_of(*transitions):
    """Each is a state, an action, a reward and the next state."""
    counts = TransitionCounts(99, np.dtype((np.int64, (1,))))
    for here, action, reward, after in transitions:
        counts.add(here, [action], reward, after, True)
    return CountedModel(counts, slots=4)


def test_an_unusual_reward_is_a_surprise_for_every_action_at_its_state():
    """The median is 1. The last pair has two outcomes: ¾ · (0² + 2) + ¼ · 4² = 5.5."""
    last = [(3, 0, reward, 0) for reward in (1 - 3**0.5, 1, 1 + 3**0.5)] + [(3, 0, 5, 1)]
    model = model_of((0, 0, 1, 0), (0, 1, -2, 0), (1, 0, 1, 0), *last)
    assert model.surprise().tolist() == pytest.approx([9, 9, 0, 5.5])


def test_a_pairs_variance_is_that_of_its_outcomes_and_within_them():
    model = model_of((0, 0, 0, 1), (0, 0, 2, 1), (0, 0, 5, 2), (0, 0, 5, 2))
    assert model.variances(model.rewards).tolist() == [np.var([0, 2, 5, 5])]


@pytest.mark.parametrize(
    ("miss", "variance", "error", "visits"),
    [(3, 6, 4, 0.5), (3, 0, 18**0.5, 0), (0.5, 6, 0, counted._MOST_PRIOR_VISITS)],
    ids=["both", "no noise", "only noise"],
)
def test_the_priors_error_is_the_spread_that_noise_does_not_explain(miss, variance, error, visits):
    """Two actions, with 4 visits each. The noise is 8 · 6 / 6 = 8, and τ² = (8 · 3² − 8) / (8 − 4) = 16."""
    model = model_of(*[(0, action, 0, 0) for action in (0, 1)] * 4)
    assert model.prior_error(np.array([miss, -miss]), np.full(2, variance)) == pytest.approx((error, visits))


def test_persistence_along_the_counted_transitions():
    """Two states that are worth ±1 are left at a quarter of the steps."""
    model = model_of(*[(0, 0, 0, 0), (1, 0, 0, 1)] * 3, (0, 0, 0, 1), (1, 0, 0, 0))
    assert model.persistence(np.array([1.0, -1, 0, 0])) == 0.5
    assert model.persistence(np.ones(4)) == 0


class Maze(gym.Env):
    """Random rewards and successors, of which some end the episode. It counts what happens."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(3)

    def __init__(self, successors, offset=0):
        rng = np.random.default_rng(0)
        self.rewards, self.after = rng.normal(offset, 1, (6, 3)), rng.integers(7, size=(6, 3, successors))
        self.counts = np.zeros((6, 3, 7))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = int(self.np_random.integers(6)), 0
        return self.state, {}

    def step(self, action):
        here, self.time = self.state, self.time + 1
        self.state = int(self.np_random.choice(self.after[here, action]))
        self.counts[here, action, self.state] += 1
        return self.state % 6, self.rewards[here, action], self.state == 6, self.time == 20, {}

    def iterated(self, discount):
        values, chances = np.zeros((6, 3)), self.counts[..., :6] / self.counts.sum(2, keepdims=True)
        for _ in range(1000):
            values = self.rewards + discount * chances @ values.max(1)
        return values


@pytest.mark.parametrize(
    ("successors", "offset", "settings", "tolerance"),
    [
        (1, 0, {"network": "table", "discount": 0.8}, 0.02),
        (1, -50, {"network": "table"}, 0.5),
        (1, 5, {}, 0.5),
        (3, 0, {"network": "table", "discount": 0.8}, 0.1),
    ],
)
def test_the_values_are_those_of_value_iteration_on_the_counts(successors, offset, settings, tolerance):
    env = Maze(successors, offset)
    agent = nv.VOQL(env, dither=1, **settings)
    nv.train(agent, env, 256 + 32 * 40)
    found, expected = [agent.q_values(state) for state in range(6)], env.iterated(agent.describe()["discount"])
    assert np.array([values.mean for values in found]) == pytest.approx(expected, abs=tolerance)
    assert [agent.policy()(state) for state in range(6)] == expected.argmax(1).tolist()
    assert all(((values.pessimistic < values.mean) & (values.mean < values.optimistic)).all() for values in found)


def test_an_untried_action_has_the_largest_bonus():
    agent = nv.VOQL(Maze(1), network="table", warmup=2)
    for _ in range(2):
        agent.act(0)
        agent.observe(0, 1.0, False, False)
    bonus, tried = agent.q_values(0).bonus, np.isin(range(3), agent.learner.replay.rows["action"])
    assert 0 < bonus[tried].max() < bonus[~tried].min() / 10


def test_a_task_that_outgrows_the_table_goes_on_with_the_network(monkeypatch):
    monkeypatch.setattr("neural_voql.replay.buffer.COUNTED_OUTCOMES", 150)
    env = gym.make("Blackjack-v1")
    agent, used = nv.VOQL(env, warmup=64, updates=1), []
    for _ in range(2):
        nv.train(agent, env, 100 if not used else 400)
        used.append(agent.describe()["table"]["in_use"])
    assert used == [True, False]
    with pytest.raises(nv.UsageError, match="more distinct transitions than a table holds"):
        nv.train(nv.VOQL(env, network="table"), env, 500)


@pytest.mark.parametrize(("settings", "dithers"), [({}, False), ({"bonus": "none"}, True), ({"optimism": 0}, True)])
def test_a_table_without_optimism_still_takes_random_actions(settings, dithers):
    env = Riddle(gym.spaces.Discrete(2), lambda side, rng: side)
    agent = nv.VOQL(env, network="table", warmup=64, **settings)
    nv.train(agent, env, 200)
    assert any(episode.total_reward == 0 for episode in nv.train(agent, env, 300)) == dithers
