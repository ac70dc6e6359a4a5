"""What format version 3 stored must open in every later release. Never write the files in `format-3/` again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import squad_workbench as sw

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
STORED = Path(__file__).parent / "format-3"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copytree(STORED, tmp_path_factory.mktemp("moved") / "runs"))


@pytest.fixture(scope="module")
def questions(folder):
    return sw.load_questions(folder / "questions.json")


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_stored_run_opens_whole_and_knows_what_it_has_seen(folder, questions, name):
    run, expected = sw.load_predictions(folder / name), EXPECTED["runs"][name]
    scores = sw.evaluate(questions, run)
    assert {key: scores.get(key) for key in expected["scores"]} == pytest.approx(expected["scores"])
    assert list(run.table.columns) == expected["columns"]
    assert [len(run), len(run.candidates), len(run.sources), len(run.record.failures)] == expected["sizes"]
    assert {way: len(getattr(run.record.seen, way)) for way in expected["seen"]} == expected["seen"]


@pytest.mark.parametrize(("reader", "name"), [("trained",) * 2, ("calibrated",) * 2, ("package", "calibrated")])
def test_a_stored_reader_predicts_what_it_did(folder, questions, reader, name):
    again, run = sw.Reader.load(folder / reader).predict(questions, progress=False), sw.load_predictions(folder / name)
    numbers = list(run.table.filter(["null_odds", "confidence"]))
    assert again.table["answer"].equals(run.table["answer"])
    assert np.allclose(again.table[numbers], run.table[numbers], atol=1e-3)
    assert again.record.seen.trained == run.record.seen.trained and len(again.record.seen.sweep) == 3


def test_stored_replies_are_not_paid_for_again(folder, questions, tmp_path, monkeypatch):
    monkeypatch.setattr("httpx2.Client.send", lambda *_, **__: pytest.fail("A request was sent."))
    out, before = shutil.copytree(folder / "endpoint", tmp_path / "run"), sw.load_predictions(folder / "endpoint")
    again = sw.predict("openai:mock", questions.subset(before), out, base_url=EXPECTED["url"], overwrite=True)
    assert again.table["answer"].equals(before.table["answer"])


def test_stored_notes_and_verdicts_open(folder, questions):
    notes = sw.Notes(questions, folder / "notes.sqlite")
    assert (notes.tags, notes.slices) == ({"hard": [questions[0].id]}, {"first two": list(questions.ids[:2])})
    assert notes.checks == {(questions[0].id, "a guess"): False} and not notes.corrected[1].answerable
    assert sw.evaluate(folder / "judged.json", folder / "predicted")["f1"] == pytest.approx(EXPECTED["judged_f1"])
