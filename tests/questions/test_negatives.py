"""Made negatives are unanswerable, repeatable, and stay on their own side of a split."""

import warnings
from collections import Counter
from dataclasses import replace

import pytest

import squad_workbench as sw
from squad_workbench.questions.questions import made_kind
from squad_workbench.scoring.resampling import groups_of

ANSWERABLE = sw.sample().filter(lambda question: question.answerable)
UNTITLED = sw.Questions(replace(question, title="") for question in ANSWERABLE)


def made_in(questions):
    return [question for question in questions if made_kind(question)]


def one(id, question, passage, answer, **extra):
    return sw.Question(id, question, passage, (sw.Answer(answer, passage.index(answer)),), extra=extra)


@pytest.mark.parametrize("questions", [ANSWERABLE, UNTITLED])
def test_a_negative_asks_its_sources_question_without_the_answer(questions):
    both = sw.negatives(questions)
    assert list(both[: len(questions)]) == list(questions)
    kinds = Counter(question.extra["made"] for question in made_in(both))
    assert kinds.total() == round(len(questions) / 2)
    assert min(kinds["similar passage"], kinds["sentence removed"]) > kinds.total() / 4  # These are specific questions.
    for new in made_in(both):
        source = both[new.extra["made_from"]]
        assert not new.answerable and new.question == source.question
        assert not any(answer.text.lower() in new.context.lower() for answer in source.answers)


def test_the_seed_decides_and_the_order_does_not():
    made = made_in(sw.negatives(ANSWERABLE))
    assert made == made_in(sw.negatives(ANSWERABLE[::-1]))
    assert made != made_in(sw.negatives(ANSWERABLE, seed=1))


def test_the_marks_survive_a_file_and_a_table(tmp_path):
    both = sw.negatives(ANSWERABLE, tmp_path / "both.json")
    both.to_frame().to_csv(tmp_path / "both.csv", index=False)
    both.to_frame().to_parquet(tmp_path / "both.parquet")
    marks = {question.id: dict(question.extra) for question in made_in(both)}
    for name in ("both.json", "both.csv", "both.parquet"):
        assert {q.id: dict(q.extra) for q in made_in(sw.load_questions(tmp_path / name))} == marks


@pytest.mark.parametrize("questions", [ANSWERABLE, UNTITLED])
@pytest.mark.parametrize("seed", range(3))
def test_a_later_split_keeps_a_negative_with_its_source(questions, seed):
    both = sw.negatives(questions, seed=seed)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        parts = both.split(0.4, seed=seed)
    assert bool(said) == (sum(map(len, parts)) < len(both))
    assert {id for part in parts for id in part.ids} >= set(questions.ids)
    assert not {q.context for q in parts[0]} & {q.context for q in parts[1]}
    for part in parts:
        assert made_in(part) and all(new.extra["made_from"] in part.ids for new in made_in(part))


def test_a_shortened_passage_is_resampled_with_its_original():
    both = sw.negatives(UNTITLED)
    group = dict(zip(both.ids, groups_of(both).number, strict=True))
    shortened = [new for new in made_in(both) if new.extra["made"] == "sentence removed"]
    assert shortened and all(group[new.id] == group[new.extra["made_from"]] for new in shortened)


def test_a_split_column_is_never_crossed():
    sides = {passage: number % 2 for number, passage in enumerate(sorted({q.context for q in ANSWERABLE}))}
    both = sw.negatives(sw.Questions(replace(q, extra={"Split": sides[q.context]}) for q in ANSWERABLE))
    for new in made_in(both):
        side = both[new.extra["made_from"]].extra["Split"]
        assert new.extra["Split"] == side == sides.get(new.context, side)


def test_a_question_that_every_passage_answers_is_not_moved():
    invoices = [one(str(n), "What is the total?", f"The total is {n}0 euros.", f"{n}0 euros") for n in range(1, 5)]
    with pytest.warns(sw.WorkbenchWarning, match="Only 0 of 4"):
        assert len(sw.negatives(sw.Questions(invoices), share=1)) == 4


def test_an_open_question_is_not_moved_to_a_passage_that_answers_it_in_other_words():
    partners = ["advertisers", "insurers", "banks", "the police", "our auditors"]
    sharing = [
        one(name, f"Is data shared{'?' * n}", f"We share data with {name}.", name) for n, name in enumerate(partners)
    ]
    unasked = [one("x", "Who are couriers?", "Couriers are firms that we share data with.", "firms")]
    others = [
        one(city, "Where is the office?", f"Our office is in {city}.", city) for city in ("Leeds", "Bonn", "Lund")
    ]
    with warnings.catch_warnings(action="ignore"):
        made = made_in(sw.negatives(sw.Questions([*sharing, *unasked, *others]), share=1))
    moved = [new for new in made if new.extra["made_from"] in partners]
    assert len(moved) >= 3 and all("office" in new.context and new.extra["made"] == "other topic" for new in moved)


def test_a_sentence_that_matches_as_well_as_the_answers_is_not_left_behind():
    passage = "We store your name. We also store your address. Write to us. We reply."
    with pytest.warns(sw.WorkbenchWarning, match="Only 0 of 1"):
        sw.negatives(sw.Questions([one("1", "What do you store?", passage, "name")]), share=1)


def test_a_restated_answer_is_removed_too():
    answer = "cold winters, scarce flowers and hungry wasps"
    passage = f"Hives fail from {answer}. Bees fly. Bees hum. Wasps, cold winters and scarce flowers kill."
    [new] = made_in(sw.negatives(sw.Questions([one("1", "Why do hives fail?", passage, answer)]), share=1))
    assert new.context == "Bees fly. Bees hum."


def test_chinese():
    questions = [
        one("1", "蜜蜂制造什么", "蜜蜂制造蜂蜡。它们住在巢里。", "蜂蜡"),
        one("2", "蜜蜂吃什么", "蜜蜂吃花粉。", "花粉"),
    ]
    assert len(made_in(sw.negatives(sw.Questions(questions), share=1))) == 2


def test_a_second_call_takes_other_sources():
    twice = sw.negatives(sw.negatives(ANSWERABLE, share=0.3), share=0.3)
    sources = [new.extra["made_from"] for new in made_in(twice)]
    assert len(set(sources)) == len(sources) == 2 * round(0.3 * len(ANSWERABLE))


@pytest.mark.parametrize("share", [-0.1, 50, float("nan")])
def test_a_share_is_from_0_to_1(share):
    with pytest.raises(sw.WorkbenchError, match="from 0 to 1"):
        sw.negatives(ANSWERABLE, share=share)


def test_unlabelled_questions_are_refused():
    with pytest.raises(sw.WorkbenchError, match="no question with a gold answer"):
        sw.negatives([{"question": "Who?", "context": "Bees make wax."}])


def test_joining_two_sheets_without_ids_keeps_every_row_and_every_source():
    rows = sw.Questions(replace(question, id=str(n)) for n, question in enumerate(ANSWERABLE[:60]))
    others = sw.negatives(sw.Questions(replace(q, id=str(n)) for n, q in enumerate(ANSWERABLE[60:])))
    with pytest.warns(sw.WorkbenchWarning, match="'0' is now '0-2'"):
        joined = rows + others
    assert [q.question for q in joined] == [q.question for q in [*rows, *others]]
    assert all(joined[new.extra["made_from"]].question == new.question for new in made_in(joined))


def test_joining_refuses_what_would_spoil_a_score():
    with pytest.raises(sw.WorkbenchError, match="both hold"):
        ANSWERABLE[:5] + ANSWERABLE[4:]
    with pytest.raises(sw.WorkbenchError, match="has no labels"):
        ANSWERABLE + sw.load_questions([{"question": "Who?", "context": "Bees make wax."}])
