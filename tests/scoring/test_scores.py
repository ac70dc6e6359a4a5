import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import asked, classifier, n_best
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.scoring.curves import threshold_curve
from squad_workbench.scoring.resampling import estimate, groups_of
from squad_workbench.scoring.scored import score


def test_scores_equal_the_official_scripts(real_data):
    official = json.loads((real_data / "predictions" / "official-scores.json").read_text())
    assert len(official) == 6
    for name, entry in official.items():
        scores = sw.evaluate(real_data / "squad2" / entry["data"], real_data / "predictions" / name)
        assert {key: scores[key] for key in entry["scores"]} == pytest.approx(entry["scores"], abs=1e-9, rel=0)


# Gold answers, the prediction, its null odds, and its exact match and F1 worked out by the official rules.
TRICKY = [
    (["the Soft wax"], "soft  wax!", -6.0, 1, 1),  # Case, articles, spaces and punctuation.
    (["wax", "soft wax and honey"], "wax and honey", -5.0, 0, 6 / 7),  # The best of several golds.
    (["wax wax honey"], "wax honey honey", -4.0, 0, 2 / 3),  # A word counts as often as both have it.
    (["bee-keeper"], "beekeeper", -3.0, 1, 1),  # Punctuation goes without leaving a space.
    (["bee–keeper"], "bee-keeper", -2.0, 0, 0),  # Only ASCII punctuation goes.
    ([], "an", -1.5, 1, 1),  # No words are left, which is an abstention.
    ([], "wax", -1.0, 0, 0),
    (["1,000"], "1000", -0.5, 1, 1),
    (["theatre"], "atre", 1.0, 0, 0),  # An article is a whole word.
    ([], "honey", 2.0, 0, 0),
    ([], "", 3.0, 1, 1),
    (["wax"], "", 4.0, 0, 0),
]


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_scores_equal_the_official_ones_on_tricky_answers():
    golds, answers, odds, exact, f1 = zip(*TRICKY, strict=True)
    questions = sw.Questions(
        sw.Question(str(row), "?", " ".join(texts) or "Bees.", tuple(map(sw.Answer, texts)))
        for row, texts in enumerate(golds)
    )
    table = pd.DataFrame({"answer": answers, "null_odds": odds}, index=questions.ids)
    scores = sw.evaluate(questions, sw.Predictions(table))
    has_answer = np.array([bool(texts) for texts in golds])
    for prefix, rows in [("", slice(None)), ("HasAns_", has_answer), ("NoAns_", ~has_answer)]:
        for name, values in [("exact", exact), ("f1", f1)]:
            assert scores[prefix + name] == pytest.approx(100 * np.mean(np.array(values)[rows]))
    # Always abstaining gets the four unanswerable ones. The first four answers add 1, 6/7, 2/3 and 1.
    assert (scores["best_exact"], scores["best_exact_thresh"]) == pytest.approx((100 * 6 / 12, -3))
    assert (scores["best_f1"], scores["best_f1_thresh"]) == pytest.approx((100 * (6 + 6 / 7 + 2 / 3) / 12, -3))


def test_missing_predictions_are_wrong_and_counted(real_data):
    with pytest.warns(sw.WorkbenchWarning, match="127 of 6,078"):
        scores = sw.evaluate(real_data / "squad2" / "course-dev.json", real_data / "predictions/course-dev/qanet.csv")
    assert (round(scores["exact"], 2), round(scores["f1"], 2), scores["missing"]) == (60.23, 63.99, 127)


def test_a_missing_unanswerable_is_not_an_abstention():
    with pytest.warns(sw.WorkbenchWarning, match="1 of 2"):
        assert sw.evaluate(asked(["wax"], []), {"0": "wax"})["f1"] == 50


def test_only_answers_that_were_given_count_as_abstaining_in_words():
    questions = asked(["wax"], [], [], [])
    spans = pd.DataFrame({"id": questions.ids, "text": ["wax", *["unexplained"] * 3]})
    withheld = sw.Predictions(pd.DataFrame({"answer": ["wax", "", "", ""]}, index=questions.ids), spans)
    assert not [message for message in score(questions, withheld, quiet=True).warnings if "unexplained" in message]
    with pytest.warns(sw.WorkbenchWarning, match="answers 'unexplained' 3 times"):
        sw.evaluate(questions, dict(zip(spans["id"], spans["text"], strict=True)))


def test_foreign_ids_are_an_error_with_one_from_each_side():
    with pytest.raises(sw.WorkbenchError, match=r"'abc'.*'0'"):
        sw.evaluate(asked(["wax"]), {"abc": "wax"})


def test_the_same_ids_on_other_text_are_noticed(tiny_run):
    edited = sw.Questions(replace(question, question="Why?") for question in sw.sample())
    with pytest.raises(sw.WorkbenchError, match="not made on their text"):
        sw.evaluate(edited, tiny_run)


ROWS = st.tuples(
    st.sampled_from([[], ["wax"], ["."]]), st.sampled_from(["", "wax", "soft wax", "the"]), st.integers(-2, 2)
)


@given(st.lists(ROWS, min_size=1, max_size=12))
def test_every_point_of_the_curve_is_reproduced_by_its_threshold(rows):
    golds, answers, odds = zip(*rows, strict=True)
    run = sw.Predictions(pd.DataFrame({"answer": answers, "null_odds": np.array(odds, float)}))
    scored = score(asked(*golds), run, quiet=True)
    curve = threshold_curve(scored)
    assert len(curve) == len(set(odds)) + 1
    for threshold, point in curve.iterrows():
        assert point["f1"] == pytest.approx(100 * scored.f1(threshold).mean())
        assert point["exact"] == pytest.approx(100 * scored.exact(threshold).mean())


def test_no_threshold_applies_unless_asked():
    run = pd.DataFrame({"id": [0], "answer": ["wax"], "null_odds": [5.0]})
    assert [sw.evaluate(asked(["wax"]), run, threshold=t)["f1"] for t in (None, 5.0)] == [100, 100]
    with pytest.warns(sw.WorkbenchWarning, match="abstains on 100%"):
        assert sw.evaluate(asked(["wax"]), run, threshold=4.9)["f1"] == 0
    with pytest.raises(sw.WorkbenchError, match="needs null odds"):
        sw.evaluate(asked(["wax"]), {"0": "wax"}, threshold=0)


def test_a_higher_threshold_brings_back_a_kept_span_but_not_a_lost_one():
    assert sw.evaluate(asked(["wax"]), n_best(null=0.7, wax=0.3), threshold=2)["f1"] == 100
    lost = pd.DataFrame({"id": [0, 1], "answer": ["", "wax"], "null_odds": [1.0, -1.0]})
    with pytest.warns(sw.WorkbenchWarning, match="kept no span"):
        assert sw.evaluate(asked(["wax"], ["wax"]), lost, threshold=2)["f1"] == 50


def test_a_gold_answer_with_no_words_scores_as_officially():
    scores = sw.evaluate(asked(["."], ["wax", "."]), {"0": "", "1": "wax"})
    assert (scores["f1"], scores["HasAns_total"]) == (100, 2)


def test_a_classifier_gets_classification_scores():
    scores = sw.evaluate(asked([], [], [], ["wax"], ["wax"]), classifier([0.9, 0.2, 0.1, 0.8, 0.3], list("01234")))
    assert [scores[key] for key in ("accuracy", "precision", "recall", "f1")] == pytest.approx([40, 50, 100 / 3, 40])
    with pytest.warns(sw.WorkbenchWarning, match="nearly one class"):
        sw.evaluate(asked([], ["wax"]), classifier([0.1, 0.2], list("01")))


def test_folds_follow_sorted_titles():
    questions = sw.sample()
    assert groups_of(questions).fold.tolist() == [questions.articles.index(q.title) % 5 for q in questions]


@pytest.mark.parametrize("articles", [12, 35])
def test_the_paired_interval_covers_the_truth_95_times_in_100(articles):
    generator, covered = np.random.default_rng(articles), 0
    for _ in range(1000):
        article = np.repeat(np.arange(articles), generator.integers(40, 200, articles))
        lead = 0.02 + generator.uniform(-0.06, 0.06, articles)[article]
        differences = 1.0 * (generator.random(len(article)) < 0.75 + lead) - (generator.random(len(article)) < 0.75)
        found = estimate(differences, article)
        covered += found.low <= 0.02 <= found.high
    assert 930 <= covered <= 970
