"""What an export's format can't say is not lost, with its record or without."""

import csv
import json
import random

import openpyxl
import pandas as pd
import pytest
from helpers import noisy

import squad_workbench as sw
from squad_workbench.analysis.labels.sheets import export_selection
from squad_workbench.runs.predictions import with_record
from squad_workbench.runs.seen import in_sweep, rivals_on

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()
FORMATS = [("predictions", "a.json"), ("nbest", "a.json"), ("csv", "a.csv"), ("jsonl", "a.jsonl")]


@pytest.fixture(scope="module")
def tuned():
    return sw.ensemble(SAMPLE, [noisy(seed, spread=4) for seed in range(2)], tune=True)


@pytest.mark.parametrize(("format", "name"), [*FORMATS, ("predictions", "a.json.gz")])
def test_a_tuned_export_that_lost_its_record_has_no_held_out_score(tuned, tmp_path, format, name):
    path = sw.export(tuned, tmp_path / name, format=format)
    path.with_name(f"{name}.record").unlink()
    with pytest.warns(sw.WorkbenchWarning, match=rf"{name}\.record, which has its held-out answers, is missing"):
        scores = sw.evaluate(SAMPLE, path)
    assert scores["seen"] == len(SAMPLE) and "held_out_f1" not in scores
    assert scores["f1"] == sw.evaluate(SAMPLE, tuned)["f1"]
    again = sw.export(path, tmp_path / "again.json")
    assert sw.evaluate(SAMPLE, again)["seen"] == len(SAMPLE)
    assert "seen" not in sw.evaluate(SAMPLE, sw.export(noisy(0), path, format=format, overwrite=True))


def test_other_tools_read_a_tuned_export_as_usual(tuned, tmp_path):
    answers = tuned.table["answer"].to_dict()
    assert json.loads(sw.export(tuned, tmp_path / "a.json").read_text()) == answers
    with sw.export(tuned, tmp_path / "a.csv", format="csv").open(newline="") as file:
        assert {row["Id"]: row["Predicted"] for row in csv.DictReader(file)} == answers


@pytest.mark.parametrize(("format", "name"), FORMATS)
@pytest.mark.parametrize("passages", ["one", "many"])
def test_a_sorted_sheet_without_ids_scores_100_or_is_refused(tmp_path, format, name, passages):
    chosen = SAMPLE.filter(lambda q: q.context == SAMPLE[0].context) if passages == "one" else SAMPLE[::5]
    rows = [{"question": q.question, "context": q.context, "answers": [a.text for a in q.answers]} for q in chosen]
    golds = {row["question"]: (row["answers"] or [""])[0] for row in rows}
    perfect = sw.Reader.from_function(lambda question, passage: golds[question]).predict(rows, progress=False)
    path, moved = sw.export(perfect, tmp_path / name, format=format), random.Random(0).sample(rows, len(rows))
    assert sw.evaluate(moved, path)["f1"] == 100
    path.with_name(f"{name}.record").unlink()
    assert sw.evaluate(rows, path)["f1"] == 100
    if format == "jsonl":  # It holds each question's hash.
        assert sw.evaluate(moved, path)["f1"] == 100
    else:
        with pytest.raises(sw.WorkbenchError, match="belong to other rows"):
            sw.evaluate(moved, path)


def test_a_poor_run_on_a_sheet_without_ids_is_not_refused():
    rows = [{"question": q.question, "context": q.context, "answers": [a.text for a in q.answers]} for q in SAMPLE]
    tempting = [(q.answers or q.plausible_answers)[0].text for q in SAMPLE]
    for answers in (tempting, ["Walter"] * len(rows), [q.context.split()[0] for q in SAMPLE]):
        assert sw.evaluate(rows, dict(enumerate(answers)))["total"] == len(rows)


def test_a_csv_export_holds_no_formula_and_reads_back_the_same(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'=1+1", "-40", "'tis"]
    answers = {"=id": "wax"} | {f"q{number}": text for number, text in enumerate(texts)}
    with (path := sw.export(answers, tmp_path / "a.csv", format="csv")).open(newline="") as file:
        assert [cell for row in csv.reader(file) for cell in row if cell.lstrip()[0] in "=+-@"] == ["-40"]
    assert sw.load_predictions(path).table["answer"].to_dict() == answers


def test_a_sheet_holds_no_formula_and_reads_back_the_same(tmp_path):
    questions = sw.Questions(sw.Question(t, t, t, (sw.Answer(t, 0),)) for t in ("=1+1", "'=1+1", "@SUM(A1)", "-2+3"))
    path = export_selection(questions, pd.DataFrame({"answer": questions.ids}, questions.ids), tmp_path / "a.xlsx")
    assert "f" not in {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row}
    assert list(sw.load_questions(path)) == list(questions) and list(sw.load_predictions(path)) == questions.ids


def test_an_export_remembers_that_it_was_one_of_a_sweep(tmp_path):
    dev, fresh = sw.sample().split(0.5)
    again = sw.load_predictions(sw.export(with_record(noisy(0), seen=in_sweep(dev, 8)), tmp_path / "a.json"))
    assert (rivals_on(dev, again.record.seen), rivals_on(fresh, again.record.seen)) == (8, 1)
