"""Tokenizers, revisions and gated models, against a small hub on the loopback address."""

import hashlib
import io
import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
import sentencepiece
import transformers
from helpers import python, serving
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import squad_workbench as sw
from squad_workbench.networks.hub import at_revision, load_tokenizer
from squad_workbench.networks.windows import Cutter, Windowing

PASSAGES = sorted({question.context for question in sw.sample()})
OLD, NEW = "a" * 40, "b" * 40


def t5_with_sentencepiece(folder):
    """A T5 configuration, with a tokenizer that exists only as a SentencePiece model."""
    model = io.BytesIO()
    options = {"vocab_size": 200, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(PASSAGES), model_writer=model, **options)
    transformers.T5Config().save_pretrained(folder)
    (folder / "spiece.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text("{}")
    return folder


@pytest.mark.parametrize("family", ["albert", "bert", "deberta-v2", "gpt2", "mbart", "t5", "xlm-roberta", "xlnet"])
def test_a_folder_without_a_vocabulary_is_refused(family, tmp_path):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path)
    with pytest.raises(sw.WorkbenchError, match="no tokenizer files"):
        load_tokenizer(str(tmp_path))


def test_a_placeholder_that_was_saved_with_a_model_is_refused(tmp_path):
    transformers.T5Config().save_pretrained(tmp_path)
    transformers.T5Tokenizer().save_pretrained(tmp_path)
    with pytest.raises(sw.WorkbenchError, match="every word would be unknown"):
        load_tokenizer(str(tmp_path))


def test_another_models_tokenizer_is_refused(tiny_reader, tmp_path):
    folder = shutil.copytree(tiny_reader, tmp_path / "mixed")
    load_tokenizer("albert/albert-base-v2").save_pretrained(folder)
    with pytest.raises(sw.WorkbenchError, match="another model's"):
        sw.Reader.load(folder)


def test_a_sentencepiece_model_alone_is_enough(tmp_path):
    tokenizer = load_tokenizer(str(t5_with_sentencepiece(tmp_path)))
    assert tokenizer.decode(tokenizer("the keeper")["input_ids"], skip_special_tokens=True) == "the keeper"


def test_a_space_that_the_tokenizer_added_takes_no_letter_from_the_answer():
    """RobBERT-2023's arrangement."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    )
    passage = "Zij woont in Amsterdam"
    backend.train_from_iterator([passage + " a"], trainers.BpeTrainer(special_tokens=["<s>", "</s>"]))
    backend.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), trim_offsets=True)
    assert passage[slice(*backend.encode(passage).offsets[-2])] == "msterdam"
    [tokens] = Cutter(transformers.PreTrainedTokenizerFast(tokenizer_object=backend), Windowing()).tokenise([passage])
    assert [passage[start:end] for start, end in zip(tokens.starts, tokens.ends, strict=True)] == passage.split()


def test_a_folder_has_no_revisions(tmp_path):
    with pytest.raises(sw.WorkbenchError, match="is a folder"):
        at_revision(str(tmp_path), "v1")


def hub_of(repositories):
    """A handler that serves `{name: {commit: folder}}`. `main` is the commit NEW, and the tag `v1` is OLD."""

    class Hub(BaseHTTPRequestHandler):
        def reply(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_GET(self):
            parts = unquote(urlparse(self.path).path).removeprefix("/api/models").strip("/").split("/")
            name, (action, revision, *file) = "/".join(parts[:2]), parts[2:] or ["revision", "main"]
            commit = {"main": NEW, "v1": OLD}.get(revision, revision)
            if name == "us/gated":
                return self.reply(401, X_Error_Code="GatedRepo")
            if name not in repositories:
                return self.reply(404, X_Error_Code="RepoNotFound")
            if commit not in repositories[name]:
                return self.reply(404, X_Error_Code="RevisionNotFound")
            if action == "revision":
                return self.reply(200, json.dumps({"id": name, "sha": commit}).encode())
            if not (path := Path(repositories[name][commit], *file)).is_file():
                return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
            body = path.read_bytes()
            return self.reply(200, body, ETag=hashlib.sha1(body).hexdigest(), X_Repo_Commit=commit)

        do_HEAD = do_GET

    return Hub


CLIENT = """
import json, transformers, squad_workbench as sw
from squad_workbench.networks.hub import from_pretrained, load_tokenizer

def outcome(name):
    try:
        run = sw.Reader.load(name).predict(sw.sample()[:1], progress=False)
    except sw.WorkbenchError as error:
        return str(error)
    return [run.recipe["revision"], run.table["null_odds"].item()]

from_pretrained(transformers.AutoConfig, "us/t5")  # The cache now has the model's configuration, and no more.
names = ["us/reader", "us/reader@v1", "us/reader@" + "a" * 40, "us/reader@v9", "us/gated", "us/private"]
print(json.dumps({"t5": load_tokenizer("us/t5").tokenize("the keeper"), **{name: outcome(name) for name in names}}))
"""


@pytest.mark.slow
def test_by_hub_name_on_a_fresh_cache(tiny_reader, tiny_run, tmp_path):
    newer = shutil.copytree(tiny_reader, tmp_path / "newer")
    transformers.BertForQuestionAnswering(transformers.AutoConfig.from_pretrained(newer)).save_pretrained(newer)
    repositories = {"us/reader": {OLD: tiny_reader, NEW: newer}, "us/t5": {NEW: t5_with_sentencepiece(tmp_path / "t5")}}
    with serving(hub_of(repositories)) as url:
        home = {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home" / "hub")}
        done = python("-c", CLIENT, env={"HF_ENDPOINT": url, **home})
    assert done.returncode == 0, done.stderr
    found, old_odds = json.loads(done.stdout), pytest.approx(tiny_run.table["null_odds"].iloc[0], abs=1e-4)
    assert "".join(found["t5"]) == "▁the▁keeper"
    assert found["us/reader@v1"] == found[f"us/reader@{OLD}"] == [OLD, old_odds]
    assert found["us/reader"][0] == NEW and found["us/reader"][1] != old_odds
    assert "has no commit, tag or branch 'v9'" in found["us/reader@v9"]
    assert "is gated" in found["us/gated"] and "hf auth login" in found["us/gated"]
    assert "If it is private, log in" in found["us/private"]
