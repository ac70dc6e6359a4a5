"""The first line of a command is the fair one, and a regression fails a build."""

import json
import shlex
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from helpers import hashing_reader, noisy

import squad_workbench as sw
from squad_workbench.cli.main import main
from squad_workbench.runs.matching import provenance
from squad_workbench.runs.predictions import with_record
from squad_workbench.runs.seen import passage_hashes
from squad_workbench.scoring.acceptance import answers_to_check

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def trained_on(questions, run):
    return with_record(run, seen=replace(run.record.seen, trained=passage_hashes(questions)))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, run in {"good": noisy(0, spread=1), "twin": noisy(1, spread=1), "poor": noisy(2, spread=9)}.items():
        run.save(folder / name)
    sw.threshold("sample", noisy(2, spread=4), folder / "tuned", best=True)
    sw.export(folder / "tuned", folder / "export.json")
    trained_on(sw.sample(), noisy(0, spread=0.1)).save(folder / "seen")
    noisy(0, spread=0.1).save(folder / "seen-twin")
    trained_on(sw.sample()[:100], noisy(0)).save(folder / "half-seen")
    return folder


@pytest.fixture
def command(runs, monkeypatch, capsys):
    monkeypatch.chdir(runs)
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)  # main replaces it.
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.parametrize("line", ["evaluate sample {}", "errors sample {}", "scorecard sample {}"])
@pytest.mark.parametrize("run", ["good", "tuned", "export.json", "half-seen"])
def test_the_first_line_has_the_fair_score_and_what_could_belie_it(command, line, run):
    scores = json.loads(command(f"evaluate sample {run} --json")[1])
    first = command(line.format(run))[1].splitlines()[0]
    prefix = "" if run == "good" else "held_out_"
    assert all(f"{scores[prefix + key]:.2f}" in first for key in ("f1", "HasAns_f1", "always_abstain_f1"))
    assert f"abstains on {scores[prefix + 'abstention_rate']:.1f}%" in first
    assert run == "good" or f"{scores['f1']:.2f}" not in first


def test_a_step_gives_its_held_out_score_first_and_names_the_tuned_one(command):
    scores = json.loads(command("threshold sample poor --best --json")[1])
    first, second, *_ = command("threshold sample poor --best")[1].splitlines()
    assert first.startswith(f"Held-out F1 {scores['held_out_f1']:.2f}") and "always abstaining" in first
    assert second.startswith(f"Tuned F1 {scores['f1']:.2f}")


@pytest.mark.parametrize(
    "line",
    [
        "evaluate sample seen",
        "errors sample seen",
        "threshold sample seen",
        "scorecard sample seen",
        "ensemble sample seen good --out seen-vote",
        "evaluate sample tuned --threshold 1",
    ],
)
def test_without_held_out_answers_the_first_line_has_no_score(command, line):
    first = command(line)[1].splitlines()[0]
    assert first.startswith("No held-out score") and not any(character.isdigit() for character in first)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("compare sample good poor --fail-if-worse", None),
        ("compare sample good twin --fail-if-worse", None),
        ("compare sample twin good --fail-if-worse", None),
        ("compare sample good good --fail-if-worse", None),
        ("compare sample poor good", None),
        ("compare sample poor good --fail-if-worse", "is worse"),
        ("compare sample seen good --fail-if-worse", "no verdict"),
        ("compare sample seen seen-twin --fail-if-worse", "no verdict"),
        ("evaluate sample good --require HasAns_f1>=25 --require 'missing == 0'", None),
        ("evaluate sample poor --require f1>=25 --require HasAns_f1>=99", "HasAns_f1>=99 does not hold"),
        ("evaluate sample seen --require f1>=25", "no held-out f1"),
        ("threshold sample good --min-precision 0.7", None),
        ("threshold sample poor --min-precision 0.99", "out of reach"),
    ],
)
def test_a_gate_gives_its_reason_and_still_prints_the_result(command, line, reason):
    status, out, err = command(f"{line} --json")
    failed = json.loads(out).get("failed", [])
    assert status == len(failed) == (reason is not None)
    assert reason is None or (reason in failed[0] and f"Failed: {failed[0]}" in err)


def test_a_tuned_score_does_not_open_a_gate(command):
    scores = sw.evaluate("sample", "tuned")
    between = (scores["f1"] + scores["held_out_f1"]) / 2
    assert scores["f1"] > between
    for run in ("tuned", "export.json"):
        assert command(f"evaluate sample {run} --require f1>={between}")[0] == 1


@pytest.mark.parametrize(
    ("rule", "message"), [("f1", "in quotes"), ("hasans_f1>2", "Did you mean 'HasAns_f1'"), ("best_f1>2", "is tuned")]
)
def test_a_rule_that_cannot_be_checked_is_an_error(command, rule, message):
    status, out, err = command(f"evaluate sample good --require {rule}")
    assert (status, out) == (1, "") and message in err


def test_the_guides_job_passes_a_reader_and_stops_a_silent_one(command, tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "nbs" / "guides" / "guarding.md").read_text("utf-8")
    job = yaml.safe_load(guide.split("```yaml")[1].split("```")[0])["jobs"]["guard"]
    runs = [step.get("run", "") for step in job["steps"]]
    steps = [line.removeprefix("squad-workbench ") for line in runs if line.startswith("squad-workbench ")]
    monkeypatch.chdir(tmp_path)
    sw.save_questions(sw.sample(), "questions.json")
    sw.predict(hashing_reader(), "questions.json", "baseline")
    load = sw.Reader.load
    for reader, statuses in [(hashing_reader(), [0, 0, 0]), (hashing_reader(cut=-99), [0, 1, 1])]:
        monkeypatch.setattr(sw.Reader, "load", lambda *_, reader=reader: load(reader))
        assert [command(step)[0] for step in steps] == statuses
        shutil.rmtree("runs")


@pytest.mark.parametrize("options", ["--out vote", "--out quick-vote --no-contributions"])
def test_the_first_line_shows_a_vote_that_is_worse_than_its_best_member(command, options):
    first = command(f"ensemble sample good poor {options}")[1].splitlines()[0]
    assert f"best member scores {sw.evaluate('sample', 'good')['f1']:.2f} alone" in first


@pytest.mark.parametrize("names", ["seen good", "good seen"])
def test_a_scorecard_scores_the_runs_that_it_can_and_names_the_others(command, names):
    first = command(f"scorecard sample {names}")[1].splitlines()[0]
    assert first.startswith(f"Held-out F1: good {sw.evaluate('sample', 'good')['f1']:.2f}")
    assert first.endswith("having seen these questions: seen.") and "nan" not in first


def test_a_scorecard_opens_with_what_a_person_accepts(command):
    wrong = {question.id: question.context.split()[0] for question in sw.sample()}
    sw.load_predictions(wrong).save("wrong")
    notes = sw.Notes(sw.sample(), "checks.sqlite")
    for number, (id, text) in enumerate(answers_to_check(sw.sample(), [list(wrong.values())], {})[:12]):
        notes.check(id, text, number % 2 == 0)
    [row] = json.loads(command("scorecard sample wrong --notes checks.sqlite --json")[1])["runs"]
    lines = command("scorecard sample wrong --notes checks.sqlite")[1].splitlines()
    assert lines[0].startswith(f"A person would accept: wrong {row['accepted']:.2f}%")
    assert ["checked", f"{row['checked']:.0f}"] in [line.split() for line in lines]


@pytest.mark.parametrize("name", ["evaluate", "errors", "scorecard"])
def test_the_first_line_tells_of_missing_predictions_and_a_judges_labels(command, monkeypatch, name):
    trained_on(sw.sample()[:100], sw.Predictions(noisy(0).table.iloc[:-40])).save("short", overwrite=True)
    monkeypatch.setattr("squad_workbench.scoring.acceptance.model_labels", lambda _: "3 are model-labelled.")
    first = command(f"{name} sample short")[1].splitlines()[0]
    assert "Missing predictions, scored as wrong" in first and first.endswith("40. 3 are model-labelled.")


def test_a_promise_that_is_out_of_reach_replaces_no_run(command):
    shutil.copytree("good", "shipped")
    status, out, _ = command("threshold sample poor --min-precision 0.99 --out shipped --overwrite")
    assert status == 1 and "Nothing was saved" in out.splitlines()[0]
    assert sw.evaluate("sample", "shipped") == sw.evaluate("sample", "good")


def test_a_pattern_takes_an_export_without_its_record(command):
    assert command("compare sample 'export*' poor") == command("compare sample export.json poor")


def test_predict_and_negatives_open_with_what_they_wrote(command, monkeypatch):
    gappy = with_record(sw.Predictions(noisy(0).table.iloc[:-3]), questions=provenance(sw.sample()))
    monkeypatch.setattr(sw, "predict", lambda *_, **__: gappy)
    assert command("predict gappy sample --out gappy")[1].endswith(f"Missing: 3 of the {len(sw.sample())} questions.\n")
    assert command("negatives sample --out negatives.json")[1].startswith("Wrote ")


def test_a_report_takes_a_sweeps_folder(command):
    for name in ("poor", "good"):
        shutil.copytree(name, f"sweep/{name}")
    assert command("report sample sweep --out sweep.html")[0] == 0
    assert "<title>good and 1 more" in Path("sweep.html").read_text("utf-8")
