"""The list of the source notebooks on the site, by folder, from each one's title and summary."""

import re
from collections.abc import Iterator
from pathlib import Path

from fastcore.nbio import read_nb

API = Path(__file__).parents[1] / "nbs" / "api"


def row(notebook: Path) -> str:
    title, summary, *_ = filter(None, read_nb(notebook).cells[0].source.splitlines())
    summary = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", summary)  # Its links are relative to the notebook.
    address = f"../api/{notebook.relative_to(API).as_posix()}"
    return f"| [{title.removeprefix('# ')}]({address}) | {summary.removeprefix('> ')} |"


def source_index() -> Iterator[str]:
    """The page's blocks of Markdown."""
    yield (
        "Each notebook is exported to one module, and explains its code. "
        "[Architecture](../guides/architecture.md) says how the packages fit together."
    )
    notebooks = sorted(path for path in API.rglob("*.ipynb") if path.parent.name != ".ipynb_checkpoints")
    for folder in sorted({notebook.parent for notebook in notebooks}):
        yield f"## {'.'.join(folder.relative_to(API).parts) or 'Top level'}"
        rows = [row(notebook) for notebook in notebooks if notebook.parent == folder]
        yield "\n".join(["| | |", "|-|-|", *rows, "", ': {tbl-colwidths="[30,70]"}'])
