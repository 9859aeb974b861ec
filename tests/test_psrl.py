"""PSRL's equations by hand, its posterior against exact ones, and the agent on tasks with known answers."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from ordinary.cases import Price
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import tensor
from torch.testing import assert_close
from toys import NETWORKS, Drip, Sign, global_generators, quick, same_state, trained

import neural_voql as nv
from neural_voql.agents.psrl import equations as eq
from neural_voql.agents.psrl.masks import MaskModel
from neural_voql.agents.psrl.posterior import Posterior
from neural_voql.agents.psrl.rows import Rows
from neural_voql.agents.psrl.schedule import discount_for, refit_is_due
from neural_voql.agents.psrl.settings import PSRLSettings
from neural_voql.agents.psrl.shaping import Shaping
from neural_voql.agents.psrl.states import StateCode
from neural_voql.replay import ReplayBuffer
from neural_voql.spaces import ActionSpec, EncodedObservation, ObservationSpec, Points
from neural_voql.state import normal


def test_the_equations_by_hand():
    targets = eq.termination_target(tensor([3.0, 0.2, 3, -3]), tensor([True, True, False, False]))
    assert targets.tolist() == [3, 1, -1, -3]
    assert_close(eq.termination_chance(tensor([-0.95, 0, 0.45, 2]), oversampling=3), tensor([0, 0.25, 0.5, 1]))
    squares, counted = tensor([[1.0, 99], [3, 99], [50, 99]]), tensor([[1.0, 1], [1, 1], [0, 1]])
    assert eq.variance_correction(squares, torch.ones(3, 2), counted).tolist() == [2, 4]
    errors = tensor([1.0, -1])
    assert [eq.guidance(errors, k * errors, variance) for k, variance in ((2, 1), (2, 6), (0.5, 1))] == [0.75, 0.5, 0]
    assert [eq.hope(guidance) for guidance in (0, 1)] == [1, 0.05]
    assert eq.evidence(tensor(3.0), tensor(0.5)) == 18
    assert_close(eq.importance(tensor([0, 0.5, 1])), tensor([1, 0.25, 0.02]))
    assert [eq.added_decay(tensor([0.5] * count)) for count in (8, 999)] == [0.02, 0.5]
    assert eq.concentration(np.array([np.e, np.e**2]), outcomes=5) == pytest.approx(1)


def test_the_schedule():
    def interval(steps, between):
        return next(since for since in range(999) if refit_is_due(steps, since, between))

    assert [interval(steps, False) for steps in (50, 1000, 10**6)] == [25, 100, 250]
    assert interval(4000, True) == 100
    assert [discount_for(limit, False) for limit in (None, 1000, 50, 3)] == [0.99, 0.99, 0.96, 0.9]
    assert [discount_for(limit, True) for limit in (50, 500, 1000)] == [0.96, 0.996, 1 - 1 / 300]


def fitted(x, a, after, rewards, ended=None, fits=20, **settings):
    rng, obs_spec = np.random.default_rng(0), ObservationSpec(x.shape[1])
    posterior = Posterior(
        obs_spec, StateCode(obs_spec, ActionSpec((), a.shape[1]), rng), a.shape[1], PSRLSettings(**settings), rng
    )
    rows = Rows(x, a, rewards, after, torch.zeros(len(x), dtype=bool) if ended is None else ended, torch.ones(len(x)))
    for _ in range(3):
        posterior.refit(rows, len(x), fits, 1.0, tensor([[-torch.inf], [torch.inf]]).expand(2, x.shape[1]))
    return posterior


def draws(posterior, x, a, count):
    """Of the shape (draws, points, the next state and then the reward)."""
    rng = np.random.default_rng(1)
    steps = [posterior.model(posterior.draw(rng))(x, a, None) for _ in range(count)]
    return torch.stack([torch.cat([after, reward[:, None]], dim=1) for reward, after, _ in steps])


@pytest.mark.parametrize("noise", [(0.2, 0.05, 0.5), (0.05, 0.4, 0.1)])
def test_linear_draws_match_the_exact_posterior(noise):
    rng, sigma = np.random.default_rng(2), tensor(noise)
    inputs, probes = normal(rng, 1000, 3), normal(rng, 4, 3)
    targets = inputs @ normal(rng, 3, 3) / 2 + 0.3 + sigma * normal(rng, 1000, 3)
    posterior = fitted(inputs[:, :2], inputs[:, 2:], targets[:, :2], targets[:, 2], network="linear")
    found = draws(posterior, probes[:, :2], probes[:, 2:], 1500)
    design, queries = (torch.cat([x, torch.ones(len(x), 1)], dim=1) for x in (inputs, probes))
    spread = queries @ torch.linalg.inv(design.T @ design) @ queries.T
    mean = queries @ torch.linalg.lstsq(design, targets).solution
    for k in range(3):
        deviations = sigma[k] * spread.diag().sqrt()
        assert ((found[..., k].mean(0) - mean[:, k]).abs() < 0.5 * deviations).all()
        assert_close(found[..., k].std(0), deviations, rtol=0.15, atol=0)
        assert_close(found[..., k].T.corrcoef(), spread / spread.diag().outer(spread.diag()).sqrt(), atol=0.12, rtol=0)


def test_noise_is_told_from_lack_of_data_and_weights_the_fit():
    rng = np.random.default_rng(0)
    x, a = normal(rng, 3000, 1).clamp(-2, 2), normal(rng, 3000, 1)
    after = x + 0.3 * (2 * x).sin() + (x > 0.5) * normal(rng, 3000, 1)
    probes, still, calm = tensor([[-1.0], [1.3], [-5]]), torch.zeros(3, 1), torch.linspace(-1.5, 0, 30)[:, None]
    errors = []
    for weighted in (False, True):
        posterior = fitted(x, a, after, torch.zeros(3000), weighted=weighted)
        mean = posterior.model(posterior.draw(rng) * 0)
        errors.append((mean(calm, 0 * calm, None)[1] - calm - 0.3 * (2 * calm).sin()).abs().mean())
    assert errors[1] < 0.8 * errors[0]
    noise = (mean(probes, still, torch.ones(3, 1))[1] - mean(probes, still, None)[1])[:, 0]
    doubt = draws(posterior, probes, still, 100)[..., 0].std(0)
    assert noise[0] < 0.1
    assert noise[1] == pytest.approx(1, rel=0.25)
    assert doubt[1] < noise[1] / 5
    assert doubt[2] > 10 * doubt[0]


def test_the_prior_leaves_room_for_rewards_far_above_those_seen():
    x = normal(np.random.default_rng(0), 1000, 2) / 2
    posterior = fitted(x, x[:, :1] * 0, x, -torch.ones(1000), fits=2)
    near, far = draws(posterior, tensor([[0.0, 0], [4, 4]]), torch.zeros(2, 1), 100)[..., 2].T
    assert near.max() < -0.5
    assert far.median() > 5


def test_termination_is_learned_with_its_own_reward_and_its_chance():
    rng = np.random.default_rng(0)
    x = normal(rng, 4000, 1).clamp(-2.5, 2.5)
    ended = (x[:, 0] > 2) | ((x[:, 0] < -1.5) & torch.from_numpy(rng.random(4000) < 0.3))
    posterior = fitted(x, 0 * x, x, torch.where(ended, 100.0, -1), ended)
    reward, _, goes_on = posterior.model(posterior.draw(rng) * 0)(tensor([[2.3], [0], [-2]]), torch.zeros(3, 1), None)
    assert goes_on.tolist() == [0, 1, pytest.approx(0.7, abs=0.12)]
    assert reward[:2].tolist() == [100, -1]


@pytest.mark.parametrize("shaped", [True, False])
def test_a_potential_is_removed_only_where_there_is_one(shaped):
    rng = np.random.default_rng(0)
    x, a = normal(rng, 2000, 2), normal(rng, 2000, 1)
    after = x + normal(rng, 2000, 2) / 10
    rewards = 10 * (x.norm(dim=1) - after.norm(dim=1)) if shaped else -x.norm(dim=1)
    rows, shaping = Rows(x, a, rewards, after, torch.zeros(2000, dtype=bool), torch.ones(2000)), Shaping(2, 1, 1.0, rng)
    shaping.fit(rows, 15, 1.0)
    shaping.compare(rows, 0 * rewards if shaped else rewards, 1.0)
    assert shaping.active == shaped
    assert shaping.rewards(rows).std() < rewards.std() / 4 if shaped else torch.equal(shaping.rewards(rows), rewards)


def test_a_network_that_is_blind_to_an_input_has_draws_blind_to_it():
    class FirstOnly(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x[:, :1]).tanh()

    x, probes = normal(np.random.default_rng(0), 300, 2), tensor([[0.5, 0, 0], [0.5, 9, 0]])
    for bonus, blind in (("ensemble", True), ("ensemble-fixed", False)):
        posterior = fitted(x, 0 * x[:, :1], x, x[:, 0], fits=1, network=lambda _: FirstOnly(1, 8), bonus=bonus)
        near, far = posterior.widths(probes)
        assert (far < 1.01 * near) == blind


def test_the_features_of_a_wide_observation_keep_what_predicts_reward():
    """Forty factors move all the values but the first. The reward is the first, or else the second."""
    rng, obs_spec, action_spec, kept = np.random.default_rng(0), ObservationSpec(201), ActionSpec((), 1), []
    x = np.float32(np.column_stack([rng.normal(size=1001), rng.normal(size=(1001, 40)).repeat(5, 1)]))
    for paid in (0, 1):
        replay, code = ReplayBuffer(obs_spec, action_spec, 2000, 1.0), StateCode(obs_spec, action_spec, rng)
        slots = [replay.slot(EncodedObservation(row[None])) for row in x]
        for step in range(1000):
            replay.add(slots[step], [0.0], x[step, paid], slots[step + 1], False, min(step, 1))
            if step % 100 == 99:
                code.fit(replay, 100, 2)
        kept.append(code(Points.standard(torch.eye(201)[:1])).norm() / code.gain)
    assert kept[0] > 0.9
    assert kept[1] < (32 / 201) ** 0.5  # What a random choice of features keeps.


def test_masks_are_predicted_and_leave_a_choice():
    rng = np.random.default_rng(0)
    x, masks = normal(rng, 1000, 2), MaskModel(2, ActionSpec((2, 2)), rng)
    assert masks(x) is None
    masks.fit(x, np.column_stack([x[:, 0] > 0, x[:, 0] <= 0, rng.random((1000, 2)) < [0.95, 0.7]]), 5)
    assert masks(tensor([[1.0, 0], [-1, 0]])).tolist() == [[True, False, True, False], [False, True, True, False]]


def test_a_price_far_from_the_middle_is_found_and_the_time_limit_is_inferred():
    agent = nv.PSRL(Price())
    nv.train(agent, Price(), 300)
    assert agent.policy()(np.zeros(1, np.float32))[0] == pytest.approx(2, abs=0.5)
    assert agent.discount == agent.continuous.solver.discount == 0.9


class Home(gym.Env):
    """A noisy point on a line, which earns less the further it is from 1. Standing still earns about −40."""

    observation_space, action_space = spaces.Box(-5, 5, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 0, 1)
        return np.float32(self.x), {}

    def step(self, action):
        assert action in self.action_space
        self.x = np.clip(self.x + action / 2 + self.np_random.normal() / 20, -5, 5)
        return np.float32(self.x), -abs(self.x[0] - 1), False, False, {}


def home():
    return gym.wrappers.TimeLimit(Home(), 20)


@pytest.mark.parametrize(
    "parts", [{"network": name} for name in [*NETWORKS, "toys:tanh_network"]] + [{"bonus": "sensitivity"}], ids=str
)
def test_every_network_controls_a_noisy_task_and_carries_on_after_loading(tmp_path, parts):
    agent = quick(nv.PSRL, home(), **parts)
    nv.train(agent, home(), 600, tmp_path, eval_episodes=0)
    loaded, result = nv.load(tmp_path), nv.evaluate(agent, home(), 3)
    assert result.mean > -20 or parts == {"network": "linear"}  # The cost is no line.
    assert nv.evaluate(loaded, home(), 3) == result
    assert nv.train(loaded, home(), 40) == nv.train(agent, home(), 40)
    assert same_state(loaded.state_dict(), agent.state_dict())


@pytest.mark.parametrize("pays_for", ["state", "action", "nothing"])
def test_only_rewards_that_depend_on_the_state_shrink_the_prior(pays_for):
    class Paid(gym.Wrapper):
        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            return (
                seen,
                {"state": reward, "action": -(action[0] ** 2), "nothing": self.np_random.normal()}[pays_for],
                *rest,
            )

    facts = trained(nv.PSRL, Paid(home()), 500).continuous.posterior.facts
    assert facts.prior[-2] / facts.unit < 2 if pays_for == "state" else facts.prior[-2] / facts.unit > 8


def test_a_linear_model_solves_a_linear_task():
    def climb():
        return gym.wrappers.TransformReward(env := home(), lambda reward: env.unwrapped.x[0] / 5)

    assert nv.evaluate(trained(nv.PSRL, climb(), 100, network="linear"), climb(), 3).mean > 11


@pytest.mark.parametrize(("bonus", "solves"), [("ensemble", True), ("none", False)])
def test_the_hill_is_climbed_only_with_draws(bonus, solves):
    env = gym.make("MountainCarContinuous-v0")
    assert any(episode.total_reward > 50 for episode in nv.train(nv.PSRL(env, bonus=bonus), env, 999)) == solves


def test_pendulum():
    env = gym.make("Pendulum-v1")
    agent = nv.PSRL(env)
    nv.train(agent, env, 800)
    assert nv.evaluate(agent, env, 10).mean > -260


def test_frozen_lake():
    env = gym.make("FrozenLake-v1")
    assert nv.evaluate(trained(nv.PSRL, env, 12_000), env, 300).mean > 0.6


@pytest.mark.parametrize(("bonus", "solves"), [("ensemble", True), ("none", False)])
def test_deep_sea(bonus, solves):
    env = gym.make("neural_voql/DeepSea-v0", size=12)
    agent = trained(nv.PSRL, env, 12 * 200, bonus=bonus)
    assert (nv.evaluate(agent, env, 1).mean == pytest.approx(0.99)) == solves


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 5)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminates, value, repeats):
    agent = trained(nv.PSRL, Drip(terminates, repeats), 400, discount=0.8, bonus="none")
    agent.act(np.zeros(1))
    assert agent.is_finite == repeats
    after_one_step = 1 if terminates else 1 + 0.8 * agent.lanes[0].predicted
    assert after_one_step == pytest.approx(value, rel=0.05)
    assert agent.metrics()["return/predicted"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("redraw", "expected"), [(False, [0, 1, 2]), (True, [2, 6, 10])])
def test_draws_within_episodes_are_a_setting(redraw, expected):
    env = gym.make("Pendulum-v1", max_episode_steps=100)
    agent, counts = nv.PSRL(env, redraw=redraw, effort=0.05), []
    for _ in range(3):
        nv.train(agent, env, 100)
        counts.append(agent.draws)
    assert counts == expected


def test_without_redraws_the_policy_knows_the_last_episode():
    agent = nv.PSRL(home(), redraw=False, warmup=100)
    nv.train(agent, home(), 100)
    assert nv.evaluate(agent, home(), 3).mean > -25


def test_watching_changes_nothing_and_the_curves_are_logged(tmp_path):
    before, (watched, alone) = global_generators(), (quick(nv.PSRL, home()) for _ in range(2))
    nv.train(watched, home(), 150, tmp_path, eval_env=home(), eval_every=70, eval_episodes=1, save_seconds=0.1)
    nv.train(alone, home(), 150)
    assert same_state(watched.state_dict(), alone.state_dict())
    assert global_generators() == before
    events = EventAccumulator(str(tmp_path)).Reload()
    for tag in ["model/state_error", "model/reward_error", "posterior/width", "return/predicted", "return/discounted"]:
        assert np.isfinite(events.Scalars(tag)[-1].value)


def test_a_policy_is_frozen():
    agent, probes = trained(nv.PSRL, home(), 60), np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    policy = agent.policy()
    actions = np.array([policy(probe) for probe in probes])
    nv.train(agent, home(), 100)
    assert np.array_equal([policy(probe) for probe in probes], actions)
    assert not np.array_equal([agent.policy()(probe) for probe in probes], actions)


def test_an_untrained_agent_has_a_policy():
    assert nv.evaluate(nv.PSRL(home()), home(), 1).mean < -20


def test_what_it_cannot_use_is_refused():
    with pytest.raises(nv.UsageError, match="gives only widths"):
        nv.PSRL(Sign(), bonus="sensitivity-kernel")
    with pytest.raises(nv.UsageError, match="300 choices in all, and the limit is 256"):
        nv.PSRL(nv.spaces.Task(spaces.Discrete(2), spaces.Discrete(300)))
