import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import asked, classifier, n_best, noisy, same_predictions

import squad_workbench as sw
from squad_workbench.scoring.calibration import fit_logistic
from squad_workbench.scoring.resampling import groups_of
from squad_workbench.steps.taggers import TAGGERS, Tagger
from squad_workbench.steps.voting import fit_regularised

SAMPLE = sw.sample()
PASSAGE = "Ines Varga of the old board paid 90 in French coin."


@pytest.fixture(autouse=True, scope="module")
def toy_taggers():
    def names(text):
        return [(*m.span(), "MISC" if m[0] == "French" else "PER") for m in re.finditer(r"[A-Z]\w+", text)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TAGGERS, "names", lambda _: Tagger("conll", names, "1"))
        patch.setitem(
            TAGGERS,
            "digits",
            lambda _: Tagger("corenlp", lambda t: [(*m.span(), "NUMBER") for m in re.finditer(r"\d+", t)], "1"),
        )
        yield


def chances(run):
    return {span.text: span.probability for span in run["0"].candidates} | {"": run["0"].null_probability}


def normalised(weights):
    return pytest.approx({text: weight / sum(weights.values()) for text, weight in weights.items()})


def doubter(seed=9):
    odds = np.random.default_rng(seed).normal([-3 if question.answerable else 3 for question in SAMPLE], 2)
    return classifier(1 / (1 + np.exp(-odds)), SAMPLE.ids)


@pytest.mark.parametrize(
    ("rule", "varga", "board"),
    [("x1.5", 0.25 * 1.5, 0.35), ("x2", 0.5, 0.35), ("+0.2", 0.45, 0.35), ("each", 0.25 * 1.5**2 * 0.9, 0.35 * 0.9**2)],
)
def test_each_reranking_rule_by_hand(rule, varga, board):
    who, run = (
        asked(["Ines Varga"], context=PASSAGE, question="Who paid?"),
        n_best(null=0.4, old_board=0.35, Ines_Varga_of=0.25),
    )
    result = sw.rerank(who, run, tagger="names", rule=rule)
    assert chances(result) == normalised({"Ines Varga of": varga, "old board": board, "": 0.4})
    assert result["0"].text == ("Ines Varga of" if varga > 0.4 else "")
    kept = sw.rerank(who, run, tagger="names", rule=rule, keep_abstention=True)
    assert kept["0"].abstained and kept.best_spans["0"] == "Ines Varga of"


def test_taggers_combine_and_misc_counts_only_when_asked():
    many, run = (
        asked(["90"], context=PASSAGE, question="How many coins?"),
        n_best(coin=0.4, French=0.31, **{"90": 0.29}),
    )
    answers = [
        sw.rerank(many, run, **options)["0"].text
        for options in [{"tagger": "names"}, {"tagger": "names", "misc": True}, {"tagger": ["names", "digits"]}]
    ]
    assert answers == ["coin", "French", "90"]
    counts = sw.rerank(many, run, tagger="digits").scores["by_type"]
    assert [row for row in counts if row["questions"]] == [{"type": "Count", "questions": 1, "fixed": 1, "broken": 0}]


def test_the_vote_by_hand():
    runs = [n_best(wax=0.5, honey=0.3, null=0.2), n_best(honey=0.6, null=0.4), {"0": "Bees"}]
    result = sw.ensemble(asked(["honey"]), runs, weights=[2, 1, 0.5])
    assert chances(result) == normalised({"wax": 1.0, "honey": 1.2, "Bees": 0.5, "": 0.8})
    assert (result["0"].text, result["0"].start, result.scores["oracle_f1"]) == ("honey", 23, 100)


def test_merging_by_offsets_tells_two_mentions_apart():
    def at(*spans):
        candidates = pd.DataFrame(
            [("0", text, start, start + len(text), p) for text, start, p in spans],
            columns=["id", "text", "start", "end", "probability"],
        )
        return sw.Predictions(pd.DataFrame({"answer": [spans[0][0]]}, index=["0"]), candidates)

    question, runs = (
        asked(["wax"], context="wax or honey or wax"),
        [at(("wax", 0, 0.6), ("honey", 7, 0.4)), at(("wax", 16, 0.6), ("honey", 7, 0.4))],
    )
    assert [sw.ensemble(question, runs, merge=merge)["0"].text for merge in ("text", "offsets")] == ["wax", "honey"]
    assert sw.ensemble(question, [*runs, {"0": "wax"}], merge="offsets")["0"].start == 0


@pytest.mark.parametrize(
    ("probability", "reader", "answer"),
    [(0.995, 0.2, ""), (0.99, 0.2, "wax"), (0.5, 0.8, ""), (0.01, 0.8, ""), (0.005, 0.8, "wax")],
)
def test_the_two_thresholds_by_hand(probability, reader, answer):
    run = n_best(null=reader, wax=1 - reader)
    assert sw.verify(asked(["wax"]), run, classifier([probability], ["0"]), has_answer=0.01)["0"].text == answer


def test_tuning_the_verifier_takes_the_grids_best_cell():
    grid, tuned = sw.verifier_grid(SAMPLE, noisy(0), doubter()), sw.verify(SAMPLE, noisy(0), doubter(), tune=True)
    assert len(grid) == 16 and tuned.scores["f1"] == pytest.approx(grid["f1"].max())
    assert np.max(sw.plot_verifier(SAMPLE, noisy(0), doubter()).data[0].z) == pytest.approx(grid["f1"].max())


@pytest.mark.parametrize("metric", ["f1", "exact"])
def test_the_threshold_is_the_one_that_evaluate_reports(metric):
    scores, best = sw.threshold(SAMPLE, noisy(0), metric=metric, best=True).scores, sw.evaluate(SAMPLE, noisy(0))
    assert (scores["threshold"], scores[metric]) == pytest.approx(
        (best[f"best_{metric}_thresh"], best[f"best_{metric}"])
    )


def test_a_precision_target_holds_out_or_is_called_out_of_reach(dev, systems):
    strict, lenient = (
        sw.threshold(dev, systems["xlnet"], min_precision=0.85, right=right).scores for right in ("exact", 0.5)
    )
    assert (
        strict["precision"] > 85 and strict["held_out_precision"] > 84 and 5 < strict["coverage"] < lenient["coverage"]
    )
    with pytest.warns(sw.WorkbenchWarning, match="out of reach"):
        impossible = sw.threshold(SAMPLE, noisy(0), min_precision=0.999).scores
    assert (impossible["reachable"], impossible["coverage"]) == (False, 0)


STEPS = {
    "threshold": lambda questions, run: sw.threshold(questions, run),
    "precision": lambda questions, run: sw.threshold(questions, run, min_precision=0.6),
    "verify": lambda questions, run: sw.verify(questions, run, doubter(), tune=True),
    "blend": lambda questions, run: sw.verify(questions, run, doubter(), blend=True),
    "rerank": lambda questions, run: sw.rerank(questions, run, tagger=["names", "digits"], rule="x2", tune=True),
    "ensemble": lambda questions, run: sw.ensemble(questions, [run, noisy(1)], tune=True),
}


@pytest.mark.parametrize(("first", "second"), list(zip(STEPS, [*list(STEPS)[1:], "threshold"], strict=True)))
def test_held_out_answers_never_see_their_own_folds_labels(first, second, tmp_path):
    inside = groups_of(SAMPLE).fold == 0
    flipped = [
        replace(q, answers=q.plausible_answers, plausible_answers=q.answers) if flip else q
        for q, flip in zip(SAMPLE, inside, strict=True)
    ]
    results = []
    for name, questions in [("true", SAMPLE), ("flipped", sw.Questions(flipped))]:
        results.append(
            STEPS[second](questions, STEPS[first](questions, noisy(0)).save(tmp_path / "a" / name / "first"))
        )
    honest, misled = (result.held_out.table["answer"] for result in results)
    assert honest[inside].tolist() == misled[inside].tolist()
    assert results[0].recipe != results[1].recipe
    total = results[0].candidates.groupby("id")["probability"].sum() + results[0].table["null_probability"]
    assert np.allclose(total, 1)


def test_from_a_tuned_ensemble_to_a_submission(tiny_reader, tiny_run, tmp_path):
    (project := tmp_path / "project").mkdir()
    with pytest.warns(sw.WorkbenchWarning):
        trained = sw.fit("bidaf", train=SAMPLE[:20], dev=SAMPLE, out=project / "bidaf", hidden_size=4, max_steps=1)
    sw.ensemble(SAMPLE, {"tiny": tiny_run, "bidaf": trained, "theirs": noisy(0)}, project / "vote", tune=True)
    tuned = sw.threshold(SAMPLE, project / "vote", project / "final")
    final = project.rename(tmp_path / "moved") / "final"

    with pytest.raises(sw.WorkbenchError, match="won't be replaced"):
        sw.threshold(SAMPLE, final, final.with_name("bidaf"), overwrite=True)
    test_set = sw.load_questions(SAMPLE[::5].to_frame()[["id", "question", "context"]])
    with pytest.raises(sw.WorkbenchError, match=r"members=\{'theirs'"):
        sw.predict(final, test_set, tmp_path / "test")
    replayed = sw.predict(final, test_set, tmp_path / "test", members={"theirs": noisy(0)})
    assert np.allclose(replayed.table["null_odds"], tuned.table["null_odds"][test_set.ids], atol=1e-3)
    submission = pd.read_csv(
        sw.export(tmp_path / "test", tmp_path / "test.csv", format="csv"), dtype=str, na_filter=False
    )
    assert dict(zip(submission["Id"], submission["Predicted"], strict=True)) == replayed.table["answer"].to_dict()


def test_a_recipe_of_models_answers_like_a_reader(tiny_run):
    chain, question = sw.threshold(SAMPLE, sw.ensemble(SAMPLE, [tiny_run, tiny_run])), SAMPLE[3]
    reader = sw.Reader.load(chain)
    assert reader.answer(question.question, question.context).null_odds == pytest.approx(
        chain[question.id].null_odds, abs=1e-3
    )
    assert sw.explain(reader, question.question, question.context)["importance"].any()


def test_a_member_that_abstained_at_its_own_threshold_keeps_its_decisions():
    rows = sw.outcomes(SAMPLE, noisy(0), threshold=-3)[["answer", "null_odds"]]
    assert sw.ensemble(SAMPLE, [rows]).table["answer"].tolist() == rows["answer"].tolist()


def test_a_replayed_recipe_counts_as_tuned_on_any_passage_that_it_has_seen(tiny_run):
    seen, new = SAMPLE.split(0.5)
    tuned = sw.threshold(seen, tiny_run)
    reader = sw.Reader.load(tuned)
    for part, expected in [(seen, True), (seen[1:], True), (SAMPLE, True), (new, False)]:
        scores = sw.ensemble(part, [replayed := reader.predict(part, progress=False)]).scores
        assert scores["tuned"] == ("was tuned" in sw.compare(part, replayed, tiny_run).verdict) == expected
    assert scores["held_out_f1"] == pytest.approx(scores["f1"])
    assert sw.compare(seen, reader.predict(seen, progress=False), tiny_run).outcome == "no verdict"


def test_two_different_runs_of_one_model_are_warned_of(tiny_run):
    edited = sw.Predictions(tiny_run.table.assign(null_odds=0.0), tiny_run.candidates, tiny_run.info)
    with pytest.warns(sw.WorkbenchWarning, match="come from one model"):
        sw.ensemble(SAMPLE, [tiny_run, edited])


def test_a_result_rebuilt_from_its_frames_saves_and_loads(tmp_path):
    tuned = sw.threshold(SAMPLE, noisy(0))
    rebuilt = sw.Predictions(tuned.table, tuned.candidates, tuned.info)
    same_predictions(sw.load_predictions(rebuilt.save(tmp_path / "run")), tuned)


def test_an_exported_n_best_keeps_the_order_of_a_vote(tmp_path):
    members = [{"0": text} for text in ("honey", "wax", "soft wax")] + [n_best(null=1)]
    vote = sw.ensemble(asked(["wax"]), members, weights=[1.5, 1.1, 1, 9], select="expected-f1")
    again = sw.load_predictions(sw.export(vote, tmp_path / "nbest.json", format="nbest"))
    assert again["0"].abstained and again.best_spans["0"] == vote.best_spans["0"] == "wax"


def test_a_lone_member_is_unchanged(tiny_run):
    same_predictions(sw.ensemble(SAMPLE, [tiny_run], merge="offsets"), tiny_run, 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.verify(SAMPLE, noisy(0), noisy(1, SAMPLE[5:])), "'noisy1' lacks 5 questions.*'canal-01'"),
        (lambda: sw.verifier_grid(SAMPLE, doubter(), noisy(0)), "needs answers.*'classifier'"),
        (lambda: sw.ensemble(SAMPLE, [noisy(0), doubter()]), "needs answers.*'classifier'"),
        (lambda: sw.ensemble(SAMPLE, [noisy(0), noisy(1)], weights=[1]), "each of the 2 runs"),
        (lambda: sw.ensemble(SAMPLE, [noisy(0), noisy(1)], weights=[0, 0]), "all zero"),
        (lambda: sw.threshold(SAMPLE, noisy(0).held_out.table["answer"].to_dict()), "needs null odds"),
        (lambda: sw.threshold(SAMPLE[:5], noisy(0)), "two or more passages"),
        (lambda: sw.threshold(SAMPLE.to_frame()[["id", "question", "context"]], noisy(0)), "needs labels"),
        (lambda: sw.verify(SAMPLE, noisy(0), dict.fromkeys(SAMPLE.ids, "")), "no-answer probabilities"),
        (lambda: sw.rerank(SAMPLE, dict.fromkeys(SAMPLE.ids, "wax"), tagger="names"), "needs an n-best"),
        (lambda: sw.rerank(SAMPLE, noisy(0), tagger="spacey"), "Did you mean 'spacy'"),
        (lambda: sw.rerank(SAMPLE, noisy(0), rule="double"), "Unknown rule"),
    ],
)
def test_a_gap_is_named(call, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        call()


def test_shared_combines_on_the_questions_that_all_cover():
    assert sw.ensemble(SAMPLE, [noisy(0), noisy(1, SAMPLE[5:])], shared=True).scores["total"] == len(SAMPLE) - 5


def test_the_five_real_systems_ensemble_above_the_best_alone(dev, systems):
    assert sw.ensemble(dev, systems, tune=True).scores["held_out_f1"] >= 83.8


def test_a_threshold_is_smoothed_unless_its_gain_is_beyond_doubt():
    run = noisy(0)
    smoothed, best = (sw.threshold(SAMPLE, run, best=best).scores for best in (False, True))
    assert smoothed["threshold"] != best["threshold"] and best["f1"] - 2 < smoothed["f1"] <= best["f1"]
    shy = run.table.assign(null_odds=run.table["null_odds"] + 6)
    shy = sw.Predictions(shy.assign(answer=shy["answer"].where(shy["null_odds"] <= 0, "")), run.candidates)
    assert sw.threshold(SAMPLE, shy).scores["threshold"] == pytest.approx(sw.evaluate(SAMPLE, shy)["best_f1_thresh"])


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_reranking_counts_no_answer_as_broken_for_lack_of_a_held_out_one(tmp_path):
    exported = sw.export(sw.threshold(SAMPLE, noisy(0)), tmp_path / "nbest.json", format="nbest")
    by_type = sw.rerank(SAMPLE, exported, tagger="names", tune=True).scores["by_type"]
    assert sum(row["questions"] + row["broken"] for row in by_type) == 0


def test_the_abstainer_has_a_penalty_of_its_own():
    features = np.random.default_rng(0).normal(size=(40, 1))
    target, weights = features[:, 0] > 0, np.ones(40)
    scaled = features / features.std() / np.sqrt(10)
    assert fit_regularised(features, target, weights)[-1] == pytest.approx(fit_logistic(scaled, target)[-1])


def test_reranking_stops_where_no_question_has_a_type():
    questions = asked(["Ines Varga"], context=PASSAGE, question="Wer hat bezahlt?")
    run = {"0": [{"text": "the old board", "probability": 0.6}, {"text": "Ines Varga", "probability": 0.4}]}
    with pytest.raises(sw.WorkbenchError, match="only in English"):
        sw.rerank(questions, run, tagger="names")
