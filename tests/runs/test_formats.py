import json

import numpy as np
import pandas as pd
import pytest
from helpers import asked, same_predictions

import squad_workbench as sw

AWKWARD = {"007": "None", "8": "NA", "9": "null", "a,b": 'say "wax",\nthen\r=1+1', "é": "", "10": " 1.50"}


@pytest.mark.parametrize(("format", "name"), [("csv", "a.csv"), ("predictions", "a.json")])
def test_answers_survive_a_round_trip_exactly(tmp_path, format, name):
    path = sw.export(AWKWARD, tmp_path / name, format=format)
    assert sw.load_predictions(path).table["answer"].to_dict() == AWKWARD


def test_n_best_and_null_odds_survive_a_round_trip(tmp_path, tiny_run):
    for format, name in [("predictions", "predictions"), ("null-odds", "null_odds"), ("nbest", "nbest_predictions")]:
        sw.export(tiny_run, tmp_path / f"eval_{name}.json", format=format)
    for again in map(sw.load_predictions, [tmp_path, tmp_path / "eval_nbest_predictions.json"]):
        same_predictions(again, tiny_run, 1e-9)
        pd.testing.assert_frame_equal(again.candidates, tiny_run.candidates)


def test_a_hugging_face_n_best_gives_odds_from_its_logits():
    entries = [
        {"text": "wax", "probability": 1.0, "start_logit": 9, "end_logit": 8},
        {"text": "", "probability": 0.0, "start_logit": -20, "end_logit": -3},
    ]
    assert sw.load_predictions({"q": entries})["q"].null_odds == -40


def test_json_lines_with_named_fields_and_phrases(tmp_path):
    rows = [{"key": 0, "output": "It is wax."}, {"key": 1, "output": "**Unanswerable.**"}, {"key": 2, "output": None}]
    (path := tmp_path / "llm.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = sw.load_predictions(path, id_field="key", answer_field="output", abstentions=["unanswerable"])
    scores = sw.evaluate(asked(["wax"], [], []), run)
    assert (round(scores["exact"]), scores["contains"]) == (67, 100)


def test_a_no_answer_probability_becomes_log_odds():
    rows = [{"id": n, "prediction_text": "wax", "no_answer_probability": p} for n, p in enumerate([0.5, 0.1])]
    assert sw.load_predictions(rows).table["null_odds"].tolist() == pytest.approx([0, np.log(1 / 9)])


def test_an_unnamed_abstention_phrase_is_noticed():
    with pytest.warns(sw.WorkbenchWarning, match="'Pass' 3 times"):
        sw.evaluate(asked([], [], [], ["wax"]), {0: "Pass", 1: "Pass", 2: "Pass", 3: "wax"})


@pytest.mark.parametrize(
    "text", ["\ufeffId,Predicted\r\n1,wax\r\n\r\n2,\r\n", "id;predicted\n1;wax\n2;\n", "Id\tPredicted\n1\twax\n2\t\n"]
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, newline="")
    assert sw.load_predictions(tmp_path / "a.csv").table["answer"].to_dict() == {"1": "wax", "2": ""}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "Id,Predicted\n1,wax, and honey\n", "Expected 2 fields"),
        ("a.csv", "Id,Predicted\n1,wax\n1,honey\n", "two predictions for the id '1'"),
        ("a.csv", "Id,Guess\n1,wax\n", "answer column"),
        ("a.json", '{"1": "wax", "1": "honey"}', "'1' occurs twice"),
        ("a.json", '{"1": -2.5, "2": 0.5}', "only numbers"),
        ("a.json", '{"data": [{"paragraphs": []}]}', "questions, not predictions"),
        ("a.json", '{"1": true}', "prediction for '1' must be text"),
        ("a.json", "{}", "empty"),
        ("a.json", '{"1": [{"text": "wax", "start": 1.5}]}', "offset must be a whole number"),
        ("a.csv", "id,answer,Model prediction\n1,gold,wax\n", "either 'answer' or 'Model prediction'"),
        ("a.csv", "Id,Predicted\n1,wax\n2\n", "too few fields"),
        ("a.jsonl", '{"id": 1, "answer": "gold", "response": "wax"}', "either 'answer' or 'response'"),
    ],
)
def test_bad_predictions_are_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(sw.WorkbenchError, match=f"{name}.*{message}"):
        sw.load_predictions(tmp_path / name)


def test_an_export_that_the_run_cannot_give_says_what_is_lacking(tmp_path):
    for format, lack in [("null-odds", "null odds"), ("nbest", "candidate spans")]:
        with pytest.raises(sw.WorkbenchError, match=lack):
            sw.export({"1": "wax"}, tmp_path / "out.json", format=format)
    assert not list(tmp_path.iterdir())


def test_probabilities_sum_to_one(tiny_run):
    total = tiny_run.candidates.groupby("id")["probability"].sum() + tiny_run.table["null_probability"]
    assert np.allclose(total, 1)


def test_candidates_follow_their_ids_in_any_order():
    spans = pd.DataFrame({"id": ["b", "stranger", "a"], "text": ["honey", "comb", "wax"]})
    run, turned = (sw.Predictions(pd.DataFrame({"answer": ""}, index=["a", "b", "c"]), spans) for _ in range(2))
    turned.table = turned.table.iloc[:0:-1]
    assert run.best_spans.to_dict() == {"a": "wax", "b": "honey", "c": ""} and len(run.candidates) == 2
    assert turned.best_spans.to_dict() == run.subset(["c", "b"]).best_spans.to_dict() == {"c": "", "b": "honey"}


def test_an_answer_without_a_probability_is_not_a_certain_abstention():
    run = sw.load_predictions({"a": [{"text": "wax", "probability": 1}], "b": [{"text": "honey"}], "c": []})
    assert run.table["null_probability"].tolist() == [0, 0, 1]
