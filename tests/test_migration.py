"""Run folders that earlier releases wrote."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import neural_voql as nv
from neural_voql.cli import main
from neural_voql.runs.config import Config
from neural_voql.runs.environments import make_env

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
    require_returns(agent, folder, expected["returns"])
    if "values" in expected:
        values = agent.learner.q.oracle.predict(agent.learner.replay.points(np.arange(3)))
        assert values[:, 0].flatten().tolist() == pytest.approx(expected["values"], abs=1e-4)
    assert contents(folder) == contents(FIXTURES / name)

    rows = (folder / "episodes.csv").read_text().splitlines()[1:]
    with warnings.catch_warnings(action="error", category=UserWarning):  # The open episode is brought back too.
        assert main(["resume", str(folder), "--trust", "--steps", str(expected["steps"] + 60)]) == 0
    assert nv.load(folder).steps == expected["steps"] + 60
    assert all(map(str.startswith, (folder / "episodes.csv").read_text().splitlines()[1:], rows))
    if "best_returns" in expected:
        require_returns(nv.load(FIXTURES / name, best=True, trust=True), folder, expected["best_returns"])
