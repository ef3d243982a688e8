"""The site that `make docs` builds. Pages are written to read well in the repository too."""

import inspect
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]

project, copyright, html_title = "jaxmarl_lab", "The jaxmarl_lab authors", "jaxmarl_lab"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
html_theme, default_role, smartquotes = "furo", "code", False
myst_enable_extensions, myst_heading_anchors = ["html_image"], 4
autodoc_default_options = {"members": True, "special-members": "__call__", "exclude-members": "model_config"}
autodoc_member_order, autodoc_typehints_format, python_use_unqualified_type_names = "bysource", "short", True


def readme_as_front_page(app: Any, page: str, source: list[str]) -> None:
    """The README's links start at the root, and here at docs/."""

    def moved(link: re.Match[str]) -> str:
        return link[1] + (link[2].removeprefix("docs/") if link[2].startswith("docs/") else f"../{link[2]}")

    if page == "index":
        source[0] = (
            re.sub(r'(\]\(|src=")(?!https?:|#)([^)"]+)', moved, (ROOT / "README.md").read_text("utf-8")) + source[0]
        )


def outside_pages_as_downloads(app: Any, page: str, source: list[str]) -> None:
    source[0] = re.sub(r"\]\((\.\./[^)]+\.md)\)", r"](path:\1)", source[0])


def fields_from_source(app: Any, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """The shapes of a NamedTuple stand in comments beside its fields, so show those lines."""
    if kind == "class" and hasattr(thing, "_fields"):
        fields = re.findall(r"(?m)^    (\w+: .*)", inspect.getsource(thing))
        lines += ["", ".. code-block:: python", "", *(f"   {field}" for field in fields), ""]


def skip_tuple_fields(app: Any, kind: str, name: str, thing: Any, skip: bool, options: Any) -> bool | None:
    return True if type(thing).__name__ == "_tuplegetter" or name in ("parent", "scope", "name") else None


def setup(app: Any) -> None:
    app.connect("source-read", readme_as_front_page)
    app.connect("source-read", outside_pages_as_downloads)
    app.connect("autodoc-process-docstring", fields_from_source)
    app.connect("autodoc-skip-member", skip_tuple_fields)
