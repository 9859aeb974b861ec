"""The learner on tasks with known answers, each with a control."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import (
    BONUSES,
    NETWORKS,
    QUICK,
    Drip,
    Jackpot,
    NoisySign,
    Sign,
    Tiller,
    bonus_of_the_manual,
    global_generators,
    same_state,
    tanh_network,
)

import neural_voql as nv
from neural_voql.agents.voql.counted import CountedModel
from neural_voql.agents.voql.schedule import Schedule, rounds_in_a_refit
from neural_voql.agents.voql.values import F1, F2, F_MINUS_2, MEAN
from neural_voql.bonuses import Ensemble

PROBES = np.random.default_rng(0).standard_normal((500, 3)) * [1, 1, 0]


def trained(env, steps, **settings):
    agent = nv.VOQL(env, **settings)
    nv.train(agent, env, steps)
    return agent


def choices(agent, observations):
    return np.array([agent.policy()(observation) for observation in observations])


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("bonus", BONUSES)
def test_every_network_learns_with_every_bonus(network, bonus):
    agent = trained(Sign(), 600, network=network, bonus=bonus, warmup=64, batch_size=32)
    assert nv.evaluate(agent, Sign(), 200).mean > 0.85


@pytest.mark.parametrize("network", [*NETWORKS, tanh_network])
@pytest.mark.parametrize("bonus", [*BONUSES, "a user's"])
def test_every_network_takes_continuous_actions_with_every_bonus(network, bonus):
    env, bonus = Tiller(mixed=True), bonus_of_the_manual() if bonus == "a user's" else bonus
    agent = trained(env, 130, network=network, bonus=bonus, **QUICK)
    assert np.isfinite([*agent.metrics().values(), nv.evaluate(agent, env, 5).mean]).all()
    angles = {agent.policy()([x], env.info)[1].item() for x in (-0.9, 0, 0.9)}
    # A value that is linear in the angle, or still nearly so, is highest at one bound.
    assert len(angles) > 1 or (network in ("linear", tanh_network) and angles <= {-1, 1})


def test_an_untrained_agent_only_guesses():
    assert nv.evaluate(nv.VOQL(Sign()), Sign(), 200).mean < 0.65


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 5)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminates, value, repeats):
    agent = trained(Drip(terminates, repeats), 800, discount=0.8, **QUICK)
    assert agent.describe()["table"]["in_use"] == repeats
    assert agent.q_values(np.zeros(1)).mean.tolist() == pytest.approx([value, value], rel=0.05)


def test_cartpole():
    env = gym.make("CartPole-v1")
    agent, scores = nv.VOQL(env), []
    for _ in range(5):
        nv.train(agent, env, 1000)
        scores.append(nv.evaluate(agent, env, 5).mean)
    assert max(scores) >= 475
    assert np.median(scores[2:]) >= 475  # On about one seed in six, a single policy dips below 200.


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
    learner = trained(Lottery(chance), 600, reward_scale=1).learner
    batch, task = learner.sample(), learner.calibration
    backup, ends = learner.update(batch), ~batch.continues
    targets = backup.targets.mean - task.terminal_value(task.horizon.steps)
    assert np.allclose(targets[ends], batch.rewards[ends], atol=1e-3) == kept
    assert backup.trust[~ends].mean() < 0.7


@pytest.mark.parametrize(
    ("settings", "solves"),
    [
        ({}, True),
        ({"network": "mlp"}, True),
        ({"network": "mcnn"}, True),
        ({"network": "table"}, True),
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
        trained(env, 3000, seed=seed, network="table")
        return env.tries

    assert all(tries(seed) > 10 for seed in (1, 4))
    monkeypatch.setattr(CountedModel, "surprise", lambda model: np.zeros(len(model.visits)))
    assert any(tries(seed) == 1 for seed in range(1, 10))


@pytest.mark.parametrize(("rows", "wait", "rounds"), [(1000, 32, 3), (10_000, 32, 2), (100_000, 64, 1), (10**6, 96, 1)])
def test_replay_tapers_off(rows, wait, rounds):
    schedule = Schedule(warmup=rows, refit_every=32)
    schedule.finish(rows, spread=False)
    assert (schedule.due_at(rows, spread=False) - rows, rounds_in_a_refit(rows)) == (wait, rounds)


def test_rounds_are_earned_by_novelty():
    schedule = Schedule(warmup=1, refit_every=1)
    schedule.note(0.25)
    assert [schedule.rounds(10**6, spread=False) for _ in range(8)] == [0, 0, 0, 1] * 2


def test_the_estimates_bracket_the_true_values():
    """Eq. 6, along the optimal path of a stochastic task."""
    size, discount = 5, 0.9
    env = gym.make("neural_voql/DeepSeaStochastic-v0", size=size)
    # On the seed 0, the last step's noisy rewards average as little as 0.83, which no fit could mend.
    agent, value = trained(env, 5000, network="mcnn", discount=discount, seed=1), 1.0
    for row in reversed(range(size)):
        value -= 0.01 / size
        found = agent.q_values(np.outer(*np.eye(size)[[row, row]]), actions=[env.unwrapped.right[row, row]])
        assert found.pessimistic <= value <= found.optimistic
        assert found.mean == pytest.approx(value, abs=0.15)
        value *= discount * (1 - 1 / size)
    assert (agent.learner.table.estimates[:, F1] <= agent.learner.table.estimates[:, F2]).all()


class Limbs(gym.Env):
    """Eight groups of five actions, with noisy rewards and no end. Every policy is worth 0."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (12,)), gym.spaces.MultiDiscrete([5] * 8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        return self.np_random.uniform(-1, 1, 12).astype(np.float32), self.np_random.normal(), False, False, {}


def test_the_pessimistic_estimate_stays_bounded_with_many_action_groups(monkeypatch):
    """Its head is given errors that outweigh the bonus. A maximum over each group's feeds on itself, unless bounded."""

    def highest_gaps():
        agent, rng, gaps = nv.VOQL(Limbs(), discount=0.99, **QUICK), np.random.default_rng(0), []
        predict = agent.learner.q.oracle.predict

        def erring(inputs):
            outputs = predict(inputs)
            outputs[:, F_MINUS_2] += torch.tensor(rng.normal(0, 3, outputs[:, F_MINUS_2].shape))
            return outputs

        monkeypatch.setattr(agent.learner.q.oracle, "predict", erring)
        for steps in (64, 400):
            nv.train(agent, Limbs(), steps)
            here = agent.learner.latest.here
            gaps.append(float((here[..., F_MINUS_2] - here[..., MEAN]).max()))
        return gaps

    def unbounded(outputs, bonus_size):
        fits = outputs[:, :4] * bonus_size
        fits[:, MEAN] = 0
        return fits + outputs[:, :F1]

    assert max(highest_gaps()) <= 0
    for module in ("backups", "qfunction"):
        monkeypatch.setattr(f"neural_voql.agents.voql.{module}.as_fits", unbounded)
    early, late = highest_gaps()
    assert late > 3 * early > 0


def test_the_switching_rule_acts_on_f2_until_the_episode_ends(monkeypatch):
    env = Sign()
    agent = trained(env, 100, dither=0, **QUICK)
    agent.end_episode()
    agent.learner.gap, values = 1 / agent.settings.switch, agent.learner.q.on_host

    def act(f2):
        def planted(point):
            found = values(point)
            found.estimates[0, F1], found.estimates[0, F2] = [1, 0], [0, f2]
            return found

        monkeypatch.setattr(agent.learner.q, "on_host", planted)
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
        ({"trunk": "linear"}, "inside mcnn, transformer or gru"),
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
    assert first.learner.q.bonus is bonus
    assert torch.equal(bonus.gram, gram)


def test_observe_needs_an_action():
    with pytest.raises(nv.UsageError, match=r"act\(\) first"):
        nv.VOQL(Sign()).observe(np.zeros(3), 0, False, False)
