"""The package at the versions that Colab comes with. `make try-colab` runs this."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from configparser import ConfigParser
from functools import partial
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import squad_workbench as sw

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LAYER = ROOT / ".tools" / "colab"
VERSIONS = dict(line.split("==") for line in (HERE / "versions.txt").read_text().splitlines() if "==" in line)
QUICK_TESTS = [
    "tests/runs/test_importing.py",
    "tests/runs/test_folder.py",
    "tests/scoring",
    "tests/dashboards/test_combine.py",
]


def requirements():
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    return settings["DEFAULT"]["requirements"].split()


def run(python, *arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "SQUAD_WORKBENCH_TEST_DATA"}
    paths = {
        "PATH": os.pathsep.join([str(Path(python).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    }
    command = [python, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=inherited | paths | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def colab(tmp_path_factory):
    """Run Python in an environment of Colab's versions, which takes every other package from this one."""
    venv.create(LAYER, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": LAYER}))
    (packages / "underneath.pth").write_text(sysconfig.get_path("purelib"))
    jupyter = {f"JUPYTER_{name}_DIR": str(tmp_path_factory.mktemp("jupyter")) for name in ("CONFIG", "DATA", "RUNTIME")}
    colab = partial(run, LAYER / "bin" / "python", **jupyter)
    # PyPI has only the CUDA build of Colab's torch, which is several gigabytes.
    pins = [f"{name}=={version}" for name, version in VERSIONS.items() if name != "torch"]
    # pip fails if one of our requirements, or one of theirs, would replace a pinned package.
    colab("-m", "pip", "install", "--quiet", "--no-compile", *pins, *requirements())
    return colab


def test_our_requirements_accept_colabs_versions():
    shared = [wanted for wanted in map(Requirement, requirements()) if wanted.name in VERSIONS]
    assert shared and not [wanted for wanted in shared if VERSIONS[wanted.name] not in wanted.specifier]


def test_the_notebook_goes_from_a_reader_to_the_dashboards(colab, tiny_reader, tmp_path):
    notebook = json.loads((ROOT / "nbs" / "experiments" / "colab.ipynb").read_text("utf-8"))
    form = next(cell for cell in notebook["cells"] if "# @param" in "".join(cell["source"]))
    form["metadata"]["tags"] = ["parameters"]
    path, out = tmp_path / "colab.ipynb", tmp_path / "fine-tuned"
    path.write_text(json.dumps(notebook))
    parameters = {"reader": tiny_reader, "out": str(out), "check_machine": False}
    colab("-m", "papermill", path, path, "--parameters_yaml", json.dumps(parameters))

    outputs = [output for cell in json.loads(path.read_text("utf-8"))["cells"] for output in cell.get("outputs", [])]
    assert any("Workbench" in str(o) and "widget-view" in str(o) for o in outputs if o["output_type"] == "display_data")
    assert "FutureWarning" not in str([output for output in outputs if output["output_type"] == "stream"])
    assert out.with_suffix(".html").exists()
    trained = sw.load_predictions(out)
    assert all(trained.info["versions"][name] == VERSIONS[name] for name in ("pandas", "transformers"))
    again = sw.Reader.load(out).predict(sw.sample().subset(list(trained)), progress=False)
    assert again.table["answer"].to_dict() == trained.table["answer"].to_dict()


def test_runs_and_figures_are_the_same_whichever_pandas_writes_and_reads_them(colab, tmp_path):
    here = partial(run, sys.executable)
    steps = [(here, "write", "ours"), (colab, "read", "ours"), (colab, "write", "colabs"), (here, "read", "colabs")]
    expected, *others = [json.loads(python(HERE / "survey.py", act, tmp_path / name)) for python, act, name in steps]
    for found in others:
        for name in expected:
            assert found[name] == expected[name], name


def test_a_query_on_a_column_with_gaps_is_right_in_pandas_2(colab):
    code = """import squad_workbench as sw
rows = [{"question": "What?", "context": "Wax.", "answers": ["Wax"], "topic": topic} for topic in ("Bees", None)]
table = sw.slices(rows, {"0": "Wax", "1": ""}, "topic.str.lower().str.contains('bee') or answerable")
assert table[["slice", "questions"]].to_numpy().tolist() == [["True", 2]]"""
    colab("-c", code)


def test_lab_says_that_jupyterlab_needs_newer_widgets(colab):
    code = """import pytest, squad_workbench as sw
with pytest.raises(sw.WorkbenchError, match="ipywidgets"):
    sw.lab("absent.json")"""
    colab("-c", code)


def test_some_quick_tests(colab):
    # The packages underneath declare plugins that their older versions lack.
    options = ["-m", "not slow and not integration", "-p", "no:cacheprovider"]
    colab("-m", "pytest", *options, *QUICK_TESTS, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
