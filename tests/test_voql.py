"""The learner on tasks with known answers, each with a control."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import BONUSES, NETWORKS, QUICK, Drip, Jackpot, NoisySign, Sign, global_generators, same_state

import neural_voql as nv
from neural_voql.agents.voql.schedule import next_refit, rounds_in_a_refit
from neural_voql.agents.voql.values import F1, F2, F_MINUS_2, MEAN
from neural_voql.bonuses import Ensemble

PROBES = np.random.default_rng(0).standard_normal((500, 3)) * [1, 1, 0]


def trained(env, steps, **settings):
    agent = nv.VOQL(env, **settings)
    nv.train(agent, env, steps)
    return agent


def choices(agent, observations):
    return np.array([agent.policy()(observation) for observation in observations])


def estimates(agent, observation):
    return agent.learner.estimates_at([agent.preprocessor(observation, {}, agent.preprocessor.no_frames(), [], "")])[0]


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("bonus", BONUSES)
def test_every_network_learns_with_every_bonus(network, bonus):
    agent = trained(Sign(), 600, network=network, bonus=bonus, warmup=64, batch_size=32)
    assert nv.evaluate(agent, Sign(), 200).mean > 0.85


def test_an_untrained_agent_only_guesses():
    assert nv.evaluate(nv.VOQL(Sign()), Sign(), 200).mean < 0.65


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 5)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminates, value, repeats):
    agent = trained(Drip(terminates, repeats), 800, discount=0.8, **QUICK)
    assert agent.learner.calibration.finite == repeats
    assert estimates(agent, np.zeros(1))[MEAN].tolist() == pytest.approx([value, value], rel=0.05)


def test_cartpole():
    env = gym.make("CartPole-v1")
    agent, scores = nv.VOQL(env), []
    for _ in range(5):
        nv.train(agent, env, 1000)
        scores.append(nv.evaluate(agent, env, 5).mean)
    assert max(scores) >= 475
    assert min(scores[2:]) > 200


def test_weights_keep_uneven_noise_from_the_calm_states():
    """In the noisy ones, so few steps leave either learner guessing."""
    calm, errors = PROBES[PROBES[:, 1] < 0.6], np.zeros(2)
    for seed in range(3):
        agents = [trained(NoisySign(), 1500, weighted=weighted, seed=seed) for weighted in (True, False)]
        errors += [np.mean(choices(agent, calm) != (calm[:, 0] > 0)) for agent in agents]
    assert errors[0] < errors[1] / 4
    assert agents[0].metrics()["weights/spread"] > 0.3
    assert agents[1].metrics()["weights/spread"] == 0


def test_a_noisy_reward_is_still_learned():
    gambles = choices(trained(Jackpot(), 10_000), PROBES)
    assert gambles[PROBES[:, 1] > 1].mean() > 0.6
    assert gambles[PROBES[:, 1] < 0.6].mean() < 0.05


class Lottery(Sign):
    """Every reward is noisy, and a step ends the episode with this chance."""

    def __init__(self, chance):
        super().__init__()
        self.chance = chance

    def step(self, action):
        draw = self.np_random
        return draw.standard_normal(3), 1 + draw.choice([0, 0, 0, 50, -50]), draw.random() < self.chance, False, {}


@pytest.mark.parametrize(("chance", "kept"), [(0.05, True), (0.9, False)])
def test_the_reward_of_a_rare_ending_is_never_replaced(chance, kept):
    learner = trained(Lottery(chance), 600).learner
    rows, _, backup = learner.update()
    ends = ~learner.replay.rows["continues"][rows]
    targets = backup.regression.targets[:, MEAN].numpy()
    assert np.allclose(targets[ends], learner.replay.rows["reward"][rows][ends]) == kept
    assert backup.trust[~ends].mean() < 0.7


@pytest.mark.parametrize(
    ("settings", "solves"),
    [
        ({}, True),
        ({"network": "mlp"}, True),
        ({"network": "mcnn"}, True),
        ({"bonus": "none"}, False),
        ({"network": "mlp", "bonus": "none"}, False),
    ],
)
def test_deep_sea_needs_the_bonus(settings, solves):
    env = gym.make("neural_voql/DeepSea-v0", size=14)
    agent = trained(env, 14 * 200, **settings)
    assert (nv.evaluate(agent, env, 1).mean == pytest.approx(0.99)) == solves


class UnluckySea(gym.Wrapper):
    """The first try at the prize draws −1.5, where the mean is 1."""

    def __init__(self):
        super().__init__(gym.make("neural_voql/DeepSeaStochastic-v0", size=10))
        self.tries = 0

    def step(self, action):
        sea = self.unwrapped
        prize = sea.column == sea.size - 1 and action == sea.right[-1, -1]
        self.tries += prize
        observation, reward, *rest = super().step(action)
        return observation, -1.5 if prize and self.tries == 1 else reward, *rest


def test_one_unlucky_draw_does_not_shut_a_prize_out(monkeypatch):
    def tries(seed):
        env = UnluckySea()
        trained(env, 3000, seed=seed)
        return env.tries

    assert all(tries(seed) > 10 for seed in (1, 4))
    monkeypatch.setattr("neural_voql.agents.voql.learner.surprise", lambda batch: torch.zeros(len(batch.here)))
    assert any(tries(seed) == 1 for seed in range(1, 10))


class Arcade(gym.Env):
    """Starts alike each time and then branches without end. It pays at one place, or at many."""

    observation_space, action_space = gym.spaces.Box(0, np.inf, (2,)), gym.spaces.Discrete(2)

    def __init__(self, pays_often):
        self.pays_often = pays_often

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(2, np.float32)
        return self.place, {}

    def step(self, action):
        self.place = np.float32([self.place[0] + 1, self.np_random.integers(2000) * (self.place[0] >= 3)])
        ended = self.place[0] == 5
        return self.place, float(ended and (self.pays_often or self.place[1] == 0)), ended, False, {}


@pytest.mark.parametrize("pays_often", [False, True])
def test_a_task_that_sprawls_stops_counting_as_finite_if_its_rewards_can_guide(pays_often):
    agent = trained(Arcade(pays_often), 9000, network="mcnn", refit_every=512, **QUICK)
    assert agent.learner.calibration.finite != pays_often


@pytest.mark.parametrize(("rows", "wait", "rounds"), [(1000, 32, 3), (10_000, 32, 2), (100_000, 64, 1), (10**6, 96, 1)])
def test_replay_tapers_off(rows, wait, rounds):
    due_at = next_refit(nv.VOQL.Settings(), rows, fitted_at=rows, finite=False)
    assert (due_at - rows, rounds_in_a_refit(rows, hold=1)) == (wait, rounds)


def test_the_estimates_bracket_the_true_values():
    """Eq. 6, along the optimal path of a stochastic task."""
    size, discount = 5, 0.9
    env = gym.make("neural_voql/DeepSeaStochastic-v0", size=size)
    agent, value = trained(env, 5000, network="mcnn", discount=discount), 1.0
    for row in reversed(range(size)):
        value -= 0.01 / size
        found = estimates(agent, np.outer(*np.eye(size)[[row, row]]))[:, env.unwrapped.right[row, row]]
        assert found[F_MINUS_2] <= value <= found[F1] <= found[F2]
        assert found[MEAN] == pytest.approx(value, abs=0.15)
        value *= discount * (1 - 1 / size)


def test_the_switching_rule_acts_on_f2_until_the_episode_ends(monkeypatch):
    env = Sign()
    agent = trained(env, 100, dither=0, **QUICK)
    agent.end_episode()
    agent.learner.threshold, values = 1.0, agent.learner.estimates_at

    def act(f2):
        def planted(point):
            found = values(point)
            found[0, F1], found[0, F2] = [1, 0], [0, f2]
            return found

        monkeypatch.setattr(agent.learner, "estimates_at", planted)
        return agent.act(np.zeros(3))

    assert [act(1.5), act(2.5), act(1.5)] == [0, 1, 1]
    agent.end_episode()
    assert act(1.5) == 0


@pytest.mark.parametrize("network", ["mlp", "mcnn", "transformer"])
def test_a_policy_is_frozen_and_leaves_the_agent_alone(network):
    env, probes = gym.make("CartPole-v1"), np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32) / 10
    watched, alone = (trained(env, 200, network=network, **QUICK) for _ in range(2))
    policy = watched.policy()
    actions = [policy(probe) for probe in probes]
    watched.metrics()
    for agent in (watched, alone):
        nv.train(agent, env, 300)
    assert same_state(watched.state_dict(), alone.state_dict())
    assert [policy(probe) for probe in probes] == actions != [watched.policy()(probe) for probe in probes]


def test_seeds_decide_everything_and_global_generators_are_untouched():
    before, env = global_generators(), gym.make("CartPole-v1")
    first, again, other = (trained(env, 200, seed=seed, **QUICK).state_dict() for seed in (1, 1, 2))
    assert same_state(first, again)
    assert not same_state(first, other)
    assert global_generators() == before


def test_learning_goes_on_past_the_capacity():
    agent = trained(Sign(), 1000, capacity=256, **QUICK)
    assert len(agent.learner.replay.rows) == 256
    assert nv.evaluate(agent, Sign(), 200).mean > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discont": 0.9}, "Did you mean 'discount'"),
        ({"discount": 1}, "below 1"),
        ({"learning_rate": float("nan")}, "learning_rate must be a number"),
        ({"updates": 2.5}, "whole number"),
        ({"network": "mpl"}, "Unknown network 'mpl'"),
        ({"network": "nowhere:net"}, "Cannot import the network"),
        ({"network": torch.nn.Linear(3, 3)}, "factory"),
        ({"network": lambda shape: torch.nn.Linear(9, 3)}, r"shape \(n, 3\)"),
        ({"network": lambda shape: torch.nn.Flatten(0)}, r"shape \(2, k\)"),
        ({"trunk": "linear"}, "inside mcnn or transformer"),
        ({"network": "mcnn", "trunk": "mcnn"}, "Unknown trunk"),
        ({"bonus": object()}, "lacks the methods start, clear"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(nv.UsageError, match=message):
        nv.VOQL(Sign(), **settings)


def test_two_agents_never_share_a_bonus():
    bonus = Ensemble()
    first = trained(Sign(), 100, bonus=bonus, **QUICK)
    gram = bonus.gram.clone()
    trained(Sign(), 200, bonus=bonus, **QUICK)
    assert first.learner.bonus.inner is bonus
    assert torch.equal(bonus.gram, gram)


def test_observe_needs_an_action():
    with pytest.raises(nv.UsageError, match=r"act\(\) first"):
        nv.VOQL(Sign()).observe(np.zeros(3), 0, False, False)
