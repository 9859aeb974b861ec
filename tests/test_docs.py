"""The docs say what the code does."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

from neural_voql import theory
from neural_voql.agents.psrl import equations as psrl_equations
from neural_voql.agents.voql import equations as voql_equations
from neural_voql.cli import main
from neural_voql.experiments.sweeps.settings import SweepSettings, TuneSettings
from neural_voql.runs.config import SETTING_NAMES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TRACKERS = ROOT / "docs" / "trackers.md"  # test_trackers.py runs its examples, and reads what they stored.


def python_blocks(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page.relative_to(ROOT) for page in PAGES if "```python" in page.read_text("utf-8") and page != TRACKERS],
    ids=str,
)
def test_the_examples_run(here, page):
    blocks = python_blocks((ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_the_tutorials_commands_run(here):
    tutorial = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    (here / "heater.py").write_text(python_blocks(tutorial)[0], encoding="utf-8")
    commands = re.findall(r"^neural-voql (.*)", tutorial, re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0] * 5
    assert (here / "heater.onnx").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_equation_and_setting_is_in_the_docs():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [
        name
        for module in (voql_equations, psrl_equations)
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]
    names += [*SETTING_NAMES, *SweepSettings.names(), *TuneSettings.names(), *theory.__all__]
    assert [name for name in names if f"`{name}`" not in text] == []
