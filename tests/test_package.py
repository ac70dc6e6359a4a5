import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from helpers import python

import squad_workbench as sw

ROOT = Path(__file__).parents[1]
LAYERS = [
    "exceptions",
    "storage",
    "questions",
    "runs",
    "scoring",
    "networks",
    "retrieval",
    "steps",
    "readers",
    "shipping",
    "analysis",
    "training",
    "dashboards",
    "asking",
    "adapting",
    "reproduction",
    "serving",
    "tour",
    "cli",
]


def imported_modules(path):
    """As tuples, such as `("runs", "folder")`. Imports inside functions count too."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            parts = [*(package[: len(package) - node.level + 1] if node.level else ()), *(node.module or "").split(".")]
            if parts[0] == "squad_workbench" and len(parts) > 1 and parts[1]:
                yield tuple(parts[1:])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_below_it(layer):
    place = ROOT / "squad_workbench" / layer
    files = list(place.rglob("*.py")) if place.is_dir() else [place.with_suffix(".py")]
    assert {module[0] for file in files for module in imported_modules(file)} <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_modules_import_each_other_in_a_circle():
    package = ROOT / "squad_workbench"
    files = {file.relative_to(package).with_suffix("").parts: file for file in package.rglob("*.py")}
    TopologicalSorter({module: set(imported_modules(file)) for module, file in files.items()}).prepare()


def test_scoring_and_dashboards_never_import_torch():
    code = """import sys, squad_workbench as sw, squad_workbench.cli.main
run = dict.fromkeys(sw.sample().ids, "wax")
sw.evaluate("sample", run), sw.check("sample"), sw.ensemble("sample", [run, run])
sw.Workbench("sample", [run]), sw.report
print(sorted({"torch", "transformers", "datasets"} & set(sys.modules)))"""
    assert python("-c", code).stdout.strip() == "[]"


@pytest.mark.slow
def test_fitting_needs_no_notebook_libraries():
    absent = ["datasets", "papermill", "nbdev", "plotly", "ipywidgets", "stanza", "nltk"]
    done = python(
        "-c", f"import sys; sys.modules.update(dict.fromkeys({absent})); from squad_workbench import fit, Reader"
    )
    assert done.returncode == 0, done.stderr


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(sw, name).__doc__ for name in sw.__all__)
    with pytest.raises(AttributeError):
        sw.nothing  # noqa: B018


def test_help_imports_nothing_heavy():
    code = """import sys
from squad_workbench.cli.main import COMMANDS, main
assert [main([*words, "--help"]) for words in [[], *zip(COMMANDS)]] == [0] * (len(COMMANDS) + 1)
print(sorted({"torch", "pandas", "numpy", "pydantic"} & set(sys.modules)))"""
    done = python("-c", code)
    assert done.stdout.splitlines()[-1] == "[]" and "--max-answer-tokens" in done.stdout, done.stderr


def test_check_imports_neither_torch_nor_pandas():
    code = "import sys; from squad_workbench.cli.main import main; main(['check', 'sample']); print(*sys.modules)"
    modules = set(python("-c", code).stdout.split())
    assert "squad_workbench.questions.loading" in modules and not {"torch", "pandas"} & modules


def test_every_package_has_a_layer_and_no_folder_is_crowded():
    package = ROOT / "squad_workbench"
    modules = [path.relative_to(package) for path in package.rglob("[!_]*.py")]
    assert {module.parts[0].removesuffix(".py") for module in modules} == set(LAYERS)
    assert max(Counter(module.parent for module in modules).values()) <= 15


def test_no_class_is_more_than_three_deep():
    """Classes are told apart by name, and only our own count."""
    trees = [ast.parse(path.read_text("utf-8")) for path in (ROOT / "squad_workbench").rglob("[!_]*.py")]
    classes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]

    def depth(node):
        bases = {base.id for base in node.bases if isinstance(base, ast.Name)} - {node.name}
        return 1 + max((depth(each) for each in classes if each.name in bases), default=0)

    assert max(map(depth, classes)) == 3
