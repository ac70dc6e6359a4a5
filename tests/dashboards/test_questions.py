"""The list, the card, the notes and the exports."""

from dataclasses import replace

import pytest
from helpers import asked, noisy
from hypothesis import given, settings
from hypothesis import strategies as st
from screen import Screen

import squad_workbench as sw
from squad_workbench.analysis.labels.sheets import export_selection

SAMPLE = sw.sample()
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture
def screen():
    return Screen(SAMPLE, [noisy(0), noisy(1)], "Questions")


def test_a_new_filter_opens_the_first_page_and_tags_the_row_in_view(screen):
    for _ in range(9):
        screen.click("Page ›")
    assert "226–227 of 227" in screen.text(".sw-pager") and screen.card == SAMPLE.ids[225]
    screen.set("All outcomes", "Any error")
    first = screen.workbench.selection.index[0]
    assert screen.text(".sw-pager").startswith("1–25 of") and screen.card == first
    assert screen.all(".sw-item[aria-selected=true]")[0]["data-id"] == first
    screen.set("A tag", "odd")
    screen.click("Tag")
    assert screen.workbench.notes.tags == {"odd": [first]}


def test_the_list_can_be_ordered(screen):
    screen.set("Order", "Highest null odds first")
    expected = sw.outcomes(SAMPLE, noisy(0)).sort_values("null_odds", ascending=False).index[:25]
    assert [item["data-id"] for item in screen.all(".sw-item")] == list(expected)
    for order in [option["value"] for option in screen.control("Order").select("option")]:
        screen.set("Order", order)
        assert len(screen.all(".sw-item")) == 25


def test_removing_a_chip_resets_its_control(screen):
    screen.set("All articles", "Lipná brown")
    screen.set("Search", "žilina")
    assert screen.count == 8
    screen.click("Search: žilina")
    assert screen.value("Search") == "" and "of 18" in screen.text(".sw-pager")


@pytest.mark.parametrize(
    "text", ["keeper's", "KEEPER’S lamp", "lamp who", "cafe", "second gold", "Who lit the lamp?", "كتب"]
)
def test_search_ignores_punctuation_order_and_marks_and_reads_every_gold_answer(text):
    golds = (sw.Answer("Ines", 0), sw.Answer("a second gold"))
    wanted = sw.Question("wanted", "Who lit the keeper’s lamp?", "Ines, from the café, كَتَبَ.", golds)
    workbench = sw.Workbench(sw.Questions([wanted, *asked(["wax"])]), [{"wanted": "", "0": ""}])
    workbench.filter(search=text)
    assert list(workbench.selection.index) == ["wanted"]


def test_removing_the_tag_that_is_the_filter_moves_everything(screen):
    screen.workbench.notes.tag(SAMPLE.ids[3:5], "odd")
    screen.workbench.show("Questions")
    screen.set("Tags and slices", "Tag:odd")
    screen.click("odd ✕", ".sw-card button")
    assert screen.text(".sw-count").startswith("1 of 227") and screen.card == SAMPLE.ids[4]
    screen.click("odd ✕", ".sw-card button")
    assert not screen.all(".sw-chip") and screen.count == 227 and screen.value("Tags and slices") == ""


def test_a_slice_is_saved_replaced_renamed_and_deleted(screen):
    screen.set("A slice's name", "mine")
    screen.click("Save slice")
    screen.set("All types", "Money")
    money = list(screen.workbench.selection.index)
    screen.click("Save slice")
    assert "already a slice" in screen.message and len(screen.workbench.notes.slices["mine"]) == 227
    screen.click("Replace it")
    screen.click("Clear")
    screen.set("Tags and slices", "SavedSlice:mine")
    screen.set("A slice's name", "money")
    screen.click("Rename")
    assert screen.workbench.notes.slices == {"money": money} and screen.text(".sw-chip") == "Slice: money ✕"
    screen.click("Delete")
    screen.click("Delete it")
    assert screen.workbench.notes.slices == {} and screen.count == 227


def test_an_empty_selection_is_neither_saved_nor_exported(screen, tmp_path):
    screen.set("Search", "no such wording")
    screen.set("A slice's name", "mine")
    for button in ("Save slice", "Export"):
        screen.click(button)
        assert screen.message.startswith("Nothing is selected")
    with pytest.raises(sw.WorkbenchError, match="Nothing is selected"):
        screen.workbench.export("a.xlsx")
    assert not list(tmp_path.iterdir())


def test_export_by_the_default_name_loads_back_and_offers_to_replace(screen, tmp_path, monkeypatch):
    screen.click("Export")
    screen.set("All types", "Money")
    screen.click("Export")
    name = screen.value("A .json or .xlsx file")
    assert "overwrite" not in screen.message and list(sw.load_questions(name)) == list(SAMPLE)
    screen.click("Replace it")
    assert sw.load_questions(name).ids == list(screen.workbench.selection.index)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    screen.set("A .json or .xlsx file", "~/x.xlsx")
    screen.click("Export")
    assert (tmp_path / "home" / "x.xlsx").is_file()


def test_a_passage_too_long_for_a_cell_is_refused_beforehand(tmp_path):
    workbench = sw.Workbench(questions := asked(["wax"], context="wax " * 9000), [{"0": "wax"}])
    with pytest.raises(sw.WorkbenchError, match=r"36,000 characters.*\.json"):
        workbench.export("a.xlsx")
    assert not list(tmp_path.iterdir()) and list(sw.load_questions(workbench.export("a.json"))) == list(questions)


def test_an_export_of_an_export_keeps_the_questions_and_has_the_new_results():
    questions = SAMPLE[:30]
    for seed in range(3):
        workbench = sw.Workbench(questions, noisy(seed))
        questions = sw.load_questions(workbench.export(f"{seed}.xlsx"))
        assert list(questions) == list(SAMPLE[:30])
        assert [question.extra["prediction"] or "" for question in questions] == workbench.selection["answer"].tolist()


@pytest.mark.slow
def test_a_real_spreadsheet_export_scores_as_the_data_did(dev, systems):
    again = sw.load_questions(sw.Workbench(dev, systems["bert-leaderboard"]).export("a.xlsx"))
    assert round(sw.evaluate(again, systems["bert-leaderboard"])["f1"], 2) == 81.78 and again.articles == dev.articles


AWKWARD = ["wax", "=1+1", "007", "1.50", "TRUE", "None", "N/A", "שלום", "🦊", "a\nb", " ", "\x0b", "_x000D_", "['x']"]
TEXTS = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=5).map(" ".join)


@st.composite
def question_sets(draw):
    questions = []
    for number in range(draw(st.integers(1, 3))):
        passage = f"{draw(TEXTS)} end"
        places = draw(st.lists(st.tuples(st.integers(0, len(passage) - 1), st.integers(1, 9)), max_size=3))
        spans = [sw.Answer(passage[start : start + size], start) for start, size in places]
        spans = tuple(span for span in spans if span.text == span.text.strip())
        gold, plausible = (spans, ()) if draw(st.booleans()) else ((), spans)
        id, title = f"{draw(st.sampled_from(['', '0', 'q']))}{number}", draw(st.sampled_from(["", *AWKWARD[:9]]))
        questions.append(sw.Question(id, f"{draw(TEXTS)}?".strip(), passage, gold, title, plausible))
    if draw(st.integers(0, 4)):
        return sw.Questions(questions)
    return sw.Questions([replace(q, answers=(), plausible_answers=()) for q in questions], labelled=False)


@pytest.mark.parametrize("suffix", [".json", ".xlsx"])
def test_every_export_loads_back_as_the_same_questions_or_is_refused(suffix, tmp_path):
    written, path = [], tmp_path / f"selection{suffix}"

    @settings(max_examples=30)
    @given(question_sets())
    def check(questions):
        path.unlink(missing_ok=True)
        results = sw.outcomes(questions, dict.fromkeys(questions.ids, "=wax"))
        try:
            export_selection(questions, results, path)
        except sw.WorkbenchError as error:
            assert not path.exists() and "was not written" in str(error)
            assert suffix == ".xlsx" and "_x000D_" in repr(list(questions))  # That is how xlsx escapes a character.
        else:
            again = sw.load_questions(path)
            assert set(again) == set(questions) and again.labelled == questions.labelled
        written.append(path.exists())

    check()
    assert sum(written) >= 10


def test_a_confident_abstention_shows_its_candidates_shares():
    entries = [{"text": text, "probability": p} for text, p in [("", 1 - 4e-7), ("wax", 3e-7), ("honey", 1e-7)]]
    table = Screen(asked(["wax"]), [{"0": entries}], "Questions").table(".sw-n-best")
    assert [(row["Prob."], row["Of spans"]) for row in table.values()] == [
        ("1.000", ""),
        ("<0.001", "75%"),
        ("<0.001", "25%"),
    ]


def test_right_to_left_text_is_marked_wherever_it_shows():
    questions = asked(["סוכנות החלל"], context="NASA היא סוכנות החלל של ארצות הברית.", question="NASA היא מה בעצם?")
    screen = Screen(questions, [{"0": "ארצות הברית"}], "Questions")
    for selector in (".sw-asked", ".sw-question", ".sw-passage", ".sw-said bdi"):
        assert {element["dir"] for element in screen.all(selector)} == {"rtl"}
    screen.click("What if")
    assert screen.control("Question")["dir"] == screen.control("Passage")["dir"] == "rtl"


def test_a_sheet_keeps_the_offset_of_every_gold_answer():
    answers = (sw.Answer("honey", 8), sw.Answer("wax", 19), sw.Answer("3,60", 23))
    questions = sw.Questions([sw.Question("a", "What?", "wax and honey, and wax 3,600 times", answers)])
    assert sw.load_questions(sw.Workbench(questions, [{"a": "wax"}]).export("a.xlsx"))["a"].answers == answers


def test_a_search_puts_the_best_match_first_and_a_new_order_opens_its_top(screen):
    for question in SAMPLE[5::40]:
        screen.set("Search", question.question)
        assert screen.card == question.id
    screen.click("Clear")
    screen.click("Page ›")
    screen.set("Order", "Lowest F1 first")
    assert screen.text(".sw-pager").startswith("1–25")


BOXES = {
    "Questions": ("A .json or .xlsx file", "Export"),
    "Label": ("A .json file", "Save"),
    "Combine": ("The new run's folder", "Save as a run"),
    "Hypotheses": ("File for the rewritten questions", "Export the"),
}


@pytest.mark.parametrize("view", BOXES)
def test_no_box_replaces_an_input_or_a_thing_of_another_kind(view, tmp_path):
    gold, run = sw.save_questions(SAMPLE[:30], "gold.json"), noisy(0).save("run")
    (tmp_path / "mine.json").write_text("{}")
    screen = Screen(gold, run, "Hypotheses")
    screen.workbench.notes.tag(SAMPLE.ids[0], "odd")
    screen.click("Does it overlook a negation?")
    screen.workbench.show(view)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("gold.json", "run", "mine.json", "workbench-notes.sqlite"):
        screen.set(BOXES[view][0], name)
        screen.click(BOXES[view][1])
        assert "won't be replaced" in screen.message and "Replace it" not in screen.text(".sw-message")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_slice_is_renamed_whole_while_a_subset_is_open():
    sw.Notes(SAMPLE).save_slice("old", SAMPLE.ids[:60])
    screen = Screen(SAMPLE[:20], noisy(0), "Questions")
    screen.set("Tags and slices", "SavedSlice:old")
    screen.set("A slice's name", "new")
    screen.click("Rename")
    assert sw.Notes(SAMPLE).slices == {"new": SAMPLE.ids[:60]}


def test_a_sheet_has_the_tags(screen):
    screen.set("A tag", "odd")
    screen.key("t")
    assert "Tagged" in screen.message and sw.load_questions(screen.workbench.export("a.xlsx"))[0].extra["tags"] == "odd"
