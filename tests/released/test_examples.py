"""A program that follows the released guides keeps working.

Each guide's examples run in order, in a folder that has the files that they name. A hub name is also a relative path,
so tiny random models stand under those names.
"""

import dataclasses
import json
import re
import shlex
import shutil
import tempfile
import warnings
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import transformers
from helpers import noisy, serving

import squad_workbench as sw
from squad_workbench.cli.main import main, parse

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")

EXAMPLES = Path(__file__).with_name("examples.md").read_text("utf-8")
# The one step of the changelog that they need: a reader that was never calibrated gives no confidence.
_, *PARTS = re.split(r"^## (\w+)\n", EXAMPLES.replace('"confidence", ', ""), flags=re.M)
GUIDES = {
    name: re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.S | re.M)
    for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}
QUESTIONS = sw.sample().subset(dict.fromkeys(["lighthouse-01", *sw.sample().ids[::3]]))
READERS = [
    "deepset/tinyroberta-squad2",
    "deepset/roberta-base-squad2",
    "distilbert/distilbert-base-cased-distilled-squad",
]
# These guides' commands need hours, or a GPU. Their words are still checked, and tests/training runs their like.
ONLY_PARSED = {"on_a_gpu", "reproducing", "results", "training"}


def commands_of(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        for program in ("squad-workbench", "squad_workbench"):
            if program in words:
                yield words[words.index(program) + 1 :]


@pytest.mark.parametrize("guide", GUIDES)
def test_every_command_is_understood(guide):
    for words in (words for kind, code in GUIDES[guide] if kind == "bash" for words in commands_of(code)):
        call = parse(words)
        assert call.func.__name__ == words[0]
        settings = dict(call.keywords.get("settings", ()))
        assert settings.keys() <= sw.Settings.model_fields.keys()
        if words[0] == "train":
            sw.preset(*call.args, **settings)


def write_models(home, reader):
    for name in READERS:
        shutil.copytree(reader, home / name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(reader, eos_token="[SEP]", model_max_length=512)
    ids = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "decoder_start_token_id": 0}
    config = transformers.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, **ids)
    for part in (transformers.T5ForConditionalGeneration(config), tokenizer):
        part.save_pretrained(home / "google" / "flan-t5-base")


def write_questions(home):
    for name in ("dev.json", "dev-v2.0.json", "course-dev.json"):
        sw.save_questions(QUESTIONS, home / name)
    sw.save_questions(sw.sample()[1:40:3], home / "train.json")
    for name in ("test.json", "papers.json"):
        sw.save_questions(QUESTIONS[:4], home / name)
    table = QUESTIONS.to_frame()[["id", "question", "context"]]
    table["answer"] = [question.answers[0].text if question.answers else "" for question in QUESTIONS]
    table.to_csv(home / "mine.csv", index=False)
    table.to_excel(home / "mine.xlsx", index=False)
    (home / "docs").mkdir()
    (home / "docs" / "lighthouse.txt").write_text(QUESTIONS[0].context, "utf-8")
    (home / "questions.txt").write_text(QUESTIONS[0].question, "utf-8")


def write_runs(home, reader):
    model = sw.Reader.load(reader)
    for name in ("roberta", "albert"):
        model.predict(QUESTIONS, progress=False).save(home / "runs" / name)
    (home / "output").mkdir()
    sw.export(home / "runs" / "albert", home / "output" / "predictions.json")
    batch = {"body": {"choices": [{"message": {"content": "wax"}}]}}
    rows = {
        "llm.jsonl": [{"key": id, "output": "not found"} for id in QUESTIONS.ids],
        "batch.jsonl": [{"custom_id": id, "response": batch} for id in QUESTIONS.ids],
    }
    for name, records in rows.items():
        (home / name).write_text("\n".join(map(json.dumps, records)))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, tiny_reader):
    home = tmp_path_factory.mktemp("prepared")
    write_models(home, tiny_reader)
    write_questions(home)
    write_runs(home, tiny_reader)
    return home


def given(guide, stored):
    """What a guide's text assumes before its examples: other files, and the names in its code."""
    cheap, run = noisy(0, QUESTIONS), noisy(1, QUESTIONS)
    names = {"questions": QUESTIONS, "mine": run, "runs": [run], "cheap": cheap, "passage": QUESTIONS[0].context}
    if guide == "data":
        shutil.rmtree("runs")
        Path("dev.json").unlink()
    if guide == "generative":
        sw.save_questions(QUESTIONS[:4], "dev.json", overwrite=True)
    if guide == "combining":
        shutil.copytree(stored / "classifier" / "model", "classifier")
        sw.predict("./classifier", QUESTIONS, "runs/classifier")
        names["dear_reader"] = sw.Reader.load()
    if guide == "dashboards":
        shutil.copytree(stored / "own-head", "runs/gated")
        Path("gated.py").write_text((stored / "own_head.py").read_text() + "Gated = Scaled\n")
        names |= {"ask_my_service": lambda question, passage: "", "dataclasses": dataclasses}
    if guide == "labelling":
        sw.ask("docs", "questions.txt", "answers")
        sw.Workbench(QUESTIONS, [run]).export("edited.xlsx")
    if guide == "hypotheses":
        edit = {"where": "distance > 0", "rewrite": "keep answer sentence"}
        rewritten = sw.hypothesis(QUESTIONS.sample(3000), ["output/"], **edit).rewritten
        sw.predict("deepset/tinyroberta-squad2", rewritten, "output-on-rewritten")
    return {"sw": sw, **names}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "unanswerable"}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}).encode()
        )


@pytest.mark.slow
@pytest.mark.parametrize("guide", [name for name in GUIDES if name not in ONLY_PARSED])
def test_the_examples_run(guide, prepared, spacy_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)  # main replaces it.
    monkeypatch.setattr("signal.signal", lambda *_: None)  # lab sets a handler.
    monkeypatch.setattr("squad_workbench.tour._serve", lambda *_: 0)  # tests/installed.py opens JupyterLab itself.
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    names = given(guide, Path(__file__).parents[1] / "runs" / "format-2")
    with serving(Endpoint) as address:
        for kind, code in GUIDES[guide]:
            code = code.replace("http://localhost:8000", address).replace('"spacy"', repr(f"spacy:{spacy_model}"))
            if kind == "python":
                exec(code, names)
            for words in commands_of(code) if kind == "bash" else ():
                if words[0] == "relabel":  # The guide shows two ways to make this file.
                    Path("corrected.json").unlink(missing_ok=True)
                assert main(words) == 0, (words, capsys.readouterr().err)
