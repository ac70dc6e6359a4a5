import json
import re

import numpy as np
import pytest
from helpers import asked, classifier, noisy

import squad_workbench as sw
from squad_workbench.dashboards.workbench import TABS
from squad_workbench.postprocess.taggers import TAGGERS, Tagger

SAMPLE = sw.sample()
VIEWS = [name for views in TABS.values() for name in views]
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def opened(workbench, name):
    workbench.show(name)
    return workbench._stage.views[name]


def problems(workbench):
    messages = {name: re.sub("<.*?>", "", opened(workbench, name).message.html) for name in VIEWS}
    return {name: message for name, message in messages.items() if message}


def doubter():
    return classifier([0.2 if question.answerable else 0.999 for question in SAMPLE], SAMPLE.ids)


def test_every_view_works_on_real_systems_or_says_what_is_lacking(dev, systems):
    workbench = sw.Workbench(dev, systems)
    assert set(problems(workbench)) == {"Runs"}
    workbench.run = "bert-leaderboard"
    assert "needs null odds" in problems(workbench)["Threshold"]


def test_one_run_a_classifier_and_an_empty_selection():
    assert set(problems(sw.Workbench(SAMPLE, noisy(0)))) == {"Suspect labels", "Is it real?", "Ranking", "Runs"}
    workbench = sw.Workbench(SAMPLE, doubter())
    assert workbench._stage.current == "Answerability" and "100.00" in opened(workbench, "Answerability").tiles.html
    assert not {"Questions", "Threshold", "Trust", "Lengths", "Slices"} & set(problems(workbench))
    workbench.filter(search="no such words")
    assert workbench.selection.empty and "No question passes" in problems(workbench)["Answerability"]


def test_the_threshold_moves_the_header_and_a_cells_selection():
    workbench = sw.Workbench(SAMPLE, [noisy(0), noisy(1)])
    opened(workbench, "Answerability").chart.receive({"picked": [False, False]})
    for threshold in (-2.0, 1.5):
        workbench._stage.header.bar.slider.value = threshold
        scores = sw.evaluate(SAMPLE, noisy(0), threshold=threshold)
        assert workbench.threshold == threshold and f"{scores['f1']:.2f}" in workbench._stage.header.scores.html
        assert len(workbench.selection) == round(scores["NoAns_total"] * (1 - scores["NoAns_f1"] / 100))
    workbench.run = "noisy1"
    assert workbench.threshold is None and workbench._stage.header.bar.slider.value == 0


def test_a_query_on_results_follows_the_threshold_and_one_on_data_narrows_the_charts():
    workbench = sw.Workbench(SAMPLE, noisy(0))
    workbench.filter("f1 < 50")
    workbench.threshold = -4
    assert (workbench.selection["f1"] < 50).all() and workbench._state.charted().all()
    workbench.filter("passage_words > 200")
    assert workbench._state.charted().sum() == len(workbench.selection) == 57


def test_a_bars_click_selects_just_its_questions(tiny_run):
    workbench = sw.Workbench(SAMPLE, [noisy(0), tiny_run])
    view = opened(workbench, "Lengths")
    view.unit.value = "tokens"
    figure = json.loads(view.chart.figure)
    assert [shape["x0"] for shape in figure["layout"]["shapes"]] == [384]
    wrong = figure["data"][0]
    view.chart.receive({"picked": wrong["customdata"][1]})
    assert len(workbench.selection) == wrong["y"][1] and workbench.run == tiny_run.name
    view.chart.receive({"picked": wrong["customdata"][1]})
    assert len(workbench.selection) == len(SAMPLE)


def test_removing_a_chip_resets_its_control():
    workbench = sw.Workbench(SAMPLE, noisy(0), attributes={"long": "passage_words > 200"})
    view = opened(workbench, "Questions")
    view.inputs["article"].value, view.inputs["search"].value = "Lipná brown", "žilina"
    assert view.table.page["total"] == len(workbench.selection) == 8 and not workbench.selection["long"].any()
    workbench._stage.header.chips.receive({"picked": "filter:search"})
    assert view.inputs["search"].value == "" and view.table.page["total"] == 18


def test_combine_follows_its_sliders_tunes_and_saves(tmp_path, monkeypatch):
    monkeypatch.setitem(TAGGERS, "all", lambda _: Tagger("ontonotes", lambda text: [(0, len(text), "PERSON")], None))
    runs = [noisy(0), noisy(1)]
    workbench = sw.Workbench(SAMPLE, [*runs, doubter()], tagger="all")
    view = opened(workbench, "Combine")
    view.sliders.weights[0].value, view.sliders.no_answer.value, view.sliders.reward.value = 2.0, 1.0, 4.0
    expected = sw.rerank(SAMPLE, sw.ensemble(SAMPLE, runs, weights=[2, 1]), tagger="all", rule="x4")
    assert view.result.table["answer"].equals(expected.table["answer"])
    view.tiles.receive({"picked": "Fixed"})
    assert len(workbench.selection) == sw.compare(SAMPLE, expected, runs[0]).matrix["a_only"] > 0

    view._tune()
    view.folder.value = str(tmp_path / "mine")
    view._save()
    saved = sw.load_predictions(tmp_path / "mine")
    assert view.sliders.no_answer.value == 0.995 and np.allclose(
        [w.value for w in view.sliders.weights], saved.recipe["inputs"][0]["inputs"][0]["step"]["weights"]
    )
    assert f"{saved.scores['held_out_f1']:.2f}" in workbench._stage.header.scores.html


def test_a_live_view_loads_nothing_until_asked(tiny_run, monkeypatch):
    loads, load = [], sw.Reader.load
    monkeypatch.setattr(sw.Reader, "load", lambda model: loads.append(model) or load(model))
    workbench = sw.Workbench(SAMPLE, [tiny_run, noisy(0)])
    view, shown = opened(workbench, "What if"), []
    view.message.observe(lambda change: shown.append(change["new"]), "html")
    assert not loads
    view.passage.value = "Three keepers."
    view.act("Running", view._ask)
    assert len(loads) == 1 and "sw-busy" in shown[0] and "keepers." in view.result.html
    workbench.run = "noisy0"
    view.act("Running", view._ask)
    assert "no model to run" in view.message.html


def test_a_gold_answer_with_no_words_is_flagged():
    assert "only articles or punctuation" in opened(sw.Workbench(asked(["."]), [{"0": "wax"}]), "Questions").detail.html


def test_the_real_report_with_three_runs_is_under_15_mb(dev, systems, tmp_path):
    path = sw.report(
        dev, {name: systems[name] for name in ("xlnet", "bert-base", "bert-leaderboard")}, tmp_path / "a.html"
    )
    assert path.stat().st_size < 15e6


def test_the_slider_scores_nothing_again_and_views_are_made_once_and_late(monkeypatch):
    workbench = sw.Workbench(SAMPLE, [noisy(0), noisy(1)])
    assert list(workbench._stage.views) == ["Causes"]
    chart = opened(workbench, "Threshold").chart
    figure = chart.figure
    monkeypatch.setattr("squad_workbench.scoring.scored.exact_and_f1", None)
    monkeypatch.setattr("squad_workbench.analysis.study.threshold_curve", None)
    workbench.threshold = -1.0
    assert opened(workbench, "Threshold").chart is chart and chart.figure is figure and chart.shapes[0]["x0"] == -1
    assert len(json.dumps(chart.get_state())) < 200_000


def test_a_run_that_lost_its_spans_and_one_that_always_abstains_are_called_out():
    bare = sw.Predictions(noisy(0).table[["answer", "null_odds"]])
    assert "abstain more" in opened(sw.Workbench(SAMPLE, bare), "Threshold").remarks.html
    with pytest.warns(sw.WorkbenchWarning, match="abstains on 100%"):
        scores = sw.evaluate(SAMPLE, dict.fromkeys(SAMPLE.ids, ""))
    assert (scores["always_abstain_f1"], scores["HasAns_f1"], scores["abstention_rate"]) == (scores["f1"], 0, 100)
