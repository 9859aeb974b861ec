"""Input within the stated limits fits in memory, and input beyond them is refused at once."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, Tuple

import neural_voql as nv
from neural_voql.bonuses import Ensemble, Layout
from neural_voql.spaces import ObservationSpec, Points, Scaler, Task

GIB = 2**30
PROGRAM = """
import re
import torch
from gymnasium.spaces import Box, Discrete
import neural_voql as nv
from neural_voql.spaces import Task

torch.set_num_threads(1)
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
imported = peak()  # torch's builds differ by hundreds of MB.
observations = {observations}
observations.seed(0)
agent, seen = nv.{agent}(Task(observations, {actions}), warmup=640, {settings}), observations.sample()
for step in range(641):
    agent.act(seen)
    agent.observe(seen := observations.sample(), step % 3, False, False)
replay = getattr(agent, "learner", agent).replay
frames = replay.observations.frames
to_come = (min(replay.most_frames, replay.capacity) - len(frames)) * frames.row_bytes
print(peak() - imported, to_come)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's measures of memory.")
@pytest.mark.parametrize(
    ("agent", "observations", "actions", "settings", "most"),
    [
        ("VOQL", "Discrete(200_000)", "Discrete(2)", "", 3.85),
        ("VOQL", "Box(0, 1, (4,))", "Discrete(8192)", "", 1.35),
        ("PSRL", "Discrete(200_000)", "Discrete(256)", "effort=0.01", 3.85),
    ],
)
def test_the_largest_tasks_fit_with_their_storage_full(agent, observations, actions, settings, most):
    program = PROGRAM.format(agent=agent, observations=observations, actions=actions, settings=settings)
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    peak, to_come = map(int, ended.stdout.split())
    assert peak + to_come < most * GIB


def test_ordinary_images_keep_all_of_the_storage():
    replay = nv.VOQL(Task(Box(0, 255, (210, 160, 3), np.uint8), Discrete(18))).learner.replay
    assert replay.most_frames == 3 * GIB // (210 * 160 * 3)


@pytest.mark.parametrize(
    ("actions", "limit"), [(Box(-1, 1, (2,)), "131,072"), (Tuple([Box(-1, 1, (2,)), Discrete(3)]), "32,768")]
)
def test_an_actor_refuses_what_would_not_fit_and_levels_take_it(actions, limit):
    task = Task(Box(0, 255, (256, 256, 3), np.uint8), actions)
    with pytest.raises(nv.UsageError, match=f"196,608 values, and the limit is {limit}.*bins"):
        nv.VOQL(task)
    assert nv.VOQL(task, bins=5).act(task.observation_space.sample(), {}) in actions


def test_pieces_give_the_same_inputs_and_widths(monkeypatch):
    raw, scaler = np.random.default_rng(0).normal(5, 3, (50, 6)), Scaler(ObservationSpec(6))
    scaler.fit(raw)

    def found():
        points, bonus = Points.of(raw, scaler), Ensemble()
        bonus.start(Layout(6, 5, weightings=2), seed=0)
        bonus.add(points, torch.arange(50) % 5, torch.ones(50, 2))
        return points.x, bonus.width(points)

    whole = found()
    monkeypatch.setattr("neural_voql.spaces.scaling._CHUNK_VALUES", 40)
    monkeypatch.setattr("neural_voql.bonuses.ridge._SOLVED_VALUES", 2 * 128**2)
    monkeypatch.setattr("neural_voql.bonuses.ridge._SPREAD_VALUES", 1000)
    torch.testing.assert_close(found(), whole)
