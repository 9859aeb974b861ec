"""Policies as torch modules, and exported, in ONNX Runtime."""

import copy
import pickle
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
import torch
from fixtures.tasks import Locks, Offers
from gymnasium import spaces
from toys import QUICK, Anything, Sign, same_state, tanh_network, trained

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.spaces.parts import assemble, leaf_values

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


def played(agent, env):
    """The frames, infos, step numbers and actions of some episodes of the policy, with each part apart."""
    steps, history = [], agent.settings.history
    for episode in range(20):
        policy, (observation, info), frames = agent.policy(), env.reset(seed=episode), []
        for step in range(12):
            parts = leaf_values(env.observation_space, observation)
            frames, action = [parts, *(frames or [parts] * history)][:history], policy(observation, info)
            steps.append(
                (list(zip(*frames, strict=True)), info | {"step": step}, leaf_values(env.action_space, action))
            )
            observation, _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                break
    frames, infos, actions = zip(*steps, strict=True)
    parts = [np.array(part) if history > 1 else np.array(part)[:, 0] for part in zip(*frames, strict=True)]
    return parts, infos, [np.array(part) for part in zip(*actions, strict=True)]


def require_same_actions(agent, env):
    """From the policy, the module and ONNX, the last two on one batch. Returns the names of the inputs."""
    exported, (parts, infos, expected) = nv.export(agent, "policy.onnx"), played(agent, env)
    assert any(len(np.unique(part, axis=0)) > 1 for part in expected)
    keywords = {s.name: np.array([info[s.name] for info in infos], s.dtype) for s in exported.inputs[len(parts) :]}
    from_module = agent.module()(assemble(env.observation_space, iter(parts)), **keywords)
    hashed = [np.vectorize(word_flags, signature="()->(n)")(x) if x.dtype.kind == "U" else x for x in parts]
    feed = {spec.name: part.astype(spec.dtype) for spec, part in zip(exported.inputs, hashed, strict=False)}
    from_file = onnxruntime.InferenceSession("policy.onnx").run(None, feed | keywords)
    for found in ([part.numpy() for part in leaf_values(env.action_space, from_module)], from_file):
        for ours, theirs in zip(expected, found, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-4, strict=True)
    return {spec.name for spec in exported.inputs}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        pytest.param(Sign(scale=1e-3, offset=1e6, start=-1), {}, id="offset"),
        pytest.param(Sign(), {"network": "mcnn", "trunk": tanh_network}, id="mcnn"),
        pytest.param(Sign(), {"network": "transformer"}, id="transformer"),
        pytest.param(Offers(), {}, id="items"),
        pytest.param(gym.make("Pendulum-v1"), {"history": 3}, id="continuous"),
        pytest.param(gym.make("Pendulum-v1"), {"network": "mcnn"}, id="continuous mcnn"),
        pytest.param(gym.make("Pendulum-v1"), {"bins": 5}, id="levels"),
        pytest.param(gym.make("Taxi-v4"), {}, id="table"),
        pytest.param(gym.make("FrozenLake-v1"), {"network": "table", "history": 2}, id="table alone"),
        pytest.param(Locks(), {}, id="groups"),
        pytest.param(Anything(NESTED, ACTIONS), {"history": 2}, id="nested and mixed"),
        pytest.param(Masked(spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])), {}, id="joint mask"),
    ],
)
def test_the_actions_are_the_same(env, settings):
    agent = nv.VOQL(env, **settings | ({"warmup": 64} if settings.get("network") == "table" else QUICK))
    nv.train(agent, env, 300)
    require_same_actions(agent, env)


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(gym.make("Pendulum-v1"), id="continuous"),
        pytest.param(gym.make("Taxi-v4"), id="finite"),
        pytest.param(Anything(NESTED, ACTIONS), id="wide and mixed"),
        pytest.param(Masked(spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])), id="joint mask"),
    ],
)
def test_the_actions_of_psrl_are_the_same(env):
    require_same_actions(trained(nv.PSRL, env, 100), env)


def test_the_table_answers_only_for_its_own_observations_and_masks():
    env = Masked(spaces.Discrete(12), spaces.MultiDiscrete([2, 3]))
    agent = trained(nv.VOQL, env, 150)
    assert require_same_actions(agent, env) == {"observation", "action_mask"}
    module, ((observations,), infos, _) = agent.module(), played(agent, env)
    masks = np.array([info["action_mask"] for info in infos])
    with_table, module.table = module(observations, masks), None
    assert not torch.equal(module(observations, masks), with_table)


def test_a_mask_picks_among_the_proposals():
    env = Anything(spaces.Box(-1, 1, (2,)), spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)]))
    agent, observations = trained(nv.VOQL, env, 200), np.float32([[0, 0], [0.5, -1], [1, 0.2]])
    masks = np.eye(3, dtype=np.int8)
    continuous, choices = agent.module()(observations, masks)
    assert choices.tolist() == [0, 1, 2]
    for observation, mask, found in zip(observations, masks, continuous, strict=True):
        assert agent.policy()(observation, {"action_mask": (None, mask)})[0] == pytest.approx(found.numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("LinearMDP", {"action_features": True}), ("RiverSwim", {}), ("RiverSwim", {"network": "mcnn"})],
)
def test_a_horizon_adds_the_step(name, settings):
    env = gym.make(f"neural_voql/{name}-v0", horizon=3, states=3)
    agent = nv.VOQL(env, horizon=3, **settings)
    nv.train(agent, env, 150)
    assert require_same_actions(agent, env) == {"observation", "step"}


@pytest.mark.parametrize(("task", "network"), [("Pendulum-v1", "auto"), ("FrozenLake-v1", "mcnn")])
def test_the_module_stands_alone(task, network):
    env = gym.make(task)
    agent = trained(nv.VOQL, env, 200, network=network)
    module, observations = agent.module(), torch.as_tensor(played(agent, env)[0][0])
    before, state = module(observations), copy.deepcopy(module.state_dict())
    nv.train(agent, env, 200)
    assert same_state(dict(module.state_dict()), dict(state))
    assert not same_state(dict(agent.module().state_dict()), dict(state))
    program = torch.export.export(module, (observations,)).module()
    for twin in (module.train(), pickle.loads(pickle.dumps(module)), program):
        assert torch.equal(twin(observations), before)
    assert copy.deepcopy(module).to("meta")(observations).is_meta  # Every tensor moves with it.


def test_the_module_names_what_it_lacks():
    masked = trained(nv.VOQL, Masked(spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])), 10)
    for agent, observation, message in (
        (nv.VOQL(Sign()), np.zeros(3), r"takes a batch, observation: float64\[batch, 3\]"),
        (nv.VOQL(Sign(), horizon=1), np.zeros((1, 3)), "also needs step"),
        (masked, np.zeros((1, 2)), "also needs action_mask"),
        (nv.VOQL(Anything(NESTED, ACTIONS)), {}, "does not fit"),
    ):
        with pytest.raises(nv.UsageError, match=message):
            agent.module()(observation)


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
        (nv.VOQL(either), "a.onnx", "fixed, named parts"),
        (nv.VOQL(Sign()), "config.toml", r"end in \.onnx"),
    ):
        with pytest.raises(nv.UsageError, match=message):
            nv.export(agent, out)
    assert not list(here.iterdir())
