"""The test of whether the past predicts what the observation does not, and the run's notice of it."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from ailments import FULLY_OBSERVED, PARTLY_OBSERVED, Cue, Patience
from toys import global_generators

import neural_voql as nv
from neural_voql.runs.experience import Experience
from neural_voql.runs.markov import predictability

RANDOM = {"warmup": 10**6}


@pytest.mark.parametrize("name", [*FULLY_OBSERVED, *PARTLY_OBSERVED])
def test_only_hidden_state_is_found(name):
    env = (FULLY_OBSERVED | PARTLY_OBSERVED)[name]()
    agent = nv.VOQL(env, **RANDOM)
    nv.train(agent, env, 999)
    assert bool(predictability(Experience.of(agent)).hidden) == (name in PARTLY_OBSERVED)


def notices(agent, env, steps, *folder):
    with warnings.catch_warnings(record=True, action="always") as said:
        nv.train(agent, env, steps, *folder, eval_episodes=0)
    return [str(each.message) for each in said if "hide some" in str(each.message)]


def test_a_run_says_so_once_and_names_both_options(tmp_path):
    agent, outside = nv.VOQL(Cue(), **RANDOM), global_generators()
    (text,) = notices(agent, Cue(), 2010, tmp_path)
    assert "history=4" in text and 'network="gru"' in text and "about the reward" in text
    assert global_generators() == outside
    assert notices(agent, Cue(), 2000) == notices(nv.load(tmp_path), Cue(), 2000, tmp_path) == []


def test_with_progress_it_is_a_line_and_with_a_history_nothing(capsys):
    nv.train(nv.PSRL(Cue(), **RANDOM), Cue(), 1000, progress=True)
    assert capsys.readouterr().err.count("hide some of its state") == 1
    assert notices(nv.VOQL(Cue(), history=2, **RANDOM), Cue(), 1000) == []


def test_episodes_are_followed_across_lanes_and_a_full_buffer():
    env = gym.vector.SyncVectorEnv([Patience] * 2)
    agent = nv.VOQL(env, capacity=256, **RANDOM)
    nv.train(agent, env, 360)
    stored = Experience.of(agent)
    starts, lengths = np.unique(stored.firsts, return_counts=True)
    assert lengths.tolist() == [2, 2] + [6] * 42
    assert set(stored.returns(0.5)[starts[2:]]) == {1, 5 / 32}
