"""The manual's recipes for other trackers. Neither may use the network."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from optional import needs_modules

PAGE = Path(__file__).parent.parent.joinpath("docs", "trackers.md").read_text(encoding="utf-8")
WANDB, MLFLOW = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def _own_variables(here):
    """No account or server of the user's is met, and what a recipe sets is undone."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(("WANDB_", "MLFLOW_")):
            del os.environ[name]
    os.environ.update({f"WANDB_{kind}_DIR": str(here / kind) for kind in ("CACHE", "CONFIG", "DATA")})
    yield
    os.environ.clear()
    os.environ.update(before)


@needs_modules("wandb")
def test_weights_and_biases(here):
    exec(WANDB, names := {})
    names["wandb"].teardown()
    assert not names["wandb"].env.error_reporting_enabled()
    (stored,) = here.glob("wandb/offline-run-*/*.wandb")
    assert all(tag in stored.read_bytes() for tag in (b"return/evaluation", b"return/training", b"optimism"))


@needs_modules("mlflow")
def test_mlflow():
    exec(MLFLOW, {})
    with closing(sqlite3.connect("mlflow.db")) as store:
        query = "select step from metrics where key = ? order by step"
        assert store.execute(query, ["return/evaluation"]).fetchall() == [(150,), (300,)]
        assert store.execute(query, ["run/steps"]).fetchall() == [(250,), (300,)]
        assert store.execute("select value from params where key = 'optimism'").fetchall() == [("1.0",)]
