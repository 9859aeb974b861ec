"""Recurrent networks: what is remembered, who owns it, and a user's own cells."""

import re
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toys import QUICK, Anything, Tiller, agents, quick, same_state, trained

import neural_voql as nv
from neural_voql.recurrence import SUMMARY
from neural_voql.recurrence.acting import NOTHING, carry, recall
from neural_voql.runs.hidden_state import is_recurrent
from neural_voql.spaces import EncodedObservation

LINE = spaces.Box(-1, 1, (2,))


class Recall(gym.Env):
    """Shows a side once, and pays for naming it at the fourth step."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = self.np_random.choice([-1, 1]), 0
        return np.float32([self.side, 0]), {}

    def step(self, action):
        self.time += 1
        right = (np.ravel(action)[0] > 0) == (self.side > 0)
        return np.float32([0, self.time / 4]), float(self.time == 4 and right), self.time == 4, False, {}


@cache
def remembering(continuous):
    return trained(nv.VOQL, Recall(continuous), 500, network="gru", batch_size=64)


@cache
def cell_of_the_manual(name):
    text, names = Path(__file__).parents[1].joinpath("docs/memory.md").read_text("utf-8"), {"nv": nv, "torch": torch}
    exec(re.search(r"@nv.recurrent\n.*?(?=nv.check_network)", text, re.DOTALL)[0], names)
    return names[name]


def states_by_acting(agent):
    """The state at each stored row, one step at a time, as an episode works it out."""
    replay, carried, states = agent.learner.replay, [], []
    for row, (here, action, gap) in enumerate(zip(*(replay.rows[n] for n in ("here", "action", "gap")), strict=True)):
        seen = EncodedObservation(replay.observations.stacks(np.array([here]))[0].numpy())
        _, (kept,) = recall(replay.encoder, replay.scaler, [seen], [carried[row - gap] if gap else NOTHING])
        carried.append(carry(replay.encoder, kept, action.tolist()))
        states.append(kept[: replay.encoder.state_size])
    return np.array(states)


@pytest.mark.parametrize("continuous", [False, True])
def test_it_learns_what_a_memoryless_agent_cannot(continuous):
    env = Recall(continuous)
    assert nv.evaluate(remembering(continuous), env, 40).mean == 1
    assert nv.evaluate(trained(nv.VOQL, env, 500, network="mlp", batch_size=64), env, 40).mean < 0.75


@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.Tuple([spaces.Discrete(2), LINE])])
def test_acting_refreshing_and_unrolling_agree_in_a_vector(actions):
    envs = gym.vector.SyncVectorEnv([lambda: Anything(LINE, actions)] * 3)
    agent = trained(nv.VOQL, envs, 100, network="gru", warmup=1000)
    replay = agent.learner.replay
    assert replay.rows["gap"].max() > 1
    np.testing.assert_allclose(replay.remembered["state"], states_by_acting(agent), atol=1e-5)

    replay.remembered["state"][:], replay.in_chunks = 9, lambda rows: np.array_split(rows, 4)
    replay.restandardise()
    expected = states_by_acting(agent)
    np.testing.assert_allclose(replay.remembered["state"], expected, atol=1e-5)

    batch = replay.segments(np.random.default_rng(0), 16, 8, 16)
    summaries, remembered = replay.encoder.summary(torch.tensor(expected)).detach(), batch.points.x[:, -SUMMARY:]
    np.testing.assert_allclose(remembered[batch.here], summaries[batch.rows], atol=1e-5)
    later = {row - gap: row for row, gap in enumerate(replay.rows["gap"]) if gap}
    pairs = [
        (after, later[row]) for after, row in zip(batch.after.flatten(), batch.rows.flat, strict=True) if row in later
    ]
    np.testing.assert_allclose(
        *map(np.array, zip(*((remembered[a], summaries[r]) for a, r in pairs), strict=True)), atol=1e-5
    )


def test_a_segment_writes_back_the_states_that_it_passes():
    replay = trained(nv.VOQL, Recall(), 40, network="gru").learner.replay
    right, replay.remembered["state"][:] = replay.remembered["state"].copy(), 9
    replay.segments(np.random.default_rng(0), 16, 2, 16)
    np.testing.assert_allclose(replay.remembered["state"][-16:], right[-16:], atol=1e-5)


def test_it_remembers_the_action_that_was_really_taken():
    def second_state(action):
        agent, env = quick(nv.VOQL, Recall(), network="gru"), Recall()
        agent.act(*env.reset(seed=0))
        agent.observe(*(outcome := env.step(action)), action=action)
        agent.act(outcome[0])
        return agent.lanes[0].kept

    assert np.array_equal(second_state(0), second_state(0))
    assert not np.allclose(second_state(0), second_state(1))


def test_policies_and_predict_keep_episodes_apart():
    agent, state = remembering(False), None
    up, down = agent.policy(), agent.policy()
    for time in range(4):
        seen = np.float32([[time == 0, time / 4], [-(time == 0), time / 4]])
        actions, state = agent.predict(seen, state, [not time] * 2)
        assert actions.tolist() == [up(seen[0]), down(seen[1])]
    assert actions.tolist() == [1, 0]


def test_values_read_the_memory():
    agent = remembering(False)
    assert agent.q_values(np.float32([1, 0])).mean.max() > 0.5
    path = agent.trajectory(500)
    last, paid = np.asarray(path.inputs)[:, 1] == 0.75, agent.learner.replay.rows["reward"]
    assert np.abs(agent.values_along(path) - paid)[last].mean() < 0.25  # Without a memory it would be 0.5 at best.


@agents
@pytest.mark.parametrize("case", ["discrete", "mixed", "attention"])
def test_the_module_and_onnx_take_and_return_the_state(here, agent, case):
    env = Tiller(mixed=True) if case == "mixed" else Anything(LINE, spaces.Discrete(3))
    agent = trained(agent, env, 130, network=cell_of_the_manual("Attention") if case == "attention" else "gru")
    exported, module, policy = nv.export(agent, "policy.onnx"), agent.module(), agent.policy()
    assert (exported.inputs[-1].name, exported.outputs[-1].name) == ("state", "next_state")
    session, state = onnxruntime.InferenceSession("policy.onnx"), np.zeros((1, *exported.inputs[-1].shape), np.float32)
    own = None
    for seed in range(8):
        observation, info = env.reset(seed=seed)
        masks = {name: np.int8([part for part in mask if part is not None]) for name, mask in info.items()}
        *parts, state = session.run(None, {"observation": observation[None], "state": state, **masks})
        own = module(observation[None], state=own, **masks)[1]
        np.testing.assert_allclose(own, state, atol=1e-3)
        expected = nv.spaces.parts.leaf_values(env.action_space, policy(observation, info))
        np.testing.assert_allclose(np.hstack([part[0] for part in parts]), np.hstack(expected), atol=1e-3)
    assert np.abs(state).max() > 0.1


@agents
def test_resuming_is_exact_in_the_middle_of_an_episode_and_of_a_full_buffer(here, agent):
    def steps(agent, count):
        for _ in range(count):
            seen = np.float32(np.sin([agent.steps, 2 * agent.steps]))
            action = agent.act(seen)
            agent.observe(np.float32(np.sin([agent.steps + 1, 2 * agent.steps + 2])), action[0], False, False)

    first, second = (quick(agent, Anything(LINE, LINE), network="gru", capacity=256) for _ in range(2))
    steps(first, 270)
    nv.runs.checkpoint.write(here / "saved.safetensors", first.state_dict())
    second.load_state_dict(nv.runs.checkpoint.read(here / "saved.safetensors")[0])
    steps(first, 70)
    steps(second, 70)
    assert same_state(first.state_dict(), second.state_dict())
    assert len(first.replay_buffer().remembered) == 256


def test_a_run_folder_opens_and_is_diagnosed(here):
    agent = nv.VOQL(Recall(), network="gru", **QUICK)
    nv.train(agent, Recall(), 200, "run")
    assert same_state(nv.load("run").state_dict(), agent.state_dict())
    assert (agent.describe()["network"], agent.describe()["trunk"]) == ("gru", "mlp")
    assert nv.diagnose("run").plots.exists()


def test_it_learns_to_remember_from_given_episodes():
    agent = quick(nv.VOQL, Recall(), network="gru", batch_size=64)
    agent.add_episodes(trained(nv.VOQL, Recall(), 400, warmup=1000))
    agent.fit(80)
    assert nv.evaluate(agent, Recall(), 20).mean == 1
    assert agent.module()(np.float32([[1, 0]]))[1].shape == (1, 64 + 2 + 2 + 1)


@pytest.mark.parametrize(("network", "remembers"), [("gru", True), ("mlp", False)])
def test_psrl_learns_to_remember_from_given_episodes_and_carries_on(here, network, remembers):
    agent = nv.PSRL(Recall(), network=network)
    agent.add_episodes(trained(nv.VOQL, Recall(), 400, warmup=1000))
    nv.train(agent, Recall(), 100, "run")
    assert (nv.evaluate(agent, Recall(), 30).mean == 1) == remembers
    assert nv.diagnose("run").plots.exists()


@pytest.mark.parametrize("observations", [LINE, spaces.Box(0, 255, (6, 6, 3), np.uint8)], ids=["whole", "projected"])
def test_psrl_imagines_the_memory_that_it_would_have(observations):
    envs = gym.vector.SyncVectorEnv([lambda: Anything(observations, spaces.Discrete(3))] * 2)
    world = trained(nv.PSRL, envs, 70, network="gru", trunk="auto" if observations is LINE else "cnn").continuous
    world.replay.refresh()
    (_, steps), gaps = world._sample(1000, 1), world.replay.rows["gap"]
    (later,) = gaps.nonzero()
    np.testing.assert_allclose(steps.after[later - gaps[later]], steps.states[later], atol=1e-4)


@nv.by_name
def named(shapes):
    class Joined(torch.nn.Linear):
        def forward(self, inputs):
            return super().forward(torch.cat([inputs[name] for name in shapes], dim=1)).tanh()

    named.seen.append(shapes)
    return Joined(sum(size for (size,) in shapes.values()), 8)


def test_a_named_trunk_gets_the_memory():
    named.seen = []
    trained(nv.VOQL, Recall(continuous=True), 70, network="gru", trunk=named)
    reader, actor = {"observation": (2,)}, {"observation": (2,), "memory": (SUMMARY,)}
    assert named.seen == [reader, actor | {"action": (1,)}, actor]


@pytest.mark.parametrize(
    ("observations", "settings"),
    [
        (spaces.Box(0, 255, (6, 6, 3), np.uint8), {}),
        (spaces.Box(-1, 1, (4, 3)), {"bonus": "sensitivity"}),
        (spaces.Discrete(3), {"history": 2, "trunk": "linear"}),
    ],
)
def test_it_goes_around_any_trunk(observations, settings):
    env = Anything(observations, spaces.MultiDiscrete([6, 7]))
    agent = trained(nv.VOQL, env, 100, network="gru", **settings)
    assert np.isfinite([*agent.metrics().values(), nv.evaluate(agent, env, 1).mean]).all()


@pytest.mark.parametrize("name", ["gru", "LSTM", "Attention"])
def test_cells_conform_and_count_as_recurrent(name):
    network = name if name == "gru" else cell_of_the_manual(name)
    nv.check_network(network, continuous=name == "LSTM", batch_size=32)
    assert is_recurrent(nv.VOQL(Recall(), network=network)) and not is_recurrent(nv.VOQL(Recall()))


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda inputs, state: (inputs, state), "next state"),
        (lambda inputs, state: inputs @ state, "cannot take"),
        (lambda inputs, state: state.add_(inputs[:, :4]).tanh(), "in place"),
        (lambda inputs, state: torch.rand_like(state), "random"),
        (lambda inputs, state: (state + inputs[:, :4].mean(0)).tanh(), "its batch"),
        (lambda inputs, state: state + inputs[:, :4], "long episode"),
        (lambda inputs, state: (state.detach() + inputs[:, :4]).tanh(), "earlier inputs"),
    ],
)
def test_a_faulty_cell_is_named(step, complaint):
    @nv.recurrent
    class Faulty(torch.nn.Identity):
        state_size, forward = 4, staticmethod(step)

    with pytest.raises((AssertionError, nv.UsageError), match=complaint):
        nv.check_network(Faulty)


def test_refusals():
    goals = spaces.Dict(observation=LINE, achieved_goal=LINE, desired_goal=LINE)
    for make, complaint in [
        (lambda: nv.VOQL(Recall(), network="gru", horizon=4), "without a horizon"),
        (lambda: nv.VOQL(Recall(), network="mcnn", trunk=cell_of_the_manual("LSTM")), "as the network"),
        (lambda: nv.VOQL(Recall(), network=nv.recurrent(lambda size: torch.nn.GRUCell(size, 4))), "state_size"),
        (lambda: nv.VOQL(Anything(goals, LINE), network="gru", hindsight=0.5), "with a recurrent network"),
        (lambda: nv.VOQL(Recall()).module()(np.zeros((1, 2)), state=np.zeros((1, 3))), "takes no state"),
        (lambda: remembering(False).module()(np.zeros((1, 2)), state=np.zeros((1, 3))), "state: float32"),
        (lambda: remembering(False).module()(np.zeros((2, 2)), state=np.zeros((1, 69))), "2 observations"),
    ]:
        with pytest.raises(nv.UsageError, match=complaint):
            make()


def test_stored_states_count_towards_the_storage():
    assert nv.VOQL(Recall(), network="gru", storage=1 / 1024).learner.replay.capacity == 2**19 // 256


@pytest.mark.parametrize(
    ("actions", "total"),
    [("RRRRG", 1), ("RRRRW", 0), ("RRRRR", 0), ("RRGRR", -0.5), ("LRRRR", -1), ("RRRLG", -0.25)],
)
def test_the_t_maze_pays_as_worked_by_hand(actions, total):
    env = gym.make("neural_voql/TMaze-v0", length=4, render_mode="rgb_array")
    check_env(env.unwrapped)
    (_, cue), _ = env.reset(seed=len(set(actions)))
    codes = {"R": 0, "L": 2, "G": 1 if cue > 0 else 3, "W": 3 if cue > 0 else 1}
    seen, rewards, ended, _, infos = zip(*(env.step(codes[action]) for action in actions), strict=True)
    assert (sum(rewards), ended, infos[-1]) == (total, (False,) * 4 + (True,), {"is_success": total == 1})
    assert not np.any(seen[:3]) and seen[3].tolist() == [actions.startswith("RRRR"), 0]
