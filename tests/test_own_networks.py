"""Users' own networks: parts by name, batch norms, and the checks for continuous actions."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import neural_voql as nv
from neural_voql.bonuses import Elliptical
from neural_voql.cli import main
from neural_voql.networks import build
from neural_voql.regression import NetworkFit, Regression, Training
from neural_voql.spaces import ActionSpec, Encoder

SPACE = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(-9, 9, (2, 3)), spaces.Discrete(3)]),
    clock=spaces.Box(0, 1000, (), np.float32),
)
CHOICE, AMOUNT = spaces.Discrete(2), spaces.Box(-1, 1, (1,))


class Branches(nn.Module):
    """A layer for each input. It keeps the last inputs that it was shown."""

    def __init__(self, shapes):
        super().__init__()
        self.shapes = shapes
        self.layers = nn.ModuleDict({name: nn.Linear(int(np.prod(shape)), 32) for name, shape in shapes.items()})

    def forward(self, inputs):
        if not torch.compiler.is_compiling():
            self.shown = {name: values.detach() for name, values in inputs.items()}
        return sum(layer(inputs[name].reshape(inputs[name].shape[0], -1)) for name, layer in self.layers.items()).relu()


@nv.by_name
def branches(shapes):
    return Branches(shapes)


class Recall(gym.Env):
    """Pays for the sign of the arm's first value one step ago."""

    def __init__(self, action_space=CHOICE):
        self.observation_space, self.action_space = SPACE, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.values = 0, []
        return self.look(), {}

    def look(self):
        arm = self.np_random.uniform(-9, 9, (2, 3)).astype(np.float32)
        self.values.append(arm[0, 0])
        return {"arm": (arm, self.time % 3), "clock": np.array(self.time, np.float32)}

    def step(self, action):
        reward = float((np.ravel(action)[0] > 0) == (self.values[-2:][0] > 0))
        self.time += 1
        return self.look(), reward, self.time == 4, False, {}


gym.register("Recall-v0", Recall)


def test_the_critic_and_the_actor_get_each_part_in_its_own_shape():
    learner = nv.VOQL(Recall(AMOUNT), network=branches, history=2).learner
    parts = {"arm/0": (2, 2, 3), "arm/1": (2, 3), "clock": (2,)}
    assert learner.maximiser.network.trunk.module.shapes == parts
    critic = learner.q.oracle.network.trunk.module
    assert critic.shapes == parts | {"action": (1,)}
    assert {name: values.shape[1:] for name, values in critic.shown.items()} == critic.shapes


def test_a_plain_observation_has_one_name():
    module, _ = build(branches, Encoder(spaces.Box(0, 255, (8, 8, 3), np.uint8)).obs_spec, np.random.default_rng(0))
    assert module.module.shapes == {"observation": (8, 8, 3)}


def test_a_history_is_of_real_frames_on_one_scale_with_the_oldest_first():
    env = Recall()
    agent = nv.VOQL(env, network=branches, history=3, warmup=64, dither=0)
    nv.train(agent, env, 64)
    observation, shown = env.reset(seed=0)[0], []
    for _ in range(3):
        action = agent.act(observation)
        shown.append(agent.learner.q.oracle.network.trunk.module.shown)
        observation, *outcome = env.step(action)
        agent.observe(observation, *outcome)
    newest = torch.stack([inputs["arm/0"][0, -1] for inputs in shown])
    assert torch.equal(shown[-1]["arm/0"][0], newest)
    first, second, third = shown[-1]["clock"][0].tolist()
    assert third - second == pytest.approx(second - first, rel=1e-4)
    assert 0.3 < third - second < 3


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        (CHOICE, {"network": branches}),
        (AMOUNT, {"network": branches}),
        (CHOICE, {"network": "mcnn", "trunk": branches}),
    ],
)
def test_it_learns_from_an_earlier_frame(actions, settings):
    env = Recall(actions)
    agent = nv.VOQL(env, history=2, **settings)
    nv.train(agent, env, 700)
    assert nv.evaluate(agent, env, episodes=30).mean > 3.3  # Without the earlier frame, the best is 2.5.


def test_a_run_that_names_it_resumes_exactly(here):
    flags = ["--network", f"{__name__}:branches", "--history", "2", "--warmup", "32", "--eval-episodes", "0"]
    assert main(["train", "Recall-v0", "--out", "whole", "--steps", "130", *flags]) == 0
    assert main(["train", "Recall-v0", "--out", "halves", "--steps", "70", *flags]) == 0
    assert main(["resume", "halves", "--steps", "130"]) == 0
    assert torch.equal(*(nv.load(folder).learner.q.oracle.network.vector for folder in ("whole", "halves")))


def test_a_folder_stores_its_import_path(tmp_path):
    env = Recall()
    nv.train(nv.VOQL(env, network=branches), env, 4, tmp_path, eval_episodes=0)
    assert nv.load(tmp_path).settings.network == f"{__name__}:branches"


def test_its_export_acts_as_the_policy_does(tmp_path):
    runtime, env = pytest.importorskip("onnxruntime"), Recall()
    agent = nv.VOQL(env, network=branches, history=2, warmup=64)
    nv.train(agent, env, 200)
    session, pairs, wanted = runtime.InferenceSession(nv.export(agent, tmp_path / "policy.onnx").path), [], []
    for seed in range(30):
        policy, first = agent.policy(), env.reset(seed=seed)[0]
        second = env.step(policy(first))[0]
        pairs.append([(*frame["arm"], frame["clock"]) for frame in (second, first)])
        wanted.append(policy(second))
    ports = enumerate(session.get_inputs())
    feed = {port.name: np.array([[frame[k] for frame in pair] for pair in pairs]) for k, port in ports}
    assert session.run(None, feed)[0].tolist() == wanted


def test_what_cannot_work_is_refused():
    with pytest.raises(nv.UsageError, match="no named parts"):
        nv.PSRL(Recall(), network=branches)
    with pytest.raises(nv.UsageError, match=r"asks for 'leg', but its inputs are .*'clock'"):
        nv.VOQL(Recall(), network=nv.by_name(lambda shapes: nn.Linear(shapes["leg"][0], 4)))
    with pytest.raises(nv.UsageError, match="not a Linear"):
        nv.by_name(nn.Linear(1, 1))
    env = Recall(AMOUNT)
    env.observation_space = spaces.Dict(action=AMOUNT)
    with pytest.raises(nv.UsageError, match="two inputs called 'action'"):
        nv.VOQL(env, network=branches)


@pytest.mark.parametrize("continuous", [False, True])
def test_it_conforms(continuous):
    nv.check_network(branches, SPACE, continuous=continuous, history=2)


@pytest.mark.parametrize("network", ["mlp", "mcnn", "transformer"])
def test_networks_conform_with_continuous_actions(network):
    nv.check_network(network, continuous=True)


class Changed(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(x)


@pytest.mark.parametrize(("change", "rule"), [(lambda x: x[:, :4], "must fit"), (torch.Tensor.detach, "gradient")])
def test_a_network_that_hides_the_action_passes_only_for_discrete_ones(change, rule):
    nv.check_network(lambda shape: Changed(change))
    with pytest.raises(AssertionError, match=rule):
        nv.check_network(lambda shape: Changed(change), continuous=True)


@pytest.mark.parametrize("bonus", ["ensemble", "elliptical", "sensitivity", "sensitivity-kernel"])
def test_bonuses_conform_with_continuous_actions(bonus):
    nv.check_bonus(bonus, continuous=True)


class IgnoresTheAction(Elliptical):
    differentiable = False

    def start(self, layout, seed):
        super().start(layout, seed)
        self.features.frequencies[4:] = 0


class Detached(Elliptical):
    def width(self, points):
        return super().width(points).detach()


@pytest.mark.parametrize(("bonus", "rule"), [(IgnoresTheAction, "never taken"), (Detached, "needs a gradient")])
def test_a_bonus_that_hides_the_action_is_caught(bonus, rule):
    with pytest.raises(AssertionError, match=rule):
        nv.check_bonus(bonus, continuous=True)


def test_a_snapshot_averages_a_batch_norms_statistics_with_its_weights():
    """Features that are only a batch norm of the input move with its statistics, and the head follows them."""
    rng, norm = np.random.default_rng(0), nn.BatchNorm1d(1, momentum=1.0).eval()
    fit = NetworkFit(norm, 1, 1, ActionSpec((1,)), Training(0.05, 0.0, batch_size=64), rng)
    x, one = torch.linspace(-1, 1, 64)[:, None], torch.ones(1)
    for shift in [0] * 100 + [2]:  # The last batch is unlike the others.
        inputs = x + shift
        fit.fit(inputs, Regression.plain(inputs, torch.ones_like(x), fit.predict(inputs)[:, 0], one, one / 100), 1)
    assert (fit.predict(x)[:, 0] - x).abs().mean() > 1
    assert (fit.snapshot()(x)[:, 0] - x).abs().mean() < 0.5


def test_the_offset_does_not_chase_the_steps_of_a_network_with_dropout():
    """Dropout before a nonlinearity gives the two modes different means."""
    rng, obs_spec = np.random.default_rng(0), Encoder(AMOUNT).obs_spec
    built = build(lambda shape: nn.Sequential(nn.Linear(1, 16), nn.Dropout(0.5), Changed(torch.square)), obs_spec, rng)
    fit = NetworkFit(*built, 1, ActionSpec((1,)), Training(0.02, 0.0, batch_size=64), rng)
    x, one = torch.linspace(-1, 1, 64)[:, None], torch.ones(1)
    for _ in range(300):
        fit.fit(x, Regression.plain(x.square(), torch.ones_like(x), fit.predict(x)[:, 0], one, one / 100), 2)
    assert fit.offset.abs() < 1  # The targets lie between 0 and 1.
