"""What if and Behaviour tests, with a function and with a tiny model as the reader."""

import pytest
from helpers import noisy
from screen import Screen

import squad_workbench as sw

SAMPLE = sw.sample()
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def first_word(question, passage):
    word = passage.split()[0]
    return sw.Prediction(word, probability=0.7, null_probability=0.3)


def test_a_live_view_loads_nothing_until_asked_and_marks_what_it_did_not_measure(tiny_run, monkeypatch):
    loads, load = [], sw.Reader.load
    monkeypatch.setattr(sw.Reader, "load", lambda model: loads.append(model) or load(model))
    screen = Screen(SAMPLE, [tiny_run, noisy(0)], "What if")
    screen.set("Passage", "Three keepers.")
    assert not loads
    screen.click("Ask the reader")
    assert sum(not isinstance(each, sw.Reader) for each in loads) == 1
    assert "keepers." in screen.text(".sw-explained") and not screen.all(".sw-unmeasured")
    screen.set("Passage", "Three keepers left the tower. " * 200)
    assert not screen.all(".sw-explained")
    screen.click("Ask the reader")
    assert 600 < len(screen.all(".sw-passage .sw-unmeasured")) < 1000 and "not measured" in screen.text(".sw-legend")
    screen.focus("noisy0")
    screen.click("Ask the reader")
    assert "no model to run" in screen.message and not screen.all(".sw-explained")


def test_what_if_takes_any_reader_and_follows_the_threshold():
    screen = Screen(SAMPLE, noisy(0), "Questions", reader=sw.Reader.from_function(first_word, name="mine"))
    screen.click("Page ›")
    screen.click("What if")
    assert screen.value("Question") == SAMPLE[25].question
    screen.set("Passage", "Ines left.")
    screen.click("Ask the reader")
    assert screen.text(".sw-question") == "mine: Ines 0.700"
    screen.set("Threshold", -1)
    assert screen.text(".sw-question") == "mine: no answer 0.300" and screen.value("Passage") == "Ines left."


def test_results_of_tests_belong_to_their_run_and_threshold():
    reader = sw.Reader.from_function(first_word, name="mine")
    questions = sw.Questions(
        sw.Question(str(n), "Who left the tower?", f"{name} left the tower. It stood empty.", (sw.Answer(name, 0),))
        for n, name in enumerate(["Ines", "Callum", "Rhona"])
    )
    screen = Screen(questions, [noisy(0, questions), noisy(1, questions)], "Behaviour tests", reader=reader)
    screen.click("Run the tests")
    shown = screen.table(".sw-table")
    expected = sw.behaviour_tests(questions, reader, count=25)
    assert {test: int(row["Failed"].split()[0]) for test, row in shown.items()} == expected["failures"].to_dict()
    screen.focus("noisy1")
    assert not screen.table(".sw-table")
    screen.focus("noisy0")
    assert screen.table(".sw-table") == shown
    screen.set("Exact threshold", "-5")
    assert not screen.table(".sw-table")
    screen.click("Run the tests")
    assert "mine at the threshold -5.00 gets none of the 3" in screen.message


def test_what_if_follows_the_open_question():
    screen = Screen(SAMPLE, noisy(0), "What if")
    screen.set("Question", "Who else?")
    screen.workbench.filter(article=SAMPLE.articles[2])
    assert screen.value("Question") == screen.workbench.selection["question"].iloc[0]


def test_every_failure_is_counted_and_can_be_read():
    known = {(q.question, q.context): q.answers[0].text if q.answers else "" for q in SAMPLE}
    parrot = sw.Reader.from_function(lambda question, passage: known.get((question, passage), "?"), name="parrot")
    screen = Screen(SAMPLE, noisy(0), "Behaviour tests", reader=parrot)
    screen.click("Run the tests")
    total = int(screen.text(".sw-tests tr[aria-selected=true] td:nth-child(2)").split()[0])
    assert f"10 of the {total} failures" in screen.text(".sw-failures")
    while "Show more" in screen.text(".sw-failures button"):
        screen.click("Show more")
    assert len(screen.all(".sw-failures .sw-card")) == total


def test_a_hypothesis_keeps_to_the_filters_and_is_never_circular():
    screen = Screen(SAMPLE, noisy(0), "Hypotheses")
    screen.workbench.filter("passage_words > 150")
    screen.click("Are long answers harder?")
    expected = sw.hypothesis(SAMPLE, noisy(0), where="answer_words > 5", among="passage_words > 150")
    assert screen.text(".sw-verdict") == expected.verdict
    screen.workbench.filter(outcome="Any error")
    screen.click("Test it")
    assert "by their result" in screen.message and not screen.all(".sw-verdict")


def test_no_box_evaluates_python(tmp_path):
    screen, code = Screen(SAMPLE, noisy(0), "Hypotheses"), "passage_words.to_csv('out.csv') == None"
    screen.send('["choose", "where"]', code)
    screen.click("Test it")
    assert "to_csv" in screen.message
    screen.workbench.show("Slices")
    screen.send('["choose", "expression"]', code)
    with pytest.raises(sw.WorkbenchError):
        screen.workbench.filter(code)
    assert screen.all(".sw-view .sw-warning") and not list(tmp_path.iterdir())
