"""The header and the charts show what the public functions give for the state that was asked for."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import asked, classifier, noisy
from screen import Screen

import squad_workbench as sw
from squad_workbench.analysis.study import Study
from squad_workbench.dashboards.workbench import views
from squad_workbench.runs.matching import stamped

SAMPLE = sw.sample()
UNLABELLED = sw.Questions([replace(q, answers=(), plausible_answers=()) for q in SAMPLE], labelled=False)
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def problems(screen):
    found = {}
    for name in views():
        screen.workbench.show(name)
        if problem := screen.text(".sw-view > .sw-warning"):
            found[name] = problem
    return found


def doubter():
    return classifier([0.2 if question.answerable else 0.999 for question in SAMPLE], SAMPLE.ids)


def with_gaps(run):
    return run.subset(id for number, id in enumerate(run) if number % 5).renamed("gaps")


def test_a_study_never_changes():
    study = Study(SAMPLE, [noisy(0)])
    before = study.f1("noisy0")
    other = study.at({"noisy0": -4}).with_run("more", noisy(1))
    assert list(study.runs) == ["noisy0"] and (study.f1("noisy0") == before).all()
    assert other.f1("noisy0").mean() == pytest.approx(sw.evaluate(SAMPLE, noisy(0), threshold=-4)["f1"])
    with pytest.raises(AttributeError):
        study.runs = {}


@pytest.mark.slow
def test_every_view_works_on_real_systems_or_says_what_is_lacking(dev, systems):
    screen = Screen(dev, systems)
    found = problems(screen)
    assert set(found) == {"Threshold", "Trust"} and "kept no span for 5,037 abstentions" in found["Threshold"]
    screen.focus("bert-leaderboard")
    screen.workbench.show("Threshold")
    assert "needs null odds" in screen.text(".sw-view")


def test_one_run_a_classifier_and_an_empty_selection():
    assert set(problems(Screen(SAMPLE, noisy(0)))) == {"Suspect labels", "Is it real?", "Ranking", "Trust"}
    screen = Screen(SAMPLE, doubter())
    assert screen.tiles["Accuracy"] == "100.00"
    assert not {"Questions", "Threshold", "Lengths", "Slices"} & set(problems(screen))
    screen.workbench.filter(search="no such wording")
    assert screen.count == 0 and "No question passes" in problems(screen)["Answerability"]


def test_real_systems_keep_their_saved_scores_and_get_their_exact_best(dev, systems):
    screen = Screen(dev, {name: systems[name] for name in ("xlnet", "bert-base")}, "Threshold")
    screen.focus("bert-base")
    screen.click("Best F1")
    assert screen.value("Exact threshold") == "-4.953"
    screen.focus("xlnet")
    screen.click("As saved")
    shown = [(row["Tuned F1"], row["Threshold"]) for row in screen.scores.values()]
    assert shown == [("76.10", "-4.953"), ("–", "as saved")] and screen.scores["xlnet"]["F1"] == "45.90"


def test_each_run_keeps_its_own_threshold_even_for_a_late_slider():
    screen = Screen(SAMPLE, [noisy(0), noisy(1, spread=9)])
    first_slider = screen.control("Threshold")["data-action"]
    screen.focus("noisy1")
    screen.click("Best F1")
    screen.send(first_slider, -2.5)
    assert screen.scores["noisy1"]["Tuned F1"] == f"{sw.evaluate(SAMPLE, noisy(1, spread=9))['best_f1']:.2f}"
    assert screen.scores["noisy0"]["F1"] == f"{sw.evaluate(SAMPLE, noisy(0), threshold=-2.5)['f1']:.2f}"
    screen.set("Exact threshold", "−100.125")
    assert screen.workbench.threshold == -100.125 and screen.value("Threshold") == screen.control("Threshold")["min"]
    screen.set("Exact threshold", "low")
    assert "must be a number" in screen.message and screen.workbench.threshold == -100.125
    screen.set("Exact threshold", "inf")
    assert "Coverage 100.0%" in screen.text(".sw-coverage") and "above all" in screen.message


def test_the_threshold_moves_a_cells_selection():
    screen = Screen(SAMPLE, noisy(0), "Answerability")
    screen.pick(0, [False, False])
    for threshold in (-2.0, 1.5):
        screen.set("Threshold", threshold)
        scores = sw.evaluate(SAMPLE, noisy(0), threshold=threshold)
        assert screen.count == round(scores["NoAns_total"] * (1 - scores["NoAns_f1"] / 100))


def test_a_query_on_results_follows_the_threshold_and_one_on_data_narrows_the_charts():
    screen = Screen(SAMPLE, noisy(0))
    screen.workbench.filter("f1 < 50")
    screen.workbench.threshold = -4
    assert (screen.workbench.selection["f1"] < 50).all()
    assert screen.tiles["F1 lost"] == f"{100 - sw.evaluate(SAMPLE, noisy(0), threshold=-4)['f1']:.2f}"
    screen.workbench.filter("passage_words > 200")
    long = SAMPLE.subset(screen.workbench.selection.index)
    assert len(long) == 57 and screen.tiles["F1 lost"] == f"{100 - sw.evaluate(long, noisy(0), threshold=-4)['f1']:.2f}"


def number_in(text, pattern=r"([\d,]+)"):
    return int(re.search(pattern, text)[1].replace(",", ""))


def cells(trace):
    pairs = zip(trace["customdata"], trace["text"], strict=True)
    return [(pick, number_in(text)) for picks, texts in pairs for pick, text in zip(picks, texts, strict=True)]


def slice_sizes(figure, total):
    sizes = [number_in(tick, r"\((\d+)\)$") for tick in figure["layout"]["yaxis"]["ticktext"]]
    return zip(figure["data"][0]["customdata"], sizes, strict=True)


def labelled(trace):
    pairs = zip(trace["customdata"], trace["text"], strict=True)
    return [(pick, number_in(text, r"(\d+) question")) for pick, text in pairs if text]


def disagreements(figure, total):
    pairs = zip(figure["data"][0]["customdata"][0], figure["data"][0]["z"][0], strict=True)
    return [(pick, round(total * (1 - share / 100))) for pick, share in pairs]


COUNTS = {
    ("Causes", 0): lambda figure, total: labelled(figure["data"][0]),
    ("Slices", 0): slice_sizes,
    ("Lengths", 0): lambda figure, total: zip(figure["data"][0]["customdata"], figure["data"][0]["y"], strict=True),
    ("Answerability", 0): lambda figure, total: cells(figure["data"][0]),
    ("Trust", 0): lambda figure, total: labelled(figure["data"][1]),
    ("Is it real?", 0): lambda figure, total: cells(figure["data"][0]),
    ("Is it real?", 2): slice_sizes,
    ("Ranking", 0): disagreements,
}


@pytest.mark.parametrize("view, chart", COUNTS)
@pytest.mark.slow
def test_a_click_marks_and_lists_just_the_questions_that_it_counts(view, chart):
    screen = Screen(SAMPLE, [with_gaps(noisy(0)), noisy(1)], "Is it real?")
    screen.workbench.threshold = -1
    for shared in (False, True):
        screen.workbench.show("Is it real?")
        screen.set("Only questions that both cover", shared)
        screen.workbench.show(view)
        total = screen.count
        for fields, count in list(COUNTS[view, chart](screen.figures()[chart], total))[1:3]:
            screen.send('["filter_by", "outcome"]', "Right answer")  # The charts ignore it, so it must make way.
            screen.pick(chart, fields)
            assert screen.count == count and len(screen.all("aside .sw-item")) == min(count, 25)
            assert json.loads(screen.all(".sw-chart")[chart]["data-marked"]) == [fields]
            screen.pick(chart, fields)
            assert screen.count == total


def test_a_cell_keeps_to_the_questions_that_two_real_systems_cover(real_data):
    course = sw.load_questions(real_data / "squad2" / "course-dev.json")
    runs = [sw.load_predictions(real_data / "predictions" / "course-dev" / name) for name in ("qanet.csv", "bert-skip")]
    screen = Screen(course, runs, "Is it real?")
    screen.set("Only questions that both cover", True)
    expected = sw.compare(course, *runs, shared=True)
    assert screen.text(".sw-verdict") == f"On 5,951 questions: {expected.verdict}"
    screen.pick(0, ["b_only"])
    assert screen.count == expected.matrix["b_only"] == 1184


def test_a_bin_of_confidence_keeps_its_questions_when_the_threshold_moves():
    screen = Screen(SAMPLE, noisy(0), "Slices")
    screen.set("Slice by", "confidence")
    screen.pick(0, screen.figures()[0]["data"][0]["customdata"][0])
    chosen = list(screen.workbench.selection.index)
    screen.set("Threshold", -3)
    assert list(screen.workbench.selection.index) == chosen and "noisy0 as saved" in screen.text(".sw-chip")


def test_weak_slices_are_shown_only_for_what_was_searched():
    gold = {q.id: q.answers[0].text if q.answers else "" for q in SAMPLE}
    run = gold | {q.id: f"nobody {q.id}" for q in SAMPLE if sw.question_type(q.question) == "Person"}
    screen = Screen(SAMPLE, {"mine": run, "gold": gold}, "Slices")
    screen.click("Find weak slices")
    screen.click("question_type = Person", "tr")
    assert list(screen.workbench.selection.index) == sw.weak_slices(SAMPLE, run)["ids"][0]
    screen.focus("gold")
    assert "Searched" not in screen.text(".sw-view")


def test_lengths_in_tokens_show_the_window(tiny_run):
    screen = Screen(SAMPLE, [noisy(0), tiny_run], "Lengths")
    screen.set("Unit", "tokens")
    assert "Choose words" in screen.text(".sw-warning")
    screen.set("Show every run", True)
    [figure] = screen.figures()
    assert [shape["x0"] for shape in figure["layout"]["shapes"]] == [384]
    screen.pick(0, figure["data"][0]["customdata"][1])
    assert screen.count == figure["data"][0]["y"][1] and screen.workbench.run == tiny_run.name


def test_the_slider_scores_nothing_again(monkeypatch):
    screen = Screen(SAMPLE, [noisy(0), noisy(1)], "Threshold")
    for name in ("scoring.scored.exact_and_f1", "analysis.study.threshold_curve"):
        monkeypatch.setattr(f"squad_workbench.{name}", None)
    screen.set("Threshold", -1.0)
    assert json.loads(screen.all("[data-shapes]")[0]["data-shapes"])[0]["x0"] == -1
    assert len(screen.workbench._page.html) < 100_000


def test_a_run_that_lost_its_spans_and_one_that_always_abstains_are_called_out():
    bare = sw.Predictions(noisy(0).table[["answer", "null_odds"]])
    screen = Screen(SAMPLE, {"bare": bare, "shy": dict.fromkeys(SAMPLE.ids, "")}, "Threshold")
    assert "abstain more" in screen.text(".sw-view") and "shy abstains on 100%" in screen.text(".sw-warnings")
    screen.set("Threshold", 2)
    assert "under the threshold stay empty" in screen.text(".sw-warnings")


def test_a_run_is_matched_to_edited_rows_and_its_warning_reaches_the_header_and_the_report(tmp_path):
    numbered = sw.Questions(replace(q, id=str(row)) for row, q in enumerate(SAMPLE[:40]))
    run = stamped(noisy(0, numbered), numbered)
    rows = [replace(numbered[1], question="Who else?"), *numbered[2:][::-1]]
    edited = sw.Questions(replace(q, id=str(row)) for row, q in enumerate(rows))
    with pytest.warns(sw.WorkbenchWarning) as caught:
        f1 = sw.evaluate(edited, run)["f1"]
    for shared in (True, False):
        screen = Screen(edited, run, "Questions", shared=shared)
        assert screen.workbench.selection["answer"].tail(38).tolist() == run.table["answer"].tolist()[:1:-1]
    assert screen.scores["noisy0"]["F1"] == f"{f1:.2f}" and str(caught[0].message) in screen.text(".sw-warnings")
    screen.click("↓ Next")
    assert run["39"].candidates[0].text in screen.text(".sw-n-best")
    assert "has no prediction for 1 of" in sw.report(edited, run, tmp_path / "a.html").read_text("utf-8")


def test_without_labels_there_are_answers_and_confidence_but_no_scores(tmp_path):
    screen = Screen(UNLABELLED, [noisy(0), noisy(1)])
    assert list(screen.scores["noisy0"]) == ["Run", "Mean raw probability, %", "Abstains, %", "Threshold"]
    assert "raw p" in screen.text(".sw-list") and not screen.all(".sw-badge")
    assert not {"Questions", "What if"} & set(found := problems(screen)) and "needs labels" in found["Causes"]
    page = sw.report(UNLABELLED, [noisy(0), noisy(1)], tmp_path / "a.html").read_text("utf-8")
    body = page[page.index("<body") : page.index('<script id="sw-data"')]
    assert "How sure is noisy0?" in body and not re.search("Perfect abstainer|F1|False", body)


def test_a_gold_answer_with_no_words_is_flagged():
    assert "only articles or punctuation" in Screen(asked(["."]), [{"0": "wax"}], "Questions").text(".sw-card")


def trained(folder, run, scores, history, **settings):
    training = {"settings": sw.Settings(**settings).recorded(), "questions": {"name": "x"}}
    info = {"training": training | {"identity": {"head source": None}}, "scores": scores, "history": history}
    return sw.Predictions(run.table, run.candidates, info).save(folder)


def test_a_sweeps_folder_opens_and_each_run_shows_its_own_facts(tmp_path):
    log = [{"step": 1, "loss": 2.0}, {"step": 1, "eval_f1": 60.0}]
    trained("sweep/bert", noisy(0), {"f1": 70.0}, log, encoder="bert")
    trained("sweep/bidaf", noisy(1), {"f1": 60.0}, log, model="bidaf")
    doubts = {"accuracy": 80.0, "f1": 90.0}
    trained("sweep/doubter", doubter(), doubts, [log[0], log[1] | {"eval_accuracy": 80.0}], model="classifier")
    listed = sw.list_runs("sweep")
    assert listed["f1"].idxmax() == "bert" and listed.loc["doubter", "abstention_f1"] == 90
    assert (
        pd.isna(listed.loc["bidaf", "encoder"]) and listed.columns[0] == "held_out_f1" and "hidden_size" not in listed
    )
    assert "Accuracy" in sw.Runs("sweep")._page.html

    screen = Screen(SAMPLE, "sweep", "Runs")
    rows = screen.table(".sw-table")
    assert [(name, row["F1"]) for name, row in rows.items()] == [
        (name, row["F1"]) for name, row in screen.scores.items()
    ]
    assert [len(figure["data"]) for figure in screen.figures()] == [3, 2, 1]

    from squad_workbench.tour import tour_for

    assert str(tmp_path / "sweep") in tour_for("sample", ["sweep"], tmp_path).read_text()


def test_the_widget_goes_through_display(monkeypatch):
    shown = []
    monkeypatch.setattr("squad_workbench.dashboards.controls.display", lambda bundle, raw: shown.append(bundle))
    workbench = sw.Workbench(SAMPLE, noisy(0))
    workbench._ipython_display_()
    assert shown[0]["application/vnd.jupyter.widget-view+json"]["model_id"] == workbench.model_id


@pytest.mark.slow
def test_the_real_report_with_three_runs_is_under_15_mb(dev, systems, tmp_path):
    runs = {name: systems[name] for name in ("xlnet", "bert-base", "bert-leaderboard")}
    assert sw.report(dev, runs, tmp_path / "a.html").stat().st_size < 15e6


def test_a_slice_by_another_runs_result_is_selected_at_that_runs_threshold():
    runs = [noisy(0), noisy(1, spread=6)]
    screen = Screen(SAMPLE, runs, "Slices")
    screen.send('["set_threshold", "noisy1"]', -8)
    screen.send('["choose", "expression"]', "noisy1_exact == 100")
    screen.pick(0, ["False"])
    assert screen.count == (sw.outcomes(SAMPLE, runs[1], threshold=-8)["exact"] < 100).sum()


def test_hypotheses_offer_stanza_only_with_its_model(tmp_path, monkeypatch):
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path))
    assert Screen(SAMPLE[:5], noisy(0), "Hypotheses").value("Such as: spacy") != "stanza"
    (tmp_path / "en" / "ner").mkdir(parents=True)
    assert Screen(SAMPLE[:5], noisy(0), "Hypotheses").value("Such as: spacy") == "stanza"


def pure_noise(seed):
    odds = np.random.default_rng(seed).normal(-3, 1, len(SAMPLE))
    return sw.Predictions(pd.DataFrame({"answer": noisy(0).best_spans, "null_odds": odds})).renamed("noise")


def test_every_view_and_the_report_lead_with_the_held_out_score():
    tuned = sw.ensemble(SAMPLE, [noisy(0), noisy(1, spread=4)], tune=True).renamed("tuned")
    fair, flattered = (f"{tuned.scores[key]:.2f}" for key in ("held_out_f1", "f1"))
    screen = Screen(SAMPLE, [tuned, noisy(0)])
    assert fair != flattered and screen.tiles["F1 lost, held out"] == f"{100 - tuned.scores['held_out_f1']:.2f}"
    assert "Always abstaining scores 39.65" in screen.text(".sw-runs")
    for view, table in [
        ("Causes", ".sw-scores"),
        ("Ranking", ".sw-table"),
        ("Scorecard", ".sw-table"),
        ("Runs", ".sw-table"),
    ]:
        screen.workbench.show(view)
        row = screen.table(table)["tuned"]
        assert (list(row)[1], row["F1"], row["Tuned F1"]) == ("F1", fair, flattered) and float(row["Answerable F1"])
    screen.workbench.show("Is it real?")
    screen.pick(0, ["a_only"])
    assert screen.count == sw.compare(SAMPLE, tuned, noisy(0)).matrix["a_only"]
    assert f"tuned scores {fair} F1, held out ({flattered} tuned)" in sw.report(SAMPLE, tuned, "a.html").read_text()


def test_the_best_threshold_on_noise_is_no_gain_in_any_view():
    for seed in range(5):
        screen = Screen(SAMPLE, [pure_noise(seed), pure_noise(seed).renamed("before")], "Ranking")
        screen.click("Best F1")
        assert {row["Standing"] for row in screen.table(".sw-table").values()} == {
            "highest, but within chance",
            "within chance of the best",
        }
        screen.workbench.show("Scorecard")
        assert float(screen.table(".sw-table")["noise"]["F1"]) <= float(screen.scores["before"]["F1"]) + 0.5
        screen.workbench.show("Is it real?")
        assert "really better" not in screen.text(".sw-verdict")


def test_the_report_says_which_run_is_best_and_why_the_others_lose():
    gold = {q.id: q.answers[0].text if q.answers else "" for q in SAMPLE}
    runs = {"eager": noisy(0).best_spans.to_dict(), "gold": gold}
    page = sw.report(SAMPLE, runs, "a.html").read_text()
    assert (
        "<b>gold is best.</b>" in page and "eager is 39.65 behind. It loses most to “Took the plausible answer”" in page
    )
    assert "No run is shown to be best" in sw.report(SAMPLE, runs | {"twin": gold}, "b.html").read_text()


def test_trust_uses_the_held_out_confidence_or_says_that_there_is_none():
    calibrated = sw.threshold(SAMPLE, noisy(0), keep=True).renamed("calibrated")
    screen = Screen(SAMPLE, [calibrated, noisy(0)], "Trust")
    error = sw.reliability(SAMPLE, calibrated)["error"].sum()
    names = [trace["name"] for trace in screen.figures()[0]["data"][1:]]
    assert names[0] == f"calibrated: confidence, off by {error:.1f}" and "raw probability" in names[1]
    assert screen.text(".sw-view .sw-warning").startswith("Never calibrated: noisy0.")


def test_a_sweeps_seeds_share_a_row_and_a_colour_and_the_best_is_first():
    log = [{"step": 1, "loss": 2.0}]
    for head, f1 in [("highway", 60.0), ("linear", 70.0)]:
        for seed in range(3):
            trained(f"sweep/{head}-seed{seed}", noisy(seed), {"f1": f1 + seed}, log, head=head, seed=seed)
    screen = Screen.of(sw.Runs("sweep"))
    assert [(name, row["F1"]) for name, row in screen.table(".sw-table").items()] == [
        ("linear", "71.00 ± 1.00"),
        ("highway", "61.00 ± 1.00"),
    ]
    assert len({trace["line"]["color"] for trace in screen.figures()[0]["data"]}) == 2
    screen.click("linear", "tr")
    assert len(screen.table(".sw-table")) == 5 and len(screen.figures()[0]["data"]) == 3
    assert "Show all 6 runs" in Screen(SAMPLE, "sweep").text(".sw-runs")


def test_the_runs_view_follows_a_run_to_its_end(tmp_path):
    log = [{"step": 5, "loss": 2.0, "loss_aux": 1.0}]
    training = sw.load_predictions(trained("sweep/first", noisy(0), {"f1": 70.0}, log)).record.training
    screens = Screen.of(sw.Runs("sweep")), Screen(SAMPLE, "sweep", "Runs")
    (going := tmp_path / "sweep" / "second.partial").mkdir()
    settings = training["settings"] | {"head": "lstm"}
    progress = {"training": {**training, "settings": settings, "max_steps": 20}, "history": log}
    (going / "progress.json").write_text(json.dumps(progress))
    for screen in screens:
        screen.send(screen.all("[data-follows]")[0]["data-follows"])
        assert screen.table(".sw-table")["second"]["Training"] == "step 5 of 20"
        assert [len(figure["data"]) for figure in screen.figures()] == [2, 2]
    (going / "progress.json").unlink()
    trained("sweep/second", noisy(1), {"f1": 60.0}, log, head="lstm")
    for screen in screens:
        screen.send(screen.all("[data-follows]")[0]["data-follows"])
        assert float(screen.table(".sw-table")["second"]["F1"])
    assert "second" in screens[1].scores


@pytest.mark.filterwarnings("error::squad_workbench.WorkbenchWarning")
def test_many_runs_with_long_names_are_told_apart_and_warn_only_in_the_header():
    silent = dict.fromkeys(SAMPLE.ids[:-3], "")
    screen = Screen(
        SAMPLE, {f"learning_rate=3e-05-batch_size=16-epochs=2-seed{n}": silent for n in range(4)}, "Questions"
    )
    assert "no prediction for 3" in screen.text(".sw-warnings")
    assert list(screen.scores) == [f"lr=3e-05-bs=16-e=2-seed{n}" for n in range(4)]
    assert screen.text(".sw-others summary") == "no answer Missed answer 3 runs"


def test_a_few_of_many_runs_are_combined_in_a_few_clicks_that_say_what_they_did():
    screen = Screen(SAMPLE, {name: noisy(seed) for seed, name in enumerate("ABCDE")}, "Combine")
    screen.click("Tick none")
    screen.send(json.dumps(["include_run", "B"]), True)
    screen.set("Weight of B, exactly", "2")
    assert screen.message == "The weight of B is 2." and screen.tiles["Held-out F1"] == screen.scores["B"]["F1"]
    screen.set("Exact threshold", "-3")
    assert screen.message.startswith("A now abstains above -3")


def test_chinese_is_searched_and_selected_without_spaces():
    passage = "黑豹队的防守只丢了308分，并有四次触地得分。"
    rows = [
        {"id": id, "question": text, "context": passage, "answer": "308"}
        for id, text in [("a", "谁赢了？"), ("b", "黑豹队的防守丢了多少分？")]
    ]
    screen = Screen(sw.load_questions(rows), {"A": {"a": "", "b": ""}}, "Slices")
    assert screen.value("Slice by") == "passage_words"
    screen.workbench.show("Label")
    screen.workbench.filter(search="黑豹队丢了多少分")
    assert list(screen.workbench.selection.index) == ["b"]
    screen.send(json.dumps(["choose", "words"]), "防守 ... 308")
    screen.send(json.dumps(["find_span", "b"]))
    assert "Selected “防守只丢了308”" in screen.message
