import json
import os
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlparse

import pytest
from helpers import serving

import squad_workbench as sw
from squad_workbench.steps.taggers import entities, load_tagger, named_tagger


def tagged(name, passage):
    return [(passage[start:end], kind) for start, end, kind in entities(name, [passage, passage])[passage]]


def test_corenlp_by_its_protocol_and_each_passage_once():
    posted = []

    class CoreNLP(BaseHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.reply("pong")

        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if len(text) > 100_000:
                return self.send_error(400, "Request is too long to be handled by server")
            posted.append(parse_qs(urlparse(self.path).query)["properties"][0])
            tokens = []
            for word in re.finditer(r"\S+", text):
                begin, end = (len(text[:at].encode("utf-16-le")) // 2 for at in word.span())
                tokens.append(
                    {
                        "characterOffsetBegin": begin,
                        "characterOffsetEnd": end,
                        "ner": "CITY" if word[0] == "Oslo" else "O",
                    }
                )
            self.reply(json.dumps({"sentences": [{"index": 0, "tokens": tokens}]}))

    with serving(CoreNLP) as url:
        assert (
            tagged(named_tagger(url), "🦊🦊 in Oslo") == tagged(named_tagger(url), "🦊🦊 in Oslo") == [("Oslo", "CITY")]
        )
        assert len(posted) == 1 and "ner" in posted[0] and "json" in posted[0]
        assert tagged(named_tagger(url), "🦊 It is in Oslo now. " * 6000) == [("Oslo", "CITY")] * 6000
    with pytest.raises(sw.WorkbenchError, match="CoreNLP server"):
        load_tagger(f"{url}/")


def test_a_hugging_face_tagger_reads_a_long_passage_whole():
    passage = "Angela Merkel spoke. " + "It rained all day long. " * 95 + "They flew to Lisbon."
    assert tagged("hf", passage) == [("Angela Merkel", "PER"), ("Lisbon", "LOC")]
    assert load_tagger("hf").scheme == "conll"


def test_spacy_gives_ontonotes_types(spacy_model):
    found = tagged(f"spacy:{spacy_model}", "Angela Merkel flew to Lisbon in 1871.")
    assert found == [("Angela Merkel", "PERSON"), ("Lisbon", "GPE"), ("1871", "DATE")]
    assert load_tagger(f"spacy:{spacy_model}").scheme == "ontonotes"


def test_a_passage_over_spacys_limit_is_tagged_to_its_end(tmp_path):
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "Lisbon"}])
    nlp.to_disk(tmp_path)
    passage = "Lisbon " + ("x" * 99 + " ") * (nlp.max_length // 100) + "Lisbon"
    assert tagged(f"spacy:{tmp_path}", passage) == [("Lisbon", "GPE")] * 2


@pytest.mark.integration
def test_stanzas_published_model():
    found = tagged("stanza", "🦊 Angela Merkel flew to Lisbon in 1871.")
    assert found == [("Angela", "PERSON"), ("Merkel", "PERSON"), ("Lisbon", "GPE"), ("1871", "DATE")]
    assert load_tagger("stanza").scheme == "ontonotes"


@pytest.mark.integration
def test_a_real_corenlp_server():
    if not (url := os.environ.get("SQUAD_WORKBENCH_TEST_CORENLP")):
        pytest.skip("SQUAD_WORKBENCH_TEST_CORENLP does not name a CoreNLP server of yours")
    passage = "🦊 Angela Merkel won 50% of the vote. " + "It was as it had to be. " * 4500 + "She flew to Lisbon."
    found = tagged(named_tagger(url), passage)
    assert found[:2] == [("Angela", "PERSON"), ("Merkel", "PERSON")] and ("50", "PERCENT") in found
    assert found[-1] in [("Lisbon", "CITY"), ("Lisbon", "LOCATION")]


@pytest.mark.slow
def test_stanza_offline_on_a_tiny_model_of_its_own(tmp_path):
    from stanza.models import ner_tagger

    tags = {"Ines": "B-PERSON", "Varga": "E-PERSON", "Oslo": "S-GPE"}
    lines = ["Ines Varga left Oslo .", "In Oslo , Ines Varga rested .", "Ines Varga 's ship left ."] * 10
    (tmp_path / "data.json").write_text(
        json.dumps([[{"text": w, "ner": tags.get(w, "O")} for w in line.split()] for line in lines])
    )
    options = {
        "train_file": tmp_path / "data.json",
        "eval_file": tmp_path / "data.json",
        "shorthand": "en_tiny",
        "mode": "train",
    }
    options |= {
        "save_dir": tmp_path / "en" / "ner",
        "save_name": "tiny.pt",
        "max_steps": 80,
        "eval_interval": 40,
        "optim": "adam",
        "lr": 0.03,
    }
    options |= dict.fromkeys(["hidden_dim", "char_hidden_dim", "word_emb_dim", "char_emb_dim"], 12) | {
        "dropout": 0,
        "word_dropout": 0,
    }
    ner_tagger.main(["--no_pretrain", *(str(part) for name, value in options.items() for part in (f"--{name}", value))])
    packages = {"packages": {"default": {"tokenize": "tiny", "ner": "tiny"}}, "lang_name": "English"}
    (tmp_path / "resources.json").write_text(
        json.dumps({"en": {"tokenize": {"tiny": {}}, "ner": {"tiny": {}}, **packages}})
    )

    found = tagged(f"stanza:{tmp_path}", "Ines  Varga's ship left.\n\nIn Oslo, Ines Varga rested.")
    assert found == [("Ines", "PERSON"), ("Varga", "PERSON"), ("Oslo", "GPE"), ("Ines", "PERSON"), ("Varga", "PERSON")]
    assert load_tagger(f"stanza:{tmp_path}").scheme == "ontonotes"
    with pytest.raises(sw.WorkbenchError, match=r"stanza\.download"):
        load_tagger(f"stanza:{tmp_path / 'en'}")
