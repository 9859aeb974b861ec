"""Exported policies, in ONNX Runtime."""

import re
import subprocess
import sys
import zlib
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from toys import Anything, Sign, tanh_network, trained

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.spaces.parts import leaf_values

pytestmark = pytest.mark.usefixtures("here")
NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (5, 5, 3), np.uint8),
    mission=spaces.Text(5),
    rest=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([[2, 3]]), spaces.Box(-1, 1, ())]),
)
ACTIONS = spaces.Dict(a=spaces.Box(-2, 3, (2, 1)), b=spaces.Discrete(3, start=5), c=spaces.MultiBinary(2))


class Masked(Anything):
    def mask(self):
        return {"action_mask": np.int8([*self.np_random.permutation([0, 1]), *self.np_random.permutation([0, 1, 1])])}

    def reset(self, **options):
        return super().reset(**options)[0], self.mask()

    def step(self, action):
        return *super().step(action)[:4], self.mask()


def word_flags(text):
    words, flags = re.findall(r"\w+", text), np.zeros(64)
    flags[[zlib.crc32(piece.encode()) % 64 for piece in (*words, *map(" ".join, pairwise(words)), f"<{text}>")]] = 1
    return flags


def require_same_actions(agent, env):
    """On all the steps of some episodes of the policy, as one batch."""
    exported, rows, expected, history = nv.export(agent, "policy.onnx"), [], [], agent.settings.history
    for episode in range(20):
        policy, (observation, info), frames, taken = agent.policy(), env.reset(seed=episode), [], {}
        for step in range(12):
            parts = [
                word_flags(x) if isinstance(x, str) else x for x in leaf_values(env.observation_space, observation)
            ]
            frames, action = [parts, *(frames or [parts] * history)][:history], policy(observation, info)
            row = {port.name: column for port, column in zip(exported.inputs, zip(*frames, strict=True), strict=False)}
            earlier = taken.setdefault(repr(observation), [])
            rows.append(row | info | {"step": step, "taken": [earlier.count(k) for k in range(4)]})
            expected.append(leaf_values(env.action_space, action))
            earlier += expected[-1][:1] * isinstance(action, int)
            observation, _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                break
    feed = {p.name: np.array([row[p.name] for row in rows], p.dtype).reshape(-1, *p.shape) for p in exported.inputs}
    found = onnxruntime.InferenceSession("policy.onnx").run(None, feed)
    assert len(set(map(repr, expected))) > 1
    for ours, theirs in zip(zip(*expected, strict=True), found, strict=True):
        np.testing.assert_array_equal(np.array(ours), theirs, strict=True)
    return {port.name for port in exported.inputs}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Sign(scale=1e-3, offset=1e6, start=-1), {}),
        (Sign(), {"network": "mcnn", "trunk": tanh_network}),
        (Sign(), {"network": "transformer"}),
        (gym.make("Pendulum-v1"), {"history": 3}),
        (gym.make("Taxi-v4"), {}),
        (Anything(NESTED, ACTIONS), {"history": 2}),
        (Masked(spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])), {}),
    ],
    ids=["offset", "mcnn", "transformer", "continuous", "table", "nested", "joint mask"],
)
def test_the_actions_are_the_same(env, settings):
    require_same_actions(trained(nv.VOQL, env, 300, **settings), env)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("LinearMDP", {"action_features": True}), ("RiverSwim", {}), ("RiverSwim", {"network": "mcnn"})],
)
def test_a_horizon_adds_the_step(name, settings):
    env = gym.make(f"neural_voql/{name}-v0", horizon=3, states=3)
    agent = nv.VOQL(env, horizon=3, **settings)
    nv.train(agent, env, 150)
    assert require_same_actions(agent, env) == {"observation", "step"}


def test_a_policy_that_avoids_loops_is_told_what_it_took():
    env = gym.make("FrozenLake-v1")
    agent = trained(nv.VOQL, env, 2000)
    agent.learner.avoids_loops = True
    assert require_same_actions(agent, env) == {"observation", "taken"}


def test_the_file_runs_without_this_package_or_torch(capsys):
    assert main(["train", "CartPole-v1", "--steps", "400", "--no-animate", "--out", "run"]) == 0
    assert main(["export", "run", "--best"]) == 0
    assert "observation: float32[batch, 4]" in capsys.readouterr().out
    code = """
import sys
sys.modules.update(torch=None, neural_voql=None)
import onnxruntime
policy = onnxruntime.InferenceSession("run/policy.onnx")
print([policy.run(["action"], {"observation": [[0, 0, k / 50, k / 5]]})[0].item() for k in range(-5, 6)])
"""
    policy = nv.load("run", best=True).policy()
    expected = [policy(np.float32([0, 0, k / 50, k / 5])) for k in range(-5, 6)]
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(expected)
    assert str(Path(nv.__file__).parent).encode() not in Path("run/policy.onnx").read_bytes()


def test_refusals_give_the_reason(here):
    either = Anything(spaces.OneOf([spaces.Discrete(2)] * 2), spaces.Discrete(2))
    for agent, out, message in (
        (nv.PSRL(Sign()), "a.onnx", "searches its model"),
        (nv.VOQL(either), "a.onnx", "fixed, named ports"),
        (nv.VOQL(Sign()), "config.toml", r"end in \.onnx"),
    ):
        with pytest.raises(nv.UsageError, match=message):
            nv.export(agent, out)
    assert not list(here.iterdir())
