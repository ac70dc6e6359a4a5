"""With `--overwrite`, a command replaces only an earlier output of its own kind, and never an input."""

import shutil
import warnings
from pathlib import Path

import pytest
from helpers import noisy

import squad_workbench as sw
from squad_workbench.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")

# What each command writes, and the inputs that it names.
WRITERS = [
    "relabel gold.json notes.sqlite",
    "negatives gold.json",
    "augment gold.json",
    "export run",
    "export run --format csv",
    "report gold.json run --notes notes.sqlite",
    "predict trained gold.json",
    "ask docs Who? --model trained",
    "package trained",
    "threshold gold.json run",
    "verify gold.json run other",
    "rerank gold.json run",
    "ensemble gold.json run other",
    "cascade gold.json run other",
    "adapt gold.json --model trained",
    "train bidaf --train gold.json --dev gold.json",
]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, questions = tmp_path_factory.mktemp("home"), sw.sample()[::9]
    sw.save_questions(questions, home / "gold.json")
    sw.Notes(questions, home / "notes.sqlite").label(questions[0].id, [questions[0].context[:4]])
    for seed, name in enumerate(["run", "other"]):
        noisy(seed, questions).save(home / name)
    for name in ("trained", "weights"):
        shutil.copytree(Path(__file__).parents[1] / "runs" / "format-2" / "linear", home / name)
    (home / "docs").mkdir()
    (home / "docs" / "bees.txt").write_text("Bees make wax.")
    return home


@pytest.fixture(autouse=True)
def inside(home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)  # main replaces it.


@pytest.mark.parametrize("line", WRITERS)
def test_nothing_of_another_kind_and_no_input_is_replaced(home, capsys, line):
    others = {"gold.json", "notes.sqlite", "docs", *([] if line.startswith("train") else ["weights"])}
    before = contents(home)
    for out in sorted(others | {word for word in line.split() if (home / word).exists()}):
        assert main([*line.split(), "--out", out, "--overwrite"]) == 1, out
        assert "won't be replaced" in capsys.readouterr().err, out
    assert contents(home) == before


@pytest.mark.parametrize(
    ("line", "out"),
    [("relabel gold.json notes.sqlite", "new.json"), ("export run", "export.json"), ("threshold gold.json run", "new")],
)
def test_an_earlier_output_is_replaced_when_asked(line, out):
    words = [*line.split(), "--out", out]
    assert [main(words), main(words), main([*words, "--overwrite"])] == [0, 1, 0]
