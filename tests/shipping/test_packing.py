"""A package gives its run's answers anywhere, and its card has only fair scores."""

import json
import shutil
import zipfile
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pandas as pd
import pytest
import transformers
from helpers import hashing_reader, noisy, python, same_predictions
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import squad_workbench as sw
from squad_workbench.cli.main import main
from squad_workbench.runs.leaves import EndpointLeaf
from squad_workbench.runs.predictions import recipe_of, with_record
from squad_workbench.runs.recipes import Chain

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")]
QUESTIONS = sw.sample()[::8]


@pytest.fixture
def model(tiny_reader, tmp_path):
    return shutil.copytree(tiny_reader, tmp_path / "work" / "tiny")


def predicted(model, **options):
    return sw.Reader.load(model, **options).predict(QUESTIONS, progress=False)


def moved(run, tmp_path, **options):
    """Its package, in another place and with all that it was made from gone."""
    folder = sw.package(run, tmp_path / "work" / "package", **options).rename(tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "work")
    return folder


def installed_with(lines):
    """The libraries that pip would install for these requirements."""
    found, waiting = set(), [Requirement(line) for line in lines]
    while waiting:
        wanted = waiting.pop()
        if (name := canonicalize_name(wanted.name)) not in found:
            found.add(name)
            try:
                needs = [Requirement(line) for line in requires(name) or []]
            except PackageNotFoundError:
                continue
            waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


def test_moved_offline_and_with_only_its_requirements_it_gives_the_same_answers(model, few, tmp_path):
    pytest.importorskip("onnxruntime")
    trained = sw.fit("fine-tune", train=few, dev=QUESTIONS, out=tmp_path / "work" / "a", encoder=model, max_steps=2)
    vote = sw.ensemble(QUESTIONS, [trained, predicted(model, precision="int8")])
    tuned = sw.threshold(QUESTIONS, vote, tmp_path / "work" / "tuned")
    folder = moved(tmp_path / "work" / "tuned", tmp_path)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(tmp_path / "site")
    present = installed_with((folder / "requirements.txt").read_text().split()) | {"squad-workbench"}
    owners = packages_distributions().items()
    absent = [module for module, names in owners if present.isdisjoint(map(canonicalize_name, names))]
    assert {"jupyterlab", "papermill", "stanza", "datasets", "nbdev", "plotly"} <= set(absent)
    sw.save_questions(QUESTIONS, tmp_path / "questions.json")
    (tmp_path / "docs").mkdir()
    for name in ("a.txt", "b.md", "c.html"):
        (tmp_path / "docs" / name).write_text(f"Bees make café wax in {name}.", encoding="cp1252")
    (tmp_path / "docs" / "torn.pdf").write_text("%PDF-1.7")
    pd.DataFrame({"question": ["Who makes wax?"], "answer": ["Bees"]}).to_excel(tmp_path / "gold.xlsx", index=False)
    code = f"""import sys
sys.modules.update(dict.fromkeys(set({absent}) - set(sys.modules) - set(sys.stdlib_module_names)))
import squad_workbench.cli.main as cli
assert "site" in cli.__file__
assert cli.main(["ask", "docs", "gold.xlsx", "--model", "elsewhere", "--out", "asked"]) == 0
assert cli.main(["report", "asked/questions.json", "asked", "--out", "report.html"]) == 1
sys.exit(cli.main(["predict", "elsewhere", "questions.json", "--out", "again"]))"""
    bare = {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    done = python("-c", code, cwd=tmp_path, env=bare)
    assert done.returncode == 0 and "installed with its dependencies" in done.stderr, done.stderr
    asked = sw.load_predictions(tmp_path / "asked").info["asked"]
    assert (asked["documents"], asked["recall"]) == (3, 100) and "PDFium" in asked["skipped"]["torn.pdf"]
    same_predictions(tuned, sw.load_predictions(tmp_path / "again"), tolerance=1e-3)


def test_it_keeps_the_precision_unless_told_otherwise(model, tmp_path):
    run = predicted(model, precision="bf16")
    folder = moved(run, tmp_path)
    same_predictions(run, predicted(folder))
    assert sw.Reader.load(folder, precision="fp32").precision == "fp32"


def test_a_cascade_into_a_verifier_takes_all_its_models_once(model, tmp_path):
    cheap = predicted(model)
    writer, tokenizer = (
        tmp_path / "work" / "writer",
        transformers.AutoTokenizer.from_pretrained(model, eos_token="[SEP]"),
    )
    sizes = {"vocab_size": len(tokenizer), "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0, **sizes)).save_pretrained(
        writer
    )
    tokenizer.save_pretrained(writer)
    dear = predicted(writer, candidates=cheap)
    run = sw.cascade(QUESTIONS, cheap, dear, share=0.5)
    folder = moved(run, tmp_path)
    assert sorted(path.name for path in (folder / "models").iterdir()) == ["tiny", "writer"]
    assert predicted(folder).table["answer"].equals(run.table["answer"])


def test_taggers_go_with_it(model, tmp_path):
    spacy = pytest.importorskip("spacy")
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "DATE", "pattern": [{"LIKE_NUM": True}]}])
    nlp.to_disk(tmp_path / "work" / "rules")
    labels = {"id2label": {0: "O", 1: "B-PER"}, "label2id": {"O": 0, "B-PER": 1}}
    names = shutil.copytree(model, tmp_path / "work" / "names")
    transformers.BertForTokenClassification(transformers.BertConfig.from_pretrained(model, **labels)).save_pretrained(
        names
    )
    plain = predicted(model)
    run = sw.rerank(QUESTIONS, plain, tagger=[f"spacy:{tmp_path}/work/rules", f"hf:{names}"], rule="x9")
    assert (run.table["null_odds"] - plain.table["null_odds"]).abs().max() > 0.1
    folder = moved(run, tmp_path)
    same_predictions(run, predicted(folder))
    assert "spacy==" in (folder / "requirements.txt").read_text()


def test_an_endpoint_is_packaged_without_a_call_and_must_be_named_again(tmp_path):
    leaf = EndpointLeaf("chat", "http://server.invalid/v1", "{question} {passage}")
    run = sw.Predictions(pd.DataFrame({"answer": [""]}), info={"recipe": leaf.to_json()})
    folder = sw.package(run, tmp_path / "package")
    assert "base_url=" in (folder / "README.md").read_text()
    assert "torch" not in (folder / "requirements.txt").read_text()
    with pytest.raises(sw.WorkbenchError, match="nothing is sent there until you name it"):
        sw.Reader.load(folder)


def test_the_card_has_held_out_scores_and_the_folder_nothing_private(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("squad_workbench.cli.main.plain_warnings", lambda: None)
    (model / "eval_predictions.json").write_text("{}")
    scores = sw.threshold(QUESTIONS, predicted(model), tmp_path / "<b>tuned").scores
    assert main(["package", str(tmp_path / "<b>tuned"), "--out", str(tmp_path / "out"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["out"] == str(tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    assert f"| F1 | {scores['held_out_f1']:.2f} (95%" in card and f"As tuned, F1 is {scores['f1']:.2f}" in card
    assert "<b>" not in card and str(tmp_path) not in card + (tmp_path / "out" / "recipe.json").read_text()
    assert not list((tmp_path / "out").rglob("*predictions*"))


def test_a_run_without_fair_scores_gets_none(model, tmp_path):
    run = predicted(model)
    replay = predicted(sw.threshold(QUESTIONS, run))
    for name, unscored, data in [("plain", run, None), ("replay", replay, QUESTIONS)]:
        with pytest.warns(sw.WorkbenchWarning, match="no held-out score"):
            assert "| F1 |" not in (sw.package(unscored, tmp_path / name, data=data) / "README.md").read_text()
    card = (sw.package(run, tmp_path / "scored", data=QUESTIONS) / "README.md").read_text()
    assert f"| F1 | {sw.evaluate(QUESTIONS, run)['f1']:.2f}" in card


def test_scores_on_passages_that_were_trained_on_are_not_called_held_out(model, few, tmp_path):
    apart = QUESTIONS.filter(lambda question: question.context != few[0].context)
    mixed = apart + few[:3]
    first = sw.fit("fine-tune", train=few, dev=apart, out=tmp_path / "a", encoder=model, max_steps=1)
    second = sw.fit("fine-tune", train=apart[:2], dev=few, out=tmp_path / "b", encoder=tmp_path / "a", max_steps=1)
    on_mixed = sw.Reader.load(first).predict(mixed, progress=False)
    for run, data, judged in [
        (first, None, "all"),
        (sw.threshold(apart, first), None, "all"),
        (on_mixed, apart, "all"),
        (on_mixed, mixed, "some"),
        (sw.threshold(mixed, on_mixed), None, "some"),
        (second, None, "none"),
    ]:
        card = (sw.package(run, tmp_path / "out", data=data, overwrite=True) / "README.md").read_text()
        assert ("| Held out |" in card) == (judged != "none")
        assert ("trained on the passages of 3 of the" in card) == (judged == "some")


def test_the_card_names_a_head_only_if_a_model_has_one(model, few, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n"
        "class Mine(nn.Linear):\n"
        "    def __init__(self, width): super().__init__(width, 2)\n"
        "    def forward(self, hidden, masks): return super().forward(hidden)\n"
    )
    head = f"{tmp_path}/mine.py:Mine"
    run = sw.fit("fine-tune", train=few, dev=QUESTIONS, out=tmp_path / "a", encoder=model, head=head, max_steps=1)
    card = (sw.package(run, tmp_path / "own", head=head) / "README.md").read_text()
    assert "the head `mine.py:Mine`" in card
    assert f"answerable questions | {run.scores['held_out_HasAns_f1']:.2f}" in card
    same_predictions(run, predicted(tmp_path / "own", head=head), tolerance=1e-3)
    assert "head" not in (sw.package(predicted(model), tmp_path / "plain", head=head) / "README.md").read_text()


def test_what_has_no_weights_or_other_ones_is_refused(model, few, tmp_path):
    run = predicted(model)
    stanza = with_record(
        sw.threshold(QUESTIONS, run), recipe=Chain("rerank", {"taggers": ["stanza"]}, (recipe_of(run),))
    )
    options = {"train": few, "dev": few, "out": tmp_path / "a", "encoder": model, "max_steps": 1, "overwrite": True}
    stale = sw.fit("fine-tune", **options)
    stale_fit = sw.threshold(QUESTIONS, predicted(tmp_path / "a"))
    sw.fit("fine-tune", **options, warmup=0, seed=1)
    with pytest.raises(sw.WorkbenchError, match="changed since the run's steps were tuned"):
        sw.Reader.load(stale_fit)
    for refused, reason in [
        (sw.ensemble(QUESTIONS, [run, noisy(0, QUESTIONS)]), "another tool's predictions"),
        (predicted(hashing_reader()), "your own code"),
        (stanza, "needs Stanza"),
        (stale, "has changed since"),
    ]:
        with pytest.raises(sw.WorkbenchError, match=reason):
            sw.package(refused, tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "work"]


def test_only_a_package_is_replaced_and_only_its_own_files(model, tmp_path):
    run = predicted(model)
    folder = sw.package(run, tmp_path / "package")
    (folder / "serve.py").write_text("mine")
    with pytest.raises(sw.WorkbenchError, match="already exists"):
        sw.package(run, folder)
    with pytest.raises(sw.WorkbenchError, match="is not a package"):
        sw.package(run, run.save(tmp_path / "run"), overwrite=True)
    sw.package(run, folder, overwrite=True)
    assert (folder / "serve.py").read_text() == "mine" and not list(tmp_path.glob("*replaced*"))


def test_damaged_weights_are_refused_and_an_edited_card_is_not(model, tmp_path):
    folder = moved(predicted(model), tmp_path)
    (folder / "README.md").write_text("Ours.")
    sw.Reader.load(folder)
    with (folder / "models" / "tiny" / "model.safetensors").open("ab") as file:
        file.write(b" ")
    with pytest.raises(sw.WorkbenchError, match="is damaged"):
        sw.Reader.load(folder)
