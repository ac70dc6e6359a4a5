"""What every step must keep to. A new step gets these checks by an entry in `STEPS`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import hashing_reader, noisy, same_predictions

import squad_workbench as sw
from squad_workbench.scoring.calibration import chance_of, confidence_features
from squad_workbench.steps import evaluator
from squad_workbench.steps.step import Inputs
from squad_workbench.steps.taggers import TAGGERS, Tagger
from squad_workbench.steps.thresholds import MinPrecision

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()
READERS = {"early": hashing_reader("early", cut=-4), "other": hashing_reader("other")}
RUNS = {name: reader.predict(SAMPLE, progress=False) for name, reader in READERS.items()}
STEPS = {
    "threshold": lambda questions, a, b: sw.threshold(questions, a),
    "min-precision": lambda questions, a, b: sw.threshold(questions, a, min_precision=0.62),
    "verify": lambda questions, a, b: sw.verify(questions, a, b, tune=True),
    "blend": lambda questions, a, b: sw.verify(questions, a, b, blend=True),
    "rerank": lambda questions, a, b: sw.rerank(questions, a, tagger="capitals", rule="x3"),
    "ensemble": lambda questions, a, b: sw.ensemble(questions, [a, b], tune=True),
    "cascade": lambda questions, a, b: sw.cascade(questions, a, b, share=0.5),
    "choice": lambda questions, a, b: sw.ensemble(questions, [a, b], select="learned", tagger="capitals"),
}


@pytest.fixture(autouse=True)
def toy_tagger(monkeypatch):
    tagger = Tagger("conll", lambda text: [(*found.span(), "PER") for found in re.finditer(r"[A-Z]\w+", text)], "1")
    monkeypatch.setitem(TAGGERS, "capitals", lambda _: tagger)


def imported(run):
    return sw.Predictions(run.table.drop(columns="question_hash"), run.candidates, {"name": run.name})


def test_every_step_is_checked():
    assert set(STEPS) == set(evaluator.step_classes()) - {"max-words"}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("members", ["readers", "imported"])
def test_a_recipe_answers_a_question_alone_as_it_does_in_a_batch(step, members, tmp_path):
    runs = RUNS.values() if members == "readers" else map(imported, RUNS.values())
    whole = STEPS[step](SAMPLE, *runs)
    assert 0 < (whole.table["answer"] == "").mean() < 1
    reader = sw.Reader.load(whole.save(tmp_path / "run"))
    names = [source.name for source in whole.sources.values()]
    near_the_cut = np.argsort(np.abs(RUNS["early"].table["null_odds"].to_numpy() + 3))
    for size, first in [(1, 0), (1, 1), (1, 2), (1, 3), (5, 4)]:
        few = sw.Questions(SAMPLE[int(row)] for row in near_the_cut[first : first + size])
        given = {name: READERS[name] for name in names}
        if members == "imported":
            given = {name: imported(member.predict(few, progress=False)) for name, member in given.items()}
        same_predictions(reader.predict(few, members=given, progress=False), whole.subset(few.ids), 1e-9)


@pytest.mark.parametrize("step", STEPS)
def test_the_order_of_rows_changes_nothing(step):
    shuffled = sw.Questions(SAMPLE[int(row)] for row in np.random.default_rng(0).permutation(len(SAMPLE)))
    one, other = (STEPS[step](questions, *RUNS.values()) for questions in (SAMPLE, shuffled))
    same_predictions(one, other, 1e-2)
    for name in ("f1", "held_out_f1", "held_out_low"):
        assert one.scores[name] == pytest.approx(other.scores[name])


@pytest.mark.parametrize("step", STEPS)
def test_extra_columns_survive_a_step_saving_and_export(step, tmp_path):
    early, other = RUNS.values()
    spans = early.candidates.assign(row=early.candidates["text"].str.len())
    early = sw.Predictions(early.table.assign(latency=0.25, note="=1+1"), spans, early.info)
    other = sw.Predictions(other.table.assign(latency=2.0), other.candidates, other.info)
    result = STEPS[step](SAMPLE, early, other)
    saved = sw.threshold(SAMPLE, result).save(tmp_path / "run")
    table = sw.load_predictions(sw.export(saved, tmp_path / "run.jsonl", format="jsonl")).table
    latencies = {0.25, 2.25} if step == "cascade" else {2.25 if len(result.sources) == 2 else 0.25}
    assert set(table["latency"]) == latencies and set(table["note"]) == {"=1+1"}
    if step == "cascade":  # The dear run's spans have no such column.
        return
    lists = json.loads(sw.export(saved, tmp_path / "nbest.json", format="nbest").read_text())
    assert all(span["row"] == len(span["text"]) for spans in lists.values() for span in spans if span["text"])


def test_the_question_on_a_threshold_stays_on_its_side_when_its_odds_round_up():
    run = imported(RUNS["other"])
    tuned = sw.threshold(SAMPLE, run, best=True)
    rounded = sw.Predictions(run.table.assign(null_odds=run.table["null_odds"] + 2e-6), run.candidates)
    same_predictions(sw.Reader.load(tuned).predict(SAMPLE, members={"other": rounded}), tuned)


def test_the_applied_threshold_is_the_one_for_the_unshifted_odds():
    once = sw.threshold(SAMPLE, noisy(0), metric="exact", best=True)
    twice = sw.threshold(SAMPLE[:120], once, best=True)
    for result, questions in [(once, SAMPLE), (twice, SAMPLE[:120])]:
        applied = sw.evaluate(questions, result)["applied_threshold"]
        assert applied == result.scores["applied_threshold"] != 0
        assert sw.evaluate(questions, noisy(0), threshold=applied + 1e-9)["f1"] == pytest.approx(result.scores["f1"])
    on_top_of_another_step = sw.threshold(SAMPLE, sw.verify(SAMPLE, once, noisy(1)))
    assert all("applied_threshold" not in sw.evaluate(SAMPLE, run) for run in (noisy(0), on_top_of_another_step))


def test_a_chain_replayed_where_it_was_tuned_does_not_pass_as_held_out():
    tuned = sw.ensemble(SAMPLE, RUNS, tune=True)
    replayed = sw.Reader.load(tuned, members=READERS).predict(SAMPLE)
    with pytest.warns(sw.WorkbenchWarning, match="no held-out score here"):
        assert "held_out_f1" not in sw.evaluate(SAMPLE, replayed)
    assert sw.threshold(SAMPLE, replayed).scores["f1_before"] == pytest.approx(tuned.scores["held_out_f1"])


@pytest.mark.parametrize(
    ("answerable_only", "options", "message"),
    [(True, {}, "no unanswerable"), (False, {"min_precision": 0.999}, "out of reach")],
)
def test_a_doubt_about_a_fit_is_raised_where_it_is_scored_or_loaded(answerable_only, options, message, tmp_path):
    questions = SAMPLE.filter(lambda question: question.answerable or not answerable_only)
    saved = sw.threshold(questions, RUNS["other"], **options).save(tmp_path / "run")
    with pytest.warns(sw.WorkbenchWarning, match=message):
        sw.evaluate(questions, saved)
    with pytest.warns(sw.WorkbenchWarning, match=message):
        sw.Reader.load(saved, members={"other": READERS["other"]})


@pytest.mark.parametrize("options", [{"tune": True}, {"blend": True}])
def test_a_blank_probability_is_refused(options):
    blank = sw.Predictions(RUNS["other"].table[["null_probability"]].shift(1))
    with pytest.raises(sw.WorkbenchError, match=f"no null_probability for 1 questions, such as '{SAMPLE.ids[0]}'"):
        sw.verify(SAMPLE, RUNS["early"], blank, **options)


def test_a_column_about_one_members_span_does_not_describe_anothers():
    table = pd.DataFrame({"answer": "The", "start": 0, "probability": 0.5}, index=SAMPLE.ids)
    first = sw.Predictions(table, info={"name": "first"})
    assert "probability" in sw.verify(SAMPLE, first, noisy(0)).table
    outvoted = sw.ensemble(SAMPLE, [first, noisy(0)], weights=[0.1, 1]).table
    assert "start" not in outvoted and set(outvoted["first.probability"]) == {0.5}


def test_unlabelled_questions_get_a_clear_refusal():
    unlabelled = SAMPLE.to_frame()[["id", "question", "context"]]
    for call in (lambda: sw.contributions(unlabelled, RUNS), lambda: sw.verifier_grid(unlabelled, *RUNS.values())):
        with pytest.raises(sw.WorkbenchError, match="needs labels"):
            call()


def promised_precisions(chance_at, *, size, together, trials, count=1000):
    """The true precision of what each trial answers, or NaN where it promised nothing.

    A span is right with the chance `chance_at(odds)`. The `size` questions of a passage share one draw with the
    probability `together`, and so stand or fall as one.
    """
    generator, passage = np.random.default_rng(0), np.arange(count) // size
    questions = sw.Questions(
        sw.Question(str(row), "?", f"wax {number}", (sw.Answer("wax", 0),)) for row, number in enumerate(passage)
    )
    population = generator.normal(size=5000)
    features = confidence_features(sw.Predictions(pd.DataFrame({"answer": "wax", "null_odds": population})))
    precisions = []
    for _ in range(trials):
        odds, shared = generator.normal(size=count), generator.random((2, count))[:, passage]
        draws = np.where(shared[0] < together, shared[1], generator.random(count))
        table = {"answer": np.where(draws < chance_at(odds), "wax", "honey"), "null_odds": odds}
        inputs = Inputs(questions, [sw.Predictions(pd.DataFrame(table, index=questions.ids))])
        step = MinPrecision(min_precision=0.9).fit(inputs, np.ones(count, dtype=bool))
        answered = chance_of(features, step.coefficients) >= step.threshold
        precisions.append(chance_at(population)[answered].mean() if answered.any() else np.nan)
    return np.array(precisions)


CHANCES = {"flat": lambda odds: np.full(len(odds), 0.885), "sloping": lambda odds: 1 / (1 + np.exp(2 * odds - 2.5))}


@pytest.mark.parametrize("trials", [40, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("size", "together"), [(1, 0), (10, 0.5), (10, 1)])
@pytest.mark.parametrize("chances", CHANCES)
def test_a_promise_of_precision_is_broken_in_at_most_one_trial_in_twenty(chances, size, together, trials):
    precisions = promised_precisions(CHANCES[chances], size=size, together=together, trials=trials)
    allowed = 0.05 * trials + 2 * np.sqrt(trials * 0.05 * 0.95)
    assert (precisions < 0.9).sum() <= allowed
    if chances == "sloping":  # It is not kept by promising nothing.
        assert (precisions >= 0.9).mean() > 0.7


def test_the_reader_and_the_step_of_the_architecture_page_work(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "nbs" / "guides" / "architecture.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for heading in ("### A reader", "### A leaf", "### A step"):
        exec(re.search(r"```python\n(.*?)```", page[page.index(heading) :], re.DOTALL)[1], names)
    assert sw.load_predictions("runs/first-word") == names["run"]
    assert sw.Reader.load("second-word").answer("?", "Bees make wax.").text == "make"

    wordy = sw.Reader.from_function(lambda question, passage: passage, name="wordy")
    names |= {"questions": SAMPLE, "run": wordy.predict(SAMPLE)}
    exec(re.search(r"```python\n(.*?)```", page[page.index("A public function then") :], re.DOTALL)[1], names)
    result = names["result"]
    assert result.scores["held_out_f1"] > result.scores["f1_before"]
    assert sw.Reader.load(result.save("run"), members={"wordy": wordy}).answer("?", SAMPLE[0].context).abstained
