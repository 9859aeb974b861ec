"""Callbacks, targets and the best policy."""

import json

import gymnasium as gym
import numpy as np
import pytest
from toys import QUICK, Sign

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs.tables import PROGRESS


def test_a_callback_sees_every_step_and_can_stop_the_run(tmp_path):
    env, seen = gym.make("CartPole-v1"), []
    agent, callbacks = nv.VOQL(env, **QUICK), [seen.append, lambda _: "a value", lambda now: np.int64(now.steps) == 130]
    episodes = nv.train(agent, env, 1000, tmp_path, callbacks=callbacks, eval_every=50, animate=False)
    assert [moment.steps for moment in seen] == list(range(1, 131))
    assert [moment.steps for moment in seen if moment.evaluation] == [50, 100]
    assert [episode for moment in seen for episode in moment.episodes] == episodes
    assert nv.load(tmp_path).steps == json.loads((tmp_path / "result.json").read_text())["steps"] == 130


def test_a_callback_that_raises_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        nv.train(nv.VOQL(Sign()), Sign(), 100, tmp_path, callbacks=lambda now: 1 / (40 - now.steps))
    assert nv.load(tmp_path).steps == 40
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(("target", "stops"), [(0.9, True), (1.1, False)])
def test_a_target_stops_the_run_without_a_folder(target, stops):
    agent = nv.VOQL(Sign(), **QUICK)
    nv.train(agent, Sign(), 600, eval_env=Sign(), target=target, eval_episodes=40)
    assert (QUICK["warmup"] < agent.steps < 600) == stops


def test_a_target_from_the_command_line(here, capsys):
    line = "train neural_voql/DeepSea-v0 --env-arg size=3 --out run --eval-every 100 --steps 2000 --target 0.9"
    assert main(line.split()) == 0
    assert "reached the target of 0.9" in capsys.readouterr().out
    assert nv.load("run").steps < 1000
    assert main(["resume", "run", "--steps", "1000", "--target", "inf"]) == 0
    assert nv.load("run").steps == 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": 1, "eval_episodes": 0}, "eval_episodes"),
        ({"callbacks": [3]}, "function"),
    ],
)
def test_what_cannot_work_is_refused_first(here, options, message):
    with pytest.raises(nv.UsageError, match=message):
        nv.train(nv.VOQL(Sign()), Sign(), 10, "run", **options)
    assert not list(here.iterdir())


def test_the_best_policy_outlives_worse_training(tmp_path):
    agent, options = nv.VOQL(Sign(), **QUICK), {"eval_env": Sign(), "eval_episodes": 50, "eval_every": 200}
    nv.train(agent, Sign(), 400, tmp_path, **options)
    nv.train(nv.load(tmp_path), Sign(reward=-5), 800, tmp_path, **options)
    last, best = (nv.evaluate(nv.load(tmp_path, best=best), Sign(), 50).mean for best in (False, True))
    assert last < 0.3 < 0.9 < best == max(mark.mean or 0 for mark in PROGRESS.read(tmp_path))


@pytest.mark.parametrize(("limit", "every"), [(5, 10), (25, 25), (500, 40)])
def test_evaluations_are_spread_over_the_run_but_an_episode_apart(limit, every):
    env, seen = gym.make("CartPole-v1", max_episode_steps=limit), []
    nv.train(nv.VOQL(env), env, 200, callbacks=seen.append, eval_episodes=1)
    assert [moment.steps for moment in seen if moment.evaluation] == list(range(every, 201, every))


def test_a_run_without_evaluations_has_no_best_policy(here, capsys):
    assert main(["train", "CartPole-v1", "--steps", "5", "--eval-episodes", "0", "--out", "run"]) == 0
    assert main(["eval", "run", "--best"]) == 2
    assert "no best policy" in capsys.readouterr().err
