from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import attrgetter

import numpy as np
import openpyxl
import pytest
from helpers import asked, classifier, n_best, noisy

import squad_workbench as sw
from squad_workbench.analysis.comparison import paired
from squad_workbench.analysis.slicing import find_weak
from squad_workbench.analysis.study import Study

SAMPLE = sw.sample()
GOLD = {question.id: question.answers[0].text if question.answers else "" for question in SAMPLE}


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
@pytest.mark.parametrize(
    ("golds", "run", "cause"),
    [
        ([], {"0": "wax"}, "Answered an unanswerable question"),
        (["wax"], n_best(null=0.6, soft_wax=0.4), "Abstained, best span right"),
        (["wax"], n_best(null=0.6, honey=0.4), "Abstained, span wrong or unknown"),
        (["wax"], {"0": ""}, "Abstained, span wrong or unknown"),
        (["wax"], {"0": "SOFT  WAX"}, "Span too long"),
        (["wax", "make soft wax and honey"], {"0": "soft wax and honey"}, "Span too short"),
        (["soft wax"], {"0": "wax and"}, "Partly overlapping"),
        (["wax and honey"], {"0": "sun and rain"}, "Wrong sentence"),
        (["wax"], {"0": "honey"}, "Wrong span, right sentence"),
        (["wax"], {"0": "It is wax."}, "Not in the passage"),
        (["beeswax"], {"0": "wax"}, "Gold answer not in the passage"),
        (["wax"], {"1": "wax"}, "No prediction"),
    ],
)
def test_each_cause(golds, run, cause):
    questions = asked(golds, ["wax"], context="Bees make soft wax and honey. They like sun and rain.")
    assert sw.outcomes(questions, run).loc["0", "cause"] == cause


def test_real_losses_add_up_and_every_imperfect_question_has_a_cause(dev, systems):
    for run in systems.values():
        causes, scores = sw.errors(dev, run), sw.evaluate(dev, run)
        assert causes["f1_lost"].sum() == pytest.approx(100 - scores["f1"])
        assert causes["questions"].sum() == round(len(dev) * (1 - scores["exact"] / 100))


def test_headroom_by_hand():
    entries = [{"text": "honey", "probability": 0.6}, {"text": "wax", "probability": 0.4}]
    table = sw.headroom(asked(["wax"], [], [], ["honey"]), dict.fromkeys("0123", entries))
    assert table["gain"].tolist() == [50, 25, 75]


def test_slices_by_attribute_extra_column_query_and_function():
    questions = sw.load_questions(SAMPLE.to_frame().assign(shelf=np.arange(len(SAMPLE)) % 2))
    run = {id: text if number % 2 else "no " + id for number, (id, text) in enumerate(GOLD.items())}
    for by in ("shelf", "shelf > 0", lambda question: question.extra["shelf"]):
        assert sw.slices(questions, run, by)["exact"].tolist() == [0, 100]
    assert sw.slices(questions, GOLD, "shelf", against=run)["f1_difference"].round().tolist()[1] == 0
    assert sw.slices(questions, run, "passage_words")["questions"].sum() == len(SAMPLE)
    with pytest.raises(sw.WorkbenchError, match=r"'shelve'.*shelf"):
        sw.slices(questions, run, "shelve")


def simulated(questions, chance, seed):
    right = np.random.default_rng(seed).random(len(questions)) < chance
    return {
        q.id: (q.answers[0].text if q.answers else "") if ok else f"zzz{q.id}"
        for q, ok in zip(questions, right, strict=True)
    }


def test_a_planted_pair_is_found_once_and_noise_gives_nothing(dev):
    study = Study(dev, {f"noise{seed}": simulated(dev, 0.85, seed) for seed in range(8)})
    assert all(find_weak(study, name).empty for name in study.runs)
    assert find_weak(study, "noise0", "noise1").empty
    table = study.attributes("noise0")
    planted = (table["question_type"] == "Person") & (table["answer_type"] == "no answer")
    study = study.with_run("planted", sw.load_predictions(simulated(dev, np.where(planted, 0.55, 0.85), 99)))
    for against in (None, "noise0"):
        found = find_weak(study, "planted", against)
        assert found["slice"].tolist() == ["question_type = Person and answer_type = no answer"]
        assert found["ids"][0] == table.index[planted].tolist()


def test_a_comparison_is_paired_and_adds_up():
    found, mirrored = sw.compare(SAMPLE, GOLD, noisy(0)), sw.compare(SAMPLE, noisy(0), GOLD)
    assert (
        found.f1_difference
        == pytest.approx(100 - sw.evaluate(SAMPLE, noisy(0))["f1"])
        == found.causes["f1_difference"].sum()
    )
    assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))
    assert sum(found.matrix.values()) == len(SAMPLE) and found.matrix["b_only"] == 0
    assert "really better" in found.verdict and "really worse" in mirrored.verdict
    assert "chance could explain" in sw.compare(SAMPLE, noisy(0), noisy(1)).verdict
    same = sw.compare(SAMPLE, noisy(0), noisy(0))
    assert same.identical and (same.low, same.high, same.p_value) == (0, 0, 1)
    assert "resampling passages" in sw.compare(SAMPLE[:60], GOLD, noisy(0)).verdict


def test_runs_that_cover_different_questions_can_be_compared_on_the_shared_ones():
    part = dict(list(GOLD.items())[:100])
    with pytest.warns(sw.WorkbenchWarning, match="shared=True"):
        assert sw.compare(SAMPLE, GOLD, part).f1_difference > 50
    assert sw.compare(SAMPLE, GOLD, part, shared=True).identical


def test_groups_of_seeds_are_not_fooled_by_seed_luck():
    generator, articles, false_alarms = np.random.default_rng(0), np.arange(480) // 30, 0
    for _ in range(400):
        a, b = generator.normal(size=(2, 3, 480)) + generator.normal(0, 0.3, (2, 3, 1))
        false_alarms += paired(a, b, articles).p_value < 0.05
    assert 4 <= false_alarms <= 30
    assert "articles and seeds" in sw.compare(SAMPLE, [noisy(0), noisy(1)], [noisy(2), noisy(3)]).verdict


def test_calibration_and_risk_by_hand():
    questions = asked(["wax"], ["honey"], ["wax"], [])
    run = {
        str(n): [{"text": "wax", "probability": p}, {"text": "", "probability": 1 - p}]
        for n, p in enumerate([0.95, 0.95, 0.65, 0.55])
    }
    assert sw.reliability(questions, run)["error"].sum() == pytest.approx((2 * 45 + 35 + 55) / 4)
    assert sw.risk_coverage(questions, run)[["coverage", "risk"]].round().to_numpy().tolist() == [
        [50, 50],
        [75, 33],
        [100, 50],
    ]
    with pytest.raises(sw.WorkbenchError, match="only answers"):
        sw.reliability(SAMPLE, GOLD)


def test_notes_are_shared_and_belong_to_their_questions(tmp_path):
    path = tmp_path / "notes.sqlite"
    assert sw.Notes(SAMPLE, path).tags == {} and not path.exists()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: sw.Notes(SAMPLE, path).tag(id, "it's odd"), SAMPLE.ids[:12]))
    notes = sw.Notes(SAMPLE[:3], path)
    notes.untag(SAMPLE.ids[0], "it's odd")
    notes.save_slice("first", SAMPLE.ids[:2])
    with pytest.raises(sw.WorkbenchError, match="already a slice"):
        notes.save_slice("first", SAMPLE.ids[:1])
    again = sw.Notes(SAMPLE, path)
    assert sorted(again.tags["it's odd"]) == SAMPLE.ids[1:12] and again.slices == {"first": SAMPLE.ids[:2]}
    assert sw.Notes([{"id": SAMPLE.ids[1], "question": "Other?", "context": "Other."}], path).tags == {}


def test_a_selection_exports_as_json_and_as_text_in_a_spreadsheet(tmp_path):
    questions = asked(["=1+1"], [], context="So =1+1 \x0b is two", question="=SUM(A1)")
    workbench = sw.Workbench(questions, [{"0": "=1+1", "1": "two"}])
    workbench.filter(outcome="Right answer")
    assert list(sw.load_questions(workbench.export(tmp_path / "a.json"))) == [questions[0]]
    header, row = openpyxl.load_workbook(workbench.export(tmp_path / "a.xlsx")).active.rows
    cells = {title.value: (cell.value, cell.data_type) for title, cell in zip(header, row, strict=True)}
    assert [cells[name] for name in ("question", "prediction", "id", "f1")] == [
        ("=SUM(A1)", "s"),
        ("=1+1", "s"),
        ("0", "s"),
        (100, "n"),
    ]


def test_a_value_that_most_questions_have_is_a_slice_of_its_own():
    rare = {id: number for number, id in enumerate(SAMPLE.ids[:20])}
    for common in (-1, 1000):
        table = sw.slices(SAMPLE, noisy(0), lambda question, common=common: rare.get(question.id, common))
        assert dict(zip(table["slice"], table["questions"], strict=True)) == {"0–19": 20, str(common): len(SAMPLE) - 20}


def test_missing_predictions_stay_in_the_denominator():
    half = noisy(0).subset(SAMPLE.ids[:100])
    with pytest.warns(sw.WorkbenchWarning, match="no prediction"):
        risk, bins = sw.risk_coverage(SAMPLE, half), sw.reliability(SAMPLE, half)
        cells, bars = sw.plot_answerability(SAMPLE, half).data
    assert risk["coverage"].iloc[-1] == pytest.approx(100 * 100 / len(SAMPLE)) and bins["questions"].sum() == 100
    abstained = sum(float(row[1].split("<br>")[1].rstrip("%")) for row in cells.text)
    assert abstained == pytest.approx(bars.x[0], abs=0.1)


def test_a_column_of_the_data_never_takes_the_place_of_a_result():
    clashing = sw.Questions(replace(q, extra={"confidence": "high", "cause": "flood", "overlap": 1}) for q in SAMPLE)
    run = noisy(0)
    plain, table = sw.outcomes(SAMPLE, run), sw.outcomes(clashing, run)
    assert set(table) - set(plain) == {"confidence_data", "cause_data", "overlap_data"}
    assert table[list(plain)].equals(plain)
    assert sw.weak_slices(clashing, run)["slice"].tolist() == sw.weak_slices(SAMPLE, run)["slice"].tolist()
    workbench = sw.Workbench(clashing, run)
    workbench.filter(f"cause == {(cause := plain['cause'].mode()[0])!r}")
    assert len(workbench.selection) == (plain["cause"] == cause).sum()
    with pytest.raises(sw.WorkbenchError, match="'article' is a built-in column"):
        sw.Workbench(SAMPLE, run, attributes={"article": len})


def test_intervals_on_few_passages_are_possible_scores_and_agree_with_their_p_value():
    few = SAMPLE[:25]
    perfect, wrong = {q.id: q.answers[0].text if q.answers else "" for q in few}, dict.fromkeys(few.ids, "zzz")
    table = sw.ranking(few, [perfect, wrong, noisy(0, few, spread=6)])
    assert (table["low"] >= 0).all() and (table["low"] < table["high"]).all() and (table["high"] <= 100).all()
    found = sw.compare(few, perfect, wrong)
    assert found.p_value > 0.05 and -100 <= found.low < 0 and found.high == 100


def test_a_classifier_has_accuracy_and_no_f1():
    doubter = classifier(np.linspace(0, 1, len(SAMPLE)), SAMPLE.ids)
    assert list(sw.slices(SAMPLE, doubter)) == ["slice", "questions", "accuracy", "low", "high"]
    assert sw.plot_slices(SAMPLE, doubter).layout.title.text.startswith("Accuracy by question_type")
    for function in (sw.errors, sw.headroom, lambda *given: sw.slices(*given, against=noisy(0))):
        with pytest.raises(sw.WorkbenchError, match="needs answers"):
            function(SAMPLE, doubter)


def test_slices_without_values_and_rules_without_names():
    unanswerable = SAMPLE.filter(lambda question: not question.answerable)
    run = noisy(0, unanswerable)
    assert sw.slices(unanswerable, run, "answer_words")["f1"].empty
    with pytest.raises(sw.WorkbenchError, match="has a value for answer_words"):
        sw.plot_slices(unanswerable, run, "answer_words")
    assert sw.plot_slices(unanswerable, run, attrgetter("title")).layout.title.text.startswith("F1 by your function")


def test_infinity_is_exported_as_text(tmp_path):
    path = sw.Workbench(SAMPLE, noisy(0), attributes={"ratio": "question_words / 0"}).export(tmp_path / "x.xlsx")
    columns = {name: values for name, *values in openpyxl.load_workbook(path).active.iter_cols(values_only=True)}
    assert set(columns["ratio"]) == {"inf"}


@pytest.mark.parametrize("seed", range(8))
def test_the_threshold_in_a_legend_gives_the_score_beside_it(seed):
    run = noisy(seed)
    *_, score, _, threshold = sw.plot_threshold(SAMPLE, run).data[-1].name.removesuffix(", tuned").split()
    assert f"{sw.evaluate(SAMPLE, run, threshold=float(threshold))['f1']:.2f}" == score


def test_a_dict_of_answers_in_place_of_runs_is_explained():
    with pytest.raises(sw.WorkbenchError, match="put a dict of answers in a list"):
        sw.plot_errors(SAMPLE, dict.fromkeys(SAMPLE.ids, ""))


def test_a_slice_can_be_renamed_and_deleted(tmp_path):
    notes = sw.Notes(SAMPLE, tmp_path / "notes.sqlite")
    notes.save_slice("first", SAMPLE.ids[:2])
    notes.save_slice("last", SAMPLE.ids[-1:])
    with pytest.raises(sw.WorkbenchError, match="already a slice"):
        notes.rename_slice("first", "last")
    notes.rename_slice("first", "openers")
    notes.delete_slice("last")
    assert notes.slices == {"openers": SAMPLE.ids[:2]}
    with pytest.raises(sw.WorkbenchError, match="Unknown slice 'last'"):
        notes.delete_slice("last")


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_a_verdict_names_missing_predictions_as_its_cause():
    part = sw.load_predictions(dict(list(GOLD.items())[:30])).renamed("part")
    for found in (sw.compare(SAMPLE, part, GOLD), sw.compare(SAMPLE, GOLD, part)):
        assert found.verdict.startswith("Mostly because part has no prediction for 197 of the 227 questions")
