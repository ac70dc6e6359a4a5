from dataclasses import replace

import numpy as np
import pytest
from helpers import same_predictions
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.questions.passages import BREAK, passage_spans
from squad_workbench.retrieval.keywords import best_passages

PIECES = ["Bees ", "make", " wax. ", "\n\n", "\r\n", " ", "蜂蜡", "。", "Dr. ", "x" * 70, BREAK, "* ", "🦊"]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(1, 12))
def test_passages_are_short_in_order_and_lose_no_word(text, most):
    spans = passage_spans(text, most)
    passages = [text[start:end] for start, end in spans]
    assert np.all(np.diff(np.ravel(spans)) >= 0)
    assert all(passage == passage.strip() and 0 < len(passage.split()) <= most for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.replace(BREAK, "").split())


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        ("Wasps make paper. ", "Bees build combs. ", "Who is building a comb?"),
        ("黄蜂造纸。", "蜜蜂生产蜂蜡。", "谁生产蜂蜡？"),
    ],
)
def test_the_matching_passage_comes_first(filler, fact, question):
    document = filler * 150 + fact + filler * 150
    [(start, end)] = best_passages(question, document, 1)
    assert fact.strip() in document[start:end]


def test_a_question_or_a_document_without_terms_gets_the_first_passages():
    for question, document in [("Who?", "Bees make wax. " * 200), ("Bees?", "- " * 600)]:
        assert best_passages(question, document, 2) == passage_spans(document)[:2]


@pytest.fixture(scope="module")
def long():
    """Questions on all of the sample's text at once."""
    document = "\n\n".join(dict.fromkeys(question.context for question in sw.sample()))
    rows = [
        {"id": q.id, "question": q.question, "context": document, "answers": [a.text for a in q.answers]}
        for q in sw.sample()[::19]
    ]
    return sw.load_questions(rows)


def test_answers_are_slices_of_what_was_read(tiny_reader, long):
    run = sw.Reader.load(tiny_reader, top_k=2).predict(long, progress=False)
    assert list(run) == long.ids and (run.table["windows"] == 2).all()
    for question in long:
        prediction, read = run[question.id], best_passages(question.question, question.context, 2)
        for span in prediction.candidates:
            assert question.context[span.start : span.end] == span.text
            assert any(start <= span.start and span.end <= end for start, end in read)
        assert prediction.null_probability + sum(s.probability for s in prediction.candidates) == pytest.approx(1)
        assert prediction.null_odds == pytest.approx(
            np.log(prediction.null_probability / prediction.candidates[0].probability)
        )


def test_a_short_or_empty_passage_is_read_as_ever(tiny_reader, few):
    questions = sw.Questions([*few, replace(few[0], id="empty", context=" ", answers=())])
    whole, part = (sw.Reader.load(tiny_reader, top_k=k).predict(questions, progress=False) for k in (None, 3))
    same_predictions(whole, part)
    assert np.allclose(whole.candidates["probability"], part.candidates["probability"], atol=1e-5)


def test_a_recipe_replays_its_top_k_unless_told_otherwise(tiny_reader, long, tmp_path):
    run = sw.predict(tiny_reader, long, tmp_path / "part", top_k=2)
    assert run.recipe["top_k"] == 2
    same_predictions(run, sw.Reader.load(tmp_path / "part").predict(long, progress=False))
    assert "top_k" not in sw.Reader.load(tmp_path / "part", top_k=0).predict(long[:1], progress=False).recipe
    with pytest.raises(sw.WorkbenchError, match="number of passages"):
        sw.Reader.load(tiny_reader, top_k=-1)
