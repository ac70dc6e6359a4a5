"""What format version 1 stored must open in every later release. Never write the files in `format-1/` again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import same_predictions

import squad_workbench as sw

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copytree(STORED, tmp_path_factory.mktemp("moved") / "runs"))


@pytest.fixture(scope="module")
def questions(folder):
    return sw.load_questions(folder / "questions.json")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_opens_whole(folder, questions, name):
    run = sw.load_predictions(folder / name)
    assert (
        run.info["questions"]["fingerprint"] == questions.fingerprint if "questions" in run.info else name == "imported"
    )
    found = {
        "f1": sw.evaluate(questions, run)["f1"],
        "candidates": len(run.candidates),
        "sources": len(run.sources),
        "history": len(run.info.get("history", [])),
    }
    assert found == pytest.approx(EXPECTED[name])


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"imported", "reranked"}))
def test_a_stored_model_or_recipe_predicts_what_it_did(folder, questions, name):
    head = f"{folder / 'own_head.py'}:Scaled" if name == "own-head" else None
    members = {"imported": folder / "imported"} if name == "ensemble" else None
    again = sw.Reader.load(folder / name, head=head).predict(questions, members=members, progress=False)
    run = sw.load_predictions(folder / name)
    assert np.allclose(again.table["null_probability"], run.table["null_probability"], atol=1e-3)
    if name != "classifier":
        assert np.allclose(again.table["null_odds"], run.table["null_odds"], atol=1e-2)
        # A tuned cut lies on one question's odds, and another processor's rounding can put it on either side.
        decided = run.table.index[run.table["null_odds"].abs() > 1e-5]
        assert len(decided) >= len(run) - 1
        same_predictions(again.subset(decided), run.subset(decided), 1e-2)
        assert again.best_spans.equals(run.best_spans)


def test_a_stored_chain_can_be_tuned_further(folder, questions):
    assert sw.threshold(questions, folder / "ensemble").scores["f1"] >= EXPECTED["ensemble"]["f1"] - 1e-9


def test_stored_notes_and_the_list_of_runs(folder, questions):
    notes = sw.Notes(questions, folder / "notes.sqlite")
    assert (notes.tags, notes.slices) == ({"hard": questions.ids[:1]}, {"first two": questions.ids[:2]})
    assert set(sw.list_runs(folder).index) == set(EXPECTED)
    assert sw.load_predictions(folder / "reranked").recipe["step"]["taggers"] == ["hf"]


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_a_tuned_run_is_judged_held_out_on_a_part_of_its_questions_too(questions, tmp_path):
    alone = shutil.copytree(STORED / "threshold", tmp_path / "threshold")  # Its model was trained on them.
    run, part = sw.load_predictions(alone), questions[1:]
    assert sw.evaluate(part, run)["held_out_f1"] == pytest.approx(sw.evaluate(part, run.held_out)["f1"])
