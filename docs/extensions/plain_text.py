"""Lets pages and docstrings be written for the repository, where two things mean less than they do to Sphinx."""

import re
from typing import Any

from sphinx.application import Sphinx

_LINK = re.compile(r"\[([^][]+)\]\((\.\./[^)#]+)\)")


def _unlink_folders(app: Sphinx, page: str, source: list[str]) -> None:
    """The site offers a linked source file as a download, which a folder cannot be."""
    here = (app.srcdir / page).parent
    source[0] = _LINK.sub(lambda link: link[1] if (here / link[2]).is_dir() else link[0], source[0])


def _escape_bars(app: Sphinx, kind: str, name: str, subject: Any, options: Any, lines: list[str]) -> None:
    """In a docstring |x| is a norm, and no substitution."""
    lines[:] = [line.replace("|", r"\|") for line in lines]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", _unlink_folders)
    app.connect("autodoc-process-docstring", _escape_bars)
    return {"parallel_read_safe": True}
