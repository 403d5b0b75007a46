"""Sphinx's settings, for `make docs`."""

from sphinx.application import Sphinx

import graphbolt

project, release = "graphbolt", graphbolt.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", f"graphbolt {release}", False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "tuple"}
autodoc_typehints = "none"
napoleon_use_ivar = True


def keep_colons(app: Sphinx, kind: str, name: str, *rest: object) -> None:
    """Napoleon reads what precedes a colon in a property's first line as its type."""
    lines = rest[-1]
    if kind in ("property", "attribute") and isinstance(lines, list) and lines:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", keep_colons, priority=100)
