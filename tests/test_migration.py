"""Run folders that earlier releases wrote."""

import json
import shutil
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from toys import same_state

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.experiments.sweeps.jobs import seeded
from neural_voql.experiments.sweeps.worker import work
from neural_voql.replay import ReplayBuffer
from neural_voql.runs import checkpoint
from neural_voql.runs.config import Config
from neural_voql.runs.environments import make_env
from neural_voql.runs.migration.loops import without_loops
from neural_voql.spaces import ActionSpec, EncodedObservation, ObservationSpec

FIXTURES = Path(__file__).with_name("fixtures")
NAMES = [path.relative_to(FIXTURES).as_posix() for path in sorted(FIXTURES.glob("format-*/*"))]


def copied(name, place):
    folder = shutil.copytree(FIXTURES / name, place)
    return folder, json.loads((folder / "expected.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def require_returns(agent, folder, expected):
    returns = nv.evaluate(agent, make_env(Config.of_run(folder).run), len(expected)).returns
    assert returns == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_opens_untouched_and_resumes(tmp_path, name):
    folder, expected = copied(name, tmp_path / "run")
    agent = nv.load(folder, trust=True)
    assert agent.steps == expected["steps"]
    if "mean_return" in expected:  # Its policy is rebuilt, so it earns as much, but not episode by episode.
        found = nv.evaluate(agent, make_env(Config.of_run(folder).run), expected["episodes"]).mean
        assert found > expected["mean_return"] - 0.05 * abs(expected["mean_return"])
    else:
        require_returns(agent, folder, expected["returns"])
    if "values" in expected:
        values = agent.learner.q.oracle.predict(agent.learner.replay.points(np.arange(3)))
        assert values[:, 0].flatten().tolist() == pytest.approx(expected["values"], abs=1e-4)
    assert contents(folder) == contents(FIXTURES / name)

    rows = (folder / "episodes.csv").read_text().splitlines()[1:]
    with warnings.catch_warnings(action="error", category=UserWarning):  # The open episode is brought back too.
        assert main(["resume", str(folder), "--trust", "--steps", str(expected["steps"] + 60)]) == 0
    assert nv.load(folder).steps == expected["steps"] + 60
    assert all(map(str.startswith, (folder / "episodes.csv").read_text().splitlines()[1:], rows, strict=False))
    if getattr(agent, "horizon", None) == 0:
        assert nv.load(folder).learner.calibration.rewards.centre == 0


@pytest.mark.parametrize("name", ["format-4/levels", "format-4/memories"])
def test_the_best_policy_opens_beside_a_later_checkpoint(tmp_path, name):
    folder, expected = copied(name, tmp_path / "run")
    require_returns(nv.load(folder, best=True), folder, expected["best_returns"])
    nv.train(nv.load(folder), make_env(Config.of_run(folder).run), 5, folder, eval_episodes=0)
    require_returns(nv.load(folder, best=True), folder, expected["best_returns"])


@pytest.mark.parametrize("name", NAMES)
def test_the_module_acts_as_the_policy(name):
    agent, env = nv.load(FIXTURES / name, trust=True), make_env(Config.of_run(FIXTURES / name).run)
    observations = [env.reset(seed=seed)[0] for seed in range(5)]
    actions = agent.module()(np.array(observations), step=np.zeros(5))
    np.testing.assert_allclose(actions, [agent.policy()(observation) for observation in observations], atol=1e-5)


def test_psrl_keeps_its_model():
    folder = FIXTURES / "format-2/psrl"
    stored = checkpoint.read(folder / "checkpoint.safetensors")[0]["agent"]["continuous"]["posterior"]
    posterior = nv.load(folder).continuous.posterior
    assert posterior.oracle.network.average.equal(stored["oracle"]["memory"]["network"]["average"])
    assert posterior.facts.trend.equal(stored["facts"]["trend"])


def test_a_table_is_solved_and_exported(tmp_path):
    folder = FIXTURES / "format-4/table"
    agent, path = nv.load(folder), nv.export(folder, tmp_path / "policy.onnx").path
    assert same_state(agent.state_dict(), nv.load(folder).state_dict())
    table, before = agent.learner.table, agent.learner.table.estimates
    table.refit(agent.learner.q.oracle.predict)
    assert table.estimates == pytest.approx(before, rel=1e-4)
    (actions,) = onnxruntime.InferenceSession(path).run(None, {"observation": np.arange(24, 37)})
    assert actions.tolist() == [1] * 11 + [2, 0]  # Along the cliff.


def test_the_gaps_keep_their_size_in_rewards():
    folder = FIXTURES / "format-4/items"
    stored = checkpoint.read(folder / "checkpoint.safetensors")[0]["agent"]["learner"]["oracle"]["memory"]["network"]
    learner = nv.load(folder, trust=True).learner
    size = learner.calibration.bonus_size
    for name in ("scale", "offset"):
        in_rewards = getattr(learner.q.oracle.network, name).numpy() * [1, size, size, size, 1, 1, 1]
        assert in_rewards == pytest.approx(stored[name].numpy())


def test_a_held_action_goes_on_and_its_rows_stay():
    agent = nv.load(FIXTURES / "format-4/levels")
    assert (agent.lanes[0].repeats, agent.settings.bins, agent.settings.discount) == (1, 5, 0.99)
    assert agent.learner.replay.rows["steps"].sum() == agent.steps - 2


def test_a_policy_is_led_out_of_a_loop_among_look_alikes():
    """Slot 1 hides two states. Action 0 there wins from one and goes back to slot 2 from the other; action 1 wins."""
    replay = ReplayBuffer(ObservationSpec(1), ActionSpec((2,)), 256, 1.0)
    slots = [replay.slot(EncodedObservation(np.float32([[k]]))) for k in range(4)]
    for episode in ([(0, 0, 1), (1, 0, 3)], [(2, 0, 1), (1, 0, 2), (2, 0, 1), (1, 1, 3)], [(0, 0, 1), (1, 1, 3)]):
        for step, (here, action, after) in enumerate(episode):
            replay.add(slots[here], [action], float(after == 3), slots[after], after == 3, min(step, 1))
    assert without_loops({0: (0,), 1: (0,), 2: (0,)}, replay, 0.99) == {0: (0,), 1: (1,), 2: (0,)}


@pytest.mark.parametrize("name", ["format-1/continuous", "format-2/horizon", "format-4/levels"])
def test_an_earlier_config_starts_a_run(tmp_path, name):
    config = shutil.copy(FIXTURES / name / "config.toml", tmp_path / "mine.toml")
    flags = ["--steps", "20", "--eval-episodes", "0", "--out", str(tmp_path / "run")]
    assert main(["train", "--config", str(config), *flags]) == 0
    assert nv.load(tmp_path / "run").settings == nv.load(FIXTURES / name).settings


def test_a_present_config_keeps_a_former_default(tmp_path):
    env = gym.make("CartPole-v1")
    nv.train(nv.VOQL(env, dither=0.05), env, 5, tmp_path, eval_episodes=0)
    assert nv.load(tmp_path).settings.dither == 0.05


def test_a_transformer_on_a_list_keeps_its_trunk(tmp_path):
    config = copied("format-4/items", tmp_path / "run")[0] / "config.toml"
    config.write_text(config.read_text().replace('network = "auto"', 'network = "transformer"'))
    assert Config.of_run(config.parent).agent.trunk == "mlp"


def test_an_earlier_sweep_is_extended_by_its_own_command(tmp_path):
    folder, _ = copied("format-3/voql", tmp_path / "seed-0")
    values = {"env": "CartPole-v1", "bonus": "none", "dither": 0.05, "eval_episodes": 0}
    for steps in (410, 420):  # The second finds the present format.
        (job,) = seeded(tmp_path, values | {"steps": steps}, [0])
        assert work(job)
        assert nv.load(folder).steps == steps
    with pytest.raises(nv.UsageError, match=r"discount = 0\.99, not 0\.9"):
        seeded(tmp_path, values | {"discount": 0.9}, [0])
