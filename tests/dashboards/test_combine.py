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
    assert screen.tiles["Tuned F1"] == f1_text(expected) and screen.tiles["Held-out F1"] == "–"
    screen.send(screen.all(".sw-tile[data-action]")[0]["data-action"])
    assert screen.count == int(screen.tiles["Fixed"]) == sw.compare(SAMPLE, expected, RUNS[0]).matrix["a_only"] > 0
    screen.click("Tune")
    screen.click("Save as a run")
    assert screen.scores["combined"]["F1"] == screen.tiles["Held-out F1"] != "–"
    assert screen.scores["combined"]["Tuned F1"] == screen.tiles["Tuned F1"]


def test_a_nudge_keeps_the_rest_of_the_tuning():
    tuned = sw.ensemble(SAMPLE, RUNS, tune=True)
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.click("Tune")
    assert (screen.tiles["Tuned F1"], screen.tiles["Held-out F1"]) == (
        f1_text(tuned),
        f"{tuned.scores['held_out_f1']:.2f}",
    )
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
    assert screen.tiles["Held-out F1"] == f1_text(RUNS[0], threshold=-3.5) != f1_text(RUNS[0])
    assert (screen.tiles["Change in F1"], screen.tiles["Fixed"], screen.tiles["Broken"]) == ("+0.00", "0", "0")
    screen.click("Best F1")
    screen.click("Save as a run")
    assert screen.scores["combined"]["F1"] == f"{sw.threshold(SAMPLE, RUNS[0]).scores['held_out_f1']:.2f}"


def test_a_combination_that_failed_is_not_saved(monkeypatch, tmp_path):
    def absent(argument):
        raise sw.WorkbenchError("The tagger is not installed.")

    monkeypatch.setitem(TAGGERS, "absent", absent)
    screen = Screen(SAMPLE, RUNS, "Combine", tagger="absent")
    no_tagger, no_weight = {"Entity reward, by absent (1 is off)": 2}, {"Weight of noisy0": 0, "Weight of noisy1": 0}
    for sliders, reason in [(no_tagger, "not installed"), (no_weight, "weight above 0")]:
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
    first = screen.tiles["Held-out F1"]
    assert screen.scores["noisy0 (2)"]["F1"] == first and screen.scores["noisy0"]["F1"] == f1_text(RUNS[0])
    screen.set("Weight of noisy0", 0)
    screen.click("Save as a run")
    assert "already a run" in screen.message and "overwrite" not in screen.message
    screen.click("Replace it")
    assert len(screen.scores) == 3 and [path.name for path in tmp_path.iterdir()] == ["home"]
    assert (
        screen.scores["noisy0 (2)"]["F1"]
        == f1_text(tmp_path / "home" / "noisy0")
        == screen.tiles["Held-out F1"]
        != first
    )


@pytest.mark.parametrize("tune", [False, True])
def test_what_was_set_by_hand_is_saved_as_tuned_and_gets_no_verdict(tune):
    screen = Screen(SAMPLE, RUNS, "Combine")
    if tune:
        screen.click("Tune")
    screen.set("Weight of noisy0, exactly", "2.125")
    screen.click("Save as a run")
    scores = sw.evaluate(SAMPLE, "runs/combined")
    assert "held_out_f1" not in scores and f"{scores['f1']:.2f}" == screen.tiles["Tuned F1"]
    assert (
        screen.scores["combined"]["F1"] == "–" and sw.compare(SAMPLE, "runs/combined", RUNS[0]).outcome == "no verdict"
    )


def test_a_threshold_moved_after_tuning_changes_neither_score():
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.click("Tune")
    tuned = screen.tiles["Held-out F1"], screen.tiles["Tuned F1"]
    screen.set("Threshold", 3)
    screen.click("Save as a run")
    scores = sw.evaluate(SAMPLE, "runs/combined")
    assert (f"{scores['held_out_f1']:.2f}", f"{scores['f1']:.2f}") == tuned


def test_the_members_that_have_an_answer_decide_and_any_can_be_left_out():
    gaps = RUNS[1].subset(SAMPLE.ids[40:]).renamed("gaps")
    screen = Screen(SAMPLE, [RUNS[0], gaps], "Combine")
    screen.click("Save as a run")
    saved = sw.load_predictions("runs/combined")
    assert screen.tiles["Held-out F1"] == f1_text(saved) and len(saved) == len(SAMPLE)
    assert saved.table["answer"][SAMPLE.ids[:40]].equals(RUNS[0].table["answer"][SAMPLE.ids[:40]])
    for control, value in [("Weight of gaps", 0), ("Use gaps", False)]:
        screen.click("Reset")
        screen.set(control, value)
        assert (screen.tiles["Held-out F1"], screen.tiles["Change in F1"]) == (f1_text(RUNS[0]), "+0.00")


def test_a_run_that_never_abstains_gains_nothing_against_itself():
    eager = sw.Predictions(RUNS[0].table[["null_odds"]].assign(answer=RUNS[0].best_spans))
    tiles = Screen(SAMPLE, eager, "Combine").tiles
    assert (tiles["Change in F1"], tiles["Fixed"], tiles["Broken"]) == ("+0.00", "0", "0")


def test_no_tagger_is_fetched_until_one_is_named(monkeypatch):
    monkeypatch.setattr("squad_workbench.dashboards.workbench.ready_tagger", lambda wanted: "")
    screen = Screen(SAMPLE, RUNS, "Combine")
    assert "Entity reward" not in screen.text(".sw-view")
    screen.set("Entity tagger", "hf")
    assert screen.value("Entity reward, by hf (1 is off)") == "1.0"


def test_the_verifier_follows_the_classifiers_threshold_after_tuning_too():
    doubts = classifier(np.random.default_rng(0).random(len(SAMPLE)), SAMPLE.ids)
    screen = Screen(SAMPLE, [*RUNS, doubts], "Combine")
    screen.click("Tune")
    screen.focus("classifier")
    screen.set("Threshold", 0)
    assert float(screen.value("Abstain where classifier is above")) == 0.5
    screen.click("Best")
    assert screen.tiles["Held-out F1"] == "–" and "chosen by hand" in screen.text(".sw-view")


def test_the_tiles_follow_a_filter_on_the_data():
    screen = Screen(SAMPLE, RUNS, "Combine")
    screen.workbench.filter(article=SAMPLE.articles[0])
    part = SAMPLE.subset(articles=SAMPLE.articles[0])
    assert screen.tiles["Held-out F1"] == f"{sw.evaluate(part, sw.ensemble(SAMPLE, RUNS))['f1']:.2f}"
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
