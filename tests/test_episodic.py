"""The paper's form, against a transcription of Algorithm 1 and on MDPs that know their optimum."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from algorithm_1 import Algorithm1
from gymnasium.utils.env_checker import check_env
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import NETWORKS, Riddle, Sign, same_state

import neural_voql as nv
from neural_voql.agents.voql.episodic import learner
from neural_voql.agents.voql.episodic.constants import Constants, theoretical
from neural_voql.cli import main
from neural_voql.spaces import Task
from neural_voql.theory import growth_exponent, regret

MDPS = ["LinearMDP", "HardLinearMDP", "RiverSwim", "UnevenNoiseMDP"]
# Small enough that within a few episodes each clip, each term of σ̄ and the switch are all in play.
LIVELY = Constants(
    0.2, 0.05, radius1=0.2, radius2=0.1, hidden=0.02, per_gap=0.3, per_width=0.2, threshold=0.1, epsilon=0.003
)


def mdp(name, **arguments):
    return gym.make(f"neural_voql/{name}-v0", **arguments)


def follow(agent, paper, env, episodes):
    """Let the agent act, and require at each step that the transcription has the same values and would do the same."""
    switches = 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        paper.begin_episode()
        for h in range(paper.H):
            x, action = env.unwrapped.state, agent.act(observation)
            assert agent.values[1:] == pytest.approx(np.array([paper.f[j][h][x] for j in (1, 2, -2)]), abs=1e-7)
            assert action in paper.actions(h, x)
            sigma, outcome = agent.lanes[0].sigma, env.step(action)
            agent.observe(*outcome)
            assert sigma == pytest.approx(paper.record(h, x, action, outcome[1], env.unwrapped.state), rel=1e-6)
            observation = outcome[0]
        switches += paper.switched
    return switches


def followed(monkeypatch, features):
    """The terms that decided some σ̄."""
    monkeypatch.setattr(learner, "practical", lambda t: replace(LIVELY, threshold=LIVELY.threshold + 3 / t))
    shared = features == "of actions"
    env = (
        mdp("LinearMDP", states=3, actions=2, horizon=3, dimension=3)
        if shared
        else mdp("RiverSwim", states=3, horizon=4)
    )
    agent = nv.VOQL(env, horizon=env.unwrapped.horizon, network="linear", action_features=shared)
    paper = Algorithm1(
        env.unwrapped.features if shared else np.eye(6).reshape(3, 2, 6), agent.horizon, learner.practical
    )
    assert 0 < follow(agent, paper, env, 60) < 60
    return paper.deciding_terms


def test_it_follows_algorithm_1(monkeypatch):
    terms = followed(monkeypatch, "of actions") | followed(monkeypatch, "of states")
    assert terms == {"σ", "α", "gap", "width"}


@pytest.mark.parametrize(("luck", "tries"), [(4, range(2, 100)), (0, [1])])
def test_one_unlucky_draw_does_not_shut_an_action_out(monkeypatch, luck, tries):
    """Both actions have noise of 0.25, and action 1, which is the better, first pays 0.7 below its mean."""
    constants = learner.practical
    monkeypatch.setattr(learner, "practical", lambda t: replace(constants(t), luck=luck))
    agent, counts = nv.VOQL(Task(gym.spaces.Discrete(1), gym.spaces.Discrete(2)), horizon=1), [0, 0]
    for _ in range(100):
        action = agent.act(0)
        counts[action] += 1
        agent.observe(
            0, -0.2 if counts[1] == action == 1 else 0.3 + 0.2 * action + (-1) ** counts[action] / 4, True, False
        )
    assert counts[1] in tries


def test_the_comparison_notices_a_wrong_weight(monkeypatch):
    monkeypatch.setattr(learner, "practical", lambda t: LIVELY)
    env = mdp("RiverSwim", states=3, horizon=4)
    paper = Algorithm1(np.eye(6).reshape(3, 2, 6), 4, lambda t: replace(LIVELY, hidden=0.03))
    with pytest.raises(AssertionError):
        follow(nv.VOQL(env, horizon=4), paper, env, 5)


def test_it_follows_algorithm_1_with_the_constants_of_table_3():
    env = mdp("LinearMDP", states=3, actions=2, horizon=3, dimension=2)
    agent = nv.VOQL(env, horizon=3, action_features=True, constants="theory", episodes=10, delta=0.01)
    assert follow(agent, Algorithm1(env.unwrapped.features, 3, lambda t: theoretical(t, 10, 3, 2, 0.01)), env, 10) == 0


def test_table_3_by_hand():
    """T = 4, H = 1, d = 1 and δ = 0.01 give α = 1/2, B = 2, ε = 1/128, N = 257 and δ_{t,h} = 1/1000."""
    found = theoretical(episode=2, episodes=4, horizon=1, dimension=1, delta=0.01)
    levels = (2 * math.log(64) + 2) * (math.log(64) + 2)
    upsilon = math.sqrt(math.log(257**2 * levels * 1000))
    bonuses = 1 + 4 * (math.sqrt(162) * upsilon + math.sqrt(2)) * 128**2
    iota = 3 * math.sqrt(math.log(257 * bonuses * levels * 1000))
    beta2 = 2 * 69 * 2 * math.log(257 * bonuses * (2 * math.log(144) + 2) * (math.log(36) + 2) * 1000) + 80 / 128
    assert (found.alpha, found.ridge, found.epsilon) == (0.5, 1 / 16, 1 / 128)
    assert found.radius1 == pytest.approx(math.hypot(math.sqrt(162) * upsilon + 1, 1))
    assert found.radius2 == pytest.approx(math.sqrt(beta2 + 1))
    assert (found.per_gap, found.per_width) == pytest.approx((2 * iota**2, 4 * (upsilon**0.5 + iota) ** 2))


def test_the_memory_oracle_is_as_exact_as_the_linear_one():
    env = mdp("UnevenNoiseMDP", states=4, horizon=3)
    for network in ("linear", "mcnn"):
        agent = nv.VOQL(env, horizon=3, network=network)
        assert regret(nv.train(agent, env, 3 * 150))[-1] < 8
        agent.act(0)
        assert agent.values[0, :-1].max() == pytest.approx(env.unwrapped.q_star[0, 0, :-1].max(), abs=0.05)
        assert max(len(step.counts) for step in agent.learner.steps) <= 4 * 3 * 2  # So an episode's cost is bounded.


@pytest.mark.parametrize(
    ("agent", "settings", "sublinear"),
    [
        (nv.VOQL, {}, True),
        (nv.LSVIUCB, {}, True),
        (nv.FLSVI, {"network": "linear"}, True),
        (nv.VOQL, {"bonus": "none"}, False),
    ],
)
def test_regret_is_sublinear_only_with_a_bonus(agent, settings, sublinear):
    env = mdp("RiverSwim")
    assert (growth_exponent(regret(nv.train(agent(env, horizon=12, **settings), env, 12 * 400))) < 0.55) == sublinear


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_learns_with_a_mask_and_carries_on_after_loading(tmp_path, network):
    env = Riddle(
        gym.spaces.Box(-9, 9, (2,), np.float64), lambda side, rng: np.array([side + rng.normal() / 9, 1]), masked=True
    )
    agent = nv.VOQL(env, horizon=1, network=network, **{} if network == "linear" else {"updates": 2})
    nv.train(agent, env, 120, tmp_path)
    loaded = nv.load(tmp_path)
    assert isinstance(loaded, nv.VOQL)
    assert nv.evaluate(loaded, env, 50).mean > 0.9
    assert nv.train(loaded, env, 20) == nv.train(agent, env, 20)
    assert same_state(loaded.state_dict(), agent.state_dict())


def test_a_lazy_bonus_refits_a_logarithmic_number_of_times():
    env, counts = mdp("LinearMDP", horizon=2, dimension=2), []
    agent = nv.FLSVI(env, horizon=2, action_features=True, bonus="sensitivity-lazy")
    for episodes in (300, 900):
        nv.train(agent, env, 2 * episodes)
        counts.append(agent.metrics()["fit/refits"])
    assert counts[0] < 100
    assert counts[0] < counts[1] < 1.7 * counts[0]


def test_returns_beyond_1_are_rescaled_and_a_long_episode_counts_as_several():
    env = gym.make("CliffWalking-v1", max_episode_steps=40)
    agent = nv.VOQL(env, horizon=20)
    nv.train(agent, env, 200)
    assert agent.metrics()["scale/return_bound"] >= 100
    assert agent.learner.episode >= 10


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Sign(reward=3), {"return_bound": 2}, "reached 3 in size. Raise return_bound from 2"),
        (gym.make("CliffWalking-v1"), {"constants": "theory", "episodes": 9}, "needs it to be 0 or more"),
        (Sign(), {"constants": "theory", "episodes": 9, "network": "linear"}, "features no longer than 1"),
        (Sign(), {"constants": "theory", "episodes": 9, "network": "mlp"}, "known for the linear class"),
        (Sign(), {"constants": "theory", "network": "linear"}, "Set episodes"),
        (Sign(), {"constants": "theory", "episodes": 9, "delta": 0.05, "network": "linear"}, "delta below 0.0476"),
        (Sign(), {"constants": "theroy"}, "Did you mean 'theory'"),
        (Sign(), {"episodes": 9}, "unless constants='theory'"),
        (Sign(), {"discount": 0.9}, "discount has no effect with a horizon"),
        (Sign(), {"horizon": 0, "constants": "theory"}, "constants has no effect without a horizon"),
        (Sign(), {"horizon": 0, "bonus": "sensitivity-lazy"}, "needs VOQL with a horizon"),
        (Sign(), {"action_features": True}, r"shape \(2, d\)"),
        (Sign(), {"network": "linear", "capacity": 256}, "Raise capacity"),
    ],
)
def test_what_the_paper_does_not_cover_is_refused(env, settings, message):
    with pytest.raises(nv.UsageError, match=message):
        nv.train(nv.VOQL(env, **{"horizon": 1} | settings), env, 300)


@pytest.mark.parametrize("agent", ["voql", "lsvi-ucb", "f-lsvi --network mcnn"])
def test_regret_is_logged_and_survives_a_resume(here, agent):
    train = f"train neural_voql/RiverSwim-v0 --agent {agent} --horizon 12 --eval-episodes 0"
    for line in (f"{train} --steps 120 --out whole", f"{train} --steps 65 --out parts", "resume parts --steps 120"):
        assert main(line.split()) == 0
    assert same_state(nv.load("whole").state_dict(), nv.load("parts").state_dict())
    rows = np.loadtxt("parts/episodes.csv", delimiter=",", skiprows=1)
    assert np.array_equal(rows, np.loadtxt("whole/episodes.csv", delimiter=",", skiprows=1))
    assert EventAccumulator("parts").Reload().Scalars("regret/total")[-1].value == pytest.approx(rows[:, 4].sum())


@pytest.mark.parametrize("name", [*MDPS, "DeepSeaStochastic"])
def test_an_environment_knows_its_optimum(name):
    env, rng = mdp(name).unwrapped, np.random.default_rng(0)
    check_env(env, skip_render_check=True)
    for slips in (0, 0.3):
        gaps = []
        for _ in range(1500):
            env.reset()
            total, ended = 0.0, False
            while not ended:
                action = rng.integers(env.action_space.n) if rng.random() < slips else env.optimal_values().argmax()
                _, reward, terminated, truncated, info = env.step(action)
                total, ended = total + reward + info["regret"], terminated or truncated
            gaps.append(total - env.optimal_return)
        assert abs(np.mean(gaps)) <= 3.5 * np.std(gaps) / 1500**0.5 + 1e-9


@pytest.mark.parametrize("name", MDPS)
def test_an_mdp_meets_the_papers_assumptions(name):
    env = mdp(name).unwrapped
    assert env.transitions.min() >= 0
    assert env.transitions.sum(3) == pytest.approx(1)
    assert 0 <= env.payments.min() <= env.payments.max() <= 1
    if env.features is not None:
        features = env.features.reshape(-1, env.features.shape[2])
        assert np.linalg.norm(features, axis=1).max() <= 1 + 1e-9
        for table in (*env.transitions, *env.payments):
            targets = table.reshape(len(features), -1)
            assert features @ np.linalg.lstsq(features, targets)[0] == pytest.approx(targets, abs=1e-9)
