"""A split keeps each document and each passage on one side, however the questions came by their passages."""

import random
import warnings
from dataclasses import replace

import pytest

import squad_workbench as sw
from squad_workbench.questions.loading import shared_passages
from squad_workbench.questions.passages import BREAK, SOURCES

SAMPLE = sw.sample()
TITLES = {question.context: question.title for question in SAMPLE}


def searched(question):
    """As `ask` leaves it: its own passage among others, and the title of the first."""
    draw = random.Random(question.id)
    found = draw.sample(sorted(TITLES.keys() - {question.context}), 3)
    found.insert(draw.choice([0, 0, 1, 3]), question.context)
    context = BREAK.join(found)
    answers = tuple(replace(a, start=a.start + context.index(question.context)) for a in question.answers)
    sources = "; ".join(f"{TITLES[passage]}.txt, line 1" for passage in found)
    return sw.Question(
        question.id, question.question, context, answers, f"{TITLES[found[0]]}.txt", (), {SOURCES: sources}
    )


ASKED = sw.Questions(map(searched, SAMPLE))


@pytest.mark.parametrize("seed", range(3))
def test_questions_from_ask_share_no_passage_and_keep_their_answers(seed):
    with pytest.warns(sw.WorkbenchWarning, match="lost passages"):
        parts = ASKED.split(0.3, seed=seed)
    assert not shared_passages(*parts) and sorted(parts[0].ids + parts[1].ids) == sorted(ASKED.ids)
    first, second = ({TITLES[passage] for q in part for passage in q.context.split(BREAK)} for part in parts)
    assert not first & second and not set(parts[0].articles) & set(parts[1].articles)
    for question in [*parts[0], *parts[1]]:
        assert [question.context[a.start : a.end] for a in question.answers] == [
            a.text for a in SAMPLE[question.id].answers
        ]
        assert question.extra[SOURCES].count("; ") == question.context.count(BREAK)


def test_negatives_of_questions_from_ask_share_no_passage_either():
    with warnings.catch_warnings(action="ignore"):
        assert not shared_passages(*sw.negatives(ASKED[:60]).split(0.3))


def test_a_document_column_keeps_its_passages_together():
    questions = sw.Questions(replace(q, title="", extra={"document": q.title}) for q in SAMPLE)
    train, dev = questions.split(0.25, seed=1)
    assert dev.ids == SAMPLE.split(0.25, seed=1)[1].ids
    assert not {q.extra["document"] for q in train} & {q.extra["document"] for q in dev}


def test_a_single_document_is_split_by_passage_only_if_asked():
    one = SAMPLE.subset(articles=SAMPLE.articles[0])
    with pytest.raises(sw.WorkbenchError, match="by='passage'"):
        one.split()
    train, dev = one.split(by="passage")
    assert train and dev and not shared_passages(train, dev)
