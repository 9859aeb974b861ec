"""The ordinary tasks, and the command that scores agents on them. Nothing here learns."""

import argparse
import os

import numpy as np
import pytest
import suite
from gymnasium.utils.env_checker import check_env, data_equivalence
from harness import run_all
from ordinary import GROUPS, OWN_TASKS
from ordinary.task import random_returns, rule_returns

each_task = pytest.mark.parametrize("task", OWN_TASKS.values(), ids=OWN_TASKS)


def trace(env, steps=60):
    """What the rule meets and does, with a check that it stays within the spaces."""
    outcomes = [env.reset(seed=0)]
    for _ in range(steps):
        action = env.rule(outcomes[-1][0])
        assert action in env.action_space
        outcomes.append((*env.step(action), action))
        assert outcomes[-1][0] in env.observation_space
        if any(outcomes[-1][2:4]):
            outcomes.append(env.reset())
    return outcomes


@each_task
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)", "error:.*(obs|reward|signal) returned")
def test_a_task_passes_gymnasiums_checker(task):
    class Lenient(task):
        def step(self, action):
            """The checker knows nothing of masks."""
            return super().step(action if self.allowed is None or self.allowed[action] else self.allowed.argmax())

    assert check_env(Lenient(), skip_render_check=True) is None


@each_task
def test_a_seed_fixes_the_parameters(task):
    def behaviour(seed):
        return trace(task(seed)), random_returns(task(seed), task.episodes // 20)

    first = behaviour(1)
    assert data_equivalence(first, behaviour(1), exact=True)
    varies = any(not data_equivalence(first, behaviour(seed), exact=True) for seed in (2, 3))
    assert varies == (task not in GROUPS["cases"].values())


@each_task
@pytest.mark.parametrize("seed", [0, 1])
def test_the_rule_clearly_beats_random_play(task, seed):
    env, episodes = task(seed, evaluation=True), max(task.episodes // 8, 10)
    gaps = rule_returns(env, episodes) - random_returns(env, episodes)
    assert gaps.mean() > 3 * gaps.std() / np.sqrt(episodes)


def test_evaluation_pays_the_mean_of_a_noisy_reward():
    played, evaluated = (random_returns(OWN_TASKS["Insurance"](evaluation=flag), 500) for flag in (False, True))
    assert played.mean() == pytest.approx(evaluated.mean(), rel=0.2)
    assert played.std() > 10 * evaluated.std()


def test_an_offset_is_paid_in_training_alone():
    goal, shifted = OWN_TASKS["Goal"], OWN_TASKS["GoalMinus1"]
    assert {outcome[1] for outcome in trace(shifted()) if len(outcome) > 2} == {-1, 0}
    assert data_equivalence(trace(shifted(evaluation=True)), trace(goal()), exact=True)


def test_a_forbidden_action_is_an_error():
    env = OWN_TASKS["Jobs"]()
    forbidden = env.reset(seed=0)[1]["action_mask"].argmin()
    with pytest.raises(ValueError, match="forbids"):
        env.step(forbidden)


def dies_on_seed_0(task_name, seed, agent):
    if seed == 0:
        os._exit(1)
    return {"rule": 2.0, "random": 0.0, "share": seed / 4, "cpu": 1.0, "MB": 100.0}


def test_a_crash_is_a_failed_seed_and_only_it_is_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    jobs = [{"task_name": "Price", "seed": seed, "agent": "voql"} for seed in range(2)]
    for _ in range(2):
        records = run_all(dies_on_seed_0, jobs, argparse.Namespace(out=tmp_path, jobs=1), isolated=True)
    assert "| failed 0.25 |" in next(suite.tables(records))
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 3
