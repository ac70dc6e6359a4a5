import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.questions.questions import Questions
from squad_workbench.reproduction import contents
from squad_workbench.reproduction.conclusions import CLAIMS, FAILS, HOLDS, OPEN, UNTESTED, conclusion, finding, verdict
from squad_workbench.reproduction.papers import METHODS, PUBLISHED_TYPES, course_split, in_groups, is_course_dev
from squad_workbench.reproduction.results import Data, Entry, Record, Results, change
from squad_workbench.reproduction.scales import SCALES, changed_settings, scale_models, scale_trials
from squad_workbench.runs.predictions import with_record
from squad_workbench.scoring.resampling import Estimate
from squad_workbench.training.write_up import Table, save_table

TRAINED = {name for name, method in METHODS.items() if method.step is None}


def test_published_scores_agree_with_the_presets():
    for name, paper in sw.presets()["paper"].items():
        if name in in_groups("baselines", "readers", "heads", "augmentation") and METHODS[name].f1:
            assert f"{METHODS[name].exact:.2f} / {METHODS[name].f1:.2f}" in paper


def test_every_method_comes_after_its_inputs():
    order = list(METHODS)
    assert all(order.index(each) < order.index(name) for name in order for each in METHODS[name].inputs)


@pytest.mark.parametrize("scale", SCALES)
def test_each_scale_has_every_head_and_names_only_methods(scale):
    trials = scale_trials(scale)
    names = {trial.group for trial in trials}
    assert {"albert", "classifier", "bidaf", "bidaf-chars", *in_groups("heads", "augmentation")} <= names <= TRAINED
    assert (names == TRAINED) == (scale == "full")
    assert len(trials) == len(names) * (3 if scale == "laptop" else 1)


def test_a_setting_goes_to_the_models_that_it_applies_to_and_is_named(tiny_reader, wordnet):
    models, _ = scale_models("full", {"encoder": tiny_reader, "hidden_size": "7", "wordnet": wordnet})
    changed = {model.method: changed_settings(model) for model in models}
    assert changed["bidaf"] == {"hidden_size": "7"} and changed["albert-augmented"] == {"encoder": tiny_reader}
    assert {model.method for model in models if not model.warm} == {"bidaf", "bidaf-chars"}


def test_a_bare_encoder_is_no_warm_start_and_a_missing_one_is_a_reason(tiny_encoder, tmp_path):
    assert not any(model.warm for model in scale_models("laptop", {"encoder": tiny_encoder})[0])
    models, _ = scale_models("laptop", {"encoder": str(tmp_path)})
    assert {model.method for model in models if not model.problem} == {"bidaf", "bidaf-chars"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "laptpo"}, "Did you mean 'laptop'"),
        ({"only": "albert-higway"}, "Did you mean 'albert-highway'"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"seed": 1}, "seeds=3"),
        ({"seeds": 0}, "at least 1"),
        ({"head": "lstm"}, "tells the papers' methods apart"),
        ({"keep": "best"}, "no held-out score"),
        ({}, "Every dev passage is in the training data"),
        ({"tagger": "spcy"}, "Did you mean 'spacy'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tiny_reader, tmp_path, options, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.reproduce(train="sample", dev="sample", out=tmp_path / "out", **{"encoder": tiny_reader} | options)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(sw.WorkbenchError, match="is not a reproduction"):
        sw.reproduce(train="sample", dev="sample", out=tmp_path)


def test_the_estimate_writes_nothing_and_counts_only_what_is_chosen(tmp_path, tiny_reader, capsys):
    options = {
        "train": sw.sample()[:40],
        "dev": "sample",
        "out": tmp_path / "out",
        "encoder": tiny_reader,
        "only": "verify",
    }
    one, three = (sw.reproduce(**options, seeds=seeds, estimate=True).set_index("method") for seeds in (1, 3))
    assert set(one.index[one["minutes"] > 0]) == {"albert", "classifier", "verify"}
    assert three["minutes"].sum() > 2 * one["minutes"].sum() and one["f1"].isna().all()
    said = capsys.readouterr().err
    assert "albert (warm start): 1 min" in said and "Leaving out" in said and not (tmp_path / "out").exists()


def test_the_course_split_is_the_papers_dev_set(dev, real_data):
    split = course_split(dev)
    official = json.loads((real_data / "squad2" / "course-to-official-ids.json").read_text())
    assert set(split.ids) == set(official.values()) and is_course_dev(split) and not is_course_dev(dev)
    assert sum(sw.question_type(q.question, literal=True) == "Count" for q in split) == PUBLISHED_TYPES["Count"]


def test_other_data_is_not_split():
    assert course_split(sw.sample()).ids == sw.sample().ids


GAIN, LOSS = Estimate(2, 1, 3, 0.001), Estimate(-2, -3, -1, 0.001)
NOTHING, UNSURE, NOT_RUN = Estimate(0, -0.1, 0.1, 1), Estimate(0.5, -1, 2, 0.5), Estimate(*[np.nan] * 4)
LUCKY = Estimate(1, 0.05, 1.95, 0.04)


@pytest.mark.parametrize(
    ("changes", "direction", "expected", "result"),
    [
        ([GAIN], 1, True, HOLDS),
        ([LUCKY], 1, True, HOLDS),
        ([LOSS], 1, True, FAILS),
        ([NOTHING], 1, True, FAILS),
        ([UNSURE], 1, True, OPEN),
        ([LOSS, LOSS], -1, True, HOLDS),
        ([LOSS, NOTHING], -1, True, OPEN),
        ([GAIN, NOTHING], -1, True, FAILS),
        ([LOSS, NOTHING], 1, False, HOLDS),
        ([LOSS, NOT_RUN], 1, False, OPEN),
        ([LOSS, UNSURE], 1, False, OPEN),
        ([LOSS, LUCKY], 1, False, OPEN),
        ([NOT_RUN, GAIN], 1, False, FAILS),
    ],
)
def test_verdicts(changes, direction, expected, result):
    assert verdict([finding(found, direction, len(changes)) for found in changes], expected) == result


@pytest.fixture
def made_up(tmp_path):
    """A linear head that misses every other question, a perfect highway head, and two seeds of each."""
    questions, entries = sw.sample(), {"bert-uncased": Entry(planned=False)}
    gold = {q.id: q.answers[0].text if q.answers else "" for q in questions}
    for seed in (0, 1):
        weak = gold | {id: f"wrong {id}" for id in questions.ids[seed::2]}
        for name, answers in [("albert", weak), ("albert-highway", gold), ("bert-lstm", weak)]:
            sw.load_predictions(answers).save(tmp_path / "runs" / f"{name}{seed}")
            entries.setdefault(name, Entry(warm=True)).runs[seed] = f"{name}{seed}"
    data = Data(name="sample", count=len(questions), fingerprint=questions.fingerprint)
    return Results(tmp_path, Record(scale="laptop", train=data, dev=data, methods=entries), questions)


def test_a_change_is_what_compare_gives(made_up):
    found = change(made_up, "albert-highway", "albert")
    compared = sw.compare("sample", *(list(made_up.runs[name].values()) for name in ("albert-highway", "albert")))
    assert found[:3] == pytest.approx((compared.f1_difference, compared.low, compared.high))


def test_a_better_head_refutes_the_papers_except_in_a_trial(made_up):
    result, evidence = conclusion(made_up, CLAIMS[0])
    assert result == FAILS and "A's highway head (warm) against A's linear head (warm)" in evidence
    assert conclusion(made_up, CLAIMS[1]) == (UNTESTED, "Not run.")
    made_up.record.scale = "trial"
    assert conclusion(made_up, CLAIMS[0])[0] == UNTESTED


def test_a_table_names_warm_starts_stand_ins_and_gaps(made_up):
    table = contents.score_table(made_up, "readers")
    assert table.frame.set_index("Method").loc["B's LSTM head (warm)", "Change"] == 0
    for text in (table.markdown(), table.latex(), table._repr_html_()):
        assert "already fine-tuned" in text and "albert stands in" in text and "Not run yet" in text


def test_users_text_stays_text_in_every_form(tmp_path):
    odd = r"a|b <i>_x_ 5% $ \ {y}"
    table = save_table(Table("odd", "Caption.", pd.DataFrame([{"Method": odd, "F1": 1 / 3, "Note": odd}])), tmp_path)
    assert "<i>" not in table._repr_html_()
    assert r"| a\|b \<i>\_x\_ 5% \$ \\ {y} | 0.33 |" in (tmp_path / "odd.md").read_text()
    assert r"\_x\_ 5\% \$ \textbackslash{} \{y\} & 0.33" in (tmp_path / "odd.tex").read_text()
    assert pd.read_csv(tmp_path / "odd.csv")["F1"][0] == pytest.approx(1 / 3)


GOLD = {q.id: q.answers[0].text if q.answers else "" for q in sw.sample()}


def results_of(folder, methods, questions=None, seeds=2):
    """`methods` gives each one's wrong answers, and its frozen encoder or its inputs."""
    questions, entries = questions or sw.sample(), {"bert-uncased": Entry(planned=False)}
    for name, (wrong, source) in methods.items():
        is_model = isinstance(source, str)
        settings = {"encoder": source, "freeze_encoder": True} if is_model else {}
        run = sw.load_predictions(GOLD | {id: f"wrong {id}" for id in wrong})
        with_record(run, training={"settings": settings}).save(folder / "runs" / name)
        entries[name] = Entry(runs=dict.fromkeys(range(seeds), name), inputs=[] if is_model else source, warm=True)
    data = Data(name="sample", count=len(questions), fingerprint=questions.fingerprint)
    return Results(folder, Record(scale="laptop", train=data, dev=data, methods=entries), questions)


def verdicts(results):
    return {claim.text: conclusion(results, claim)[0] for claim in CLAIMS}


@pytest.mark.parametrize(("encoder", "expected"), [("tiny", UNTESTED), ("large", HOLDS)])
def test_only_independent_models_test_the_verifier_and_the_ensemble(tmp_path, encoder, expected):
    half = sw.sample().ids[::2]
    models = {"albert": (half, "tiny"), "albert-augmented": (half, "tiny"), "classifier-large": (half, encoder)}
    verifiers = {
        "verify-large": (half, ["albert", "classifier-large"]),
        "verify-large-tuned": ([], ["albert", "classifier-large"]),
    }
    members = ["albert", "bidaf", "verify-large"]
    vote = {"bidaf": (half, ""), "ensemble-5": (half, members), "ensemble-tuned": ([], members)}
    results = results_of(tmp_path, models | verifiers | vote)
    found = verdicts(results)
    assert found["A larger verifier helps"] == found["The ensemble wins"] == expected
    assert found["Augmentation hurts"] == found["A verifier helps"] == UNTESTED
    assert "albert + 0.7 bidaf + 2.5 verify-large" in contents.score_table(results, "ensembles").markdown()


def test_states_that_were_shaped_for_the_linear_head_test_no_other(tmp_path):
    results = results_of(tmp_path, {"albert": ([], "tiny"), "albert-highway": (sw.sample().ids[::2], "tiny")})
    assert conclusion(results, CLAIMS[0]) == (
        UNTESTED,
        "The frozen encoder was fine-tuned under a linear head, which favours that head.",
    )


def test_a_verdict_from_one_seed_says_so(tmp_path):
    models = {"albert": (sw.sample().ids[::2], "tiny"), "classifier-large": ([], "large")}
    results = results_of(tmp_path, models | {"verify-large-tuned": ([], list(models))}, seeds=1)
    assert verdicts(results)["A larger verifier helps"] == "Holds, on one seed"


@pytest.mark.parametrize(("fails_on", "expected"), [("long", HOLDS), ("short", FAILS), ("both", OPEN)])
def test_the_lstm_claim_is_about_long_passages_and_not_about_a_worse_head(tmp_path, fails_on, expected):
    kinds = {id: "long" if row % 4 < 2 else "short" for row, id in enumerate(sw.sample().ids)}
    lengths = {"long": 150, "short": 50}
    questions = Questions(
        replace(
            q,
            context=f"{q.title} {'word ' * lengths[kinds[q.id]]}",
            answers=tuple(replace(a, start=None) for a in q.answers),
        )
        for q in sw.sample()
    )
    draws = np.random.default_rng(0).random(len(kinds))
    wrong = [id for id, draw in zip(kinds, draws, strict=True) if draw < 0.5 and fails_on in (kinds[id], "both")]
    results = results_of(tmp_path, {"albert": ([], "tiny"), "bert-bilstm": (wrong, "tiny")}, questions)
    assert verdicts(results)["An LSTM does worse on long passages"] == expected


def test_the_laptop_has_three_encoders_and_no_published_figure_is_another_papers(made_up):
    encoders = {trial.group: trial.overrides.get("encoder") for trial in scale_trials("laptop")}
    assert len({encoders[name] for name in ("albert", "bert", "classifier-large")}) == 3
    assert np.isnan(contents.published_change("bert-bilstm-dropout"))
    assert np.isnan(
        contents.empty_table(made_up).frame.set_index("Method").loc["A's linear head (warm)", "Empty in B, %"]
    )
