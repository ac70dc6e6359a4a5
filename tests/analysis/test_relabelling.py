"""An export is edited as people edit one, and applied."""

import json
from dataclasses import replace

import openpyxl
import pytest
from helpers import python

import squad_workbench as sw
from squad_workbench.analysis.labels.sheets import export_selection

SAMPLE = sw.sample()
KEEPER, EMPTY = SAMPLE["lighthouse-01"], next(question for question in SAMPLE if not question.answerable)
UNLABELLED = sw.Questions([replace(q, answers=(), plausible_answers=()) for q in SAMPLE], labelled=False)
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture
def edited(tmp_path):
    def edit(cells, questions=(KEEPER, EMPTY)):
        chosen = sw.Questions(questions)
        workbench = sw.Workbench(chosen, {"shy": dict.fromkeys(chosen.ids, "")}, notes=tmp_path / "notes.sqlite")
        book = openpyxl.load_workbook(path := workbench.export(tmp_path / "sheet.xlsx"))
        header = [cell.value for cell in book.active[1]]
        for (id, column), value in cells.items():
            book.active.cell(2 + chosen.ids.index(id), 1 + header.index(column)).value = value
        book.save(path)
        return path

    return edit


def test_an_export_that_was_not_edited_changes_nothing(edited):
    assert list(sw.relabel(SAMPLE, edited({}, SAMPLE))) == list(SAMPLE)


@pytest.mark.parametrize(
    ("question", "column", "value", "texts", "kind"),
    [
        (KEEPER, "gold", "Callum Roe", ["Callum Roe"], "changed_answers"),
        (KEEPER, "gold", None, [], "now_unanswerable"),
        (KEEPER, "gold", "n/a", [], "now_unanswerable"),
        (KEEPER, "is_impossible", True, [], "now_unanswerable"),
        (EMPTY, "gold", EMPTY.plausible_answers[0].text, [EMPTY.plausible_answers[0].text], "now_answerable"),
    ],
)
def test_one_edited_cell_outweighs_the_stale_ones(edited, question, column, value, texts, kind):
    single = sw.Questions(replace(q, answers=q.answers[:1]) for q in SAMPLE)
    sheet = edited({(question.id, column): value}, single.subset([KEEPER.id, EMPTY.id]))
    result = sw.relabel(single, sheet, unanswerable="N/A")
    assert [question.context[answer.start : answer.end] for answer in result[question.id].answers] == texts
    counts = sw.check(result, against=single)
    assert counts["changed_labels"] == counts[kind] == 1 and result.ids == SAMPLE.ids


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({(KEEPER.id, "gold"): "Calum Row"}, "'lighthouse-01'.*'Calum Row' can't be placed"),
        ({(KEEPER.id, "question"): "Who else?"}, "Edit only labels"),
        ({(EMPTY.id, "is_impossible"): False}, "there is no answer"),
        ({(KEEPER.id, "gold"): "Callum Roe", (KEEPER.id, "is_impossible"): True}, "Remove one"),
    ],
)
def test_a_doubtful_edit_is_refused_and_nothing_is_written(edited, tmp_path, cells, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.relabel(SAMPLE, edited(cells), tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("gold", ["Callum Roe", None])
def test_a_replaced_answer_takes_its_repeats_with_it(edited, gold):
    twice = [replace(KEEPER, answers=KEEPER.answers[:1] * 2)]
    [result] = sw.relabel(sw.Questions(twice), edited({(KEEPER.id, "gold"): gold}, twice))
    assert [answer.text for answer in result.answers] == ([gold] if gold else [])


@pytest.mark.parametrize("columns", [{}, {"gold": ""}])
def test_rows_without_labels_do_not_make_questions_unanswerable(columns):
    with pytest.raises(sw.WorkbenchError, match="has no"):
        sw.relabel(SAMPLE, [{"question": KEEPER.question, "context": KEEPER.context, **columns}])


def test_a_blank_row_of_an_unlabelled_set_is_left_out():
    cells = ["", "none", " ".join(SAMPLE[2].context.split()[1:3])]
    rows = [{"question": q.question, "context": q.context, "gold": c} for q, c in zip(SAMPLE, cells, strict=False)]
    with pytest.warns(sw.WorkbenchWarning, match="225 of 227 questions have no label yet"):
        result = sw.relabel(UNLABELLED, rows[::-1], unanswerable="none")
    assert {q.id: q.answerable for q in result} == {SAMPLE.ids[1]: False, SAMPLE.ids[2]: True}
    assert sw.check(result, against=UNLABELLED)["newly_labelled"] == 2


def test_plausible_answers_that_are_listed_as_answers_stay_plausible():
    rows = [{"question": "Who?", "context": "Bees make wax.", "answers": ["wax"], "is_impossible": True}]
    assert not sw.relabel(rows, rows)[0].answerable


def test_the_command_takes_notes_and_never_replaces_its_source(tmp_path):
    source = sw.save_questions(SAMPLE, tmp_path / "dev.json")
    sw.Notes(source, tmp_path / "notes.sqlite").label(KEEPER.id, [])
    command = "-m", "squad_workbench", "relabel", source, tmp_path / "notes.sqlite", "--json", "--out"
    assert json.loads(python(*command, tmp_path / "new.json").stdout)["changed"] == 1
    with pytest.raises(sw.WorkbenchError, match="is an input"):
        sw.relabel(source, tmp_path / "new.json", source, overwrite=True)


def test_the_sheet_of_ask_can_be_labelled_and_scored(tmp_path):
    (tmp_path / "bees.md").write_text("# Bees\n\nThey make 3.50 kg of wax.")
    reader = sw.Reader.from_function(lambda question, passage: "wax")
    out = tmp_path / "answers"
    sw.ask(tmp_path / "bees.md", ["What do bees make?", "How much do bees make?", "Do bees sleep?"], out, model=reader)
    book = openpyxl.load_workbook(out / "answers.xlsx")
    column = [cell.value for cell in book.active[1]].index("gold") + 1
    for row, value in enumerate(["gold", "wax", 3.5], 1):
        book.active.cell(row, column).value = value
    book.save(out / "answers.xlsx")
    result = sw.relabel(out / "questions.json", out / "answers.xlsx")
    assert [q.answers[0].text for q in result] == ["wax", "3.50"] and sw.evaluate(result, out)["f1"] == 50


def test_a_sheet_without_passages_is_matched_by_question_and_id(tmp_path):
    twin = replace(KEEPER, id="twin", context=f"Callum Roe wrote this. {KEEPER.context}")
    questions = sw.Questions([KEEPER, twin, EMPTY])

    def applied(text):
        (tmp_path / "edits.csv").write_text(text, encoding="utf-8")
        return sw.relabel(questions, tmp_path / "edits.csv")

    result = applied(f'Checked in May\nid,question,gold\ntwin,"{KEEPER.question} ",Callum Roe wrote\n')
    assert result["twin"].answers[0].start == 0 and result[KEEPER.id] == KEEPER
    assert applied(f'question,gold\n"{EMPTY.question}",{EMPTY.context.split()[0]}\n')[EMPTY.id].answerable
    for question, message in [
        (KEEPER.question, "line 2 .* several passages"),
        ("Why?", "lacks it"),
        ("", "no question"),
    ]:
        with pytest.raises(sw.WorkbenchError, match=message):
            applied(f'question,gold\n"{question}",Callum Roe\n')


def respaced(change):
    def moved(question):
        passage = change(question.context)
        answers = tuple(sw.Answer(a.text, a.start + len(passage) - len(passage.lstrip())) for a in question.answers)
        return replace(question, context=passage, answers=answers)

    return sw.Questions(map(moved, SAMPLE))


@pytest.mark.parametrize("change", ["{} ".format, "  {}\r\n".format])
def test_an_edit_survives_a_change_of_white_space_in_its_passage(tmp_path, change):
    sw.Notes(SAMPLE, tmp_path / "notes.sqlite").label(KEEPER.id, "Callum Roe")
    result = sw.relabel(respaced(change), tmp_path / "notes.sqlite")
    [answer] = result[KEEPER.id].answers
    assert result[KEEPER.id].context[answer.start : answer.end] == "Callum Roe" and not result.not_applied


def test_an_edit_that_cannot_be_applied_is_counted_and_shown(tmp_path):
    notes = sw.Notes(SAMPLE, tmp_path / "notes.sqlite")
    notes.label(KEEPER.id, "Callum Roe")
    newer = sw.Questions([replace(KEEPER, answers=())])
    for questions, reason in [(respaced("{} The end.".format), "no question here"), (newer, "another label")]:
        with pytest.warns(sw.WorkbenchWarning, match=f"not applied: 1.\n.*Callum Roe.*{reason}"):
            assert len(sw.relabel(questions, notes.path).not_applied) == 1


def test_an_edit_follows_its_copy_when_duplicate_rows_are_swapped(tmp_path, edited):
    def rows(*golds):
        return sw.load_questions([{"question": "Who?", "context": "Ines, Otto or Kai.", "gold": g} for g in golds])

    sw.Notes(rows("Ines", "Otto"), tmp_path / "mine.sqlite").label("0", "Kai")
    for edits in (tmp_path / "mine.sqlite", edited({("0", "gold"): "Kai"}, rows("Ines", "Otto"))):
        assert [q.answers[0].text for q in sw.relabel(rows("Otto", "Ines"), edits)] == ["Otto", "Kai"]


def test_a_second_sheet_from_one_export_keeps_the_fixes_of_the_first(edited, tmp_path):
    keeper = replace(KEEPER, answers=KEEPER.answers[:1])
    questions, word = sw.Questions([keeper, EMPTY]), EMPTY.context.split()[1]

    def applied(base, cells):
        (tmp_path / "sheet.xlsx").unlink(missing_ok=True)
        return sw.relabel(base, edited(cells, questions))

    first = applied(questions, {(keeper.id, "gold"): "Callum Roe"})
    both = applied(first, {(EMPTY.id, "gold"): word})
    assert [q.answers[0].text for q in both] == ["Callum Roe", word] and not both.not_applied
    clash = applied(first, {(keeper.id, "gold"): None})
    assert list(clash) == list(first) and "has become 'Callum Roe'" in clash.not_applied[0]


def test_a_slice_is_renamed_whole_while_a_part_of_it_is_open(tmp_path):
    whole, part = (sw.Notes(questions, tmp_path / "notes.sqlite") for questions in (SAMPLE, SAMPLE[:3]))
    whole.save_slice("old", SAMPLE.ids[:10])
    part.rename_slice("old", "new")
    assert whole.slices == {"new": SAMPLE.ids[:10]}


def test_tags_are_in_the_exported_sheet(tmp_path):
    table, tags = (
        sw.outcomes(sw.Questions([KEEPER, EMPTY]), {KEEPER.id: "", EMPTY.id: ""}),
        {"odd": [KEEPER.id], "=hard": [KEEPER.id]},
    )
    again = sw.load_questions(export_selection(SAMPLE, table, tmp_path / "tagged.xlsx", tags=tags))
    assert again[KEEPER.id].extra["tags"] == "=hard, odd"


def test_lost_edits_of_one_question_on_two_passages_are_both_counted(tmp_path):
    def rows(end):
        return sw.load_questions([{"question": "Who?", "context": f"{name} did{end}", "gold": "did"} for name in "AB"])

    notes = sw.Notes(rows("."), tmp_path / "notes.sqlite")
    notes.label("0", "A")
    notes.label("1", "B")
    assert len(sw.relabel(rows(" it."), notes.path).not_applied) == 2


@pytest.mark.parametrize("cells", [{(KEEPER.id, "gold"): "Callum Roe"}, {(KEEPER.id, "is_impossible"): True}])
def test_an_exported_sheet_is_replaced_only_until_a_label_is_edited(edited, cells):
    table = sw.outcomes(SAMPLE, dict.fromkeys(SAMPLE.ids, "")).head(2)
    export_selection(SAMPLE, table, edited({}), overwrite=True).unlink()
    with pytest.raises(sw.WorkbenchError, match="not edited since"):
        export_selection(SAMPLE, table, edited(cells), overwrite=True)
