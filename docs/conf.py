"""Builds the manual as a site: sphinx-build --fail-on-warning docs build/manual"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "extensions"))

project = "neural-voql"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "declarations",
    "plain_text",
]
root_doc = "contents"  # It holds the navigation, so that the home page stays plain Markdown.
myst_heading_anchors = 3
default_role = "code"

autoclass_content = "both"
autodoc_member_order = "bysource"
autodoc_typehints = "signature"
python_maximum_signature_line_length = 100
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["manual.css"]
