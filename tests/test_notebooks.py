"""The examples in the source notebooks hold. Each notebook is a test of its own, so `-k` and the workers can pick."""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from nbdev import test as nbdev_test

NBS = Path(__file__).parents[1] / "nbs"
NOTEBOOKS = sorted(path for path in (NBS / "api").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


@pytest.fixture(scope="session")
def python():
    """One process for all of a worker's notebooks. It imports torch once, and what they change can't reach a test."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool
        pool.submit(os._exit, 0)  # A normal exit would take half a second for each notebook that it has run.


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: str(path.relative_to(NBS / "api")))
def test_notebook_examples_hold(notebook, python):
    passed, _ = python.submit(nbdev_test.test_nb, notebook).result()
    assert passed, "Its error is in the captured output."


def test_no_notebook_stores_widget_state_or_a_copy_of_plotly():
    for path in NBS.glob("[!.]*/**/*.ipynb"):
        assert "widgets" not in json.loads(path.read_text("utf-8"))["metadata"] and path.stat().st_size < 500_000, path
