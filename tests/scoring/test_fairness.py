"""A run is judged by its held-out answers wherever it goes, and never on what its model has seen."""

import json
from dataclasses import replace

import pytest
from helpers import hashing_reader, noisy

import squad_workbench as sw
from squad_workbench.runs.predictions import recipe_of, with_record
from squad_workbench.runs.seen import in_sweep
from squad_workbench.shipping.card import card, card_scores, caveats

SAMPLE = sw.sample()
TRAIN, DEV = SAMPLE.split(0.5)
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture(scope="module")
def tuned():
    return sw.ensemble(SAMPLE, [noisy(seed, spread=4) for seed in range(4)], tune=True)


def test_the_held_out_figure_comes_first(tuned):
    scores = sw.evaluate(SAMPLE, tuned)
    assert next(iter(scores)) == "held_out_f1"
    assert scores["held_out_f1"] == sw.evaluate(SAMPLE, dict(tuned.table["held_out_answer"]))["f1"] < scores["f1"]
    assert "held_out_f1" not in sw.evaluate(SAMPLE, noisy(0))


@pytest.mark.parametrize(
    ("format", "name"), [("predictions", "a.json"), ("nbest", "a.json"), ("csv", "a.csv"), ("jsonl", "a.jsonl")]
)
def test_an_export_cannot_launder_a_tuned_score(tuned, tmp_path, format, name):
    path = sw.export(tuned, tmp_path / name, format=format)
    assert sw.evaluate(SAMPLE, path)["held_out_f1"] == tuned.scores["held_out_f1"]
    assert "held_out_f1" not in sw.ensemble(SAMPLE, [path, noisy(9)], tmp_path / "vote", tune=True).scores
    assert "held_out_f1" not in sw.ensemble(SAMPLE, [tmp_path / "vote", noisy(8)]).scores
    assert "held_out_f1" not in sw.evaluate(SAMPLE, sw.export(noisy(0), path, format=format, overwrite=True))


def test_an_export_follows_the_rows_of_a_sheet_without_ids(tmp_path):
    rows = [{"question": q.question, "context": q.context, "answers": [a.text for a in q.answers]} for q in SAMPLE]
    golds = {row["question"]: (row["answers"] or [""])[0] for row in rows}
    perfect = sw.Reader.from_function(lambda question, passage: golds[question]).predict(rows)
    path = sw.export(perfect, tmp_path / "predictions.json")
    assert set(json.loads(path.read_text())) == set(perfect)
    assert sw.evaluate(rows[::-1], path)["f1"] == sw.evaluate(rows[::-1], tmp_path)["f1"] == 100


def test_a_replay_is_judged_only_on_passages_that_it_was_not_tuned_on():
    reader = hashing_reader()
    replayed = sw.Reader.load(sw.threshold(TRAIN, reader.predict(TRAIN)), members={"hashing": reader}).predict(SAMPLE)
    scores = sw.evaluate(SAMPLE, replayed)
    assert (scores["seen"], scores["held_out_f1"]) == (len(TRAIN), pytest.approx(sw.evaluate(DEV, replayed)["f1"]))


def test_a_model_knows_its_passages_in_a_package_and_after_steps(tmp_path):
    train, dev, fresh = TRAIN[:12], DEV[:12], DEV[-30:]
    options = {"train": train, "dev": dev, "hidden_size": 8, "max_steps": 2, "eval_steps": 1}
    assert "held_out_f1" in sw.fit("bidaf", out=tmp_path / "last", **options).scores
    assert "held_out_f1" not in sw.fit("bidaf", out=tmp_path / "best", keep="best", **options).scores
    folder = sw.package(tmp_path / "best", tmp_path / "package")
    assert "Held out" not in (folder / "README.md").read_text()
    respaced = sw.Questions(replace(question, context=question.context + " ") for question in train)
    questions = respaced + dev + fresh
    run = sw.predict(folder, questions, tmp_path / "run")
    sw.threshold(questions, run, tmp_path / "threshold")
    for made in (run, tmp_path / "run", tmp_path / "threshold", sw.ensemble(questions, [tmp_path / "threshold", run])):
        assert sw.evaluate(questions, made)["held_out_total"] == len(fresh)
        assert "held_out_f1" not in sw.evaluate(respaced, made)
    (folder / "models" / "best" / "added_tokens.json").write_text("{}")
    with pytest.raises(sw.WorkbenchError, match="was added after"):
        sw.Reader.load(folder)


def test_at_another_threshold_a_tuned_run_is_held_out_only_where_it_was_not_tuned():
    reader = hashing_reader()
    tuned = sw.threshold(TRAIN, reader.predict(TRAIN))
    scores = sw.evaluate(TRAIN, tuned, threshold=0.5)
    assert scores["seen"] == len(TRAIN) and "held_out_f1" not in scores
    replayed = sw.Reader.load(tuned, members={"hashing": reader}).predict(SAMPLE)
    unseen = SAMPLE.filter(lambda question: question.id not in TRAIN.ids)
    with pytest.warns(UserWarning, match="judged on the other"):
        scores = sw.evaluate(SAMPLE, replayed, threshold=0.5)
    assert scores["held_out_f1"] == pytest.approx(sw.evaluate(unseen, replayed, threshold=0.5)["f1"])


def test_the_table_of_coverage_holds_out_an_earlier_step(tuned):
    def odds(run):
        return [row["threshold"] for row in sw.threshold(SAMPLE, run).scores["by_coverage"]]

    as_if_untuned = sw.Predictions(tuned.table[["answer", "null_odds"]], tuned.candidates)
    assert len(odds(tuned)) == 10 and odds(tuned) != odds(as_if_untuned)


def test_a_threshold_does_not_hide_that_a_run_is_one_of_a_sweep():
    winner = sw.threshold(SAMPLE, with_record(noisy(0), seen=in_sweep(SAMPLE, 12)))
    assert any("sweep's 12 runs" in caveat for caveat in caveats(winner, card_scores(winner, SAMPLE)))


def test_a_card_says_tuned_only_of_questions_that_were():
    reader = hashing_reader()
    tuned = sw.threshold(TRAIN, reader.predict(TRAIN, progress=False))
    fresh = sw.Reader.load(tuned, members={"hashing": reader}).predict(SAMPLE, progress=False)
    for run, questions, is_tuned in [(tuned, TRAIN, True), (tuned, None, True), (fresh, DEV, False)]:
        assert ("As tuned" in card(run, recipe_of(run), card_scores(run, questions), wheel="")) == is_tuned
