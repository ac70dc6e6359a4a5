"""No default makes a mute reader, users can say what they need, and a confidence means what it says."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import hashing_reader, noisy

import squad_workbench as sw
from squad_workbench.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()


def simulated(count, skill, seed=0):
    """A third is unanswerable. The reader is far too sure, and its span is right on `skill` of the others."""
    generator = np.random.default_rng(seed)
    answerable, knows = generator.random(count) > 1 / 3, generator.random(count) < skill
    rows = [
        {"question": f"What {row}?", "context": f"wax or tar {row // 5}", "answers": ["wax"] if has else []}
        for row, has in enumerate(answerable)
    ]
    questions = sw.load_questions(rows)
    odds = generator.normal(-9 + 2 * ~answerable + ~knows, 1.5)
    table = pd.DataFrame({"answer": np.where(knows, "wax", "tar"), "null_odds": odds}, index=questions.ids)
    return questions, sw.Predictions(table)


def test_a_poor_reader_is_left_to_answer():
    questions, run = simulated(300, skill=0.08)
    assert sw.threshold(questions, run, best=True).scores["coverage"] < 20
    with pytest.warns(sw.WorkbenchWarning, match="abstains as it did before"):
        assert sw.threshold(questions, run).table["answer"].equals(run.table["answer"])


def test_made_negatives_alone_never_make_a_run_abstain_more():
    made = sw.Questions(
        q if q.answerable else replace(q, extra={"made": "similar passage", "made_from": "x"}) for q in SAMPLE
    )
    run = noisy(0)
    eager = sw.Predictions(
        run.table.assign(answer=run.best_spans, null_odds=run.table["null_odds"] - 20), run.candidates
    )
    assert sw.threshold(made, eager).scores["coverage"] == 100 > sw.threshold(SAMPLE, eager).scores["coverage"]


def test_coverage_and_cost_are_kept():
    questions, run = simulated(1000, skill=0.6)
    for share in (0.7, 1):
        assert sw.threshold(questions, run, min_coverage=share).scores["coverage"] >= 100 * share
    results = [sw.threshold(questions, run, wrong_cost=cost).scores for cost in (0, 1, 3)]
    assert results[0]["coverage"] > results[1]["coverage"] > results[2]["coverage"] > 0
    assert results[2]["held_out_precision"] > 75  # Where one wrong answer costs three right ones, that breaks even.
    table = pd.DataFrame(results[0]["by_coverage"])
    assert table["coverage"].round().tolist() == list(range(10, 101, 10))
    assert table["f1"][4] == pytest.approx(sw.evaluate(questions, run, threshold=table["threshold"][4])["f1"])


def test_a_cost_at_which_answering_does_not_pay_saves_nothing(tmp_path, capsys):
    questions, run = simulated(300, skill=0.03)
    with pytest.warns(sw.WorkbenchWarning, match="earns no more than always abstaining"):
        assert sw.threshold(questions, run, tmp_path / "out", wrong_cost=20).scores["held_out_payoff"] <= 0
    data, saved = sw.save_questions(questions, tmp_path / "data.json"), tmp_path / "run"
    run.save(saved)
    assert main(["threshold", str(data), str(saved), "--wrong-cost", "20", "--out", str(tmp_path / "out")]) == 1
    assert "earns no more" in capsys.readouterr().out and not (tmp_path / "out").exists()
    assert sw.threshold(questions, run, wrong_cost=0).scores["held_out_payoff"] > 0


def test_confidence_holds_on_fresh_questions_and_ignores_the_threshold():
    questions, run = simulated(2000, skill=0.5)
    fresh, fresh_run = simulated(4000, skill=0.5, seed=1)
    shy, eager = (
        sw.Reader.load(sw.threshold(questions, run, min_coverage=share)).predict(fresh, members={"run": fresh_run})
        for share in (0.1, 0.9)
    )
    right = shy.table["answer"] == ["wax" if question.answerable else "" for question in fresh]
    bins = pd.qcut(shy.table["confidence"], 8)
    assert (right - shy.table["confidence"]).groupby(bins, observed=True).mean().abs().mean() < 0.04
    same = shy.table["answer"] == eager.table["answer"]
    assert np.allclose(shy.table["confidence"][same], eager.table["confidence"][same]) and not same.all()
    assert (shy.table["confidence"] + eager.table["confidence"])[~same].max() <= 1


def test_only_a_calibrated_reader_offers_a_confidence(tmp_path):
    reader, question = hashing_reader(), SAMPLE[0]
    run = reader.predict(SAMPLE)
    theirs = sw.Predictions(run.table.assign(confidence=0.99), run.candidates, run.info)
    assert reader.answer(question.question, question.context).confidence is None is theirs[question.id].confidence
    tuned = sw.threshold(SAMPLE, theirs, tmp_path / "tuned")
    assert set(tuned.table["imported_confidence"]) == {0.99}
    again = sw.Reader.load(tmp_path / "tuned", members={"hashing": reader}).answer(question.question, question.context)
    assert again.confidence == pytest.approx(sw.load_predictions(tmp_path / "tuned")[question.id].confidence)


@pytest.mark.parametrize("tune", [False, True])
def test_where_a_member_lacks_a_question_the_others_decide(tune, tmp_path):
    whole, part = noisy(0), sw.threshold(SAMPLE[40:], noisy(1)).renamed("part")
    vote = sw.ensemble(SAMPLE, [whole, part], tmp_path / "vote", tune=tune)
    assert len(vote) == len(SAMPLE) and vote.best_spans.equals(whole.best_spans)
    if not tune:
        assert vote.table["answer"][:40].equals(whole.table["answer"][:40])
        assert sw.ensemble(SAMPLE, [whole, part], weights=[1, 0]).table["answer"].equals(whole.table["answer"])
    assert sw.threshold(SAMPLE, tmp_path / "vote").scores["held_out_total"] == len(SAMPLE)


def test_a_reader_can_be_calibrated_without_moving_its_threshold(tmp_path):
    reader = hashing_reader()
    run = reader.predict(SAMPLE)
    kept = sw.threshold(SAMPLE, run, tmp_path / "kept", keep=True)
    assert kept.table["answer"].equals(run.table["answer"]) and not kept.scores["tuned"]
    again = sw.Reader.load(tmp_path / "kept", members={"hashing": reader}).predict(SAMPLE)
    assert np.allclose(again.table["confidence"], kept.table["confidence"])
    with pytest.raises(sw.WorkbenchError, match="30 or more"):
        sw.threshold(SAMPLE[:20], run, keep=True)


def test_a_run_that_never_acts_on_its_odds_keeps_its_answers():
    run = noisy(0)
    eager = sw.Predictions(run.table.assign(answer=run.best_spans), run.candidates)
    assert sw.threshold(SAMPLE, eager, keep=True).table["answer"].equals(eager.table["answer"])


def test_on_answerable_questions_a_coverage_moves_the_threshold_as_little_as_will_do():
    answerable = SAMPLE.filter(lambda question: question.answerable)
    run = noisy(0, answerable, spread=5)
    answered = (run.table["answer"] != "").mean()
    eager, same = (sw.threshold(answerable, run, min_coverage=share) for share in (0.9, 0.5))
    assert 0.5 < answered < 0.85 and 90 <= eager.scores["coverage"] < 91
    assert same.table["answer"].equals(run.table["answer"]) and not eager.scores["warnings"]


def test_a_threshold_that_gains_nothing_leaves_every_decision_held_out_too():
    answerable = SAMPLE.filter(lambda question: question.answerable)
    rows = [{"id": q.id, "answer": q.answers[0].text, "null_odds": -1.0 - n} for n, q in enumerate(answerable)]
    scores = sw.threshold(answerable, rows).scores
    assert scores["held_out_f1"] == scores["f1_before"] == 100 and scores["threshold"] == 0
    assert not any("too many" in message for message in scores["warnings"])


def test_a_second_readers_null_odds_can_verify():
    guesses = dict.fromkeys(SAMPLE.ids, "a guess")
    oracle = [{"id": q.id, "answer": "wax" * q.answerable, "null_odds": -9 if q.answerable else 9} for q in SAMPLE]
    assert sw.verify(SAMPLE, guesses, oracle).scores["NoAns_f1"] == 100


def test_a_step_that_replaces_a_run_keeps_its_paid_replies(tmp_path):
    noisy(0).save(tmp_path / "run")
    (tmp_path / "run" / "replies.sqlite").write_text("paid")
    for _ in range(2):
        sw.threshold(SAMPLE, noisy(1), tmp_path / "run", overwrite=True)
    assert [path.read_text() for path in (tmp_path / "run").glob("replies*")] == ["paid"]


def test_a_promise_that_is_out_of_reach_replaces_nothing(tmp_path):
    before = sw.threshold(SAMPLE, noisy(0), tmp_path / "run")
    result = sw.threshold(SAMPLE, noisy(0), tmp_path / "run", min_precision=0.999, overwrite=True)
    assert not result.scores["reachable"] and sw.load_predictions(tmp_path / "run") == before
