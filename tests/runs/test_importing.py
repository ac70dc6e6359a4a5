"""Other tools' predictions, in the shapes that they write."""

import json

import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.scoring.scored import score

pytestmark = pytest.mark.filterwarnings("error::squad_workbench.exceptions.WorkbenchWarning")

PASSAGE = "The ferry left Brinnock in 1902."
GOLD = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "question": ["When?", "From where?", "Why?"],
        "context": PASSAGE,
        "answer": ["1902", "Brinnock", ""],
    }
)
QUESTIONS = sw.load_questions(GOLD)
ANSWERS = dict(zip(GOLD["id"], GOLD["answer"], strict=True))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return tmp_path / name

    return write


def piped(text):
    start = PASSAGE.index(text)
    return {"score": 0.9, "start": start, "end": start + len(text), "answer": text}


ROWS = GOLD[["id", "answer"]].rename(columns={"answer": "prediction"})
SHAPES = {
    "lists of texts": {id: [text, "ferry"] if text else [] for id, text in ANSWERS.items()},
    "the pipeline's top k": {id: [piped(text)] for id, text in ANSWERS.items()},
    "objects by id": {id: piped(text) for id, text in ANSWERS.items()},
    "rows with lists": [{"id": id, "prediction": [text] if text else []} for id, text in ANSWERS.items()],
    "rows under a key": {"model": "mine", "results": ROWS.to_dict("records")},
    "an index": ROWS.set_index("id").to_json(),
    **{orient: ROWS.to_json(orient=orient) for orient in ("columns", "split", "table", "records", "index")},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_answers(write, shape):
    assert sw.load_predictions(write("a.json", SHAPES[shape])).table["answer"].to_dict() == ANSWERS


def test_lists_in_a_csv_and_an_answer_that_looks_like_one(write):
    lists = pd.DataFrame(SHAPES["rows with lists"]).to_csv()
    assert sw.load_predictions(write("a.csv", lists)).table["answer"].to_dict() == ANSWERS
    assert sw.load_predictions(write("a.csv", "id,prediction\na,[1]\n"))["a"].text == "[1]"


def test_a_batch_of_replies_by_dotted_path(write):
    def reply(id, text):
        return {"id": f"request-{id}", "custom_id": id, "response": {"choices": [{"text": text}]}, "error": None}

    failed = {"id": "request-d", "custom_id": "d", "response": None, "error": {"code": 500}}
    path = write("a.jsonl", "\n".join(map(json.dumps, [failed, *map(reply, ANSWERS, ANSWERS.values())])))
    run = sw.load_predictions(path, id_field="custom_id", answer_field="response.choices.0.text")
    assert list(run.record.failures) == ["d"]
    assert run.table["answer"].to_dict() == ANSWERS and list(run.table) == ["answer", "imported_id", "error"]
    with pytest.raises(sw.WorkbenchError, match=r"Unknown column.*response\.text"):
        sw.load_predictions(path, id_field="custom_id", answer_field="response.text")


QUESTION_FILES = {
    "usual names": GOLD.to_csv(),
    "no ids": GOLD.drop(columns="id").to_csv(),
    "other names": GOLD.rename(columns={"question": "Frage", "context": "Absatz"}).to_csv(),
    "documents": GOLD.drop(columns="context").assign(document="ferry.txt").to_csv(),
    "passages as text": GOLD.drop(columns="answer").rename(columns={"context": "text"}).to_csv(),
    "our own frame": QUESTIONS.to_frame().to_csv(),
}


@pytest.mark.parametrize("form", QUESTION_FILES)
def test_a_file_of_questions_is_not_a_run(write, form):
    with pytest.raises(sw.WorkbenchError, match=r"'(question|Frage)'.*answer_field=NAME"):
        sw.load_predictions(write("a.csv", QUESTION_FILES[form]))


def test_gold_beside_a_models_answers(write):
    path = write("a.csv", GOLD.assign(bert_answer="ferry").to_csv())
    with pytest.raises(sw.WorkbenchError, match="either 'answer' or 'bert_answer'"):
        sw.evaluate(path, path)
    assert sw.evaluate(path, sw.load_predictions(path, answer_field="bert_answer"))["f1"] == 0
    with pytest.raises(sw.WorkbenchError, match=r"'answer' .* both the gold answer and the prediction"):
        sw.evaluate(path, sw.load_predictions(path, answer_field="answer"))
    with pytest.raises(sw.WorkbenchError, match="holds questions"):
        sw.load_predictions(QUESTIONS)
    with pytest.raises(sw.WorkbenchError, match="holds questions"):
        sw.load_predictions([{"id": 1, "data": {"question": "When?"}, "annotations": [], "predictions": []}])


@pytest.mark.parametrize(
    "others", [{"question": "Why?"}, {"output_tokens": 3}, {"question": "Why?", "context": PASSAGE, "ground_truth": ""}]
)
def test_a_column_called_answer_is_the_prediction_where_nothing_says_otherwise(others):
    assert sw.load_predictions([{"id": "c", "answer": "ferry", **others}])["c"].text == "ferry"


def test_null_gets_its_warning_in_every_shape(write):
    rows = [{"id": "a", "answer": "1902"}, {"id": "c", "answer": None}]
    for content in ({"a": "1902", "c": None}, rows, {"a": ["1902"], "c": None}):
        run = sw.load_predictions(write("a.json", content))
        assert run["c"].abstained and "1 predictions are null" in run.record.warnings[0]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx"])
def test_other_columns_are_kept_with_their_types(tmp_path, name):
    extras = {"latency": [0.25, 1e-05, None], "Tokens": [7, 8, 9], "cached": [True, False, True], "model": "007"}
    frame, path = ROWS.assign(**extras), tmp_path / name
    if name == "a.jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"a.csv": frame.to_csv, "a.parquet": frame.to_parquet, "a.xlsx": frame.to_excel}[name](path)
    run = sw.load_predictions(sw.load_predictions(path).save(tmp_path / "run"))
    pd.testing.assert_frame_equal(run.table[list(extras)], frame.set_index("id")[list(extras)])


def test_a_table_of_probabilities_is_a_verifier(write):
    verifier = write("verifier.csv", "id;null_probability\na;0,01\nb;2%\nc;0,999\n")
    assert sw.load_predictions(verifier).table.to_dict("list") == {"null_probability": [0.01, 0.02, 0.999]}
    verified = sw.verify(QUESTIONS, ANSWERS | {"c": "ferry"}, verifier)
    assert verified.table["answer"].to_dict() == ANSWERS
    with pytest.raises(sw.WorkbenchError, match="probability of 'a' is 85, not from 0 to 1"):
        sw.load_predictions(write("verifier.csv", "id,null_probability\na,85\n"))


def test_a_scripts_folder_with_two_sets_of_files(write, tmp_path):
    for prefix, answers in [("eval", {"x": "wax"}), ("predict", ANSWERS)]:
        write(f"{prefix}_predictions.json", answers)
        write(f"{prefix}_null_odds.json", dict.fromkeys(answers, -2.5))
        write(
            f"{prefix}_nbest_predictions.json",
            {id: [{"text": text or "ferry", "probability": 1}] for id, text in answers.items()},
        )
    write("predict_results.json", {"f1": 1})
    for source in (tmp_path, tmp_path / "predict_predictions.json"):
        run = sw.load_predictions(source)
        assert sw.evaluate(QUESTIONS, run)["f1"] == 100
        assert (run["c"].null_odds, run.best_spans["c"]) == (-2.5, "ferry")
    write("predict_null_odds.json", "{broken")
    with pytest.warns(sw.WorkbenchWarning, match=r"predict_null_odds\.json is not used"):
        assert sw.load_predictions(tmp_path / "predict_predictions.json").best_spans["c"] == "ferry"
    (tmp_path / "predict_null_odds.json").unlink()
    write("eval_predictions.json", {"a": "ferry"})
    with pytest.raises(sw.WorkbenchError, match=r"eval_predictions\.json and predict_predictions\.json.*Name one"):
        sw.load_predictions(tmp_path)
    with pytest.warns(sw.WorkbenchWarning, match="about other questions"):
        assert list(sw.load_predictions(tmp_path / "eval_predictions.json").table) == ["answer"]


def test_an_encoding_is_detected_or_named(tmp_path):
    (tmp_path / "a.csv").write_bytes("id,prediction\na,Łódź\n".encode("cp1250"))
    (tmp_path / "b.csv").write_bytes("id,prediction\na,Přemysl Otakar\nb,český král\n".encode("cp1250"))
    assert sw.load_predictions(tmp_path / "b.csv")["a"].text == "Přemysl Otakar"
    assert sw.load_predictions(tmp_path / "a.csv", encoding="cp1250")["a"].text == "Łódź"


def test_abstentions_keep_what_a_run_knows_of_its_questions():
    table = pd.DataFrame({"answer": "Unknown.", "held_out_answer": "unknown", "question_hash": "0a"}, index=["a"])
    info = {"name": "llm", "questions": {"name": "old.csv", "count": 1, "fingerprint": "0b"}, "scores": {"f1": 0}}
    run = sw.load_predictions(sw.Predictions(table, info=info), abstentions=["unknown"])
    assert run.table.loc["a"].tolist() == ["", "", "0a"]
    assert run.info["questions"] == info["questions"] and not run.scores


def test_what_importing_noticed_goes_with_the_score(write):
    with pytest.warns(sw.WorkbenchWarning, match="null|N/A") as shown:
        scored = score(QUESTIONS, sw.load_predictions(write("a.json", ANSWERS | {"b": "N/A", "c": None})))
    assert list(scored.warnings) == [str(warning.message) for warning in shown] and len(shown) == 2


def test_a_number_that_pandas_respelt_gets_the_passages_spelling(write):
    floats = pd.DataFrame({"id": ["a", "c"], "prediction": [1902, None]}).to_csv()
    assert sw.evaluate(QUESTIONS.subset(["a", "c"]), write("a.csv", floats))["f1"] == 100


def test_a_gap_in_a_column_of_numbers_leaves_it_numbers(write):
    run = sw.load_predictions(write("a.csv", "id;prediction;cost\na;1902;0,5\nb;;n/a\nc;;#DIV/0!\n"))
    assert run.table["cost"].sum() == 0.5


WITHOUT_IDS = {
    "pipeline.json": [piped(text) for text in ANSWERS.values()],
    "top k.json": [[piped(text)] for text in ANSWERS.values()],
    "texts.json": list(ANSWERS.values()),
    "by column.json": ROWS[["prediction"]].to_json(),
    "one column.csv": "Prediction\n1902\nBrinnock\n\n",
    "with an index.csv": ROWS[["prediction"]].to_csv(),
}


@pytest.mark.parametrize("name", WITHOUT_IDS)
def test_rows_without_ids_go_by_their_order_if_the_counts_are_equal(write, tmp_path, name):
    path = write(name, WITHOUT_IDS[name])
    saved = sw.load_predictions(path, abstentions=["Brinnock"]).save(tmp_path / "run")
    for run, f1 in [(path, 100), (saved, 200 / 3), (sw.export(path, tmp_path / "exported.json"), 100)]:
        with pytest.warns(sw.WorkbenchWarning, match="by row order alone"):
            assert sw.evaluate(QUESTIONS, run)["f1"] == pytest.approx(f1)
        with pytest.raises(sw.WorkbenchError, match=r"has 3 rows, and \w+ has 2 questions"):
            sw.evaluate(sw.load_questions(GOLD.drop(columns="id")[1:]), run)


def test_rows_that_are_plainly_in_another_order_are_refused():
    turned = GOLD[::-1].rename(columns={"answer": "prediction", "id": "key"})
    with pytest.raises(sw.WorkbenchError, match=r"column 'key'.*id_field=NAME"):
        sw.evaluate(QUESTIONS, turned[["key", "prediction"]])
    with pytest.raises(sw.WorkbenchError, match="'question' column is not in the order"):
        sw.evaluate(QUESTIONS, turned[["question", "prediction"]])
    with pytest.raises(sw.WorkbenchError, match="2 of 2 spans are not in that row's passage"):
        sw.evaluate(sw.sample()[:3], WITHOUT_IDS["pipeline.json"])


def test_row_labels_are_ids(write):
    labelled = ROWS[::-1].set_index("id").rename_axis(None)
    assert (
        sw.evaluate(QUESTIONS, labelled)["f1"] == sw.evaluate(QUESTIONS, write("a.csv", labelled.to_csv()))["f1"] == 100
    )


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 0, 1], [1, 2]])
def test_a_table_with_its_questions_follows_them_when_they_move(write, rows):
    sheet = GOLD.drop(columns="id").assign(prediction=GOLD["answer"])
    moved = write("moved.csv", sheet.iloc[rows].to_csv(index=False))
    with pytest.warns(sw.WorkbenchWarning, match="by row order, checked against"):
        assert sw.evaluate(moved, write("sheet.csv", sheet.to_csv(index=False)))["f1"] == 100
    assert sw.evaluate(moved, sheet.rename_axis("id"))["f1"] == 100


def test_an_export_imports_whole(tmp_path):
    table = pd.DataFrame(
        {"answer": ["1902", ""], "null_odds": [-2.5, 1.5], "null_probability": [0.25, 0.5]}, ["a", "c"]
    )
    table = table.assign(latency=[0.5, None], note=["007", "x"], question_hash=["0012", "1e10"])
    spans = pd.DataFrame({"id": ["a", "c"], "text": "1902", "start": 27, "end": 31, "probability": [0.75, 0.5]})
    run = sw.Predictions(table, spans.assign(cost=[0.125, 0.25], tagger="spacy"))
    again = sw.load_predictions(sw.export(run, tmp_path / "a.jsonl", format="jsonl"))
    pd.testing.assert_frame_equal(again.table, run.table, check_like=True)
    again = sw.load_predictions(sw.export(run, tmp_path / "a.json", format="nbest"))
    pd.testing.assert_frame_equal(again.candidates, run.candidates)
    verifier = sw.Predictions(table[["null_probability", "latency"]])
    again = sw.load_predictions(sw.export(verifier, tmp_path / "b.jsonl", format="jsonl"))
    assert again.kind == "classifier" and again.table.equals(verifier.table)


def test_a_failed_row_without_an_id_may_have_an_offset():
    questions = sw.load_questions([{"question": f"{n}?", "context": "Bees make wax.", "gold": "wax"} for n in "abc"])
    rows = [{"prediction": text, "start": 10} for text in ("wax", "", None)]
    with pytest.warns(sw.WorkbenchWarning):
        assert sw.evaluate(questions, rows)["exact"] == pytest.approx(100 / 3)
