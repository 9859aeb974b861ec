"""Action masks, wherever they are given. The environment itself refuses an illegal action."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from simulators import Asked, picky
from toys import QUICK, Anything, agents, same_state, trained

import neural_voql as nv
from neural_voql.cli import main

pytestmark = pytest.mark.usefixtures("here")
places = pytest.mark.parametrize("where", ["info", "method", "action_mask", "mask"])


@agents
@places
def test_training_and_evaluation_keep_to_the_mask(agent, where):
    env = gym.wrappers.TimeLimit(gym.Wrapper(picky(where)), 4)
    assert nv.evaluate(trained(agent, env, 80), env, 5).cut == 0


def test_a_method_masks_exactly_as_info_does():
    by_info, by_method = (trained(nv.VOQL, picky(where), 100) for where in ("info", "method"))
    assert same_state(by_info.learner.state_dict(), by_method.learner.state_dict())


def test_a_method_need_not_answer_after_the_end():
    class Strict(Asked):
        def action_masks(self):
            assert self.left
            return super().action_masks()

    assert trained(nv.VOQL, Strict("method"), 30).episodes > 3


@pytest.mark.parametrize("where", ["method", "mask"])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "kind", [SyncVectorEnv, AsyncVectorEnv, lambda *a, **k: DictInfoToList(SyncVectorEnv(*a, **k))]
)
def test_vectors_keep_to_the_mask(where, mode, kind):
    env = kind([partial(picky, where)] * 2, autoreset_mode=mode)
    assert len(nv.evaluate(trained(nv.VOQL, env, 40), env, 3).returns) == 3
    env.close()


def test_the_commands_keep_to_a_method():
    line = "train simulators:Picky-v0 --env-arg where=method --num-envs 2 --steps 30 --out run"
    assert [main(each.split()) for each in (line, "resume run --steps 50", "eval run")] == [0, 0, 0]


@pytest.mark.parametrize(
    ("where", "info", "mend"), [("info", None, "observation, info"), ("method", {}, "action_masks")]
)
def test_no_action_is_chosen_without_the_mask(where, info, mend):
    env = picky(where)
    nv.train(nv.VOQL(env), env, 10, "run", eval_episodes=0)
    agent, (observation, _) = nv.load("run"), env.reset()
    for choose in (agent.policy(), agent.act):
        with pytest.raises(nv.UsageError, match=mend):
            choose(observation, info)
        assert choose(observation, {"action_mask": [0, 1, 0, 0]}) == 1


def test_another_part_called_mask_is_only_observed():
    agent = nv.VOQL(Anything(spaces.Dict(mask=spaces.MultiBinary(5)), spaces.Discrete(2)))
    assert agent.policy()({"mask": np.zeros(5)}) in (0, 1)


@pytest.mark.parametrize(("where", "history"), [("method", 1), ("mask", 2)])
def test_an_exported_policy_keeps_to_the_mask(where, history):
    env = picky(where)
    agent = nv.VOQL(env, **QUICK, history=history)
    nv.train(agent, env, 80)
    names, legal = {port.name for port in nv.export(agent, "a.onnx").inputs}, np.eye(4, dtype=np.int8)
    feed = {"observation.x": np.zeros((4, 1), np.float32), "action_mask": legal}
    if history == 2:
        feed = {"observation.x": np.zeros((4, 2, 1), np.float32), "observation.mask": np.stack([legal, 1 - legal], 1)}
    assert names == feed.keys()
    assert onnxruntime.InferenceSession("a.onnx").run(None, feed)[0].tolist() == [0, 1, 2, 3]
