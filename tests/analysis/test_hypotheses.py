import re
import zlib
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from helpers import asked, noisy
from screen import Screen

import squad_workbench as sw
from squad_workbench.analysis.probes.hypotheses import REWRITES
from squad_workbench.analysis.probes.rewrites import Setting
from squad_workbench.analysis.queries import glossary, query_table
from squad_workbench.analysis.study import Study
from squad_workbench.runs.predictions import with_record
from squad_workbench.runs.seen import Seen, passage_hashes
from squad_workbench.steps.taggers import TAGGERS, Tagger

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()
YEAR = re.compile(r"\b\d{4}\b")
DISTRACTED = {"where": "same_type_distractors > 0", "rewrite": "mask distractor", "tagger": "years"}


@pytest.fixture(autouse=True)
def years(monkeypatch):
    tagger = Tagger("ontonotes", lambda text: [(*found.span(), "DATE") for found in YEAR.finditer(text)], "1")
    monkeypatch.setitem(TAGGERS, "years", lambda _: tagger)


def mills(count=120):
    """When each mill opened. Two thirds of the passages give another year too, before or after."""
    random, rows = Random(0), []
    for number in range(count):
        opened, burnt = random.sample(range(1700, 1900), 2)
        sentences = [f"Mill {number} opened in {opened}.", "It ground barley."]
        if number % 3:
            sentences.insert(random.choice([0, 2]), f"The barn burnt in {burnt}.")
        row = {"id": f"mill-{number}", "title": f"Town {number % 20}", "question": f"When did mill {number} open?"}
        rows.append(row | {"context": " ".join(sentences), "answers": [str(opened)]})
    return sw.load_questions(rows)


def careful(question, passage):
    """It reads the right sentence, and slips on a quarter of the questions for reasons of its own."""
    return "barley" if zlib.crc32(question.encode()) % 4 == 0 else re.search(r"opened in (\d+)", passage)[1]


def hasty(question, passage):
    """The same, but it takes the first year that it sees."""
    return "barley" if careful(question, passage) == "barley" else YEAR.search(passage)[0]


MILLS = mills()
READERS = {function.__name__: sw.Reader.from_function(function) for function in (careful, hasty)}
RUNS = {name: reader.predict(MILLS, progress=False) for name, reader in READERS.items()}


@pytest.mark.parametrize("rewrite", ["mask distractor", "remove distractor", "keep answer sentence"])
def test_a_planted_weakness_is_convicted_and_a_reader_without_it_is_cleared(rewrite):
    guilty, innocent = (
        sw.hypothesis(MILLS, RUNS, **DISTRACTED | {"rewrite": rewrite}, reader=READERS[name])
        for name in ("hasty", "careful")
    )
    fooled = sum(RUNS["hasty"][id].text != RUNS["careful"][id].text for id in MILLS.ids)
    assert guilty.supported and guilty.verdict.startswith("Supported") and "hasty scores" in guilty.verdict
    assert guilty.changes["change"].value_counts().to_dict() == {"fixed": fooled, "unchanged": 80 - fooled}
    assert guilty.effect.f1_difference == pytest.approx(100 * fooled / 80)
    assert innocent.supported is False and innocent.effect.identical


@pytest.mark.parametrize("options", [{"rewrite": "mask distractor"}, {"where": "exact == 0", "rewrite": '"?" -> " ?"'}])
def test_a_reader_that_errs_by_lot_is_not_convicted_by_editing_its_failures(options):
    def erratic(question, passage):
        slips = zlib.crc32(f"{question} {passage}".encode()) % 101 < 30
        return "ground" if slips else re.search(r"opened in (\d+)", passage)[1]

    reader = sw.Reader.from_function(erratic)
    result = sw.hypothesis(MILLS, reader.predict(MILLS), **options, reader=reader)
    assert result.effect.low > 0 and result.supported is False and "meaningless edit" in result.verdict


def test_two_passages_settle_nothing_and_the_verdict_names_the_reader_that_was_asked():
    result = sw.hypothesis(MILLS, RUNS["careful"], rewrite="keep answer sentence", count=2, reader=READERS["hasty"])
    assert result.supported is None and np.isnan(result.effect.low) and "the reader hasty" in result.verdict


def test_a_verdict_carries_the_runs_warnings():
    assert "no prediction for 20" in sw.hypothesis(MILLS, RUNS["hasty"].subset(MILLS.ids[20:]), where="f1 < 9").verdict


def test_a_function_sees_the_runs_score_where_the_data_has_a_column_of_that_name():
    stale = sw.Questions(replace(question, extra={"f1": 100}) for question in MILLS)
    by_text, by_function = (
        sw.hypothesis(stale, RUNS, where=rule) for rule in ("f1 < 50", lambda q: q.extra["f1"] < 50)
    )
    assert by_text.group.ids == by_function.group.ids != []


def test_a_test_of_ones_own_may_change_the_answers_case():
    lowered = {"lower": lambda question, *_: replace(question, context=question.context.lower())}
    memory = {q.question: q.answers[0].text if q.answers else "" for q in SAMPLE}
    parrot = sw.Reader.from_function(lambda question, passage: memory[question])
    assert sw.behaviour_tests(SAMPLE, parrot, tests=[], extra=lowered).loc["lower", "cases":"failures"].tolist() == [
        100,
        0,
    ]


def test_the_groups_equal_their_own_evaluation():
    groups = sw.hypothesis(MILLS, RUNS, where=DISTRACTED["where"], tagger="years").groups.set_index(["run", "group"])
    for label, part in [("group", lambda q: "barn" in q.context), ("rest", lambda q: "barn" not in q.context)]:
        for name, run in RUNS.items():
            row, scores = groups.loc[name, label], sw.evaluate(MILLS.filter(part), run)
            assert (row["questions"], row["f1"]) == pytest.approx((scores["total"], scores["f1"]))
            assert row["low"] < row["f1"] < row["high"]


def test_a_group_drawn_by_lot_is_seldom_called_harder():
    from squad_workbench.analysis.probes.hypotheses import Split, _gap

    study, generator = Study(SAMPLE, [noisy(0)]), np.random.default_rng(0)
    lots = generator.random((200, len(SAMPLE))) < 0.3
    assert 2 <= sum(_gap(study, "noisy0", Split(lot, ~lot)).p_value < 0.05 for lot in lots) <= 18


def test_attributes_by_hand_and_every_one_is_explained():
    question = asked(["1871"], context="In 1802 it was drawn. It opened in 1871, not 1802 or 1900.", question="Opened?")
    study = Study(question, {"mine": {"0": "1802"}, "other run": {"0": "1871"}})
    row = query_table(study, "mine", lambda _: True, "years").iloc[0]
    expected = {"gold_entity": "DATE", "predicted_entity": "DATE", "same_type_distractors": 2, "distance": 6}
    expected |= {
        "distractor_distance": 1,
        "same_sentence": False,
        "predicted_overlap": 0,
        "other_run_f1": 100,
        "golds": "1871",
    }
    assert row[list(expected)].to_dict() == expected
    explained = set(", ".join(glossary(list(study.runs))["attribute"]).split(", "))
    assert set(row.index) == explained - {"windows", "confidence", "language"}


def test_a_query_sees_other_runs_in_an_expression_and_in_a_function():
    by_text = sw.hypothesis(MILLS, RUNS, where="careful_exact > hasty_exact")
    by_function = sw.hypothesis(MILLS, RUNS, where=lambda q: q.extra["careful_answer"] != q.extra["hasty_answer"])
    assert by_text.group.ids == by_function.group.ids and len(by_text.group) > 10


def test_a_system_that_runs_elsewhere_is_exported_to_and_paired(tmp_path):
    waiting = sw.hypothesis(MILLS, RUNS["hasty"], **DISTRACTED)
    assert waiting.effect is None and waiting.supported is None
    exported = sw.load_questions(sw.save_questions(waiting.rewritten, tmp_path / "rewritten.json"))
    assert set(exported) == set(waiting.rewritten) and set(exported.ids) < set(MILLS.ids)
    answers = {question.id: hasty(question.question, question.context) for question in exported}
    paired = sw.hypothesis(MILLS, RUNS["hasty"], **DISTRACTED, rewritten_run=answers)
    assert paired.effect == sw.hypothesis(MILLS, RUNS, **DISTRACTED, reader=READERS["hasty"]).effect
    assert paired.supported is None and "Give a reader" in paired.verdict
    with pytest.raises(sw.WorkbenchError, match="was not made on their text"):
        sw.hypothesis(MILLS, RUNS["hasty"], **DISTRACTED, rewritten_run=RUNS["hasty"])


def test_a_saved_hypothesis_runs_again_on_a_new_run(tmp_path):
    sw.Notes(MILLS, tmp_path / "notes.sqlite").save_hypothesis("years", where="distance > 0", rewrite="mask distractor")
    notes = sw.Notes(MILLS[:5], tmp_path / "notes.sqlite")
    assert sw.hypothesis(MILLS, RUNS["hasty"], **notes.hypotheses["years"], reader=READERS["hasty"]).effect.low > 0
    for arguments, message in [({"where": "negation"}, "already a hypothesis"), ({"where": len}, "hold no code")]:
        with pytest.raises(sw.WorkbenchError, match=message):
            notes.save_hypothesis("years", **arguments)
    notes.delete_hypothesis("years")
    assert notes.hypotheses == {}


@pytest.mark.parametrize(("tagger", "other"), [("years", ""), ("", "years")])
def test_a_saved_hypothesis_is_the_same_experiment_wherever_it_is_run_again(tagger, other, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, reader = RUNS["careful"], READERS["careful"]
    meant, unmeant = (
        sw.hypothesis(MILLS, run, rewrite="mask distractor", reader=reader, tagger=name or None, count=100)
        for name in (tagger, other)
    )
    assert meant.rewritten.ids != unmeant.rewritten.ids
    assert ("by the tagger years" if tagger else "With no tagger") in meant.verdict

    screen = Screen(MILLS, run, "Hypotheses", reader=reader, tagger="years")
    screen.set("Such as: spacy", tagger)
    screen.set("Built-in rewrites", "mask distractor")
    screen.set("A name to save it under", "Fooled")
    screen.click("Save")
    screen.set("Such as: spacy", other)
    screen.click("Fooled")
    screen.click("Test it")
    assert screen.text(".sw-verdict") == meant.verdict

    saved = sw.Notes(MILLS).hypotheses["Fooled"]
    assert sw.hypothesis(MILLS, run, **saved, reader=reader, count=100) == meant
    page = sw.report(MILLS, [run], "report.html", notes="workbench-notes.sqlite", reader=reader).read_text("utf-8")
    assert f"Rewriting {len(sw.hypothesis(MILLS, run, **saved).rewritten)} questions" in page


@pytest.mark.parametrize(
    "rewrite",
    [*REWRITES, '"What" -> "Which"', "passage: 'the' → 'one of the'", lambda q: replace(q, context=f"So. {q.context}")],
)
def test_every_rewrite_is_seeded_keeps_ids_and_offsets_and_leaves_other_rows_alone(rewrite):
    questions, run = SAMPLE, noisy(0)
    if rewrite == "remove negation":  # No unanswerable question of the sample has one.
        questions = sw.hypothesis(SAMPLE, run, rewrite="add negation").rewritten
        run = [dict.fromkeys(questions.ids, "")]
    edited, again = (sw.hypothesis(questions, run, rewrite=rewrite, tagger="years").rewritten for _ in range(2))
    assert list(edited) == list(again) and len(edited) >= 3
    for new in edited:
        old = questions[new.id]
        assert (new.question, new.context) != (old.question, old.context)
        assert (new.answerable != old.answerable) == (rewrite in ("answer removed", "add negation", "remove negation"))
        assert all(new.context.startswith(a.text, a.start) for a in new.answers + new.plausible_answers)
    part = sw.hypothesis(questions, run, where="question_words != 6", rewrite=rewrite, tagger="years").rewritten
    assert part and all(question == edited[question.id] for question in part)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "same_type_distractors > 0"}, "Name a tagger"),
        ({"where": "passage_words"}, "true or false"),
        ({"rewrite": "mask distracter"}, "Did you mean 'mask distractor'"),
        ({"rewrite": "What year -> When"}, "quotes on both sides"),
        ({"rewrite": lambda q: replace(q, context="Gone.")}, "took the answer to 'mill-0' out"),
        ({}, "where="),
    ],
)
def test_a_faulty_hypothesis_is_explained(options, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.hypothesis(MILLS, RUNS, **options)


def test_slices_take_several_runs_and_a_tagger():
    both = sw.slices(MILLS, RUNS, "same_type_distractors", tagger="years")
    for name, run in RUNS.items():
        alone = sw.slices(MILLS, run, "same_type_distractors", tagger="years")
        assert both[both["run"] == name].drop(columns="run").reset_index(drop=True).equals(alone)
    rows = [{"id": id, "prediction": "1800"} for id in MILLS.ids]
    assert "run" not in sw.slices(MILLS, rows) and "run" in sw.slices(MILLS, [dict.fromkeys(MILLS.ids, "")])


def edit(test, question, others=()):
    return REWRITES[test].edit(question, Setting(Random(0), sw.Questions([question, *others])))


def test_masking_spares_an_entity_that_the_question_names():
    passage = "Otto hired Ines, and later Rhona."
    question = asked(["Ines"], context=passage, question="Whom did Otto hire first?")[0]
    people = [(*found.span(), "PERSON") for found in re.finditer(r"[A-Z]\w+", passage)]
    masked = REWRITES["mask distractor"].edit(question, Setting(Random(0), SAMPLE, entities=people))
    assert masked.context == "Otto hired Ines, and later #."


def test_a_distractor_never_answers_the_question():
    shop = [
        sw.Question("a", "How much does delivery cost?", "We ship daily.", title="Shop"),
        sw.Question("b", "How much does delivery cost?", "Delivery is free.", (sw.Answer("free", 12),), "Shop"),
        sw.Question("c", "?", "Delivery costs £4. Delivery takes a week.", title="Shop"),
    ]
    assert edit("distractor", shop[0], shop[1:]) is None
    assert edit("distractor", shop[1], shop[2:]).context == "Delivery is free. Delivery takes a week."


@pytest.mark.parametrize(
    ("question", "passage", "renamed"),
    [
        ("Who led the Huguenot army?", "Ines led the Huguenot army. The Huguenots won.", True),
        ("Who led in Normandy?", "Ines led in Normandy. The Normans won.", False),
        ("Who signed the Treaty?", "Ines signed the Treaty.", False),
        ("Who ran the County?", "Ines ran the County.", False),
    ],
)
def test_a_swap_renames_names_only_and_in_all_their_forms(question, passage, renamed):
    edited = edit("swapped name", asked(["Ines"], context=passage, question=question)[0])
    assert "Huguenot" not in edited.question + edited.context if renamed else edited is None


def test_a_removed_answer_leaves_no_surname_behind():
    passage = "Ines Varga built it. It is tall. Varga finished building in 1871."
    assert edit("answer removed", asked(["Ines Varga"], context=passage)[0]).context == "It is tall."


def test_behaviour_tests_count_the_failures_of_a_reader_that_memorises():
    memory = {q.question: q.answers[0].text if q.answers else "" for q in SAMPLE}
    parrot = sw.Reader.from_function(lambda question, passage: memory.get(question, "zzz"))
    table = sw.behaviour_tests(SAMPLE, parrot, count=60, tests=["typo", "distractor", "answer removed"])
    assert table["failure_rate"].to_dict() == {"typo": 100, "distractor": 0, "answer removed": 100}
    assert 0 < table["high"]["distractor"] < 20 < 80 < table["low"]["typo"] < 100
    case = table["examples"]["typo"][0]
    assert (case["after"], case["expected"]) == ("zzz", memory[SAMPLE[case["id"]].question])
    assert sw.behaviour_tests(SAMPLE.subset(articles=SAMPLE.articles[0]), parrot)["cases"]["typo"] > 0


def test_the_view_shows_what_the_function_finds_and_saves_it_for_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {"hasty": RUNS["hasty"], "careful": RUNS["careful"]}
    screen = Screen(MILLS, runs, "Hypotheses", reader=READERS["hasty"], tagger="years")
    assert "same_type_distractors" in screen.text(".sw-glossary") and "hasty_f1" in screen.text(".sw-glossary")
    screen.set("Such as: answer_words > 5", DISTRACTED["where"])
    screen.set("Built-in rewrites", "mask distractor")
    screen.click("Test it")
    expected = sw.hypothesis(MILLS, runs, **DISTRACTED, reader=READERS["hasty"])
    assert screen.text(".sw-verdict") == expected.verdict and screen.text(".sw-card").count("Fixed · Expected") == 5
    screen.click("Export the 80")
    assert set(sw.load_questions("rewritten.json")) == set(expected.rewritten)
    screen.set("A name to save it under", "<Other years>")
    screen.click("Save")
    screen.focus("careful")
    assert not screen.text(".sw-verdict")

    options = {"notes": "workbench-notes.sqlite", "tagger": "years", "reader": READERS["careful"]}
    page = sw.report(MILLS, [RUNS["careful"]], "report.html", **options).read_text("utf-8")
    assert "&lt;Other years&gt;" in page and "Not supported: the rewrite changes F1 by no more" in page


def test_the_chart_of_several_runs_has_each_ones_slices():
    figure, table = sw.plot_slices(MILLS, RUNS, "passage_words"), sw.slices(MILLS, RUNS, "passage_words")
    assert {points.name: list(points.x) for points in figure.data} == table.groupby("run")["f1"].agg(list).to_dict()


def test_another_run_is_not_measured_on_what_it_was_trained_on():
    trained = with_record(RUNS["careful"], seen=Seen(trained=passage_hashes(MILLS[:60])))
    groups = sw.hypothesis(MILLS, {"hasty": RUNS["hasty"], "trained": trained}, where="passage_words > 9").groups
    assert groups.groupby("run")["questions"].sum().to_dict() == {"hasty": 120, "trained": 60}


def test_an_effect_on_two_passages_has_no_verdict():
    two = sw.Questions(MILLS.filter(lambda question: question.context.startswith("The barn"))[:2])
    found = sw.hypothesis(two, RUNS["hasty"], rewrite="keep answer sentence", reader=READERS["hasty"])
    assert found.supported is None and found.effect.outcome == "no verdict" and "No verdict" in str(found.effect)
