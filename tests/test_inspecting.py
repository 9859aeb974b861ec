"""`describe`, settings without effect, `q_values`, `predict`, and evaluating a function."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Anything, Drip, Riddle, Sign, Tiller, agents, quick, same_state, tanh_network, trained

import neural_voql as nv
from neural_voql.bonuses import Elliptical
from neural_voql.spaces import Actions

LINE = spaces.Box(-1, 1, (2,))
TASKS = {
    "vector": lambda: gym.make("CartPole-v1", max_episode_steps=9),
    "finite": lambda: gym.make("FrozenLake-v1", max_episode_steps=9),
    "continuous": lambda: gym.make("Pendulum-v1", max_episode_steps=9),
    "picture": lambda: Anything(spaces.Box(0, 255, (3, 14, 16), np.uint8), spaces.Discrete(2)),
}


@pytest.mark.parametrize(
    ("agent", "task", "settings", "parts"),
    [
        (nv.VOQL, "vector", {}, "voql mlp None ensemble enumeration"),
        (nv.VOQL, "picture", {"network": "mcnn", "bonus": Elliptical()}, "voql mcnn cnn Elliptical enumeration"),
        (nv.VOQL, "continuous", {"network": tanh_network}, "voql tanh_network None ensemble actor"),
        (nv.VOQL, "continuous", {"bins": 3, "bonus": "none"}, "voql mlp None none enumeration"),
        (nv.VOQL, "finite", {"network": "table"}, "voql table None counts enumeration"),
        (nv.VOQL, "finite", {"horizon": 2}, "voql linear None elliptical enumeration"),
        (nv.FLSVI, "vector", {"trunk": "linear"}, "f-lsvi mcnn linear sensitivity enumeration"),
        (nv.PSRL, "continuous", {}, "psrl mlp None ensemble actor"),
    ],
)
def test_describe_names_the_parts_in_use(agent, task, settings, parts):
    found = agent(TASKS[task](), **settings).describe()
    assert " ".join(str(found[key]) for key in ("agent", "network", "trunk", "bonus", "maximiser")) == parts
    assert (set(found["given"]), found["unused"]) == (set(settings), {})
    assert json.loads(json.dumps(found)) == found


@pytest.mark.parametrize(
    ("agent", "task", "inferred"),
    [
        (nv.VOQL, "vector", {"discount", "trace", "reward_scale", "dither", "learning_rate", "weight_decay"}),
        (nv.FLSVI, "continuous", {"horizon", "return_bound", "bins", "learning_rate", "weight_decay"}),
        (nv.LSVIUCB, "finite", {"horizon", "return_bound"}),
        (nv.PSRL, "vector", {"discount"}),
    ],
)
def test_all_that_is_inferred_can_be_given_under_its_name(agent, task, inferred):
    env = TASKS[task]()
    first = agent(env)
    nv.train(first, env, 300 if agent is nv.VOQL else 9)
    found = first.describe()
    assert set(found["inferred"]) >= inferred
    values = {name: found[name] for name in found["inferred"]}
    again = agent(env, **values).describe()
    assert (again["inferred"], set(again["given"])) == ([], set(values))
    assert values.items() <= again.items()


@agents
def test_a_table_is_in_use_only_where_observations_repeat(agent):
    finite, vector = (trained(agent, TASKS[task](), steps) for task, steps in (("finite", 160), ("vector", 70)))
    assert vector.describe()["table"] == {"in_use": False, "pairs": 0}
    assert finite.describe()["table"] == {
        "in_use": True,
        "pairs": len(getattr(finite, "learner", finite).replay.counts.pairs),
    }
    assert agent(TASKS["continuous"]()).describe()["table"] is None


@pytest.mark.parametrize("progress", [False, True])
def test_training_from_python_says_what_it_chose_only_with_progress(capsys, progress):
    nv.train(nv.PSRL(Sign()), Sign(), 5, progress=progress)
    assert ("Training psrl: network mlp" in capsys.readouterr().err) == progress


WITHOUT_EFFECT = [
    ("vector", {"network": "mlp"}, {"memories": 9}, "without the network mcnn"),
    ("vector", {"horizon": 2, "network": "mlp"}, {"memories": 9}, "without the network mcnn"),
    ("vector", {}, {"bins": 3}, "without a continuous action"),
    ("vector", {}, {"return_bound": 3}, "without a horizon"),
    ("vector", {"horizon": 2}, {"discount": 0.5}, "with a horizon"),
    ("vector", {"horizon": 2}, {"episodes": 5}, "unless constants='theory'"),
    ("finite", {"horizon": 2}, {"updates": 3}, "on the linear class"),
    ("finite", {"network": "table"}, {"learning_rate": 0.1}, "on a table"),
    ("finite", {"network": "table"}, {"bonus": "elliptical"}, "on a table"),
    ("continuous", {"bonus": "none"}, {"optimism": 2}, "without a bonus"),
    ("finite", {"bonus": "none"}, {"switch": 0.5}, "without a bonus"),
    ("vector", {"optimism": 0}, {"prize": 2}, "at an optimism of 0"),
    ("vector", {"optimism": 0}, {"bonus": "elliptical"}, "at an optimism of 0"),
    ("vector", {"discount": 0}, {"trace": 0.5}, "at a discount of 0"),
]


@pytest.mark.parametrize(("task", "form", "idle", "cause"), WITHOUT_EFFECT)
def test_a_setting_without_effect_is_refused_but_in_a_whole_config_it_is_named(task, form, idle, cause):
    env, (name,) = TASKS[task](), idle
    with pytest.raises(nv.UsageError, match=f"{name} has no effect {cause}"):
        nv.VOQL(env, **form, **idle)
    plain = nv.VOQL(env, **form)
    listed = nv.VOQL(env, **vars(plain.settings) | idle)
    assert list(listed.describe()["unused"]) == [name]
    steps = 30 if plain.horizon else 330
    assert nv.train(listed, env, steps) == nv.train(plain, env, steps)


@pytest.mark.parametrize(
    ("form", "former"),
    [({}, {"bins": 5, "memories": 9}), ({"horizon": 2}, {"discount": 0.99, "dither": 0.05, "trace": 0.95})],
)
def test_what_an_earlier_release_accepted_is_named_as_unused(form, former):
    assert nv.VOQL(Sign(), **form, **former).describe()["unused"].keys() == former.keys()


@pytest.mark.parametrize("repeats", [False, True])
def test_values_are_in_the_tasks_own_units(repeats):
    env = gym.wrappers.TransformReward(Drip(False, repeats), lambda reward: -40 * reward)
    agent = trained(nv.VOQL, env, 400, discount=0.9)
    found = agent.q_values([0.0])
    assert found.mean == pytest.approx([-400, -400], rel=0.01)
    assert (found.pessimistic < found.mean).all() and (found.mean + found.bonus / 2 < found.optimistic).all()


def test_values_are_the_policys_and_the_bonus_grows_away_from_the_data():
    agent, probes = trained(nv.VOQL, Sign(reward=10, start=4), 600), np.random.default_rng(0).normal(size=(50, 3))
    found = [agent.q_values(probe) for probe in probes]
    assert [values.actions[values.mean.argmax()] for values in found] == [agent.policy()(probe) for probe in probes]
    assert agent.q_values([1, 0, 0]).mean == pytest.approx([0, 10], abs=2)
    assert agent.q_values([1, 0, 0], actions=[5]).mean == agent.q_values([1, 0, 0]).mean[1]
    assert agent.q_values([30, -30, 0]).bonus.min() > 2 * agent.q_values([0, 0, 0]).bonus.max()


def test_continuous_and_forbidden_actions_have_their_values():
    env = Tiller(mixed=True)
    agent = nv.VOQL(env, warmup=64)
    nv.train(agent, env, 600)
    found = agent.q_values([0.5], env.info, [(1, [0.5]), (0, [0.5]), (1, [0.0]), (2, [0.5])])
    assert found.mean == pytest.approx([1, 0.5, 0.75, -np.inf], abs=0.15)
    with pytest.raises(nv.UsageError, match="masks actions in its info"):
        agent.q_values([0.5], actions=[(1, [0.5])])


def test_with_a_horizon_the_values_are_the_first_steps():
    env = Drip(False, repeats=True)
    agent = nv.VOQL(gym.wrappers.TransformReward(env, lambda reward: 5 * reward), horizon=1, network="mcnn")
    nv.train(agent, gym.wrappers.TransformReward(env, lambda reward: 5 * reward), 50)
    found = agent.q_values([0.0])
    assert found.mean.max() == pytest.approx(5, abs=0.1)
    assert (found.pessimistic < found.mean).all() and (found.mean < found.optimistic).all() and found.bonus.all()


@pytest.mark.parametrize(
    ("task", "settings"), [("finite", {}), ("vector", {"bonus": "sensitivity"}), ("continuous", {"network": "mcnn"})]
)
def test_looking_leaves_the_agent_alone_and_sees_what_it_learns(task, settings):
    env = TASKS[task]()
    (watched, alone), seen, found = (quick(nv.VOQL, env, **settings) for _ in range(2)), env.reset(seed=0), []
    actions = [env.action_space.sample()]

    def look(moment):
        found.append(watched.q_values(*seen, actions).optimistic.item())
        watched.describe()

    nv.train(watched, env, 150, callbacks=look, eval_episodes=0)
    nv.train(alone, env, 150)
    assert same_state(watched.state_dict(), alone.state_dict())
    assert len({found[step] for step in (0, 70, 149)}) == 3


@pytest.mark.parametrize(
    ("space", "bins"),
    [
        (spaces.Discrete(3, start=-1), 0),
        (spaces.MultiDiscrete([3, 4], start=[2, -1]), 0),
        (spaces.MultiBinary(7), 0),
        (spaces.Box(0, 99, (2,), np.int64), 0),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(np.float32([0, -5]), np.float32([0.1, 90]))), 0),
        (spaces.OneOf([spaces.Discrete(2), LINE]), 0),
        (LINE, 7),
    ],
)
def test_encoding_an_action_undoes_decoding_it(space, bins):
    actions, rng = Actions(space, bins), np.random.default_rng(0)
    for _ in range(20):
        action = actions.decode(actions.action_spec.random(rng, None))
        assert spaces.flatten(space, actions.decode(actions.encode(action))) == pytest.approx(
            spaces.flatten(space, action)
        )


@pytest.mark.parametrize(
    ("agent", "task", "actions", "message"),
    [
        (nv.VOQL, "continuous", None, "too many actions to list"),
        (nv.VOQL, "continuous", [[3.0]], r"\[3.0\] is not an action of Box"),
        (nv.VOQL, "continuous", [[1, 1]], "is not an action"),
        (nv.VOQL, "continuous", [np.nan], "is not an action"),
        (nv.VOQL, "vector", [0.5], "is not an action"),
        (nv.VOQL, "vector", ["left"], "is not an action"),
        (nv.VOQL, "vector", 1, "a list of one or more"),
        (nv.PSRL, "vector", None, "Use VOQL"),
    ],
)
def test_a_question_without_an_answer_is_refused(agent, task, actions, message):
    env = TASKS[task]()
    with pytest.raises(nv.UsageError, match=message):
        agent(env).q_values(*env.reset(), actions)


def test_predict_takes_one_observation_or_a_batch():
    space = spaces.Dict(side=spaces.Discrete(2), noise=LINE)
    env = Riddle(space, lambda side, rng: {"side": side, "noise": rng.uniform(-1, 1, 2)}, masked=True)
    agent, batch = trained(nv.VOQL, env, 300), {"side": np.array([1, 0, 1]), "noise": np.zeros((3, 2))}
    assert agent.predict({"side": 1, "noise": [0, 0]}, action_masks=[1, 1, 0])[0] == 1
    assert agent.predict(batch, action_masks=[[1, 1, 0], [1, 1, 0], [1, 0, 0]])[0].tolist() == [1, 0, 0]
    for options, message in [
        ({}, "masks actions"),
        ({"deterministic": False}, "deterministic"),
        ({"episode_start": [True]}, "3 observations, but its episode_start is for 1"),
    ]:
        with pytest.raises(nv.UsageError, match=message):
            agent.predict(batch, **options)


def test_the_state_of_predict_holds_each_episodes_history():
    agent = trained(nv.VOQL, TASKS["continuous"](), 100, history=2)
    first, second = np.float32([[1, 0, 0], [0, 1, 3]])
    _, state = agent.predict(np.stack([first, first]))
    actions, _ = agent.predict(np.stack([second, second]), state, np.array([False, True]))
    policy = agent.policy()
    policy(first)
    assert actions.tolist() == [policy(second).tolist(), agent.policy()(second).tolist()]
    assert actions[0] != actions[1]


@agents
@pytest.mark.parametrize("task", [lambda: Riddle(LINE, lambda side, rng: rng.uniform(side - 1, side, 2)), Tiller])
def test_stable_baselines_evaluates_our_agents(agent, task):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    env = pytest.importorskip("stable_baselines3.common.env_util").make_vec_env(task, 3, seed=0)
    learner = quick(agent, task())
    if agent is nv.VOQL:  # An untrained PSRL acts on random weights, which can be right by luck.
        assert evaluation.evaluate_policy(learner, env, 60)[0] < 0.8
    nv.train(learner, task(), 400)
    assert evaluation.evaluate_policy(learner, env, 60)[0] > 0.85


def test_a_function_meets_the_episodes_that_an_agent_does():
    env = gym.make("CartPole-v1")
    agent = trained(nv.VOQL, env, 100)
    assert nv.evaluate(agent.policy(), env, 5) == nv.evaluate(agent, env, 5)
    assert (
        nv.evaluate(lambda observation, info: int(observation[0] > 0), gym.vector.SyncVectorEnv([Sign] * 2)).mean == 1
    )


@pytest.mark.parametrize("policy", [lambda observation: 0, "runs/first"])
def test_what_is_no_policy_is_refused(policy):
    with pytest.raises(nv.UsageError, match="a function of an observation and its info"):
        nv.evaluate(policy, Sign())


def test_a_function_may_name_types_that_were_never_imported():
    def policy(observation: Unimported, info) -> int:  # noqa: F821
        return 0

    assert nv.evaluate(policy, gym.make("CartPole-v1"), 1).mean > 0
