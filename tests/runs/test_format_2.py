"""What format version 2 stored must open in every later release. Never write the files in `format-2/` again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import same_predictions

import squad_workbench as sw

STORED = Path(__file__).parent / "format-2"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OUTSIDE = ["imported", "function", "probabilities"]  # Runs that no stored model made.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copytree(STORED, tmp_path_factory.mktemp("moved") / "runs"))


@pytest.fixture(scope="module")
def questions(folder):
    return sw.load_questions(folder / "questions.json")


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_opens_whole(folder, questions, name):
    run, expected = sw.load_predictions(folder / name), EXPECTED[name]
    scores = sw.evaluate(questions, run)
    assert run.info["format_version"] == 2 and scores["f1"] == pytest.approx(expected["f1"])
    assert (run.kind, list(run.table.columns)) == (expected["kind"], expected["columns"])
    assert [len(run.candidates), len(run.sources), len(run.info.get("history", []))] == expected["sizes"]
    assert len(run.scores.get("warnings", [])) == expected["warnings"]


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {*OUTSIDE, "reranked"}))
def test_a_stored_model_or_recipe_predicts_what_it_did(folder, questions, name):
    head = f"{folder / 'own_head.py'}:Scaled" if name == "own-head" else None
    members = {member: folder / member for member in OUTSIDE if member in EXPECTED[name]["members"]}
    again = sw.Reader.load(folder / name, head=head).predict(questions, members=members, progress=False)
    run = sw.load_predictions(folder / name)
    assert np.allclose(again.table["null_probability"], run.table["null_probability"], atol=1e-3)
    if name != "classifier":
        same_predictions(again, run, 1e-2)


def test_a_stored_run_and_notes_still_know_their_questions(folder, questions):
    moved = sw.Questions(replace(question, id=str(row)) for row, question in enumerate(list(questions)[:0:-1]))
    assert sw.evaluate(moved, folder / "linear")["f1"] == pytest.approx(
        sw.evaluate(questions[1:], folder / "linear")["f1"]
    )
    notes = sw.Notes(moved, folder / "notes.sqlite")
    assert (notes.tags, notes.slices) == ({"hard": ["0"]}, {"last two": ["1", "0"]})
    assert notes.hypotheses == {"years": {"where": "distance > 0", "among": "answerable", "rewrite": "mask distractor"}}


def test_a_stored_fit_still_knows_its_labels(folder, questions):
    corrected = sw.Questions([replace(questions[0], answers=()), *questions[1:]])
    with pytest.warns(sw.WorkbenchWarning, match="labels"):
        sw.evaluate(corrected, folder / "threshold")


def test_a_stored_checksum_still_finds_damage(folder, tmp_path):
    table = Path(shutil.copytree(folder / "linear", tmp_path / "linear")) / "predictions.parquet"
    table.write_bytes(table.read_bytes().replace(b"lighthouse", b"lighthousf"))
    with pytest.raises(sw.WorkbenchError, match=r"predictions\.parquet"):
        sw.load_predictions(table.parent)


def test_a_tuned_run_shows_whether_it_is_mute(questions, tmp_path):
    run = sw.load_predictions(shutil.copytree(STORED / "threshold", tmp_path / "alone"))  # Its model has seen them.
    fresh = sw.evaluate(questions, run)
    for name in ("held_out_abstention_rate", "held_out_always_abstain_f1", "held_out_total"):
        assert run.scores[name] == pytest.approx(fresh[name])
