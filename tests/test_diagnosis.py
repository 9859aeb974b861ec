import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from toys import QUICK, Drip

import neural_voql as nv
from neural_voql.cli import main


class Drifting(Drip):
    """Each step shows a place further out than any before, and pays `rise` more than the last."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, rise):
        super().__init__(terminates=True, repeats=False)
        self.rise, self.time = rise, 0

    def draw(self):
        return np.float32([self.time])

    def step(self, action):
        self.time += 1
        return self.draw(), 1 + self.rise * self.time, True, False, {}


@pytest.mark.parametrize(
    ("env", "novelty", "verdict"),
    [(Drip(True, repeats=False), False, "Unlikely"), (Drifting(0), True, "Possibly"), (Drifting(0.01), True, "Likely")],
)
def test_known_answers(tmp_path, env, novelty, verdict):
    nv.train(nv.VOQL(env, **QUICK), env, 600, tmp_path, eval_episodes=0)
    found = nv.diagnose(tmp_path)
    assert (found.novelty_arrives, found.verdict.partition(":")[0]) == (novelty, verdict)
    assert 0 < found.width < 1 < found.eluder


@pytest.mark.parametrize(
    "line",
    [
        "Pendulum-v1 --effort 0.05",
        "FrozenLake-v1 --agent psrl",
        "Taxi-v4 --warmup 64",
        "CartPole-v1 --warmup 64 --network mcnn --history 2",
        "neural_voql/RiverSwim-v0 --horizon 8",
        "CartPole-v1",
    ],
)
def test_every_agent_is_diagnosed(here, capsys, line):
    assert main(f"train {line} --steps 120 --eval-episodes 0 --out run".split()) == 0
    capsys.readouterr()
    assert main(["diagnose", "run"]) == 0
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) == 5 and "nan" not in printed and "at least" in printed
    assert Image.open("run/diagnosis.png").width > 1000


def test_a_run_that_has_barely_begun(tmp_path):
    env = gym.make("CartPole-v1")
    nv.train(nv.VOQL(env), env, 3, tmp_path, eval_episodes=0)
    with pytest.raises(nv.UsageError, match="only 3 steps"):
        nv.diagnose(tmp_path)
