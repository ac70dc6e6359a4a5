"""One parser reads a reply, wherever it came from."""

import json

import pandas as pd
import pytest
from endpoints import endpoint, said

import squad_workbench as sw
from squad_workbench.runs.formats.replies import span_of

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
PASSAGE = "I Don't Know was sung in the U.S. by Zoë Ann-Marie in 1871, who said there is no answer, for $3.50."
MEANINGS = {
    "Zoë Ann-Marie": [
        "<think>Is it unanswerable?</think>\n\nZoë Ann-Marie",
        "<thought>Hm.</thought>Zoë Ann-Marie",
        "It may be 1871.</think>Zoë Ann-Marie",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Zoë Ann-Marie",
        "<answer>Zoë Ann-Marie</answer>\n<reasoning>It says so.</reasoning>",
        '```json\n{"evidence": "sung by", "answer": "Zoë Ann-Marie"}\n```',
        "{'answers': [{'text': 'Zoë Ann-Marie'}]}",
        "The text does not say much.\n\n**Final answer:**\nZoë Ann-Marie",
        "It names one singer, so the answer is “zoë ann-marie”.",
        "Zoë Ann-Marie\n\nExplanation: it says so.",
        "Zoe\u0308 Ann-Marie",
    ],
    "1871": ["1871.0", '{"answer": 1871}', "The answer is 1871.", r"So $\boxed{1871}$"],
    "$3.50": ["Answer: $3.50.", "$3.5"],
    "": [
        "**Unanswerable**.",
        "Answer: unanswerable",
        '{"answer": null}',
        '{"answer": "1871", "answerable": false}',
        "<answer></answer>",
        "Based on the passage, the question is unanswerable.",
        "The text does not mention the singer's age.",
        "The singer's age is not stated in the passage.",
        "This cannot be determined from the passage.",
        "It gives no age, so the question is unanswerable.",
        "The answer is not mentioned.",
        "N/A",
        "keine Antwort",
    ],
    **{
        text: [text]
        for text in ("I Don't Know", "there is no answer", "U.S.", "Answering machines", "Yes", "der „zwei“")
    },
}
REPLIES = [reply for replies in MEANINGS.values() for reply in replies]
ANSWERS = [answer for answer, replies in MEANINGS.items() for _ in replies]
QUESTIONS = sw.Questions(sw.Question(f"q{n}", f"Question {n}", PASSAGE) for n in range(len(REPLIES)))


def read(questions, run):
    return sw.runs.matching.matched(questions, sw.load_predictions(run))


def reply_to(text):
    return REPLIES[int(text.split()[-1])]


@pytest.mark.parametrize("source", ["file", "saved file", "function", "endpoint"])
def test_a_reply_means_the_same_from_anywhere_and_its_words_are_kept(source, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(dict(zip(QUESTIONS.ids, REPLIES, strict=True))))
    if source == "endpoint":
        with endpoint(lambda prompt, _: said(reply_to(prompt))) as (url, _):
            run = sw.Reader.load("openai:chat", base_url=url).predict(QUESTIONS, progress=False)
    elif source == "function":
        run = sw.Reader.from_function(lambda question, _: reply_to(question)).predict(QUESTIONS, progress=False)
    else:
        run = read(QUESTIONS, path if source == "file" else sw.load_predictions(path).save(tmp_path / "run"))
    assert dict(zip(REPLIES, run.table["answer"], strict=True)) == dict(zip(REPLIES, ANSWERS, strict=True))
    assert run.table["reply"].fillna(run.table["answer"]).tolist() == REPLIES
    assert read(QUESTIONS, sw.export(run, tmp_path / "b.json")).table["answer"].tolist() == ANSWERS


def test_a_span_that_the_passage_holds_is_never_altered():
    spans = ["unanswerable", "Answer: 42.", '{"answer": "x"}', "<think>", "N/A", "1871.0", '"wax"']
    questions = sw.Questions(sw.Question(span, "What?", f"So {span} it is, in 1871.") for span in spans)
    assert read(questions, dict(zip(spans, spans, strict=True))).table["answer"].tolist() == spans


def test_only_a_models_reply_gets_the_passages_spacing():
    assert span_of("ann - marie", PASSAGE).text == "Ann-Marie"
    assert read(QUESTIONS, {"q0": "ann - marie"})["q0"].text == "ann - marie"


def test_the_spans_of_an_n_best_list_follow_its_answer():
    lists = {"q0": ["1871.0", "U.S."], "q1": ["N/A", "U.S."]}
    run = read(QUESTIONS, lists)
    assert (run["q0"].text, run["q0"].start) == ("1871", 54) and run["q1"].abstained and run.best_spans["q1"] == "U.S."


GOLD = sw.load_questions(
    [{"id": id, "question": f"{id}?", "context": PASSAGE, "answer": text} for id, text in [("a", "1871"), ("b", "")]]
)


@pytest.mark.parametrize(
    ("run", "missing"),
    [
        ({"a": None, "b": None}, 2),
        ([None, None], 2),
        (pd.DataFrame({"id": ["a", "b"], "prediction": float("nan")}), 2),
        ({"a": "", "b": None}, 1),
        ({"a": "1871", "b": "<think>Let me see"}, 1),
        ([{"id": "a", "prediction": "1871"}, {"id": "b", "prediction": None, "error": "timeout"}], 1),
        ({"a": "1871", "b": None}, 0),
    ],
)
def test_a_failed_request_is_missing_and_earns_nothing(run, missing):
    scores = sw.evaluate(GOLD, run)
    assert scores["missing"] == missing and scores["NoAns_f1"] == (0 if missing else 100)


def lm_eval(with_ids):
    rows = [(1, "b", " unanswerable"), (0, "a", " 1871")]
    return [
        {"doc_id": n, "doc": {"id": id} if with_ids else {"x": 1}, "filtered_resps": [text, ["-4.5", "False"]]}
        for n, id, text in rows
    ]


SAID = {"b": "unanswerable", "a": "1871"}
LOGS = {
    "inspect.json": (
        {"results": {"scores": []}, "samples": [{"id": id, "output": {"completion": t}} for id, t in SAID.items()]},
        {"answer_field": "output.completion"},
    ),
    "promptfoo.json": (
        {"results": {"results": [{"id": t, "vars": {"id": id}, "response": {"output": t}} for id, t in SAID.items()]}},
        {"id_field": "vars.id", "answer_field": "response.output"},
    ),
    "lm_eval.json": (lm_eval(with_ids=True), {"answer_field": "filtered_resps.0"}),
    "lm_eval_without_ids.json": (lm_eval(with_ids=False), {}),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_harnesss_log_is_read_with_or_without_its_fields_named(name, tmp_path):
    content, fields = LOGS[name]
    (tmp_path / name).write_text(json.dumps(content))
    for options in (fields, {}):
        assert sw.evaluate(GOLD, sw.load_predictions(tmp_path / name, **options))["f1"] == 100


def test_a_files_own_reply_column_makes_way():
    run = read(GOLD, [{"id": "a", "prediction": "Answer: 1871.0", "reply": "HTTP 200"}])
    assert run.table.loc["a"].to_dict() == {"answer": "1871", "imported_reply": "HTTP 200", "reply": "Answer: 1871.0"}
