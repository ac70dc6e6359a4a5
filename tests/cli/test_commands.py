import inspect
import json
import os
import shlex
import subprocess
import sys
import warnings
from http.server import BaseHTTPRequestHandler

import pandas as pd
import pytest
from helpers import classifier, noisy, python, serving

import squad_workbench as sw
from squad_workbench import tour
from squad_workbench.cli.interface import Loading, Reading
from squad_workbench.cli.main import COMMANDS, main, parse
from squad_workbench.exceptions import progress_bar
from squad_workbench.readers.loading import LoadOptions

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)  # main replaces it.
    monkeypatch.setattr("signal.signal", lambda *_: None)  # lab sets a handler.
    for seed in range(4):
        noisy(seed).save(f"{'ab'[seed % 2]}{seed // 2}")
    classifier([0.2 if question.answerable else 0.95 for question in sw.sample()], sw.sample().ids).save("doubter")


@pytest.fixture
def run(capsys):
    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("check sample", "questions articles unanswerable repaired_offsets unlocated_answers"),
        ("evaluate sample a0 --threshold -1.5", "exact f1 total HasAns_f1 NoAns_exact best_f1 best_f1_thresh missing"),
        ("evaluate sample doubter", "accuracy precision recall f1"),
        ("threshold sample a0", "threshold f1 held_out_f1"),
        (
            "threshold sample a0 --min-precision 0.8 --right 0.5 --out x",
            "threshold held_out_precision held_out_coverage",
        ),
        ("verify sample a0 doubter --tune --out x", "f1 held_out_f1 no_answer"),
        ("ensemble sample a0 b0 --weights 1,0.5 --out x", "weights f1 held_out_f1 oracle_f1 contributions"),
        ("errors sample a0", "f1 causes"),
        ("compare sample a0 b0", "f1_difference low high p_value"),
        ("compare sample a? b?", "f1_difference verdict"),
        ("export a0 --format nbest --out x", "out"),
        ("report sample a0 b0 --out x", "bytes"),
    ],
)
def test_json_and_text_output(run, capsys, line, keys):
    assert set(keys.split()) <= set(run(line))
    assert main(line.replace("--out x", "--out y").split()) == 0 and capsys.readouterr().out.strip()


def test_commands_agree_with_each_other(run, spacy_model):
    tuned = run("ensemble sample a0 b0 --tune --out vote")
    assert run("evaluate sample vote")["f1"] == tuned["f1"] == pytest.approx(run("errors sample vote")["f1"])
    difference = run("compare sample vote a0 --held-out")["f1_difference"]
    assert difference == pytest.approx(tuned["held_out_f1"] - run("evaluate sample a0")["f1"])
    reranked = run(f"rerank sample vote --tagger spacy:{spacy_model} --tune --out reranked")
    assert reranked["f1"] >= tuned["f1"] and sum(row["questions"] for row in reranked["by_type"]) > 100


def test_predict_then_export(run, tiny_reader, tiny_run):
    assert run(f"predict {tiny_reader} sample --out mine --device cpu")["questions"] == len(sw.sample())
    run("export mine --format csv --out mine.csv")
    assert pd.read_csv("mine.csv", na_filter=False)["Predicted"].tolist() == tiny_run.table["answer"].tolist()


def test_the_demo_saves_runs_and_a_report_and_reuses_them(tiny_reader, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(tour, "DEMO_READERS", {"one": tiny_reader, "two": tiny_reader})
    assert main(["demo"]) == 0 and "make lab" in capsys.readouterr().out
    assert {path.name for path in (tmp_path / "runs" / "demo").iterdir()} == {"one", "two", "report.html"}
    assert main(["demo"]) == 0 and "Reading" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check absent.json", "absent.json does not exist"),
        ("check a0", "is a folder"),
        ("check a0/run.json", "does not hold questions"),
        ("evaluate sample absent", "absent does not exist"),
        ("evaluate sample .", "no run.json"),
        ("predict ./absent sample --out x", "model folder ./absent does not exist"),
        ("predict . sample --out x", "Cannot load the model"),
        ("predict a0 sample --out x", "another tool's predictions"),
        ("predict ./absent sample --out a0", "a0 already exists"),
        ("predict ./absent sample --out a0/run.json/x", "Cannot write"),
        ("export a0 --out a0/run.json", "already exists"),
        ("export a0 --format csv --out x.xlsx", "should end in .csv"),
        ("export a0 --out x.csv", "would hold JSON"),
        ("report sample a0 --out x.pdf", "should end in .html"),
        ("predict a0/run.json deepset/tinyroberta-squad2 --out x", "The model comes first"),
        ("lab sample", "one or more runs"),
        ("train alberta --train sample --dev sample --out x", "Did you mean 'albert'"),
        ("train albert --train sample --dev sample --out x -p out y", "Unknown setting 'out'"),
        ("train albert --train sample --dev sample --out x -p name y", "Unknown setting 'name'"),
        ("train albert --train sample --dev sample --out a0", "already exists"),
        ("sweep absent.yaml --out x", "does not exist"),
        ("threshold sample a0 --min-precision 95", "between 0 and 1"),
        ("augment sample --out x --rate 20", "between 0 and 1"),
    ],
)
def test_a_mistake_gets_one_line(capsys, tmp_path, line, message):
    assert main(line.split()) == 1
    output = capsys.readouterr()
    assert output.out == "" and output.err.count("\n") == 1 and message in output.err
    assert not list(tmp_path.glob("x*"))


def test_named_columns_reach_every_command(run, tmp_path):
    rows = [(q.id, q.question, q.context, q.answers[0].text if q.answers else "") for q in sw.sample()]
    pd.DataFrame(rows, columns=["id", "Frage", "context", "Antwort"]).to_excel("mine.xlsx", sheet_name="dev")
    named = "mine.xlsx:dev --column question=Frage --column answer=Antwort"
    sw.save_questions(sw.sample()[:1], "other.json")
    assert run(f"check {named} --against other.json")["shared_passages"] == 1
    assert main(f"check {named} --column id=Nummer".split()) == 1
    assert run(f"check {named}")["unanswerable"] == sw.check("sample")["unanswerable"]
    assert run(f"evaluate {named} a0")["f1"] == run("evaluate sample a0")["f1"]
    copy = tour.tour_for("mine.xlsx:dev", ["a0"], tmp_path, columns={"question": "Frage", "answer": "Antwort"})
    assert "Antwort" in copy.read_text() and str(tmp_path / "mine.xlsx:dev") in copy.read_text()


@pytest.mark.parametrize(
    ("file", "remarks"),
    [
        ("covid-qa.json", ["No question is unanswerable", "14% of the questions have only answers of over 30 words"]),
        ("xquad.zh.json", ["No question is unanswerable"]),
        ("xquad.de.json", ["No question is unanswerable"]),
    ],
)
def test_other_real_sets_are_checked_predicted_and_shown(run, real_data, tiny_reader, file, remarks):
    with pytest.warns(sw.WorkbenchWarning) as caught:
        run(f"check {real_data / 'other' / file}")
    assert all(remark in str(warning.message) for remark, warning in zip(remarks, caught, strict=True))
    questions = sw.load_questions(real_data / "other" / file).sample(8)
    predicted = sw.predict(tiny_reader, questions, "mine")
    assert all(q.context[c.start : c.end] == c.text for q in questions for c in predicted[q.id].candidates)
    workbench = sw.Workbench(questions, predicted)
    workbench.show("Questions")
    assert "<mark" in workbench._page.html


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name a command"),
        ("chek sample", "Did you mean 'check'"),
        ("check sample --[bold]x[/]", "--[bold]x[/]"),
        ("check sample more", "more"),
        ("evaluate sample a0 --threshold high", "high"),
        ("ensemble sample a0 --out x --weights 1,b", "numbers with commas"),
        ("export a0 --o x", "--o"),
        ("train albert --train sample --dev sample --out x -p seed", "-p"),
    ],
)
def test_a_mistake_in_the_arguments_gets_one_line_and_status_2(capsys, line, message):
    assert main(line.split()) == 2
    output = capsys.readouterr()
    assert output.out == "" and output.err.count("\n") == 1 and message in output.err and "--help" in output.err


@pytest.mark.parametrize("line", ["evaluate {}", "errors {}", "threshold {}", "ensemble {} --out x"])
def test_markers_and_an_encoding_reach_the_questions_and_the_predictions(run, line):
    answers = ["Zürich", "-", "none"] * 4
    passages = [f"Zürich liegt am See {number}." for number in range(12)]
    table = pd.DataFrame({"id": list("abcdefghijkl"), "question": "Wo?", "context": passages, "answer": answers})
    table.to_csv("q.csv", index=False, encoding="cp1252")
    predicted = table[["id"]].assign(answer="Zürich", null_odds=[-5.0, 5.0, 5.0] * 4)
    predicted.assign(answer=["Zürich", "", ""] * 4).to_csv("p.csv", index=False, encoding="cp1252")
    options = "--encoding cp1252 --unanswerable - --unanswerable none"
    assert run(f"{line.format('q.csv p.csv')} {options}")["f1"] == 100


def test_a_marker_that_was_left_out_does_not_swallow_the_next_option(capsys):
    assert main(["check", "sample", "--unanswerable", "--json"]) == 2
    assert "--unanswerable" in capsys.readouterr().err


def test_options_may_stand_anywhere_and_the_later_one_wins(run):
    assert run("evaluate sample a0 --threshold=-4") == run("evaluate --threshold 1 sample a0 --threshold -4")


def test_json_holds_each_warning_once_even_where_warnings_are_ignored(run):
    sw.export(sw.load_predictions("a0").subset(sw.sample().ids[1:]), "part.json")
    assert sum("no prediction" in warning for warning in run("errors sample part.json")["warnings"]) == 1
    assert run("check sample")["warnings"] == []


def test_a_printed_threshold_gives_the_printed_score(run, capsys):
    main(["evaluate", "sample", "a0"])
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("best_f1"))
    assert f"{run('evaluate sample a0 --threshold=' + printed['best_f1_thresh'])['f1']:.2f}" == printed["best_f1"]


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "squad_workbench", "check", "sample"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_warning_is_printed_once():
    sw.export(sw.load_predictions("a0").subset(sw.sample().ids[1:]), "part.json.gz")
    assert python("-m", "squad_workbench", "errors", "sample", "part.json.gz").stderr.count("no prediction") == 1


def test_check_names_answers_that_are_not_in_their_passage(run):
    pd.DataFrame({"question": "?", "context": "Zürich", "answer": ["Zürich", "Bern", *["N/A"] * 3]}).to_csv("q.csv")
    with pytest.warns(sw.WorkbenchWarning) as caught:
        assert run("check q.csv")["unanswerable"] == 3
    said = " ".join(str(warning.message) for warning in caught)
    assert "'Bern' (id '1')" in said


def test_a_step_says_when_it_did_not_help(run, capsys):
    assert run("threshold sample a0")["f1_before"] == run("evaluate sample a0")["f1"]
    for no_answer, helped in [(0.9, True), (0.1, False)]:
        main(f"verify sample a0 doubter --no-answer {no_answer} --out x --overwrite".split())
        assert ("lowered F1" not in capsys.readouterr().out.splitlines()[0]) == helped


def test_ask_keeps_to_each_questions_file_and_needs_no_folder(run, capsys, tiny_reader, tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("Bees", "Wasps"):
        (tmp_path / "docs" / f"{name}.txt").write_text(f"{name} make wax.")
    pd.DataFrame({"question": "What makes wax?", "of": ["Bees.txt", "Wasps.txt"], "answer": "Bees"}).to_csv("q.csv")
    line = f"ask docs q.csv --model {tiny_reader} --within of --language en"
    assert run(line)["recall"] == 50
    assert main(line.split()) == 0 and capsys.readouterr().out.startswith("F1 ")


def test_a_redirected_progress_bar_is_drawn_only_at_its_start_and_end(capsys):
    for _ in progress_bar(range(5), mininterval=0):
        pass
    assert capsys.readouterr().err.count("\r") == 2


def test_the_options_for_reading_and_loading_are_those_of_python():
    assert Loading.__annotations__.keys() == LoadOptions.__annotations__.keys()
    taken = inspect.signature(sw.load_questions).parameters.keys() - {"source", "split", "columns"}
    assert Reading.__annotations__.keys() == {"column", *taken}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_the_defaults_of_its_function(name):
    ours, pythons = (inspect.signature(function).parameters for function in (COMMANDS[name], getattr(sw, name)))
    shared = [key for key in ours.keys() & pythons.keys() if ours[key].default not in (inspect.Parameter.empty, None)]
    for key in shared:
        assert not ours[key].default or ours[key].default == pythons[key].default, key


class Agreeing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Yes"}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


def test_a_judges_answers_count_in_the_file_that_it_writes(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    questions = sw.sample().filter(lambda question: question.answerable)[:3]
    sw.save_questions(questions, "q.json")
    sw.load_predictions({question.id: question.context[:25] for question in questions}).save("wordy")
    with serving(Agreeing) as address:
        counts = run(f"judge q.json wordy --model openai:judge --base-url {address}/v1 --out judged.json")
    assert (counts["judged"], counts["accepted"]) == (3, 3)
    assert run("evaluate q.json wordy")["exact"] == 0 and run("evaluate judged.json wordy")["exact"] == 100


@pytest.mark.slow
def test_adapt_gives_its_choice_and_a_package(run, tiny_reader):
    found = run(f"adapt sample --model {tiny_reader} --max-minutes 0.01 --out reader")
    assert found["f1"] - found["baseline_f1"] == pytest.approx(found["f1_difference"])
    assert any(found["chosen"] in row.values() for row in found["candidates"])
    assert all(parse(shlex.split(line)[1:]) for line in found["commands"] if line.startswith("squad-workbench"))
    assert sw.Reader.load(found["package"]).answer("Who?", "Bees make wax.").confidence is not None
