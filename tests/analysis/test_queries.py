"""A query in text is data, and a group is compared only with questions like it."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import noisy

import squad_workbench as sw
from squad_workbench.analysis.expressions import evaluated
from squad_workbench.analysis.probes.hypotheses import READY
from squad_workbench.steps import taggers

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE, RUN = sw.sample(), noisy(0)
TABLE = sw.outcomes(SAMPLE, RUN).assign(**{"asked by": "R&D"})


@pytest.mark.parametrize(
    "query",
    [
        "passage_words > 120 & ~negation | f1 == 0",
        "5 < question_words <= 9 and not answerable",
        "question_type in ['Person', 'Time'] or outcome != 'Right answer'",
        "question_type == ['Person'] and `asked by` == 'R&D'",
        "question.str.lower().str.contains('who|when', regex=True)",
        "question.str.split().str.len() ** 2 % 7 - abs(null_odds) / -3",
        "passage_words.between(100, passage_words.median())",
        "answer_words.isna() or cause.isin(['Wrong sentence'])",
        "answer_words.fillna(0) > 1",
        "id.str.startswith('canal') and answer != gold",
        "question.str[:3] == 'Who'",
    ],
)
def test_a_query_means_what_it_means_in_pandas(query):
    expected = TABLE["question"].str[:3] == "Who" if "[:3]" in query else TABLE.eval(query, engine="python")
    assert np.allclose(evaluated(query, TABLE).fillna(False).astype(float), expected.astype(float))


@pytest.mark.parametrize(
    "query",
    [
        "passage_words.to_csv('labels.csv') == None",
        "passage_words.agg('to_csv', 0, 'labels.csv') == None",
        "passage_words.values.tofile('labels.csv') == None",
        "open('labels.csv', 'w')",
        "question.__class__ == 1",
        "[x for x in question]",
        "(lambda: negation)()",
        "answer_words.fillna(0, inplace=True)",
        "question * 10 ** 9 == ''",
        "f'{question.to_csv}' == question",
        "not " * 5000 + "negation",
    ],
    ids=lambda query: query[:30],
)
def test_a_query_can_do_nothing_else_wherever_it_is_typed_or_stored(query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    few = SAMPLE[:10]
    (notes := sw.Notes(few)).save_hypothesis("theirs", where=query)
    for use in (
        lambda: sw.hypothesis(few, RUN, **notes.hypotheses["theirs"]),
        lambda: sw.slices(few, RUN, query),
        lambda: sw.weak_slices(few, RUN, attributes={"mine": query}),
    ):
        with pytest.raises(sw.WorkbenchError, match="the query"):
            use()
    assert not (tmp_path / "labels.csv").exists()


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("pasage_words > 3", "Did you mean 'passage_words'"),
        ("question_type == Person", "put it in quotes"),
        ("question_type = 'Person'", "Write =="),
        ("negation AND answerable", "in lower case"),
        ("article == “Bees”", "straight quotes"),
        ("article == 'Bees", "not closed"),
        ("question > 5", "question is text"),
        ("overlap == 'high'", "overlap is not text"),
        ("cause == 'Wrong sentance'", "Did you mean 'Wrong sentence'"),
        ("question.contains('x')", r"Write \.str\.contains"),
        ("overlap and negation", "overlap is not true or false"),
        ("overlap == None", r"overlap\.isna"),
    ],
)
def test_a_slip_is_explained_in_plain_words(query, advice):
    with pytest.raises(sw.WorkbenchError, match=advice):
        evaluated(query, TABLE)


def test_a_stored_hypothesis_names_no_server_and_no_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(taggers, "_named_servers", set())

    def stand_in(url):
        taggers._check_named(url)
        return taggers.Tagger("corenlp", lambda text: [], None)

    monkeypatch.setitem(taggers.TAGGERS, "corenlp", stand_in)
    notes, server = sw.Notes(SAMPLE[:10], tmp_path / "notes.sqlite"), "corenlp:http://tagger.invalid"
    notes.save_hypothesis("theirs", where="negation")
    parts = {"where": "gold_entity == ''", "tagger": server, "reader": "their/model"}
    with closing(sqlite3.connect(notes.path)) as database, database:
        database.execute("UPDATE hypotheses SET parts = ?", [json.dumps(parts)])
    stored = notes.hypotheses["theirs"]
    assert list(stored) == ["where", "tagger"]
    with pytest.raises(sw.WorkbenchError, match="until you name it too"):
        sw.hypothesis(SAMPLE[:10], RUN, **stored)
    with pytest.warns(sw.WorkbenchWarning, match="'theirs' was not tested"):
        page = sw.report(SAMPLE[:10], {"mine": RUN}, tmp_path / "report.html", notes=notes.path).read_text("utf-8")
    assert "Not tested. A stored file names the CoreNLP server" in page
    assert len(sw.hypothesis(SAMPLE[:10], RUN, **stored | {"tagger": server}).group) == 10


@pytest.mark.parametrize(
    "options",
    [
        {"where": "distance > 0 and same_sentence"},
        {"where": "answer != gold"},
        {"where": "answerable", "among": "answer == ''"},
        {"where": "plain_f1 < 50"},
        {"where": "tuned_f1 < 50"},
        {"where": lambda question: question.extra.get("exact") == 0},
    ],
)
def test_a_group_that_is_picked_by_the_runs_answers_is_not_called_harder(options):
    wordy = {q.id: q.context.split()[4] for q in SAMPLE}
    runs = {"plain": wordy} if "distance" in str(options) else {"plain": RUN, "tuned": sw.threshold(SAMPLE, RUN)}
    found = sw.hypothesis(SAMPLE, runs, **options)
    assert found.supported is None and "follows from its definition" in found.verdict


@pytest.mark.parametrize(
    "where",
    [
        "answer_words > 2",
        "not answer_words <= 2",
        "answer_words > 2 and question_words > 0",
        lambda q: q.extra["answer_words"] > 2,
    ],
)
def test_a_question_that_lacks_the_attribute_is_not_one_of_the_rest(where):
    assert sw.hypothesis(SAMPLE, RUN, where=where).groups["questions"].sum() == TABLE["answerable"].sum()


def test_a_group_is_not_harder_for_having_more_unanswerable_questions():
    eager = {q.id: (q.answers or q.plausible_answers)[0].text for q in SAMPLE}
    marked = sw.Questions(replace(q, extra={"marked": (n % 4 == 0) == q.answerable}) for n, q in enumerate(SAMPLE))
    found = sw.hypothesis(marked, [eager], where="marked")
    assert found.supported is False and "Like for like, the gap is +0.0" in found.verdict


def test_the_questions_that_are_drawn_and_their_edits_do_not_depend_on_row_order():
    backwards = sw.Questions(replace(q, id=str(number)) for number, q in enumerate(SAMPLE[::-1]))
    one, other = (
        sw.hypothesis(each, [dict.fromkeys(each.ids, "")], rewrite="distractor", count=20).rewritten
        for each in (SAMPLE, backwards)
    )
    assert one and {(q.question, q.context) for q in one} == {(q.question, q.context) for q in other}


def test_every_ready_question_finds_a_group():
    assert all(sw.hypothesis(SAMPLE, RUN, **parts).group for parts in READY.values())


def test_the_results_in_a_reloaded_export_are_no_finding(tmp_path):
    again = sw.load_questions(sw.Workbench(SAMPLE, RUN, notes=tmp_path / "notes").export(tmp_path / "all.xlsx"))
    assert sw.weak_slices(again, RUN)["ids"].tolist() == sw.weak_slices(SAMPLE, RUN)["ids"].tolist()
    assert sw.hypothesis(again, RUN, where="f1_data == 0").supported is None


def test_a_weak_slice_is_weaker_than_the_rest():
    table = pd.DataFrame({"question": "What?", "answers": "wax", "shelf": np.repeat(list("abc"), [400, 200, 400])})
    questions = sw.load_questions(table.assign(context=[f"Hive {row} has wax." for row in table.index]))
    right = np.random.default_rng(0).random(1000) < table["shelf"].map({"a": 0, "b": 0.6, "c": 1})
    run = dict(zip(questions.ids, np.where(right, "wax", "Hive"), strict=True))
    assert sw.weak_slices(questions, run)["slice"].tolist() == ["shelf = a"]
