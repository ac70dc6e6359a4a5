"""With pure noise as the signal, no route to a verdict calls a gain real more often than it says."""

import zlib
from collections import Counter

import numpy as np
import pytest
from helpers import classifier
from scipy.stats import binom
from screen import Screen

import squad_workbench as sw
from squad_workbench.analysis.comparison import compare_in
from squad_workbench.analysis.ranking import ranking_of
from squad_workbench.analysis.study import Study
from squad_workbench.runs.predictions import with_record
from squad_workbench.runs.seen import Seen, in_sweep, passage_hashes
from squad_workbench.scoring.curves import best_point
from squad_workbench.steps.taggers import TAGGERS, Tagger

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
NAMES = "Ines", "Otto"


def lottery(generator, count=120):
    """The answer is either name, or neither, by lot. So every way of answering is right a third of the time."""
    questions = []
    for row, lot in enumerate(generator.integers(3, size=count)):
        passage = f"Ines or Otto built mill {row // 2}."
        answers = tuple(sw.Answer(name, passage.index(name)) for name in NAMES[lot : lot + 1])
        asked = f"Who built {'the old ' * (row % 3)}wing {row}?"
        questions.append(sw.Question(f"q{row}", asked, passage, answers, f"Town {row // 4}", extra={"shelf": row % 5}))
    return sw.Questions(questions)


def guesser(generator, questions, name, signal=0.0):
    """It never abstains. With a signal, its odds know which questions have no answer, and it knows the others'."""
    lists = {}
    for question in questions:
        scores = generator.normal(size=2) + [signal * (name in [a.text for a in question.answers]) for name in NAMES]
        null = scores.max() - 12 + generator.normal() + signal * (not question.answerable)
        ranked = sorted(zip(np.exp([*scores, null]), [*NAMES, ""], strict=True), reverse=True)
        lists[question.id] = [{"text": text, "probability": weight} for weight, text in ranked]
    return sw.load_predictions(lists).renamed(name)


def by_lot(text):
    return [(0, 4, "PERSON")] if zlib.crc32(text.encode()) % 2 else [(8, 12, "PERSON")]


def steps_of(generator, questions, base, others, signal):
    doubts = generator.normal(size=len(questions)) + [signal * (0.5 - q.answerable) for q in questions]
    verifier = classifier(1 / (1 + np.exp(-doubts)), questions.ids)
    return {
        "threshold": sw.threshold(questions, base),
        "best threshold": sw.threshold(questions, base, best=True),
        "ensemble": sw.ensemble(questions, [base, *others[:2]], tune=True),
        "verify": sw.verify(questions, base, verifier, tune=True),
        "rerank": sw.rerank(questions, base, tagger="lot", tune=True),
        "cascade": sw.cascade(questions, base, others[0], share=0.5),
    }


def best_of(questions, runs):
    return max(runs, key=lambda run: sw.evaluate(questions, run)["f1"])


def claims(seed, folder, signal=0.0):
    """Whether each route says that something really beats the run that it began with, or is really weak."""
    generator = np.random.default_rng(seed)
    questions = lottery(generator)
    base = guesser(generator, questions, "base", signal)
    others = [guesser(generator, questions, f"other{number}", signal) for number in range(5)]
    runs = steps_of(generator, questions, base, others, signal)
    runs["export"] = sw.export(runs["ensemble"], folder / f"{seed}-{signal}.json")
    runs["saved"] = runs["verify"].save(folder / f"{seed}-{signal}")
    winner = best_of(questions, others)
    runs["keep best"] = with_record(winner, seen=Seen(chosen=passage_hashes(questions)))
    runs["sweep"] = with_record(winner, seen=in_sweep(questions, len(others)))
    found = {route: sw.compare(questions, run, base).outcome == "better" for route, run in runs.items()}

    study = Study(questions, {"base": base, "again": base})
    study = study.at({"again": best_point(study.curve("again"), "f1")[0]})
    card = sw.scorecard(questions, [runs["ensemble"], base])
    return found | {
        "Best F1, then Compare": compare_in(study, ["again"], ["base"]).outcome == "better",
        "Best F1, then Ranking": not ranking_of(study).loc["base", "tied"],
        "ranking": not sw.ranking(questions, [base, runs["ensemble"], *others]).loc["base", "tied"],
        "sweep, then Ranking": not sw.ranking(questions, [base, runs["sweep"]]).loc["base", "tied"],
        "scorecard": card["low"][0] > card["high"][1],
        "advice": "Abstain more" in sw.next_steps(questions, base)["step"].tolist(),
        "slices": sw.slices(questions, runs["ensemble"], "shelf", against=base)["p_value"].min() < 0.05,
        "weak slices": not sw.weak_slices(questions, winner, against=base).empty,
        "hypothesis": bool(sw.hypothesis(questions, runs["ensemble"], where="shelf < 2").supported),
        "circular hypothesis": bool(sw.hypothesis(questions, base, where="distance > 0 and same_sentence").supported),
    }


@pytest.fixture(autouse=True)
def tagger_by_lot(monkeypatch):
    monkeypatch.setitem(TAGGERS, "lot", lambda _: Tagger("ontonotes", by_lot, None))


@pytest.mark.slow
def test_noise_is_called_real_no_more_often_than_stated(tmp_path):
    trials, alarms = 16, Counter()
    for seed in range(trials):
        alarms.update({route: int(claim) for route, claim in claims(seed, tmp_path).items()})
    assert max(alarms.values()) <= binom.ppf(0.99, trials, 0.05), alarms
    assert alarms.total() <= 0.05 * trials * len(alarms), alarms
    assert alarms["keep best"] == alarms["circular hypothesis"] == 0


def test_a_real_gain_is_still_found(tmp_path):
    found = {route for route, claim in claims(0, tmp_path, signal=3).items() if claim}
    assert found >= {"threshold", "best threshold", "ensemble", "verify", "export", "saved", "advice"}
    assert found >= {"Best F1, then Compare", "Best F1, then Ranking", "ranking", "scorecard"}


@pytest.mark.slow
def test_a_package_and_its_weights_get_no_verdict_on_what_they_were_fitted_to(tmp_path):
    generator = np.random.default_rng(0)
    questions = lottery(generator, 60)
    train, dev, fresh = questions[:20], questions[20:40], questions[40:]
    options = {"hidden_size": 8, "max_steps": 2, "eval_steps": 1, "keep": "best"}
    sw.fit("bidaf", train=train, dev=dev, out=tmp_path / "best", **options)
    run = sw.Reader.load(sw.package(tmp_path / "best", tmp_path / "package")).predict(questions, progress=False)
    wrong = dict.fromkeys(questions.ids, "mill")
    assert [sw.compare(seen, run, wrong).outcome for seen in (train, dev)] == ["no verdict"] * 2
    assert sw.compare(questions, run, wrong).questions == len(fresh)
    assert sw.ranking(dev, {"packed": run, "wrong": wrong})["f1"].isna().to_dict() == {"wrong": False, "packed": True}
    assert sw.hypothesis(train, run, where="answerable").supported is None


def test_the_views_give_the_verdict_of_the_functions():
    generator = np.random.default_rng(0)
    questions = lottery(generator)
    runs = [guesser(generator, questions, f"run{number}") for number in range(3)]
    runs = {"tuned": sw.ensemble(questions, runs, tune=True), "base": runs[0]}
    found = sw.compare(questions, runs["tuned"], runs["base"])
    assert found.outcome == "unproven" and found.tuned_f1_difference > found.f1_difference
    assert f"{found.f1_difference:+.2f} F1" in Screen(questions, runs, "Is it real?").text(".sw-verdict")


def test_a_difference_is_split_into_spans_and_abstention():
    generator = np.random.default_rng(0)
    questions = lottery(generator)
    good, poor = guesser(generator, questions, "good", 3), guesser(generator, questions, "poor")
    by_abstaining, by_spans = (
        sw.compare(questions, sw.threshold(questions, good), good),
        sw.compare(questions, good, poor),
    )
    assert by_abstaining.verdict.startswith("Mostly because it abstains more")
    assert "mostly from its spans" in by_spans.verdict and by_spans.from_abstention == 0
    table = good.table.assign(answer=good.best_spans.where(good.table["null_odds"].rank().to_numpy()[::-1] < 80, ""))
    by_choice = sw.compare(questions, sw.threshold(questions, good), sw.Predictions(table, good.candidates))
    assert "mostly from which questions it abstains on" in by_choice.verdict
    for found in (by_abstaining, by_spans, by_choice):
        assert found.from_spans + found.from_abstention == pytest.approx(found.f1_difference)


def test_answering_more_is_no_gain_where_every_question_has_an_answer():
    generator = np.random.default_rng(0)
    questions = lottery(generator).filter(lambda question: question.answerable)
    bold = guesser(generator, questions, "bold", 1)
    shy = sw.Predictions(
        bold.table.assign(answer=bold.table["answer"].where(bold.table["null_odds"] < -12, "")), bold.candidates
    )
    found = sw.compare(questions, bold, shy)
    assert found.f1_difference > 20 and found.from_spans == pytest.approx(0) and found.outcome == "unproven"


def test_a_ranking_allows_for_a_sweep_as_a_comparison_does():
    generator = np.random.default_rng(0)
    questions = lottery(generator)
    runs = [guesser(generator, questions, name) for name in "ab"]
    best, other = sorted(runs, key=lambda run: -sw.evaluate(questions, run)["f1"])
    best = with_record(best, seen=in_sweep(questions, 20))
    found = sw.compare(questions, best, other)
    assert sw.ranking(questions, [best, other])["p_adjusted"].iloc[1] == found.p_adjusted > found.p_value
