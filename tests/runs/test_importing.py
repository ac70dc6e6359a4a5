"""Other tools' predictions, in the shapes that they write."""

import json

import pandas as pd
import pytest

import squad_workbench as sw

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
    with pytest.warns(sw.WorkbenchWarning, match="1 rows have no response.choices.0.text, and are left out"):
        run = sw.load_predictions(path, id_field="custom_id", answer_field="response.choices.0.text")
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
    with pytest.raises(sw.WorkbenchError, match="holds questions"):
        sw.load_predictions(QUESTIONS)


@pytest.mark.parametrize(
    "others", [{"question": "Why?"}, {"output_tokens": 3}, {"question": "Why?", "context": PASSAGE, "gold": ""}]
)
def test_a_column_called_answer_is_the_prediction_where_nothing_says_otherwise(others):
    assert sw.load_predictions([{"id": "c", "answer": "ferry", **others}])["c"].text == "ferry"


def test_null_gets_its_warning_in_every_shape(write):
    for content in ({"a": "1902", "c": None}, [{"id": "c", "answer": None}], {"a": ["1902"], "c": None}):
        with pytest.warns(sw.WorkbenchWarning, match="1 predictions are null"):
            assert sw.load_predictions(write("a.json", content))["c"].abstained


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
    write("eval_predictions.json", {"a": "ferry"})
    with pytest.raises(sw.WorkbenchError, match=r"eval_predictions\.json and predict_predictions\.json.*Name one"):
        sw.load_predictions(tmp_path)
    with pytest.warns(sw.WorkbenchWarning, match="about other questions"):
        assert list(sw.load_predictions(tmp_path / "eval_predictions.json").table) == ["answer"]


def test_an_encoding_is_detected_or_named(tmp_path):
    (tmp_path / "a.csv").write_bytes("id,prediction\na,Łódź\n".encode("cp1250"))
    with pytest.warns(sw.WorkbenchWarning, match="is not UTF-8"):
        sw.load_predictions(tmp_path / "a.csv")
    assert sw.load_predictions(tmp_path / "a.csv", encoding="cp1250")["a"].text == "Łódź"


def test_abstentions_keep_what_a_run_knows_of_its_questions():
    table = pd.DataFrame({"answer": "Unknown.", "held_out_answer": "unknown", "question_hash": "0a"}, index=["a"])
    info = {"name": "llm", "questions": {"name": "old.csv", "count": 1, "fingerprint": "0b"}, "scores": {"f1": 0}}
    run = sw.load_predictions(sw.Predictions(table, info=info), abstentions=["unknown"])
    assert run.table.loc["a"].tolist() == ["", "", "0a"]
    assert run.info["questions"] == info["questions"] and not run.scores
