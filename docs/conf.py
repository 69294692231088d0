"""Settings of the manual: ``sphinx-build -W docs docs/_build``."""

from importlib.metadata import version as installed_version

project = "skordinal"
author = copyright = "The skordinal developers"
release = installed_version("skordinal-tvem")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = f"skordinal {release}"
html_theme_options = {"light_css_variables": {"code-font-size": "75%"}}
myst_heading_anchors = 3
smartquotes_action = "De"  # dashes and ellipses; quotes are often code

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, RegressorMixin, BaseException, _SetOutputMixin, "
    "_MetadataRequester",
    # scikit-learn generates these, and documents them itself.
    "exclude-members": "set_fit_request, set_predict_request, set_predict_proba_request, "
    "set_score_request, set_split_request",
}
# Like parameters, several attributes may share a line.
napoleon_custom_sections = [("Attributes", "params_style")]
# Keeps the trailing underscore of fitted attributes.
strip_signature_backslash = True
napoleon_use_param = False
napoleon_use_rtype = False


def link_readme_to_index(app, name, source):
    """The README is the site's first page, so links to the file go there."""
    source[0] = source[0].replace("](../README.md", "](index.md")


def setup(app):
    app.connect("source-read", link_readme_to_index)
