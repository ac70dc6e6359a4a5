"""What nbdev does to each notebook on its way to the docs site, beyond its defaults (`doc_procs` in pyproject.toml)."""

import re
from typing import Any

import plotly.io

_PLOTLY = "application/vnd.plotly.v1+json"
_LIBRARY = '<script src="/plotly.min.js"></script>'  # Quarto makes this path relative.


def show_source(cell: Any) -> None:
    """Keep exported cells, which nbdev would drop, since the prose explains them.

    Imports are folded, and so is a public definition, which nbdev describes below it.
    """
    directives = cell.directives_.keys() if cell.cell_type == "code" and cell.get("source") else set()
    if directives & {"default_exp", "hide"}:
        del cell["source"]
    elif directives & {"export", "exporti"}:
        imports = bool(re.match(r"(#\|.*\n)*(import|from) ", cell.source))
        fold = f"#| code-fold: true\n#| code-summary: {'Imports' if imports else 'Source'}\n"
        cell.source = f"#| classes: module-source\n{fold * (imports or 'export' in directives)}{cell.source}"


def live_figures(cell: Any) -> None:
    """Turn stored plotly figures into HTML. `make docs` puts one copy of plotly.js at the site's root."""
    for output in cell.get("outputs", []):
        if figure := output.get("data", {}).get(_PLOTLY):
            figure = {"data": figure["data"], "layout": figure["layout"]}
            options = {"include_plotlyjs": False, "full_html": False, "validate": False, "default_height": 420}
            output["data"] = {"text/html": _LIBRARY + plotly.io.to_html(figure, **options)}
