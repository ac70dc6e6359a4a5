"""Every command that writes is tried on everything that a command writes."""

import json
import shutil
from pathlib import Path

import pytest

import squad_workbench as sw

TRAINED = Path(__file__).parents[1] / "runs" / "format-2" / "linear"
QUESTIONS = sw.sample()[::9]
SILENT = sw.Reader.from_function(lambda question, passage: sw.Prediction("", null_odds=1.0), name="silent")
RUN = SILENT.predict(QUESTIONS, progress=False)
EDITS = [{"question": QUESTIONS[0].question, "context": QUESTIONS[0].context, "gold": QUESTIONS[0].context[:4]}]


def ask(out):
    (out.parent / "bees.txt").write_text("Bees make wax.")
    sw.ask(out.parent / "bees.txt", ["Who?"], out, model=SILENT, overwrite=True)


WRITERS = {
    "save_questions": ("questions.json", lambda out: sw.save_questions(QUESTIONS, out, overwrite=True)),
    "relabel": ("questions.json", lambda out: sw.relabel(QUESTIONS, EDITS, out, overwrite=True)),
    "export": ("export.json", lambda out: sw.export(RUN, out, overwrite=True)),
    "export csv": ("export.csv", lambda out: sw.export(RUN, out, format="csv", overwrite=True)),
    "export jsonl": ("export.jsonl", lambda out: sw.export(RUN, out, format="jsonl", overwrite=True)),
    "report": ("report.html", lambda out: sw.report(QUESTIONS, [RUN], out, overwrite=True)),
    "sheet": ("sheet.xlsx", lambda out: sw.Workbench(QUESTIONS, [RUN]).export(out, overwrite=True)),
    "predict": ("run", lambda out: sw.predict(SILENT, QUESTIONS, out, overwrite=True)),
    "threshold": ("run", lambda out: sw.threshold(QUESTIONS, RUN, out=out, overwrite=True)),
    "ask": ("answers", ask),
}


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    for name, write in dict(WRITERS.values()).items():
        write(folder / name)
    shutil.copytree(TRAINED, folder / "trained")
    sw.Notes(QUESTIONS, folder / "notes.sqlite").save_slice("first", QUESTIONS.ids[:1])
    QUESTIONS.to_frame().to_csv(folder / "gold.csv")
    QUESTIONS.to_frame().to_excel(folder / "gold.xlsx")
    QUESTIONS.to_frame().to_json(folder / "gold.jsonl", orient="records", lines=True)
    (folder / "gold.json").write_text(json.dumps(json.loads((folder / "questions.json").read_text())))
    (folder / "index.html").write_text("<!doctype html><p>My page")
    return folder


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_replaces_only_its_own_kind(writer, outputs):
    own, write = WRITERS[writer]
    for other in sorted(set(outputs.iterdir()) - {outputs / own, outputs / "bees.txt"}):
        if (writer, other.name) == ("sheet", "questions.json"):  # It writes either, by the name.
            continue
        before = contents(other)
        with pytest.raises(sw.WorkbenchError):
            write(other)
        assert contents(other) == before
    write(outputs / own)


@pytest.mark.parametrize("writer", WRITERS)
def test_what_was_private_stays_private(writer, outputs):
    own, write = WRITERS[writer]
    private = {outputs / own: 0o700} | dict.fromkeys(contents(outputs / own), 0o600)
    for path, mode in private.items():
        path.chmod(mode)
    write(outputs / own)
    assert all(path.stat().st_mode & 0o777 == mode for path, mode in private.items() if path.exists())


def test_no_output_replaces_an_input(outputs):
    gold, run, export = outputs / "questions.json", outputs / "run", outputs / "export.json"
    for attempt in [
        lambda: sw.relabel(gold, EDITS, gold, overwrite=True),
        lambda: sw.negatives(gold, gold, overwrite=True),
        lambda: sw.save_questions(sw.load_questions(gold)[:2], gold, overwrite=True),
        lambda: sw.threshold(QUESTIONS, run, out=run, overwrite=True),
        lambda: sw.ensemble(QUESTIONS, [RUN, sw.load_predictions(run)], out=run, overwrite=True),
        lambda: sw.export(export, export, overwrite=True),
    ]:
        with pytest.raises(sw.WorkbenchError, match="is an input"):
            attempt()
