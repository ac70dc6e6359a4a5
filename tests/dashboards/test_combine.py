"""The Combine view against `ensemble`, `verify` and `rerank`."""

import numpy as np
import pytest
from helpers import classifier, noisy
from screen import Screen

import squad_workbench as sw
from squad_workbench.steps.taggers import TAGGERS, Tagger

SAMPLE, RUNS = sw.sample(), [noisy(0), noisy(1, spread=4)]
REWARD = "Entity reward, by all (1 is off)"
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def f1_text(run, **options):
    return f"{sw.evaluate(SAMPLE, run, **options)['f1']:.2f}"


def test_the_sliders_give_what_the_functions_give(monkeypatch):
    monkeypatch.setitem(TAGGERS, "all", lambda _: Tagger("ontonotes", lambda text: [(0, len(text), "PERSON")], None))
    doubts = classifier(np.random.default_rng(0).random(len(SAMPLE)), SAMPLE.ids)
    screen = Screen(SAMPLE, [*RUNS, doubts], "Combine", tagger="all")
    screen.set("Weight of noisy0", 2)
    screen.set("Abstain where classifier is above", 0.9)
    screen.set(REWARD, 4)
    verified = sw.verify(SAMPLE, sw.ensemble(SAMPLE, RUNS, weights=[2, 1]), doubts, no_answer=0.9)
    expected = sw.rerank(SAMPLE, verified, tagger="all", rule="x4")
    assert screen.tiles["F1"] == f1_text(expected) and screen.tiles["Held-out F1"] == "–"
    screen.send(screen.all(".sw-tile[data-action]")[0]["data-action"])
    assert screen.count == int(screen.tiles["Fixed"]) == sw.compare(SAMPLE, expected, RUNS[0]).matrix["a_only"] > 0
    screen.click("Tune")
    screen.click("Save as a run")
    assert screen.scores["combined"]["Held-out F1"] == screen.tiles["Held-out F1"] != "–"
    assert screen.scores["combined"]["F1"] == screen.tiles["F1"]


def test_a_nudge_keeps_the_rest_of_the_tuning():
    tuned = sw.ensemble(SAMPLE, RUNS, tune=True)
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.click("Tune")
    assert (screen.tiles["F1"], screen.tiles["Held-out F1"]) == (f1_text(tuned), f"{tuned.scores['held_out_f1']:.2f}")
    nudged = tuned.scores["weights"][0] + 0.01
    screen.set("Weight of noisy0", nudged)
    assert screen.tiles["Held-out F1"] == "–"
    screen.click("Save as a run")
    saved = sw.load_predictions("runs/combined").scores
    assert list(saved["weights"]) == [nudged, tuned.scores["weights"][1]] and saved["tuned"]
    for name in ("scales", "offsets", "bias", "select"):
        assert np.array_equal(saved[name], tuned.scores[name])


def test_it_follows_the_thresholds_in_the_header():
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.set("Weight of noisy1", 0)
    screen.set("Threshold", -3.5)
    assert screen.tiles["F1"] == f1_text(RUNS[0], threshold=-3.5) != f1_text(RUNS[0])
    assert (screen.tiles["Change in F1"], screen.tiles["Fixed"], screen.tiles["Broken"]) == ("+0.00", "0", "0")
    screen.click("Best F1")
    screen.click("Save as a run")
    assert screen.scores["combined"]["Held-out F1"] == f"{sw.threshold(SAMPLE, RUNS[0]).scores['held_out_f1']:.2f}"


def test_a_combination_that_failed_is_not_saved(monkeypatch, tmp_path):
    def absent(argument):
        raise sw.WorkbenchError("The tagger is not installed.")

    monkeypatch.setitem(TAGGERS, "absent", absent)
    screen = Screen(SAMPLE, RUNS, "Combine", tagger="absent")
    no_tagger, no_weight = {"Entity reward, by absent (1 is off)": 2}, {"Weight of noisy0": 0, "Weight of noisy1": 0}
    for sliders, reason in [(no_tagger, "not installed"), (no_weight, "all zero")]:
        screen.click("Reset")
        for name, value in sliders.items():
            screen.set(name, value)
        assert reason in screen.text(".sw-view") and not screen.tiles
        screen.click("Save as a run")
        assert screen.message.startswith("Nothing was saved") and reason in screen.message
    assert not list(tmp_path.iterdir())


def test_every_save_shows_in_the_header(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.set("The new run's folder", "~/noisy0")
    screen.click("Save as a run")
    first = screen.tiles["F1"]
    assert screen.scores["noisy0 (2)"]["F1"] == first and screen.scores["noisy0"]["F1"] == f1_text(RUNS[0])
    screen.set("Weight of noisy0", 0)
    screen.click("Save as a run")
    assert "already a run" in screen.message and "overwrite" not in screen.message
    screen.click("Replace it")
    assert len(screen.scores) == 3 and [path.name for path in tmp_path.iterdir()] == ["home"]
    assert screen.scores["noisy0 (2)"]["F1"] == f1_text(tmp_path / "home" / "noisy0") == screen.tiles["F1"] != first


def test_a_held_out_score_keeps_the_values_that_were_set_by_hand():
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.click("Tune")
    screen.set("Weight of noisy0", 0)
    screen.click("Save as a run")
    saved = sw.load_predictions("runs/combined")
    spans = RUNS[1].best_spans
    assert all(answer in ("", spans[id]) for id, answer in saved.held_out.table["answer"].items())
    assert abs(saved.scores["held_out_f1"] - saved.scores["f1"]) < 5 and "by hand" in saved.scores["warnings"][0]


def test_the_verifier_follows_the_classifiers_threshold_after_tuning_too():
    doubts = classifier(np.random.default_rng(0).random(len(SAMPLE)), SAMPLE.ids)
    screen = Screen(SAMPLE, [*RUNS, doubts], "Combine")
    screen.click("Tune")
    screen.focus("classifier")
    screen.set("Threshold", 0)
    assert float(screen.value("Abstain where classifier is above")) == 0.5
    screen.click("Best")
    assert "chosen on these labels" in screen.text(".sw-view")


def test_the_tiles_follow_a_filter_on_the_data():
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.workbench.filter(article=SAMPLE.articles[0])
    part = SAMPLE.subset(articles=SAMPLE.articles[0])
    assert screen.tiles["F1"] == f"{sw.evaluate(part, sw.ensemble(SAMPLE, RUNS))['f1']:.2f}"
    screen.send(screen.all(".sw-tile[data-action]")[1]["data-action"])
    assert screen.count == int(screen.tiles["Broken"]) > 0


def test_replace_it_replaces_only_what_it_was_offered_for(tmp_path):
    screen = Screen(SAMPLE, RUNS, "Combine")
    for name in ("offered", "other"):
        RUNS[0].save(tmp_path / name)
    screen.set("The new run's folder", "offered")
    screen.click("Save as a run")
    [button] = [each for each in screen.all("button") if each.get_text() == "Replace it"]
    screen.set("The new run's folder", "other")
    screen.send(button["data-action"])
    assert "other is already a run" in screen.message and sw.load_predictions(tmp_path / "other") == RUNS[0]
