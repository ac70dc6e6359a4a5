"""What nbdev does to each notebook on its way to the docs site, beyond its defaults (`doc_procs` in pyproject.toml)."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import plotly.io
from fastcore.nbio import mk_cell, read_nb
from nbdev.process import Processor
from public import definition

_PLOTLY = "application/vnd.plotly.v1+json"
_LIBRARY = '<script src="/plotly.min.js"></script>'  # Quarto makes this path relative.
DOWNLOADS = ("guides", "experiments")  # The folders whose notebooks `finish_site.py` copies to the site.


class Topic(NamedTuple):
    title: str
    packages: list[str]


# The pages of the Reference. `_quarto.yml` lists them too.
TOPICS = {
    "questions": Topic("Questions", ["questions"]),
    "runs": Topic("Runs and scores", ["runs", "scoring"]),
    "readers": Topic("Readers", ["readers", "asking", "retrieval", "adapting", "shipping", "serving"]),
    "combining": Topic("Combining runs", ["steps"]),
    "training": Topic("Training", ["training", "networks", "reproduction"]),
    "analysis": Topic("Analysis", ["analysis"]),
    "dashboards": Topic("Dashboards and charts", ["dashboards"]),
    "other": Topic("Set-up and errors", ["tour", "exceptions"]),
}


def home_of(name: str) -> str:
    """The module that defines a public name, or "" if the name isn't public."""
    found = definition(name)
    return found[1] if found else ""


def reference_link(name: str) -> str:
    """The address of a public name's entry, or a method's, from inside the Reference."""
    package = home_of(name.partition(".")[0]).partition(".")[0]
    for file, topic in TOPICS.items():
        if package in topic.packages:
            return f"{file}.md#{name}"
    raise LookupError(f"Add the package of {name}, {package!r}, to one of the TOPICS in {__file__}.")


def _directives(cell: Any) -> set[str]:
    return set(cell.directives_) if cell.cell_type == "code" and cell.get("source") else set()


class PageOpening(Processor):  # type: ignore[misc]
    """nbdev keeps only the title and the summary of the first cell. Put back the rest, and offer the notebook."""

    def begin(self) -> None:
        path = Path(self.nb.path_)
        first = next(cell for cell in read_nb(path).cells if cell.cell_type == "markdown")
        blocks = [re.sub(r"\A\s*# .*\s*(> .*)?", "", first.source).strip()]
        if path.parent.name in DOWNLOADS:  # Quarto would turn a link to the notebook itself into one to its page.
            blocks.append(f'<a href="../downloads/{path.name}" download>Download this notebook</a>')
        self.nb.cells[1:1] = [mk_cell(block, "markdown") for block in blocks if block]


class LinkToReference(Processor):  # type: ignore[misc]
    """Above each public definition, put a link to its entry in the Reference. That entry links back to here."""

    def begin(self) -> None:
        cells, module = [], None
        for cell in self.nb.cells:
            if "default_exp" in _directives(cell):
                module = "".join(cell.directives_["default_exp"])
            if _directives(cell) & {"export", "exporti"}:
                defined = re.findall(r"^(?:def|class) (\w+)", cell.source, re.MULTILINE)
                for name in defined:
                    if home_of(name) == module:
                        link = f"[`sw.{name}` in the Reference](/reference/{reference_link(name)})"
                        cells.append(mk_cell(f"[{link}]{{#{name} .public}}", "markdown"))
            cells.append(cell)
        self.nb.cells[:] = cells


def show_source(cell: Any) -> None:
    """Keep exported cells, which nbdev would drop, since the prose explains them. Imports are folded."""
    if _directives(cell) & {"default_exp", "hide"}:
        del cell["source"]
    elif _directives(cell) & {"export", "exporti"}:
        options = "#| classes: module-source\n"
        if re.match(r"(#\|.*\n)*(import|from) ", cell.source):
            options += "#| code-fold: true\n#| code-summary: Imports\n"
        cell.source = options + cell.source


def show_pictures(cell: Any) -> None:
    """Turn `<!-- picture NAME: CAPTION -->` into that picture. In JupyterLab, the live widget is there instead."""
    if cell.cell_type == "markdown" and cell.get("source"):
        cell.source = re.sub(r"<!-- picture ([\w-]+): (.*?) -->", r"![\2](pictures/\1.png)", cell.source)


def live_figures(cell: Any) -> None:
    """Turn stored plotly figures into HTML. `finish_site.py` puts one copy of plotly.js at the site's root."""
    for output in cell.get("outputs", []):
        if figure := output.get("data", {}).get(_PLOTLY):
            figure = {"data": figure["data"], "layout": figure["layout"]}
            options = {"include_plotlyjs": False, "full_html": False, "validate": False, "default_height": 420}
            output["data"] = {"text/html": _LIBRARY + plotly.io.to_html(figure, **options)}
