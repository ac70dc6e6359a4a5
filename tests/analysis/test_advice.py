"""A next step is named only on evidence, and its command works as printed."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import noisy
from screen import Screen

import squad_workbench as sw
from squad_workbench.cli.main import main
from squad_workbench.runs.predictions import with_record

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
ANSWERABLE = sw.sample().filter(lambda question: question.answerable)


def steps(questions, run, **options):
    return sw.next_steps(questions, run, **options)["step"].tolist()


@pytest.fixture
def advised(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("squad_workbench.cli.main.plain_warnings", lambda: None)

    def advised(*arguments):
        capsys.readouterr()
        assert main(["errors", *arguments, "--json"]) == 0
        return {step["step"]: step["command"] for step in json.loads(capsys.readouterr().out)["next_steps"]}

    return advised


def follow(command):
    for line in command.splitlines():
        assert main(shlex.split(line)[1:]) == 0


def test_a_threshold_is_advised_only_where_it_gains_held_out():
    run = noisy(0, spread=1)
    assert steps("sample", run, threshold=-5) == ["Abstain less"]
    assert steps("sample", run, threshold=3) == ["Abstain more"]
    assert steps("sample", sw.threshold("sample", run)) == []


def test_a_perfect_run_and_unlabelled_questions_get_no_advice():
    assert steps("sample", {q.id: q.answers[0].text if q.answerable else "" for q in sw.sample()}) == []
    assert steps([{"question": "Who?", "context": "Bees make wax."}], {"0": "Bees"}) == []


def test_the_commands_work_on_awkward_names_and_columns(advised, tiny_reader):
    def whole_passage(question):
        return replace(question, answers=(sw.Answer(" ".join(question.context.split()[:40]), 0),))

    questions = sw.Questions([*map(whole_passage, ANSWERABLE[:4]), *ANSWERABLE[4::10]])
    questions.to_frame().rename(columns={"question": "Die Frage"}).to_parquet("my $data.parquet")
    sw.predict(tiny_reader, questions, "it's a run")
    column = ["--column", "question=Die Frage"]
    advice = advised("my $data.parquet", "it's a run", *column)
    follow(advice["Add negatives"])
    follow(advice["Allow longer answers"])
    assert not all(question.answerable for question in sw.load_questions("my $data-negatives.json"))
    assert "Allow longer answers" not in advised("my $data.parquet", "it's a run-longer", *column)


def test_on_answerable_questions_the_threshold_is_tuned_with_negatives(advised, tiny_reader):
    questions = ANSWERABLE[::3]
    spans = sw.Reader.load(tiny_reader).predict(questions, progress=False)
    agreeing = [replace(q, answers=(sw.Answer(spans.best_spans[q.id]),)) for q in questions]
    sw.save_questions(sw.Questions(agreeing), "data.json")
    spans.save("run")
    advice = advised("data.json", "run", "--threshold", "-50")
    assert list(advice) == ["Add negatives", "Abstain less"]
    follow("\n".join(advice.values()))
    assert sw.load_predictions("run-tuned").scores["NoAns_total"] > 0


def test_a_reader_trained_without_negatives_is_told_so(tiny_reader, few, tmp_path):
    options = {"dev": few, "encoder": tiny_reader, "max_steps": 1}
    run = sw.fit("fine-tune", train=ANSWERABLE[:4], out=tmp_path / "without", **options)
    assert "Train with negatives" in steps(few, run, threshold=50)
    run = with_record(run, training={**run.record.training, "unanswerable": 2})
    assert "Train with negatives" not in steps(few, run, threshold=50)


def test_the_errors_view_shows_what_the_function_gives():
    run = noisy(0, ANSWERABLE)
    commands = sw.next_steps(ANSWERABLE, run)["command"].tolist()
    assert (
        commands and [each.get_text() for each in Screen(ANSWERABLE, [run], "Causes").all(".sw-next pre")] == commands
    )


def test_fine_tuning_is_advised_for_an_extractive_reader_that_cuts_its_spans_short():
    table = pd.DataFrame({"answer": [q.answers[0].text.split()[-1] for q in ANSWERABLE]}, ANSWERABLE.ids)
    recipe = {"model": "org/reader"}
    advice = sw.next_steps(ANSWERABLE, sw.Predictions(table, info={"recipe": recipe})).set_index("step")
    assert advice.loc["Fine-tune", "command"].endswith("adapt DATA --out RUN-adapted --model org/reader")
    assert "Fine-tune" not in steps(ANSWERABLE, sw.Predictions(table, info={"recipe": {**recipe, "prompt": "?"}}))


def shy(questions, right_every):
    """It abstains on everything, though its odds know which questions have an answer."""
    spans = [q.answers[0].text if q.answers and row % right_every == 0 else "zzz" for row, q in enumerate(questions)]
    table = pd.DataFrame({"answer": "", "null_odds": [1.0 + (not q.answerable) for q in questions]}, questions.ids)
    return sw.Predictions(table, pd.DataFrame({"id": questions.ids, "text": spans}))


def test_the_gain_of_a_threshold_is_the_one_that_compare_gives():
    run = noisy(0, spread=1)
    bold = sw.Predictions(run.table.assign(answer=run.best_spans, null_odds=run.table["null_odds"] - 9), run.candidates)
    found = sw.compare("sample", sw.threshold("sample", bold), bold)
    [evidence] = sw.next_steps("sample", bold)["evidence"]
    assert f"{found.f1_difference:.2f} F1 ({found.low:.2f} to {found.high:.2f})" in evidence


def test_no_threshold_is_advised_that_mutes_the_reader_or_frees_only_wrong_answers():
    hopeless = [{"id": q.id, "answer": "zzz", "null_odds": -len(q.question)} for q in sw.sample()]
    assert steps("sample", hopeless) == []
    assert steps(ANSWERABLE, shy(ANSWERABLE, 5)) == ["Add negatives"]
    assert steps(ANSWERABLE, shy(ANSWERABLE, 1)) == ["Add negatives", "Abstain less"]


def test_made_negatives_are_no_evidence_against_a_reader():
    questions = sw.negatives(ANSWERABLE)
    run = [
        {"id": q.id, "answer": q.answers[0].text if q.answers else "mill", "null_odds": -1.0 - q.answerable}
        for q in questions
    ]
    assert steps(questions, run) == ["Read the made negatives"]
    assert sw.errors(questions, run)["cause"].iloc[-1] == "Answered a made negative"
    assert sw.weak_slices(questions, run).empty and not sw.headroom(questions, run)["gain"].any()


def test_advice_names_the_files_that_were_loaded_unless_they_hold_something_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    questions = sw.load_questions(sw.save_questions(sw.sample(), tmp_path / "my dev.json"))
    run = sw.load_predictions(shy(questions, 1).save(tmp_path / "runs" / "shy"))
    assert sw.next_steps(questions, run)["command"].tolist() == [
        "squad-workbench threshold 'my dev.json' runs/shy --out runs/shy-tuned"
    ]
    [step] = sw.next_steps(questions[:150], run).itertuples()
    assert "threshold DATA runs/shy" in step.command and "First save the questions as DATA" in step.evidence


def test_bare_answers_that_never_abstain_are_sent_to_a_verifier(advised, tiny_reader):
    eager = {q.id: (q.answers or q.plausible_answers)[0].text for q in sw.sample()}
    Path("eager.json").write_text(json.dumps(eager))
    command = advised("sample", "eager.json")["Add a verifier"]
    follow(command.replace("deepset/tinyroberta-squad2", tiny_reader))
    assert "held_out_f1" in sw.load_predictions("eager-verified").scores
