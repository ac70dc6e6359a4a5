"""More questions on a book don't mean more readings of it. They are counted, never timed."""

import sys
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.runs.matching import matched

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")

FAR = 20_000  # Characters.
ENDING = "Bees make soft wax. A hive holds 40,000 of them. They visit the café."
GOLDS = ["soft wax", "40,000", "the café", "Bees", None]
GUESSES = ["wax", "40000", "the cafe\u0301", "A  HIVE", "it is honey", "visit", ""]
# Outside `str`'s own methods, these go through all of the text that they are given.
READERS = {"search", "findall", "finditer", "split", "dumps", "sentence_spans", "passage_spans", "check_passage"}
readings = Counter()


def counted(method):
    def read(self, *arguments, **options):
        readings[method] += 1
        return getattr(str, method)(self, *arguments, **options)

    return read


class Book(str):
    """A passage that counts how often much of it is read."""

    __contains__, encode, lower, split, strip, translate, rstrip = map(
        counted, ["__contains__", "encode", "lower", "split", "strip", "translate", "rstrip"]
    )

    def find(self, text, start=0, end=sys.maxsize):
        found = super().find(text, start, end)
        readings["find"] += (min(end, len(self)) if found < 0 else found) - start > FAR
        return found

    def rfind(self, text, start=0, end=sys.maxsize):
        found = super().rfind(text, start, end)
        readings["rfind"] += min(end, len(self)) - max(found, start) > FAR
        return found


@contextmanager
def counting():
    def notice(frame, event, _):
        if event == "call" and (name := frame.f_code.co_name) in READERS:
            readings[name] += any(isinstance(value, str) and len(value) > FAR for value in frame.f_locals.values())

    readings.clear()
    previous = sys.getprofile()
    sys.setprofile(notice)
    try:
        yield
    finally:
        sys.setprofile(previous)


def on_books(count, books=1):
    """Every pair of a gold answer and a guess, `count` times, on books that no cache has met."""
    questions, guesses = [], []
    for _ in range(books):
        book = Book(f"{uuid.uuid4().int}. {'Nothing much is told on this page. ' * 4000}{ENDING}")
        for gold in GOLDS * count:
            answers = (sw.Answer(gold, str(book).find(gold)),) if gold else ()
            for guess in GUESSES:
                number = len(questions)
                questions.append(
                    sw.Question(id=f"q{number}", question=f"What {number}?", context=book, answers=answers)
                )
                guesses.append(guess)
    questions = sw.Questions(questions)
    table = pd.DataFrame({"answer": guesses, "null_odds": [-1.0 if guess else 1.0 for guess in guesses]}, questions.ids)
    return questions, sw.Predictions(table)


def refused_threshold(questions, run):
    with pytest.raises(sw.WorkbenchError, match="two or more passages"):
        sw.threshold(questions, run)


def loaded(questions, run):
    rows = [{"question": q.question, "context": q.context, "answers": [a.text for a in q.answers]} for q in questions]
    sw.load_questions(rows)


JOBS = {
    "load": (1, loaded),
    "evaluate": (1, sw.evaluate),
    "errors": (1, sw.errors),
    "compare": (1, lambda questions, run: sw.compare(questions, run, run.renamed("other"))),
    "scorecard": (1, lambda questions, run: sw.scorecard(questions, [run])),
    "workbench": (1, lambda questions, run: sw.Workbench(questions, [run])),
    "refused threshold": (1, refused_threshold),
    "threshold": (2, sw.threshold),
    "precision": (2, lambda questions, run: sw.threshold(questions, run, min_precision=0.5)),
    "vote": (2, lambda questions, run: sw.ensemble(questions, [run, run.renamed("other")], tune=True)),
    "choice": (2, lambda questions, run: sw.ensemble(questions, [run, run.renamed("other")], select="learned")),
}


@pytest.mark.parametrize("name", JOBS)
def test_three_times_the_questions_read_a_book_no_more_often(name):
    books, job = JOBS[name]
    job(*on_books(1, books))  # Imports are slow under a profiler.
    counts = []
    for count in (1, 3):
        questions, run = on_books(count, books)
        with counting():
            job(questions, run)
        counts.append(+readings)
    assert counts[0] and counts[1] == counts[0]


def test_a_run_on_a_book_still_knows_its_questions():
    questions, run = on_books(1, books=2)
    tuned = sw.threshold(questions, run)
    for stored in (tuned.info["questions"]["fingerprint"], questions.fingerprint):  # Earlier releases kept the second.
        unhashed = sw.Predictions(run.table, info={"questions": {**tuned.info["questions"], "fingerprint": stored}})
        assert not matched(questions, unhashed).info.get("warnings")
        other_text = sw.Questions(replace(question, context=f"{question.context}!") for question in questions)
        assert "whose text differs" in matched(other_text, unhashed).info["warnings"][0]
