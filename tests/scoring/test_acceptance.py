"""The share that a person would accept: a judge's figure, corrected by a random sample of checks."""

import numpy as np
import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.scoring import acceptance
from squad_workbench.scoring.acceptance import Verdicts, accepted_share, answers_to_check, with_verdicts


def world(count, seed, judge_errs=0.1):
    """Questions on which a third of the answers are exact, and a person accepts about half of the others."""
    generator = np.random.default_rng(seed)
    exact, good = generator.random(count) < 1 / 3, generator.random(count) < 0.5
    said = good ^ (generator.random(count) < judge_errs)
    plain = [sw.Question(str(n), f"{seed} {n}?", "Bees make soft wax.", (sw.Answer("wax", 15),)) for n in range(count)]
    judged = [
        with_verdicts(q, Verdicts("j", accepted=["soft wax"] * int(yes))) for q, yes in zip(plain, said, strict=True)
    ]
    return sw.Questions(plain), sw.Questions(judged), np.where(exact, "wax", "soft wax").tolist(), exact | good


def share(questions, answers, truth, count, **more):
    checks = {(id, text): truth[int(id)] for id, text in answers_to_check(questions, [answers], {})[:count]}
    return accepted_share(questions, checks, np.arange(len(questions)), [answers], **more)


def width(found):
    return found.estimate.high - found.estimate.low


def test_a_good_judge_narrows_the_interval_and_a_contrary_one_does_no_harm():
    plain, judged, answers, truth = world(900, 0)
    alone, helped = share(plain, answers, truth, 80), share(judged, answers, truth, 80)
    assert helped.estimate.low < 100 * truth.mean() < helped.estimate.high and width(helped) < 0.8 * width(alone)
    assert share(world(900, 0, judge_errs=0.9)[1], answers, truth, 80) == alone


def test_with_every_answer_checked_the_judge_counts_for_nothing():
    _, judged, answers, truth = world(60, 1, judge_errs=0.4)
    found = share(judged, answers, truth, 60)
    assert found.estimate.mean == pytest.approx(100 * truth.mean()) and found.checked == found.open


def test_too_few_checks_or_chosen_ones_give_no_figure():
    plain, _, answers, truth = world(200, 2)
    chosen = dict.fromkeys([each for each in answers_to_check(plain, [answers], {}) if truth[int(each[0])]], True)
    assert len(chosen) > 50 and accepted_share(plain, chosen, np.arange(200), [answers]) is None
    assert share(plain, answers, truth, 9) is None and share(plain, answers, truth, 10).checked == 10


def test_the_order_of_checks_survives_sorting_and_hides_the_run():
    plain, _, answers, _ = world(50, 3)
    other, backwards = ["Bees"] * 50, sw.Questions(reversed(plain))
    queue = answers_to_check(plain, [answers, other], {})
    assert queue == answers_to_check(backwards, [other, answers[::-1]], {})
    assert answers_to_check(plain, [answers, other], {queue[0]: True}) == queue[1:]


def test_a_difference_needs_checks_only_where_the_runs_differ():
    plain, _, answers, _ = world(100, 4)
    other = ["Bees"] * 4 + answers[4:]
    checks = {(str(n), text): text != "Bees" for n in range(4) for text in ("Bees", "soft wax")}
    found = accepted_share(plain, checks, np.arange(100), [answers], minus=[other])
    assert found.estimate.mean == pytest.approx(4) and found.open == 4


def test_abstentions_missing_answers_and_unanswerable_questions_are_settled_by_the_labels():
    golds = [(sw.Answer("wax", 10),)] * 3 + [()] * 3
    questions = sw.Questions(sw.Question(str(n), f"{n}?", "Bees make wax.", gold) for n, gold in enumerate(golds))
    answers = ["make wax", "", None, "wax", "", None]
    assert answers_to_check(questions, [answers], {}) == [("0", "make wax")]
    found = accepted_share(questions, {("0", "Make wax."): True}, np.arange(6), [answers])
    assert found.estimate.mean == pytest.approx(100 * 2 / 6)


def trials(terms, group, truth, count, checks):
    """The intervals' coverage and mean half-width, when the order of the questions is drawn anew each time."""
    covered, widths = [], []
    for seed in range(count):
        places, unchecked = np.random.default_rng(seed).permutation(len(terms)), np.nan
        last = np.sort(places[[term.is_open for term in terms]])[checks - 1]
        drawn = [
            acceptance._Term(
                f"{place:05}", term.settled, term.judged, term.checked if place <= last else unchecked, term.is_open
            )
            for term, place in zip(terms, places.tolist(), strict=True)
        ]
        found = acceptance._acceptance(drawn, group, 0)
        covered.append(found.estimate.low <= truth <= found.estimate.high)
        widths.append(width(found) / 2)
    return np.mean(covered), np.mean(widths)


@pytest.mark.slow
def test_on_real_verdicts_the_interval_covers_peoples_figure_and_is_narrower(real_data):
    table = pd.read_csv(real_data / "other" / "nq301-judged.tsv", sep="\t", dtype=str, keep_default_na=False)
    terms = {"alone": [], "judged": []}
    for row in table.itertuples():
        plain = sw.Question("", row.question, "", tuple(map(sw.Answer, row.gold_answers.split(" | "))))
        is_open = bool(acceptance.open_answers(plain, [row.answer]))
        judged = with_verdicts(
            plain, Verdicts("gpt-4", accepted=[row.answer] * (is_open and row.gpt4_accepts == "Yes"))
        )
        checks = {("", acceptance.answer_key(plain, row.answer)): row.people_accept == "Yes"}
        for name, question in [("alone", plain), ("judged", judged)]:
            terms[name].append(acceptance._term(question, "", [(row.answer, 1)], checks))
    truth, group = 100 * (table["people_accept"] == "Yes").mean(), pd.factorize(table["question"])[0]
    coverage, with_judge = trials(terms["judged"], group, truth, 1000, checks=100)
    _, without = trials(terms["alone"], group, truth, 100, checks=100)
    print(f"people {truth:.1f}, coverage {coverage:.3f}, ±{with_judge:.1f} against ±{without:.1f}")
    assert coverage >= 0.93 and with_judge < without
