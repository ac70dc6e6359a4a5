import json
import shutil

import pandas as pd
import pytest
from helpers import python

import squad_workbench as sw
from squad_workbench.reproduction.papers import METHODS, in_groups
from squad_workbench.training import sweeps
from squad_workbench.training.fitting import fit_job

pytestmark = pytest.mark.slow
TRAIN, DEV = sw.sample().split(0.5)
ONLY_AT_FULL = {"bert", "bert-uncased", "verify-large", "verify-large-tuned", *in_groups("classifiers")} - {
    "classifier"
}


@pytest.fixture(scope="module")
def trained():
    """The folders that were trained. They train in this process, which saves starting a kernel for each."""
    names = []

    def train_here(job, parameters, out, **options):
        names.append(out.name)
        fit_job(job, out, resume=True, overwrite=False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeps, "train_job", train_here)
        yield names


@pytest.fixture(scope="module")
def trial(trained, tmp_path_factory, tiny_reader, wordnet, spacy_model):
    out, tagger = tmp_path_factory.mktemp("reproduction") / "out", f"spacy:{spacy_model}"
    options = {"encoder": tiny_reader, "wordnet": wordnet, "tagger": tagger, "conll_tagger": tagger}
    return out, sw.reproduce(train=TRAIN, dev=DEV, out=out, scale="trial", **options).set_index("method")


def test_every_method_of_the_scale_runs_and_scores_as_evaluate_does(trial):
    out, rows = trial
    assert set(rows.index[rows["f1"].isna()]) == ONLY_AT_FULL
    assert rows.loc[sorted(ONLY_AT_FULL), "note"].str.startswith("Not part of the trial scale").all()
    for name, row in rows.dropna(subset="f1").iterrows():
        assert row["start"] == ("cold" if name.startswith("bidaf") else "warm")
        run = sw.load_predictions(out / "runs" / f"{'warm-' if row['start'] == 'warm' else ''}{name}-seed0")
        assert row["f1"] == pytest.approx(sw.evaluate(out / "dev.json", run.held_out)["f1"])
    assert rows.loc["ensemble-5", "note"] == "Without bert, verify-large"
    assert sw.load_predictions(out / "runs" / "warm-ensemble-4-seed0").scores["weights"] == [1, 1, 1, 0.2, 1.2, 1, 1]


def test_the_report_has_its_tables_and_figures_and_needs_no_network(trial, browser):
    out, rows = trial
    tables, figures = ({path.stem for path in (out / folder).iterdir()} for folder in ("tables", "figures"))
    assert len(list((out / "tables").iterdir())) == 3 * len(tables) and len(figures) == 5
    highway = pd.read_csv(out / "tables" / "readers.csv").set_index("Method").loc["A's highway head (warm)"]
    assert (highway["F1"], highway["Published F1"]) == pytest.approx((rows.loc["albert-highway", "f1"], 81.21))

    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())
    assert page.locator("table").count() == len(tables)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == len(figures)
    assert all(url.startswith(("file:", "data:")) for url in requests)
    assert page.locator(".conclusions td:nth-child(3)").all_inner_texts() == ["Not tested"] * 7
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()


@pytest.fixture
def copy(trial, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("squad_workbench.reproduction.reproduction.write_report", lambda folder: folder)
    trained.clear()
    return {"train": TRAIN, "dev": DEV, "scale": "trial", "out": shutil.copytree(trial[0], tmp_path / "moved")}


def test_a_second_command_keeps_the_settings_and_redoes_nothing(trial, trained, copy, capsys):
    pd.testing.assert_frame_equal(sw.reproduce(**copy).set_index("method"), trial[1])
    assert not trained and "] Finished" not in capsys.readouterr().err


def test_finished_runs_are_reported_where_their_encoder_has_gone(trial, copy, tiny_reader):
    moved = shutil.move(tiny_reader, f"{tiny_reader}-moved")
    try:
        pd.testing.assert_frame_equal(sw.reproduce(**copy, only="report").set_index("method"), trial[1])
    finally:
        shutil.move(moved, tiny_reader)


def test_a_heads_option_goes_to_the_heads_that_take_it(trained, copy):
    sw.reproduce(**copy, only=["albert", "albert-highway"], layers=2)
    assert len(trained) == 1 and trained[0].startswith("warm-albert-highway")


def test_a_changed_model_is_trained_anew_and_its_steps_are_not_reported_stale(trained, copy):
    rows = sw.reproduce(**copy, only="bidaf", hidden_size=4).set_index("method")
    assert len(trained) == 1 and (copy["out"] / "runs" / "bidaf-seed0").is_dir()
    assert rows.loc[in_groups("ensembles", "entities"), "f1"].isna().all() and rows.loc["verify", "seeds"] == 1
    rows = sw.reproduce(**copy, only="entities-fine-x2").set_index("method")
    assert len(trained) == 1 and rows.loc[["ensemble-1", "entities-fine-x2"], "f1"].notna().all()


def test_more_seeds_of_one_method_leave_the_rest_alone(trained, copy):
    sw.reproduce(**copy, only="verify", seeds=2)
    seeds = sw.reproduce(**copy, only="report").set_index("method")["seeds"]
    assert trained == ["warm-albert-seed1", "warm-classifier-seed1"]
    assert seeds[["albert", "verify", "ensemble-5"]].tolist() == [2, 2, 1]


def test_a_method_that_cannot_run_says_why_and_stops_no_other(copy, tmp_path):
    broken = {"glove": tmp_path / "absent.txt", "wordnet": tmp_path, "tagger": f"spacy:{tmp_path}"}
    with pytest.warns(sw.WorkbenchWarning, match="could not run"):
        sw.reproduce(**copy, **broken, only=["ensemble-3", "entities-fine-x2"])
    notes = sw.reproduce(**copy, only="report").set_index("method")["note"]
    assert "absent.txt" in notes["bidaf"] and "not a WordNet folder" in notes["albert-augmented"]
    assert "Cannot load the tagger" in notes["entities-fine-x2"]
    assert notes["ensemble-3"] == "Without bert, bidaf, albert-augmented"
    with pytest.raises(sw.WorkbenchError, match=r"No method could run.*absent.txt"):
        sw.reproduce(**copy, only="bidaf")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"scale": "full"}, "scale trial"), ({"train": TRAIN[1:]}, "other train"), ({"dev": DEV[1:]}, "other dev")],
)
def test_another_experiment_needs_another_folder(copy, change, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.reproduce(**copy | change)


def test_the_command_trains_through_papermill(tmp_path):
    data = ["--train", sw.save_questions(TRAIN, tmp_path / "train.json"), "--dev", "sample", "--out", tmp_path / "out"]
    done = python("-m", "squad_workbench", "reproduce", *data, "--scale", "trial", "--only", "bidaf", "--json")
    assert done.returncode == 0, done.stderr
    rows = {row["method"]: row for row in json.loads(done.stdout)["rows"]}
    assert list(rows) == list(METHODS) and rows["bidaf"]["f1"] is not None
    assert (rows["albert"]["published_f1"], rows["albert"]["f1"]) == (81.91, None)
    assert (tmp_path / "out" / "runs" / "bidaf-seed0" / "report.ipynb").is_file()
    assert "are left out" in (tmp_path / "out" / "report.html").read_text("utf-8")
