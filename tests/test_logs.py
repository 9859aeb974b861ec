"""Starting from data: what is stored, what is refused, and what is learned from it."""

import copy
import json
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import FLAGS, Anything, agents, quick, same_run, same_state

import neural_voql as nv
from neural_voql.agents.voql.caution import leaning
from neural_voql.cli import main
from neural_voql.logs.sources import FIELDS
from neural_voql.replay.given import Given
from neural_voql.spaces import Task

BOX = spaces.Box(-1, 1, (2,))
SPACES = [
    (BOX, spaces.Discrete(3, start=-1)),
    (spaces.Discrete(5, start=2), spaces.MultiDiscrete([2, 3])),
    (spaces.Dict(image=spaces.Box(0, 255, (4, 4), np.uint8), x=BOX), spaces.Dict(a=BOX, b=spaces.Discrete(2))),
    (spaces.Tuple([spaces.Text(5), spaces.MultiDiscrete([2, 4])]), spaces.MultiBinary(6)),
    (spaces.OneOf([BOX, spaces.Discrete(2)]), spaces.OneOf([BOX, spaces.Box(0, 3, (1,))])),
]


class Bet(gym.Env):
    """One step. The reward rises with the action up to 0.5, or up to the choice 1, and beyond that lies a cliff."""

    observation_space = BOX

    def __init__(self, continuous):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        size = action / 2 if self.action_space == spaces.Discrete(3) else action[0]
        return np.zeros(2, np.float32), float(size if size <= 0.5 else -5), True, False, {}


class Doors(gym.Env):
    """One step, in which a door is chosen."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, pays=(-1, -2, -9)):
        self.pays = pays

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pays[action], True, False, {}


def balance(observation, info):
    return int(observation[2] + observation[3] > 0)


def randomly(env, episodes):
    env.action_space.seed(0)
    return nv.collect(lambda observation, info: env.action_space.sample(), env, episodes)


def stored(agent):
    replay = agent.replay_buffer()
    rows = {
        name: replay.rows[name][replay.rows_since(0)] for name in ("here", "after", "action", "reward", "continues")
    }
    points = {name: replay.points(rows[name]) for name in ("here", "after")}
    masks = replay.observations.forbidden(rows["here"])
    return (
        rows
        | {name: found.raw for name, found in points.items()}
        | {
            "keys": points["here"].keys,
            "follows": replay.follows(replay.rows_since(0)),
            "masks": masks is not None and masks,
        }
    )


def assert_same_steps(first, second, but=""):
    for name in stored(first).keys() - {but}:
        values = stored(first)[name]
        np.testing.assert_allclose(values, stored(second)[name], atol=1e-6, err_msg=name)


def shown_step_by_step(agent, env, episodes):
    """The agent watches a controller through `observe`. Returns the same episodes, as lists of steps."""
    rng, played = np.random.default_rng(0), []
    env.action_space.seed(0)
    for seed in range(episodes):
        (observation, info), ended, steps = env.reset(seed=seed), False, []
        observations, infos = [observation], [info]
        while not ended:
            agent.act(observation, info)
            action = env.action_space.sample()
            if "action_mask" in info:
                action = rng.choice(np.flatnonzero(info["action_mask"]))
            observation, reward, terminated, truncated, info = outcome = env.step(action)
            agent.observe(*outcome, action=action)
            steps.append((action, reward, terminated, truncated))
            observations, infos, ended = [*observations, observation], [*infos, info], terminated or truncated
        fields = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
        played.append({"observations": observations, "infos": infos} | {name: list(each) for name, each in fields})
    return played


@agents
@pytest.mark.parametrize(("observations", "actions"), SPACES, ids=range(len(SPACES)))
def test_given_steps_are_stored_as_watched_ones_are(agent, observations, actions):
    env = Anything(observations, actions)
    watcher, reader, heir, collector = (agent(env, history=3, warmup=200, capacity=256) for _ in range(4))
    reader.add_episodes(shown_step_by_step(watcher, env, 3))
    heir.add_episodes(watcher)
    assert_same_steps(watcher, reader)
    assert_same_steps(watcher, heir, but="keys")  # A recalled action may be rounded on its way.
    collector.add_episodes(randomly(env, 3))
    assert (reader.steps, reader.given_steps, collector.given_steps, watcher.steps) == (0, 30, 30, 30)


def test_masks_and_counts_are_those_of_watched_steps():
    env = gym.wrappers.TransformReward(gym.make("Taxi-v4", max_episode_steps=60), lambda r: r + next(noise))
    noise = iter(np.random.default_rng(0).normal(size=200).round(2))
    watcher, reader = nv.VOQL(env), nv.VOQL(env)
    episodes = shown_step_by_step(watcher, env, 3)
    reader.add_episodes(episodes)
    assert_same_steps(watcher, reader)
    for name in ("count", "mean", "squares"):
        found = [np.sort(agent.replay_buffer().counts.outcomes[name]) for agent in (watcher, reader)]
        np.testing.assert_allclose(*found, atol=1e-5)
    episodes[1]["actions"][2] = int(episodes[1]["infos"][2]["action_mask"].argmin())
    with pytest.raises(nv.UsageError, match=r"Episode 1, actions\[2\] is forbidden"):
        reader.add_episodes(episodes)


@pytest.mark.parametrize("form", [{}, {"horizon": 1}])
def test_an_outcome_is_credited_to_the_action_that_was_taken(form):
    env = Doors((0, 0, 1))
    agent = nv.VOQL(env, **form or {"warmup": 8, "refit_every": 8, "network": "table"})
    for step in range(30):
        agent.act(*env.reset())
        with pytest.raises(nv.UsageError, match="not an action"):
            agent.observe(*env.step(0), action=3)
        agent.observe(*env.step(step % 3), action=step % 3)
    np.testing.assert_allclose(agent.q_values(0).mean, [0, 0, 1], atol=0.1)


def _set(field, index, value):
    return lambda episode: episode[field].__setitem__(index, value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_set("observations", (3, 1), np.nan), r"observations\[3\]: the observation holds nan at index 1"),
        (_set("actions", 4, 2.5), r"actions\[4\] is \[2.5\], which is outside"),
        (_set("actions", 0, np.nan), r"actions\[0\] is \[nan\]"),
        (_set("rewards", 2, np.inf), r"rewards\[2\] is inf"),
        (_set("terminations", 1, True), r"terminations\[1\] is True; only the last"),
        (lambda e: e.update(observations=e["observations"][:-1]), "observations: .*last observation.* is missing"),
        (lambda e: e.update(observations=e["observations"][:, :2]), r"observations: .*shape \(7, 2\)"),
        (lambda e: e.update(rewards=e["rewards"][1:]), "rewards: there are 5 for 6 actions"),
        (lambda e: e.pop("truncations"), "no truncations"),
    ],
)
def test_a_fault_is_named_and_nothing_is_stored(spoil, message):
    env = gym.make("Pendulum-v1", max_episode_steps=6)
    agent, episodes = nv.VOQL(env), randomly(env, 3)
    before = copy.deepcopy(agent.state_dict())
    spoil(episodes[2])
    with pytest.raises(nv.UsageError, match=f"Episode 2.* {message}"):
        agent.add_episodes(iter(episodes))
    assert same_state(before, agent.state_dict())


def test_what_is_no_data_is_refused(here):
    agent = nv.VOQL(gym.make("CartPole-v1"))
    Path("logs.csv").write_text("a,b\n")
    for source, message in [([], "no steps"), ("logs.csv", "not an .npz"), ("gone.npz", "no file"), (".", "neither")]:
        with pytest.raises(nv.UsageError, match=message):
            agent.add_episodes(source)
    with pytest.raises(nv.UsageError, match="Nothing is stored"):
        agent.fit()
    with pytest.raises(nv.UsageError, match="observation_space"):
        agent.add_episodes(nv.VOQL(gym.make("Acrobot-v1")))


def test_a_run_folder_is_opened_as_data(here):
    env = gym.make("CartPole-v1")
    nv.train(nv.VOQL(env), env, 30, "run", eval_episodes=0)
    agent = nv.VOQL(env)
    agent.add_episodes("run")
    assert agent.given_steps == 30


def test_d4rl_arrays_are_cut_into_episodes():
    task, seen = Task(spaces.Box(0, 99, (1,)), spaces.Discrete(2)), np.arange(6.0)[:, None]
    arrays = {"observations": seen, "actions": [0] * 6, "rewards": seen[:, 0]}
    arrays |= {"terminals": [0, 1, 0, 0, 0, 0], "timeouts": [0, 0, 0, 1, 0, 0]}
    without, whole = nv.VOQL(task), nv.VOQL(task)
    without.add_episodes(arrays)
    whole.add_episodes(arrays | {"next_observations": np.array([[1.0], [9], [3], [8], [7], [6]])})
    assert stored(without)["reward"].tolist() == [0, 1, 2, 4]
    assert stored(without)["continues"].tolist() == [True, False, True, True]
    assert stored(whole)["after"].ravel().tolist() == [1, 9, 3, 8, 7, 6]
    assert stored(whole)["follows"].tolist() == [False, True, False, True, False, False]


def test_minari_is_read_by_id_by_folder_and_as_a_dataset(here, monkeypatch):
    minari, env = pytest.importorskip("minari"), gym.make("CartPole-v1")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(here))
    episodes, direct = randomly(env, 2), nv.VOQL(env)
    direct.add_episodes(episodes)
    with warnings.catch_warnings(action="ignore"):
        buffers = [minari.data_collector.EpisodeBuffer(**episode) for episode in episodes]
        dataset = minari.create_dataset_from_buffers("pole/random-v0", buffers, env=env)
    monkeypatch.chdir(here.parent)
    for source in (dataset, "pole/random-v0", here / "pole/random-v0"):
        agent = nv.VOQL(env)
        agent.add_episodes(source)
        assert_same_steps(direct, agent)
    with pytest.raises(nv.UsageError, match="minari download"):
        agent.add_episodes("pole/other-v0")


@pytest.mark.parametrize("limit", [{"capacity": 300}, {"storage": 300 * 4096 / 2**30}])
def test_the_latest_steps_are_kept_within_the_limits(limit):
    seen = np.arange(2001, dtype=np.float32)[:, None].repeat(1024, 1)
    agent, none = nv.PSRL(Task(spaces.Box(0, 9999, (1024,)), spaces.Discrete(2)), **limit), np.zeros(2000)
    with pytest.warns(UserWarning, match=f"Raise {next(iter(limit))}"):
        agent.add_episodes(dict.fromkeys(FIELDS, none) | {"observations": seen})
    kept = stored(agent)["here"][:, 0]
    assert len(kept) > 250
    assert kept.tolist() == list(range(2000 - len(kept), 2000)) == (stored(agent)["after"][:, 0] - 1).tolist()
    assert len(agent.replay_buffer().observations.frames) <= (300 if "storage" in limit else 320)


def test_draws_follow_the_weights_and_favour_own_steps():
    given, rng = Given(), np.random.default_rng(0)
    given.note(0, 1000, 0.5)
    shares = [np.mean(given.draw(rng, 0, 1000 + own, 20_000) >= 1000) for own in (0, 10, 200, 1500)]
    np.testing.assert_allclose(shares, [0, 80 / 580, 1600 / 2100, 12 / 12.5], atol=0.015)


@pytest.mark.parametrize("agent", [nv.VOQL, nv.PSRL])
def test_the_weight_decides_how_long_old_experience_misleads(agent):
    chosen = []
    for weight in (1, 0.01):
        changed, learner = (
            Doors((0, 0.5, 0)),
            quick(agent, Doors(), refit_every=4) if agent is nv.VOQL else agent(Doors()),
        )
        learner.add_episodes(randomly(Doors((1, 0.5, 0)), 300), weight=weight)
        nv.train(learner, changed, 40)
        chosen.append(learner.policy()(0))
    assert chosen == [0, 1]


@agents
def test_a_run_resumes_exactly_without_its_source(here, agent):
    (episode,) = nv.collect(balance, gym.make("CartPole-v1", max_episode_steps=40), 1)
    flags = {nv.VOQL: FLAGS, nv.PSRL: "--agent psrl --effort 0.1 --eval-episodes 0"}[agent]
    seen = episode["observations"]
    np.savez("logs.npz", **episode | {"observations": seen[:-1], "terminals": episode["terminations"]})
    for out, steps in (("whole", 70), ("parts", 0)):
        main(f"train CartPole-v1 --data logs.npz --data-weight 0.9 --steps {steps} --out {out} {flags}".split())
    Path("logs.npz").unlink()
    assert json.loads(Path("parts/result.json").read_text())["steps"] == 0
    for steps in (20, 70):
        main(f"resume parts --steps {steps}".split())
    assert same_run("whole", "parts")
    main(f"train CartPole-v1 --data whole --steps 0 --out next {flags} --eval-episodes 1".split())
    assert (nv.load("whole").steps, nv.load("next").given_steps) == (70, 109)


@agents
@pytest.mark.parametrize("continuous", [False, True])
def test_it_improves_on_the_data_without_leaving_it(agent, continuous):
    """In the data a larger action always pays more, so an incautious agent walks off the cliff."""
    env, rng = Bet(continuous), np.random.default_rng(0)
    kind, seen, leaves = agent, rng.uniform(-1, 1, (20, 2)).astype(np.float32), {}
    episodes = nv.collect(lambda *_: rng.uniform(-0.4, 0.4, 1) if continuous else rng.integers(2), env, 300)
    for caution in (0, "auto"):
        agent = kind(env, caution=caution)
        agent.add_episodes(episodes)
        agent.fit(300)
        leaves[caution] = agent.predict(seen)[0].max() > (0.5 if continuous else 1)
    assert not leaves["auto"]
    assert nv.evaluate(agent, env).mean > np.mean([episode["rewards"] for episode in episodes]) + 0.12
    assert leaves[0] or not continuous
    np.testing.assert_allclose(agent.module()(torch.tensor(seen)), agent.predict(seen)[0], atol=1e-5)
    assert min(episode.total_reward for episode in nv.train(agent, env, 3)) > -1


@pytest.mark.parametrize("network", ["table", "mlp"])
def test_an_action_that_the_data_lacks_is_shunned_at_first_and_found_later(network):
    env = Doors((-2, -3, 1))
    agent = quick(nv.VOQL, env, network=network) if network == "mlp" else nv.VOQL(env, network=network)
    agent.add_episodes(nv.collect(lambda *_: 0, env, 30) + nv.collect(lambda *_: 1, env, 30))
    agent.fit()
    assert (agent.policy()(0), agent.describe()["caution"]) == (0, 1)
    assert nv.train(agent, env, 1)[0].total_reward < 0
    nv.train(agent, env, 4)
    assert agent.describe()["caution"] == pytest.approx((40 / 80) ** 2)
    nv.train(agent, env, 300)
    assert (agent.policy()(0), agent.describe()["caution"]) == (2, 0)


def test_leaning_by_hand():
    estimates = np.array([[[2, -np.inf], [5, -np.inf], [9, -np.inf], [1, -np.inf]]])
    assert leaning(estimates, 0.75)[0].T.tolist() == [[2, 2, 3, 1], [-np.inf] * 4]


def test_psrl_plans_from_random_play_alone():
    env = gym.make("CartPole-v1", max_episode_steps=100)
    agent, episodes = nv.PSRL(env), randomly(env, 30)
    agent.add_episodes(episodes)
    agent.fit()
    assert nv.evaluate(agent, env, 3).mean > 3 * np.mean([len(episode["rewards"]) for episode in episodes])
