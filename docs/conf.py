"""Sphinx's settings, for `make docs`."""

import graphbolt

project, release = "graphbolt", graphbolt.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", f"graphbolt {release}", False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "tuple"}
autodoc_typehints = "none"
napoleon_use_ivar = True
