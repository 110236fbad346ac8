"""Builds the manual from the root, so that links are the same here and on a Git host.

sphinx-build -W -c docs . build/manual
"""

from functools import cached_property

import hmmseg

project, release = "hmmseg", hmmseg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "bench/results.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme_options = {"page_width": "1150px", "sidebar_width": "250px"}
html_show_copyright = False


def skip_member(app, what, name, member, skip, options):
    """A class's docstring lists its fields, and scikit-learn documents the methods that it adds."""
    is_field = not (callable(member) or isinstance(member, property | cached_property))
    return skip or is_field or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
