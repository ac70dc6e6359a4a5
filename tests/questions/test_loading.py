import json
from collections import Counter

import pandas as pd
import pytest
from helpers import asked
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.questions.offsets import locate
from squad_workbench.questions.question_types import TYPES


def squad(*qas, context="Bees make wax."):
    return {"data": [{"title": "Bees", "paragraphs": [{"context": context, "qas": list(qas)}]}]}


def written(tmp_path, value, name="data.json"):
    (path := tmp_path / name).write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
    return path


def test_the_sample_is_what_the_docs_say():
    questions = sw.sample()
    assert len(questions) >= 200 and len(questions.articles) >= 12
    assert 0.37 < sum(not question.answerable for question in questions) / len(questions) < 0.43
    assert set(TYPES) <= {sw.question_type(question.question) for question in questions}
    assert len({question.context for question in questions if len(question.context.split()) > 330}) >= 3
    for question in questions:
        assert bool(question.answers) != bool(question.plausible_answers)
        for answer in question.answers + question.plausible_answers:
            assert answer.offset == "given" and question.context[answer.start : answer.end] == answer.text
            assert not question.context[answer.start - 1 : answer.start].isalnum()


@pytest.mark.parametrize("form", ["squad", "lines", "lines named json", "list", "parquet", "frame", "dataset", "dict"])
def test_every_form_gives_the_same_questions(form, tmp_path):
    source, frame = sw.sample(), sw.sample().to_frame()
    if form == "squad":
        given = sw.save_questions(source, tmp_path / "a.json")
    elif form.startswith("lines"):
        given = written(
            tmp_path, frame.to_json(orient="records", lines=True), "a.jsonl" if form == "lines" else "a.json"
        )
    elif form == "list":
        given = written(tmp_path, "\ufeff" + frame.to_json(orient="records"))
    elif form == "parquet":
        frame.to_parquet(given := tmp_path / "a.parquet")
    elif form == "frame":
        given = frame.set_index("id")
    else:
        from datasets import Dataset, DatasetDict

        given = Dataset.from_pandas(frame) if form == "dataset" else DatasetDict(dev=Dataset.from_pandas(frame))
    assert list(sw.load_questions(given, split="dev" if form == "dict" else None)) == list(source)


def test_a_hub_name_is_loaded_with_its_split(monkeypatch):
    import datasets

    def load_dataset(name, split):
        assert (name, split) == ("rajpurkar/squad_v2", "validation[:3]")
        return datasets.Dataset.from_pandas(sw.sample()[:3].to_frame())

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert list(sw.load_questions("rajpurkar/squad_v2:validation[:3]")) == list(sw.sample()[:3])
    assert len(sw.load_questions("rajpurkar/squad_v2", split="validation[:3]")) == 3
    with pytest.raises(sw.WorkbenchError, match="add its split"):
        sw.load_questions("rajpurkar/squad_v2")


def test_offsets_are_repaired_and_counted_and_the_context_is_kept(tmp_path):
    context = "  🦊🦊 den\r\nis north, not north"
    answers = [{"text": "north", "answer_start": 14}, {"text": "south", "answer_start": 3}]
    path = written(tmp_path, squad({"id": 7, "question": "Where?", "answers": answers}, context=context))
    [question], counts = sw.load_questions(path), sw.check(path)
    assert (question.id, question.context) == ("7", context)
    assert question.answers == (sw.Answer("north", 13), sw.Answer("south", None))
    assert (counts["repaired_offsets"], counts["unlocated_answers"]) == (1, 1)
    assert sw.evaluate(path, {7: "south"})["f1"] == 100


@given(st.text("ab ", max_size=20), st.text("ab", min_size=1, max_size=3), st.integers(0, 25))
def test_the_nearest_occurrence_wins(context, text, start):
    distances = sorted((abs(at - start), at) for at in range(len(context)) if context.startswith(text, at))
    tied = len(distances) > 1 and distances[0][0] == distances[1][0]
    assert locate(context, text, start).start == (None if tied or not distances else distances[0][1])


QA = {"id": "q1", "question": "What?", "answers": [{"text": "wax", "answer_start": 10}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('{"data": [', "not valid JSON.*line 1"),
        ({"q1": "wax"}, "does not hold questions"),
        ({"data": []}, "holds no questions"),
        ({"data": [{"paragraphs": [{"context": "x"}]}]}, "no list of 'qas'"),
        (squad(QA, QA), "2 questions have the id 'q1'"),
        (squad({**QA, "question": None}), "'q1' has no question"),
        (squad({**QA, "answers": [{"text": "wax", "answer_start": "ten"}]}), "'q1'.*whole number"),
        (squad(QA, {"id": "q2", "question": "?", "answers": [], "is_impossible": False}), "'q2'.*no answer"),
        (squad({**QA, "question": "\ud83e"}), "'q1'.*surrogate"),
        ([1, 2], "record 1"),
        (squad({**QA, "answers": str(QA["answers"])[:-3]}), "'q1'.*saved as text"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    with pytest.raises(sw.WorkbenchError, match=rf"data\.json.*{message}"):
        sw.load_questions(written(tmp_path, content))


def test_a_test_set_is_unlabelled_but_a_subset_of_unanswerables_is_not(tmp_path):
    test_set = sw.load_questions(written(tmp_path, squad({**QA, "answers": []})))
    with pytest.warns(sw.WorkbenchWarning, match="looks unlabelled"):
        sw.evaluate(test_set, {"q1": "wax"})
    assert not sw.load_questions(sw.save_questions(test_set, tmp_path / "again.json")).labelled
    unanswerable = asked(["wax"], []).filter(lambda question: not question.answerable)
    assert sw.load_questions(sw.save_questions(unanswerable, tmp_path / "part.json")).labelled


def test_numbers_and_words_like_none_stay_text():
    frame = pd.DataFrame(
        {"id": ["007", 8, 9], "question": "?", "context": "None in 1871", "answer": ["None", 1871.0, None]}
    )
    assert {q.id: [a.text for a in q.answers] for q in sw.load_questions(frame)} == {
        "007": ["None"],
        "8": ["1871"],
        "9": [],
    }


def test_a_flat_offset_column_picks_the_occurrence():
    [question] = sw.load_questions([{"question": "?", "context": "wax or wax", "answer": "wax", "answer_start": "7"}])
    assert question.answers == (sw.Answer("wax", 7),)


def test_subsets_and_splits():
    questions = sw.sample()
    train, held_out = questions.split(0.25, seed=3)
    assert len(held_out.articles) == 3 and not set(train.articles) & set(held_out.articles)
    assert sorted(train.ids + held_out.ids) == sorted(questions.ids)
    assert questions.sample(9, seed=1).ids == questions.sample(9, seed=1).ids != questions.sample(9, seed=2).ids
    assert questions.subset(articles="Lipná brown").articles == ["Lipná brown"]
    with pytest.raises(sw.WorkbenchError, match="Did you mean 'Lipná brown'"):
        questions.subset(articles=["Lipna brown"])


def test_real_files(real_data, dev):
    assert (len(dev), len(dev.articles), sw.check(dev)["unanswerable"]) == (11_873, 35, 5_945)
    covid = sw.check(real_data / "other" / "covid-qa.json")
    assert (covid["questions"], covid["repaired_offsets"], covid["unlocated_answers"]) == (1_380, 234, 0)
    assert [len(sw.load_questions(real_data / "other" / f"xquad.{code}.json")) for code in ("de", "zh")] == [1_190] * 2


def test_literal_question_types_give_the_papers_counts(real_data):
    questions = sw.load_questions(real_data / "squad2" / "course-dev.json")
    counts = Counter(sw.question_type(question.question, literal=True) for question in questions)
    assert [counts[kind] for kind in ("Person", "Time", "Location", "Count", "Money", "Duration")] == [
        638,
        441,
        233,
        246,
        48,
        33,
    ]
