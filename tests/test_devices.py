"""Each test runs on a simulated device, and on a GPU if there is one."""

import contextlib

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from simulated import DEVICE, Literals, Simulated
from toys import Anything, Riddle, Sign, Tiller, agents, bonus_of_the_manual, quick, same_state, trained

import neural_voql as nv
from neural_voql import devices
from neural_voql.cli import main

PICTURE, LINE = spaces.Box(0, 255, (3, 14, 16), np.uint8), spaces.Box(-1, 1, (2,))
TASKS = {
    "vector": lambda: gym.make("CartPole-v1"),
    "grid": lambda: Anything(spaces.Box(0, 1, (6, 6, 2), bool), spaces.Discrete(3)),
    "mixed": lambda: Anything(spaces.Dict(camera=PICTURE, speed=LINE), spaces.MultiDiscrete([6, 7])),
    "masked": lambda: Riddle(LINE, lambda side, rng: rng.uniform(-1, 1, 2), masked=True),
    "finite": lambda: gym.make("neural_voql/DeepSea-v0", size=3),
    "dials": lambda: Anything(LINE, LINE),
    "dial and mask": lambda: Tiller(mixed=True),
    "dials and picture": lambda: Anything(PICTURE, LINE),
    "items": lambda: Anything(spaces.Box(-1, 1, (6, 3)), spaces.Discrete(6)),
}
VOQL_CASES = [
    *((task, {}) for task in TASKS),
    *(("vector", {"network": name}) for name in ("mcnn", "transformer")),
    *(("vector", {"bonus": name}) for name in ("elliptical", "sensitivity", "sensitivity-kernel", "none")),
    ("vector", {"history": 2, "capacity": 256, "refit_every": 128}),
    *(("finite", {"network": name}) for name in ("mlp", "mcnn")),
    ("dials", {"network": "mcnn"}),
    *((task, {"network": "gru"}) for task in ("grid", "dial and mask")),
    ("dials", {"bonus": "sensitivity"}),
]
CASES = [
    *((nv.VOQL, task, settings) for task, settings in VOQL_CASES),
    *((nv.PSRL, task, {"effort": 0.02}) for task in ("vector", "masked", "finite", "dials")),
    (nv.PSRL, "grid", {"effort": 0.02, "network": "cnn"}),
]


@pytest.fixture(params=["simulated", "cuda"])
def simulator(request, monkeypatch):
    """With this, `device="cuda"` works. It is None on a real GPU."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
        yield None
        return
    monkeypatch.setattr("neural_voql.agents.base.find_device", lambda name: DEVICE if name == "cuda" else devices.HOST)
    with Literals(), Simulated() as simulated:
        yield simulated


@contextlib.contextmanager
def no_waiting(simulator):
    if simulator:
        simulator.waits.clear()
        yield
        assert simulator.waits == []
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(("agent", "task", "settings"), CASES)
def test_all_the_work_is_on_the_device(simulator, agent, task, settings):
    env = TASKS[task]()
    learner = quick(agent, env, device="cuda", **settings)
    if simulator:
        simulator.host_products = 0  # A network is tried on the host when it is built.
    nv.train(learner, env, 330 if "capacity" in settings else 100 if agent is nv.VOQL else 56)
    assert not (simulator and simulator.host_products)
    assert all(map(np.isfinite, [*learner.metrics().values(), nv.evaluate(learner, env, 1).mean]))
    assert len(learner.trajectory(10).widths) == 10


@pytest.mark.parametrize("network", ["auto", "linear"])
def test_the_papers_form_runs_on_the_device(simulator, network):
    env = TASKS["finite"]()
    returns = [
        nv.train(nv.VOQL(env, horizon=3, network=network, bonus="ensemble", device=device), env, 30)
        for device in ("cuda", "cpu")
    ]
    assert [episode.length for episode in returns[0]] == [3] * 10
    if simulator:
        assert returns[0] == returns[1]


def test_it_learns_on_the_device(simulator):
    assert nv.evaluate(trained(nv.VOQL, Sign(), 260, device="cuda"), Sign(), 100).mean > 0.85


@pytest.mark.parametrize("simulator", ["simulated"], indirect=True)  # A GPU rounds in its own way.
@pytest.mark.parametrize(
    ("agent", "task"),
    [*((nv.VOQL, task) for task in ("vector", "masked", "finite", "dial and mask")), (nv.PSRL, "dials")],
)
def test_the_device_learns_what_the_cpu_does(simulator, agent, task):
    steps, settings = (97, {}) if agent is nv.VOQL else (52, {"effort": 0.05})
    there, here = (trained(agent, TASKS[task](), steps, device=device, **settings) for device in ("cuda", "cpu"))
    assert same_state(there.on_host().state_dict(), here.state_dict())


@pytest.mark.parametrize("simulator", ["simulated"], indirect=True)
@pytest.mark.parametrize(("task", "settings"), [("finite", {}), ("finite", {"network": "table"}), ("dials", {})])
def test_the_device_has_the_values_that_the_cpu_does(simulator, task, settings):
    env = TASKS[task]()
    agents = [nv.VOQL(env, warmup=64, device=device, **settings) for device in ("cuda", "cpu")]
    for agent in agents:
        nv.train(agent, env, 65)
    seen, action = env.reset(seed=0), env.action_space.sample()
    there, here = (agent.q_values(*seen, actions=[action]) for agent in agents)
    assert (there.mean, there.optimistic, there.bonus) == (here.mean, here.optimistic, here.bonus)


def test_stored_rows_reach_the_device_also_when_they_are_overwritten(simulator):
    agent = trained(nv.VOQL, TASKS["vector"](), 400, device="cuda", capacity=256, refit_every=128)
    observations = agent.learner.replay.observations
    with devices.working_on(agent.device):
        there = observations.sample()
    assert observations.frames.recycled
    assert np.array_equal(there, observations.sample())


@pytest.mark.parametrize("task", ["vector", "grid", "mixed", "masked", "dials", "dial and mask"])
def test_an_update_never_waits_for_the_device(simulator, task):
    agent = trained(nv.VOQL, TASKS[task](), 90, device="cuda")
    with devices.working_on(agent.device):
        agent.learner.update(agent.learner.sample())  # The first solves the bonus for the new data.
        with no_waiting(simulator):
            for _ in range(4):
                agent.learner.update(agent.learner.sample())
        with pytest.raises((AssertionError, RuntimeError)), no_waiting(simulator):
            agent.learner.q.oracle.network.require_finite()


def test_planning_waits_only_once_to_check_its_result(simulator, monkeypatch):
    agent = trained(nv.PSRL, TASKS["dials"](), 52, device="cuda", effort=0.02)
    world = agent.continuous
    monkeypatch.setattr(world.solver.critic, "require_finite", lambda: None)
    with devices.working_on(agent.device):
        model, starts = world.posterior.model(), world.real[:, : world.code.size]
        with no_waiting(simulator):
            world.solver.solve([model, model], starts, rounds=2)


@agents
@pytest.mark.parametrize("route", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(simulator, tmp_path, agent, route):
    env, settings = TASKS["vector"](), {} if agent is nv.VOQL else {"effort": 0.02}
    learner = quick(agent, env, device=route[0], **settings)
    nv.train(learner, env, 70, tmp_path, eval_episodes=0)
    moved = nv.load(tmp_path, device=route[1])
    assert moved.device != learner.device
    assert same_state(moved.on_host().state_dict(), learner.on_host().state_dict())
    assert main(["resume", str(tmp_path), "--steps", "97", "--device", route[1]]) == 0
    assert f'device = "{route[1]}"' in (tmp_path / "config.toml").read_text()


def test_an_agent_on_the_device_is_exported(simulator, tmp_path):
    agent = trained(nv.VOQL, Sign(), 260, device="cuda")
    session = onnxruntime.InferenceSession(nv.export(agent, tmp_path / "policy.onnx").path)
    observations = np.array([[2.0, 0, 0], [-2.0, 0, 0]])
    assert session.run(None, {session.get_inputs()[0].name: observations})[0].tolist() == [1, 0]


def test_the_bonus_of_the_manual_needs_no_word_of_devices(simulator, tmp_path):
    bonus = bonus_of_the_manual()
    nv.train(quick(nv.VOQL, Sign(), bonus=bonus), Sign(), 70, tmp_path)
    agent = nv.load(tmp_path, bonus=bonus, device="cuda")
    nv.train(agent, Sign(), 40)
    assert agent.learner.q.bonus.gathered.device == agent.device


def test_a_run_from_a_missing_gpu_opens_on_the_cpu_but_resumes_only_when_told(tmp_path, capsys):
    env = TASKS["vector"]()
    nv.train(quick(nv.VOQL, env), env, 70, tmp_path, eval_episodes=0)
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace('"cpu"', '"cuda:99"'))
    assert nv.load(tmp_path).device == devices.HOST
    assert main(["eval", str(tmp_path), "--episodes", "1"]) == 0
    assert main(["resume", str(tmp_path), "--steps", "80"]) == 2
    assert "no device cuda:99" in capsys.readouterr().err
    assert main(["resume", str(tmp_path), "--steps", "80", "--device", "auto"]) == 0


def test_an_unknown_device_is_refused_before_anything_is_written(here, capsys):
    assert main(["train", "CartPole-v1", "--device", "cdua"]) == 2
    assert "Did you mean 'cuda'" in capsys.readouterr().err
    assert not list(here.iterdir())
