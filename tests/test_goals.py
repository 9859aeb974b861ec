"""Hindsight: what a relabelled batch holds, and what it makes learnable."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import agents, quick, same_state, trained

import neural_voql as nv


class Bits(gym.Env):
    """Flip one bit a step, until all are as desired. Flipping the first costs a little more."""

    def __init__(self, size=4):
        bits = spaces.MultiBinary(size)
        self.observation_space = spaces.Dict([(key, bits) for key in ("achieved_goal", "desired_goal", "observation")])
        self.action_space, self.size = spaces.Discrete(size), size

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.bits, self.goal), self.left = self.np_random.integers(2, size=(2, self.size), dtype=np.int8), self.size
        return self._seen(), {}

    def step(self, action):
        self.bits[action] ^= 1
        reward, self.left = self.compute_reward(self.bits, self.goal, {}), self.left - 1
        return self._seen(), reward - 0.25 * (action == 0), reward == 0, not self.left, {}

    def _seen(self):
        return {"observation": self.bits.copy(), "achieved_goal": self.bits.copy(), "desired_goal": self.goal}


class StatedBits(Bits):
    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())


@pytest.mark.parametrize(("kind", "copies", "history"), [(Bits, 1, 1), (StatedBits, 3, 2)])
def test_a_relabelled_batch_is_what_the_task_would_have_given(kind, copies, history):
    env = kind() if copies == 1 else gym.vector.SyncVectorEnv([kind] * copies)
    agent = trained(nv.VOQL, env, 400, hindsight=1, history=history, capacity=256, batch_size=256, network="mlp")
    batch = agent.learner.sample()
    here, after = (batch.points.raw[rows.numpy()] for rows in (batch.here, batch.after))
    reached, follows = (after[..., :4] == after[..., 4:8]).all(-1), batch.follows.numpy()
    assert reached.mean() > 3 * (~agent.learner.replay.rows["continues"]).mean()
    assert (batch.continues.numpy() == ~reached).all()
    assert (batch.rewards.numpy() == reached - 1.0 - 0.25 * (batch.actions.numpy()[..., 0] == 0)).all()
    assert (here[..., 4:8] == after[..., 4:8]).all()
    assert (after[..., 16:20] == 0).all()
    assert not follows.any()
    agent.hindsight.share = 0.5
    batch = agent.learner.sample()
    follows = batch.follows[1:]
    assert follows.any()
    assert (batch.here[1:] == batch.after[:-1])[follows].all()


def test_hindsight_solves_what_is_never_reached_by_chance():
    env, lengths = StatedBits(12), {}
    for share in (0, 0.8):
        agent = nv.VOQL(env, hindsight=share, network="mlp")
        nv.train(agent, env, 2500)
        lengths[share] = np.mean(np.array(nv.evaluate(agent, env, 30).lengths) < 12)
    assert lengths[0] < 0.3 < 0.7 < lengths[0.8]


class Target(gym.Env):
    """A point on a line, which is paid only within a narrow band around a goal that starts out of reach."""

    observation_space = spaces.Dict({key: spaces.Box(-9, 9, (1,)) for key in ("achieved_goal", "desired_goal")})
    action_space = spaces.Box(-1, 1, (1,))

    def compute_reward(self, achieved, desired, info):
        return 1.0 * (np.abs(achieved - desired)[..., 0] < 0.3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal, self.left = np.float32(self.np_random.uniform(-1, 1, 1)), np.float32([8]), 5
        return {"achieved_goal": self.x, "desired_goal": self.goal}, {}

    def step(self, action):
        self.x, self.left = self.x + action, self.left - 1
        reward = self.compute_reward(self.x, self.goal, {})
        return {"achieved_goal": self.x, "desired_goal": self.goal}, reward, False, not self.left, {}


@pytest.mark.parametrize(("share", "learns"), [(0.5, True), (0, False)])
def test_psrl_learns_to_reach_goals_that_were_never_set(share, learns):
    agent, rng = nv.PSRL(Target(), hindsight=share), np.random.default_rng(0)
    agent.add_episodes(nv.collect(lambda *_: rng.uniform(-1, 1, 1), Target(), 200))
    agent.fit()
    goals, x = np.float32([[-0.9], [0.9]]), np.zeros((2, 1), np.float32)
    for _ in range(4):
        x = x + agent.predict({"achieved_goal": x, "desired_goal": goals})[0]
    assert (np.abs(x - goals).max() < 0.45) == learns  # Over half of the way.


@agents
def test_a_saved_agent_gets_the_reward_function_back(tmp_path, agent):
    agent = quick(agent, Bits(8), capacity=256)
    nv.train(agent, Bits(8), 300, tmp_path, eval_episodes=0)
    loaded, detached = nv.load(tmp_path), nv.load(tmp_path)
    for each in (agent, loaded):
        nv.train(each, Bits(8), 70)
    assert same_state(agent.state_dict(), loaded.state_dict())
    with pytest.warns(UserWarning, match="attach"):
        detached.fit(2)


def test_worker_processes_need_not_answer_during_a_refit():
    env = gym.vector.AsyncVectorEnv([Bits] * 2)
    try:
        assert trained(nv.VOQL, env, 100).hindsight.used
    finally:
        env.close()


def test_a_reward_function_that_cannot_serve_is_named():
    class Needy(Bits):
        def compute_reward(self, achieved, desired, info):
            return info["bonus"] if achieved.ndim > 1 else -1.0

    with pytest.raises(nv.UsageError, match="set hindsight to 0"):
        trained(nv.VOQL, Needy(), 100)
    with pytest.raises(nv.UsageError, match="hindsight has no effect"):
        nv.VOQL(gym.make("CartPole-v1"), hindsight=0.5)
