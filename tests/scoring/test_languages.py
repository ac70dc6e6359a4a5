"""Each question is scored by the rules of its own language, wherever it is scored."""

import json
import string
import unicodedata
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.questions.languages import language_of
from squad_workbench.scoring.bags import f1_of_texts, pairwise_f1
from squad_workbench.scoring.scored import score

CASES = [  # The rules, a question, its passage, the gold answer, a prediction and its F1.
    ("squad", "What burnt?", "Die Hard was on when the tower burnt.", "Die Hard", "Hard", 2 / 3),
    ("squad", "What burnt?", "In autumn the “tower” burnt.", "tower", "“tower”", 0),
    ("mlqa-de", "Was brannte ab?", "Im Herbst brannte der „Turm“ ab.", "Turm", "der „Turm“", 1),
    ("mlqa-es", "¿Qué ardió?", "En otoño ardió el «campanario».", "campanario", "el «campanario»", 1),
    ("mlqa-ar", "ماذا احترق؟", "احترق البرج، وهو برج قديم.", "برج", "البرج،", 1),
    ("mlqa-hi", "क्या जला?", "शरद में जली थी पुरानी मीनार।", "पुरानी मीनार", "मीनार।", 2 / 3),
    ("mlqa-vi", "Cái gì đã cháy?", "Chiếc thuyền của ông đã cháy vào mùa thu.", "thuyền", "Chiếc thuyền", 1),
    ("mlqa-zh", "总店位于哪里？", "总店位于青石镇长乐大街。", "青石镇长乐大街", "长乐大街。", 8 / 11),
    ("characters-ja", "何が燃えた？", "秋に古い鐘楼が燃えた。", "古い鐘楼", "鐘楼", 2 / 3),
    ("characters-ko", "어디에서 열렸나?", "대회는 서울에서 열렸다.", "서울", "서울에서", 2 / 3),
    ("characters-th", "งานจัดที่ไหน", "งานจัดที่เมืองเชียงใหม่", "เชียงใหม่", "เมืองเชียงใหม่", 10 / 13),
    ("words-fr", "Qui a brûlé ?", "En automne, l’église du village a brûlé.", "église", "l’église", 1),
    ("words", "Что сгорело?", "Осенью сгорела «колокольня».", "колокольня", "«Колокольня»", 1),
]
SHEET = pd.DataFrame(CASES, columns=["rules", "question", "context", "answer", "prediction", "expected"])
MIXED, RUN = sw.load_questions(SHEET), {str(row): text for row, text in enumerate(SHEET["prediction"])}


def test_a_mixed_sheet_is_scored_as_each_row_would_be_alone():
    for question, rules, expected in zip(MIXED, SHEET["rules"], SHEET["expected"], strict=True):
        scores = sw.evaluate(MIXED.subset(question.id), {question.id: RUN[question.id]})
        assert (scores["metric"], scores["f1"]) == (rules, pytest.approx(100 * expected))
    scores = sw.evaluate(MIXED, RUN)
    assert scores["f1"] == pytest.approx(100 * SHEET["expected"].mean())
    assert scores["metric"].split(" + ") == sorted(set(SHEET["rules"]))


def test_the_bulk_metric_follows_the_same_rules():
    rows, texts = np.arange(len(MIXED)), SHEET["prediction"]
    assert f1_of_texts(MIXED, rows, texts) == pytest.approx(SHEET["expected"].to_numpy())
    both = pd.Series(SHEET[["prediction", "answer"]].to_numpy().ravel())
    assert pairwise_f1(rows.repeat(2), both, MIXED).diagonal(1)[::2] == pytest.approx(SHEET["expected"].to_numpy())


def test_a_named_language_wins_and_survives_a_file(tmp_path):
    first = SHEET[:1]
    named = [
        sw.load_questions(first, language="German"),
        sw.load_questions(first.assign(language="de-AT")),
        sw.load_questions(first.assign(Sprache="de"), columns={"language": "Sprache"}),
        sw.load_questions(first.assign(lang="en"), language="de"),
    ]
    for questions in named:
        saved = sw.save_questions(questions, tmp_path / "de.json", overwrite=True)
        assert sw.evaluate(saved, {"0": "Hard"})["f1"] == 100
    assert sw.evaluate(first.assign(language="Python"), {"0": "Hard"})["metric"] == "squad"
    with pytest.raises(sw.WorkbenchError, match="not a known language"):
        sw.load_questions(first, language="klingon")


def test_a_run_that_was_tuned_under_other_rules_says_so(tmp_path):
    run = sw.Predictions(pd.DataFrame({"answer": RUN, "null_odds": -1.0}))
    with warnings.catch_warnings(action="ignore"):
        sw.threshold(sw.load_questions(SHEET, language="en"), run, out=tmp_path / "old")
        fresh = sw.threshold(MIXED, run)
    with pytest.warns(sw.WorkbenchWarning, match="tuned under the scoring rules squad, and these"):
        sw.evaluate(MIXED, tmp_path / "old")
    assert not any("scoring rules" in message for message in score(MIXED, fresh, quiet=True).warnings)


def test_a_yes_or_no_question_has_its_own_type():
    assert sw.question_type("Does it collect anything when I visit?") == "Yes/no"
    assert sw.question_type("When does it collect anything?") == "Time"


def published_f1(prediction, gold, language):
    """The MLQA paper's recipe, spelt out a character at a time."""

    def tokens(text):
        kept = [c for c in text.lower() if c not in string.punctuation and unicodedata.category(c)[0] != "P"]
        found = "".join(f" {c} " if language == "zh" and "\u4e00" <= c <= "\u9fa5" else c for c in kept).split()
        articles = ["der", "die", "das", "den", "dem", "des", "ein", "eine", "einen", "einem", "einer", "eines"]
        return Counter(word for word in found if language != "de" or word not in articles)

    said, wanted = tokens(prediction), tokens(gold)
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


@pytest.mark.parametrize("language", ["de", "hi", "zh"])
def test_xquad_is_recognised_and_scored_as_published(real_data, language):
    questions = sw.load_questions(json.loads((real_data / "other" / f"xquad.{language}.json").read_text("utf-8")))
    assert set(map(language_of, questions)) == {language} and not questions.warnings
    shifted = {q.id: q.context[max(q.answers[0].start - 4, 0) : q.answers[0].end + 1] for q in questions}
    expected = [published_f1(shifted[q.id], q.answers[0].text, language) for q in questions]
    assert score(questions, sw.load_predictions(shifted)).f1() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["squad2/dev-v2.0.json", "other/covid-qa.json", "other/policyqa-dev.json"])
def test_every_english_passage_is_recognised(real_data, name):
    articles = json.loads((real_data / name).read_text("utf-8"))["data"]
    pairs = [(qa["question"], each["context"]) for a in articles for each in a["paragraphs"] for qa in each["qas"]]
    assert {language_of(sw.Question("q", *pair)) for pair in pairs} == {"en"}


@pytest.mark.parametrize("none", ["无", "なし", "없음"])
def test_the_word_for_none_means_no_answer_unless_the_passage_has_it(none):
    rows = [{"question": "谁？", "context": f"租金按月支付：{said}。", "answer": none} for said in ("是", none)]
    assert [question.answerable for question in sw.load_questions(rows)] == [False, True]
