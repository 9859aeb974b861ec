"""The docs say what the code does."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from neural_voql.agents.voql import equations
from neural_voql.agents.voql.settings import VOQLSettings
from neural_voql.runs.settings import RunSettings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/swapping.md"])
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
    names = [name for name, value in vars(equations).items() if getattr(value, "__module__", "") == equations.__name__]
    names += [spec.name for settings in (VOQLSettings, RunSettings) for spec in fields(settings)]
    assert [name for name in names if f"`{name}`" not in text] == []
