"""Sphinx's settings, for `make docs`."""

import graphbolt

project, release = "graphbolt", graphbolt.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", f"graphbolt {release}", False
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "tuple", "undoc-members": True}
autodoc_typehints = "none"
napoleon_use_ivar = True
