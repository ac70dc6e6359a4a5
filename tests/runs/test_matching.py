"""A prediction belongs to its question's text and passage, wherever the row has gone."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import hashing_reader, noisy
from hypothesis import given, settings
from hypothesis import strategies as st

import squad_workbench as sw

ROWS = [
    {"question": q.question, "context": q.context, "answer": q.answers[0].text if q.answers else ""}
    for q in sw.sample()[::6]
]
READER = hashing_reader()
FORMAT_1 = Path(__file__).parent / "format-1"


def sheet(rows):
    """Questions that are numbered by their rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = sw.load_questions(rows)
    return sw.Questions(loaded, name="sheet")


def caught(function, *args, **options):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        return function(*args, **options), " ".join(str(warning.message) for warning in seen)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return sw.load_predictions(READER.predict(sheet(ROWS), progress=False).save(tmp_path_factory.mktemp("run") / "a"))


PICKS = st.lists(st.integers(0, len(ROWS) - 1), min_size=1, max_size=12)


@settings(max_examples=15)
@given(PICKS)
def test_rows_that_were_deleted_sorted_or_repeated_score_as_if_predicted_again(run, picks):
    edited = sheet([ROWS[row] for row in picks])
    fresh = READER.predict(edited, progress=False)
    (scores, said), (expected, _) = caught(sw.evaluate, edited, run), caught(sw.evaluate, edited, fresh)
    assert scores == expected and "no prediction" not in said
    assert dict(sw.ensemble(edited, [run])) == dict(sw.ensemble(edited, [fresh]))


@pytest.mark.parametrize("column", ["question", "context"])
def test_an_edited_or_inserted_question_is_missing_with_a_warning(run, column):
    rows = [ROWS[0] | {"question": "A new one?"}, ROWS[0] | {column: ROWS[0][column] + " Indeed."}, *ROWS[1:]]
    scores, said = caught(sw.evaluate, sheet(rows), run)
    assert scores["missing"] == 2 and "new or edited" in said
    assert scores["f1"] * len(rows) == pytest.approx(sw.evaluate(sheet(ROWS[1:]), run)["f1"] * (len(ROWS) - 1))


def test_questions_with_new_ids_find_their_predictions(run):
    renamed = sw.Questions(replace(question, id=f"new-{question.id}") for question in sheet(ROWS))
    assert sw.evaluate(renamed, run) == sw.evaluate(sheet(ROWS), run)


def test_a_tuned_run_and_its_sources_follow_moved_rows(run, tmp_path):
    sw.threshold(sheet(ROWS), run, tmp_path / "tuned")
    moved, same = sheet(ROWS[::-1]), sheet(ROWS)
    again = [sw.threshold(questions, tmp_path / "tuned").scores for questions in (moved, same)]
    assert again[0]["held_out_f1"] == pytest.approx(again[1]["held_out_f1"])
    assert again[0]["warnings"] == again[1]["warnings"]
    found = [sw.compare(questions, tmp_path / "tuned", run, held_out=True) for questions in (moved, same)]
    assert (found[0].f1_a, found[0].low) == pytest.approx((found[1].f1_a, found[1].low))


def test_tags_and_slices_follow_moved_rows_and_leave_edited_ones(tmp_path):
    notes = sw.Notes(sheet(ROWS), tmp_path / "notes.sqlite")
    notes.tag(["1", "2"], "hard")
    notes.save_slice("third", ["2"])
    after = sw.Notes(sheet([ROWS[2], ROWS[1] | {"question": "Edited?"}, ROWS[3]]), tmp_path / "notes.sqlite")
    assert (after.tags, after.slices) == ({"hard": ["0"]}, {"third": ["0"]})
    after.untag("0", "hard")
    assert notes.tags == {"hard": ["1"]}


def test_notes_of_version_1_follow_moved_rows_once_they_have_been_opened(tmp_path):
    questions, path = sw.load_questions(FORMAT_1 / "questions.json"), shutil.copy(FORMAT_1 / "notes.sqlite", tmp_path)
    assert sw.Notes(questions, path).tags == {"hard": questions.ids[:1]}
    renumbered = sw.Questions(replace(question, id=str(row)) for row, question in enumerate(questions[::-1]))
    assert sw.Notes(renumbered, path).tags == {"hard": renumbered.ids[-1:]}


def test_changed_labels_are_noticed_in_a_tuned_run_only(run):
    corrected = sheet([ROWS[0] | {"answer": ROWS[0]["context"][:3]}, *ROWS[1:]])
    tuned = sw.threshold(sheet(ROWS), run)
    assert "labels of 1 questions have changed" in caught(sw.evaluate, corrected, tuned)[1]
    assert "labels of 1 questions" in " ".join(caught(sw.compare, corrected, tuned, run)[0].warnings)
    assert not caught(sw.evaluate, corrected, run)[1]
    assert "labels" not in caught(sw.evaluate, sheet(ROWS[3:]), tuned)[1]


def test_another_tools_predictions_by_row_number_are_refused_when_rows_have_moved():
    answers = {str(row): values["answer"] for row, values in enumerate(ROWS)}
    assert not caught(sw.evaluate, sheet(ROWS), answers)[1]
    for rows in (ROWS[1:], ROWS[::-1]):
        with pytest.raises(sw.WorkbenchError, match="by row number alone"):
            sw.evaluate(sheet(rows), answers)


OLD = sw.load_questions(FORMAT_1 / "questions.json")
ROUTES = {
    "evaluate": lambda questions, run, _: sw.evaluate(questions, run),
    "a part": lambda questions, run, _: sw.evaluate(questions, run.subset(questions.ids)),
    "held out": lambda questions, run, _: sw.compare(questions, run, run, held_out=True),
    "abstentions": lambda questions, run, _: sw.evaluate(
        questions, sw.load_predictions(run, abstentions=[run.table["answer"].max()])
    ),
    "saved again": lambda questions, run, folder: sw.evaluate(questions, run.save(folder / "again")),
    "a saved step": lambda questions, run, folder: sw.evaluate(
        questions, caught(sw.ensemble, questions, [run], folder / "vote")[0].save(folder / "copy")
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("questions", "warning"),
    [
        (OLD, None),
        (OLD[1:], "can't be confirmed"),
        (sw.Questions([replace(OLD[0], question="Why?"), *OLD[1:]]), "whose text differs"),
    ],
)
def test_a_format_1_run_warns_by_every_route_unless_its_questions_are_confirmed(tmp_path, route, questions, warning):
    said = caught(ROUTES[route], questions, sw.load_predictions(FORMAT_1 / "threshold"), tmp_path)[1]
    assert warning in said if warning else "predict again" not in said


def test_a_fit_without_unanswerable_questions_says_so_wherever_it_goes(tmp_path):
    answerable = sw.sample().filter(lambda question: question.answerable)
    run = READER.predict(answerable, progress=False)
    tuned, said = caught(sw.threshold, answerable, run, tmp_path / "tuned")
    assert "has no unanswerable questions" in said and "has no unanswerable" in tuned.scores["warnings"][0]
    found = caught(sw.compare, answerable, tmp_path / "tuned", run, held_out=True)[0]
    assert "None of these questions is unanswerable" in found.verdict and "has no unanswerable" in found.warnings[0]
    replayed = sw.Reader.load(tmp_path / "tuned", members={READER.name: READER}).predict(sw.sample(), progress=False)
    assert "has no unanswerable questions" in caught(sw.evaluate, sw.sample(), replayed)[1]
    assert not sw.threshold(sw.sample(), noisy(0)).scores["warnings"]


def test_space_at_the_end_of_every_passage_loses_no_prediction(run):
    spaced = sheet([row | {"context": f"{row['context']} "} for row in ROWS])
    assert caught(sw.evaluate, spaced, run)[0] == caught(sw.evaluate, sheet(ROWS), run)[0]
