"""The Label view: its edits, the scores that follow them, and what it saves."""

from dataclasses import replace

import pytest
from helpers import asked, classifier, noisy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from screen import Screen

import squad_workbench as sw

SAMPLE = sw.sample()
FEW = SAMPLE[:12]
UNLABELLED = sw.Questions([replace(q, answers=(), plausible_answers=()) for q in FEW], labelled=False)
GOLD = {q.id: q.answers[0].text if q.answers else "" for q in SAMPLE}
PARTS = {"opener": slice(1), "closer": slice(-1, None)}
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def find(screen, text):
    box = screen.all("[data-focus-key]")[0]
    screen.send(box["data-action"], text)
    screen.send(box["data-enter"])


def labelling(answer="honey", golds=("wax",), **options):
    return Screen(asked(list(golds)), {"tiny": {"0": answer}}, "Label", **options)


def golds(screen):
    return [answer.text for answer in screen.workbench.notes.corrected[0].answers]


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from("aAnyujsS"), min_size=3, max_size=8), st.booleans())
def test_the_page_always_shows_the_score_of_the_corrected_questions(tmp_path_factory, keys, labelled):
    run, notes = noisy(0, FEW), tmp_path_factory.mktemp("notes") / "notes.sqlite"
    screen = Screen(FEW if labelled else UNLABELLED, run, "Label", notes=notes)
    screen.workbench.threshold = -2
    for each in keys:
        if each in "sS":
            screen.send(screen.all("[data-selects]")[0]["data-selects"], 3, 20)
        screen.key(each)
        if corrected := screen.workbench.notes.corrected:
            shown = screen.scores["noisy0"]["F1" if labelled else "F1 so far"]
            assert shown == f"{sw.evaluate(corrected, run, threshold=-2)['f1']:.2f}"


def test_an_accepted_answer_is_said_to_flatter_wherever_it_is_scored(tmp_path):
    screen = labelling()
    screen.key("a")
    assert screen.scores["tiny"]["F1"] == "100.00" and screen.text(".sw-accepted") == "accepted from tiny"
    said = "1 of 1 labels are answers accepted from tiny. A score on them flatters"
    assert said in screen.text(".sw-warnings")
    screen.click("Save")
    sheet = screen.workbench.export("sheet.xlsx")
    for saved in ("corrected.json", sheet):
        with pytest.warns(sw.WorkbenchWarning, match=said):
            sw.evaluate(saved, {"0": "honey"})
    assert said in sw.report("corrected.json", {"renamed": {"0": "honey"}}, "report.html").read_text()


def test_confirming_a_label_keeps_its_answers_and_flatters_nobody():
    screen = labelling("Wax.", ["soft wax", "wax"])
    screen.key("a")
    assert golds(screen) == ["soft wax", "wax"] and "flatters" not in screen.text(".sw-warnings")
    assert screen.text(".sw-progress") == "1 of 1 done"


def test_the_mark_stays_while_the_accepted_answer_does():
    screen = labelling()
    screen.key("A")
    find(screen, "soft ... wax")
    screen.key("S")
    assert golds(screen) == ["wax", "honey", "soft wax"] and screen.all(".sw-accepted")
    find(screen, "BEES")
    screen.key("s")
    assert golds(screen) == ["Bees"] and not screen.all(".sw-accepted")


@pytest.mark.parametrize(
    ("answer", "pressed", "message"),
    [("propolis", "a", "not in the passage"), ("", "A", "none to add"), ("wax", "A", "already"), ("", "s", "Select")],
)
def test_what_cannot_be_a_label_is_refused(answer, pressed, message):
    screen = labelling(answer)
    screen.key(pressed)
    assert message in screen.message and screen.workbench.notes.history.empty


def test_a_classifier_has_a_queue_but_no_answer_to_accept():
    screen = Screen(FEW, classifier([0.9] * len(FEW), FEW.ids), "Label")
    screen.key("a")
    assert "no answer to accept" in screen.message


def test_two_notebooks_see_each_other_and_undo_only_what_they_showed():
    here, there = (Screen(FEW, {"gold": GOLD}, "Label") for _ in range(2))
    first = here.card
    here.key("n")
    there.click("Label")
    second = there.card
    there.key("n")
    here.key("u")
    history = sw.Notes(FEW).history
    assert history["id"].tolist() == [first, second] and history["undone"].tolist() == [True, False]
    there.click("Label")
    assert here.scores == there.scores and here.card == first


def test_an_edit_follows_its_question_and_yields_to_a_newer_file():
    rows = [{"question": text, "context": "Bees make wax.", "answer": "wax"} for text in ("Who?", "What?")]
    sw.Notes(rows).label("0", "Bees")
    assert [q.answers[0].text for q in sw.Notes(rows[::-1]).corrected] == ["wax", "Bees"]
    newer = sw.Notes([rows[0] | {"answer": "Bees make"}])
    newer.label("0", [])
    newer.undo()
    assert newer.corrected[0].answers[0].text == "Bees make"


def test_a_question_without_a_label_is_never_scored_or_saved_as_unanswerable():
    screen = Screen(UNLABELLED[:3], {"shy": dict.fromkeys(FEW.ids, "")}, "Label")
    screen.click("Save")
    assert "nothing to save" in screen.message
    find(screen, "the")
    screen.key("s")
    assert screen.scores["shy"]["F1 so far"] and "1 labelled so far" in screen.text(".sw-chips")
    screen.click("Save")
    assert len(sw.load_questions("corrected.json")) == 1 and "2 without a label" in screen.message
    screen.workbench.show("Causes")
    assert "only 1 of 3" in screen.text(".sw-view")
    screen.workbench.show("Label")
    screen.key("n", "n")
    screen.workbench.show("Causes")
    assert screen.figures() and screen.scores["shy"]["NoAns F1"] == "100.00"


def test_the_source_is_never_replaced():
    source = sw.save_questions(FEW, "corrected.json")
    before = source.read_bytes()
    screen = Screen(source, {"gold": GOLD}, "Label")
    screen.key("n")
    screen.click("Save")
    assert "is an input" in screen.message and source.read_bytes() == before


def test_what_was_tuned_on_the_old_labels_goes():
    screen = Screen(SAMPLE[:60], [noisy(0), noisy(1)], "Combine")
    screen.click("Tune")
    assert float(screen.tiles["Tuned F1"])
    screen.workbench.notes.label(SAMPLE.ids[0], [])
    screen.workbench.show("Combine")
    assert "Tuned F1" not in screen.tiles


def test_suspects_are_ranked_by_kind_and_lead_the_queue():
    unanswerable = next(q for q in SAMPLE if not q.answerable)
    changes = {"canal-01": "", "lighthouse-01": "Callum Roe", unanswerable.id: unanswerable.plausible_answers[0].text}
    runs = dict.fromkeys("AB", GOLD | changes)
    suspects = sw.suspect_labels(SAMPLE, runs)
    assert suspects.index.tolist() == list(changes)[::-1] and "Callum Roe" in suspects["sentence"]["lighthouse-01"]
    screen = Screen(SAMPLE, runs, "Label")
    screen.key("a")
    assert [item["data-id"] for item in screen.all(".sw-item")[:3]] == suspects.index.tolist()
    screen.workbench.filter(outcome="Right answer")
    screen.workbench.show("Suspect labels")
    assert "ignores “Outcome: Right answer”" in screen.text("main")
    assert "Most say Callum Roe · gold" in screen.text('.sw-item[data-id="lighthouse-01"]')
    screen.set("Kind", "Abstained")
    screen.click("Select these")
    assert list(screen.workbench.selection.index) == ["canal-01"]


def test_without_labels_disagreements_and_doubts_come_first():
    def run(answers):
        return [
            {"id": id, "answer": a, "null_odds": o} for id, a, o in zip(FEW.ids, answers, (-9, -1, -5), strict=False)
        ]

    screen = Screen(UNLABELLED[:3], {"A": run("xxx"), "B": run("xxy")}, "Label")
    assert [item["data-id"] for item in screen.all(".sw-item")] == FEW.ids[:3][::-1]


def test_a_question_opened_for_labelling_is_the_one_that_gets_the_label():
    screen = Screen(
        SAMPLE, dict.fromkeys("AB", GOLD | {"canal-01": "", "lighthouse-01": "Callum Roe"}), "Suspect labels"
    )
    screen.workbench.filter(outcome="Right answer")
    suspect = screen.card
    screen.key("l")
    assert screen.card == suspect
    screen.key("n")
    assert screen.workbench.notes.history["id"].tolist() == [suspect] and "no answer" in screen.message


def test_an_edit_that_leaves_a_filter_on_results_keeps_its_card_and_the_queue():
    screen = Screen(SAMPLE, {"A": GOLD | dict.fromkeys(["lighthouse-01", "lighthouse-02"], "Callum Roe")}, "Label")
    screen.workbench.filter(outcome="Any error")
    card, queue = screen.card, screen.listed
    screen.key("A")
    assert (screen.card, screen.listed, screen.count) == (card, queue, len(queue) - 1)


def test_undo_and_redo_reach_only_the_queue_and_show_what_they_change():
    screen = Screen(SAMPLE, {"gold": GOLD}, "Label")
    edited = SAMPLE[screen.card]
    screen.key("n")
    screen.workbench.filter(article=next(title for title in SAMPLE.articles if title != edited.title))
    screen.key("u")
    assert "no edit to undo" in screen.message and not screen.workbench.notes.corrected[edited.id].answerable
    screen.workbench.filter()
    screen.key("u")
    assert screen.card == edited.id and screen.workbench.notes.corrected[edited.id] == edited
    screen.key("j", "r")
    assert screen.card == edited.id and not screen.workbench.notes.corrected[edited.id].answerable
    screen.key("r")
    assert "no edit to redo" in screen.message


def test_a_drag_snaps_to_words_and_escape_clears_it():
    screen = labelling()
    screen.send(screen.all("[data-selects]")[0]["data-selects"], 11, 17)
    assert "".join(mark.get_text() for mark in screen.all(".sw-picked")) == "soft wax"
    screen.key("Escape")
    assert not screen.all(".sw-picked")


def test_confirming_a_label_follows_the_questions_language():
    rows = [{"question": "Was machen die Bienen?", "context": "Sie machen das Wachs.", "answer": "das Wachs"}]
    screen = Screen(sw.load_questions(rows, language="de"), {"tiny": {"0": "Wachs"}}, "Label")
    assert screen.scores["tiny"]["EM"] == "100.00" and "mlqa-de" in screen.text(".sw-runs")
    screen.key("a")
    assert golds(screen) == ["das Wachs"] and not screen.all(".sw-accepted")


def test_checks_are_blind_and_give_the_share_that_a_person_accepts(tmp_path):
    runs = {name: {id: " ".join(text.split()[part]) for id, text in GOLD.items()} for name, part in PARTS.items()}
    screen = Screen(SAMPLE, runs, "Label")
    screen.workbench.filter(article=SAMPLE.articles[0])
    screen.click("Check answers")
    first = screen.text(".sw-card")
    assert f"{screen.workbench.run} has 0 of the 10 checks" in screen.text("main")
    screen.key("y", "u")
    assert screen.text(".sw-card") == first and not any(name in first for name in runs)
    screen.key(*"yyn" * 8)
    notes = screen.workbench.notes
    assert list(notes.checks.values()) == [True, True, False] * 8 and notes.history.empty
    assert len({SAMPLE[id].title for id, _ in notes.checks}) > 3
    card = sw.scorecard(SAMPLE, runs, notes=notes).set_index("name")
    expected = {name: f"{share:.2f}" for name, share in card["accepted"].items()}
    assert {name: row["Accepted %"] for name, row in screen.table(".sw-table").items()} == expected
    screen.workbench.filter()
    screen.workbench.show("Scorecard")
    assert {name: row["A person accepts %"] for name, row in screen.table(".sw-table").items()} == expected
    screen.workbench.show("Is it real?")
    pair = [sw.load_predictions(run).renamed(name) for name, run in runs.items()]
    assert screen.text(".sw-verdict") == sw.compare(SAMPLE, *pair, notes=notes).verdict and "accept" in screen.text(
        ".sw-verdict"
    )
