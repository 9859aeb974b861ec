"""The docs say what the code does."""

import inspect
import re
from pathlib import Path

import pytest

from neural_voql import theory
from neural_voql.agents.psrl import equations as psrl_equations
from neural_voql.agents.voql import equations as voql_equations
from neural_voql.experiments.sweeps.settings import SweepSettings, TuneSettings
from neural_voql.runs.config import SETTING_NAMES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TRACKERS = ROOT / "docs" / "trackers.md"  # test_trackers.py runs its examples, and reads what they stored.


@pytest.mark.parametrize(
    "page",
    [page.relative_to(ROOT) for page in PAGES if "```python" in page.read_text("utf-8") and page != TRACKERS],
    ids=str,
)
def test_the_examples_run(here, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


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
