from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import torch
import transformers
from helpers import python, same_predictions, serving
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.networks.decoding import best_spans
from squad_workbench.networks.hub import load_tokenizer
from squad_workbench.networks.pretrained import load_reader
from squad_workbench.readers.reader import network_of

REAL = "deepset/tinyroberta-squad2"


@pytest.fixture(scope="module")
def reader(tiny_reader):
    return sw.Reader.load(tiny_reader)


@given(st.integers(0, 999), st.integers(3, 12), st.integers(1, 15))
def test_the_band_finds_what_two_loops_find(seed, tokens, longest):
    logits = torch.randn(1, tokens, 2, generator=torch.Generator().manual_seed(seed))
    batch = {"null_index": torch.tensor([0]), "passage_mask": torch.arange(tokens)[None] >= 2}
    spans = best_spans(logits, batch, max_tokens=longest, keep=5)
    pairs = [(i, j) for i in range(2, tokens) for j in range(i, min(i + longest, tokens))]
    expected = sorted(pairs, key=lambda pair: -float(logits[0, pair[0], 0] + logits[0, pair[1], 1]))[:5]
    assert list(zip(spans.first[0].tolist(), spans.last[0].tolist(), strict=True))[: len(expected)] == expected


def test_batches_hold_each_window_once_with_little_padding(reader, monkeypatch):
    batch, masks = network_of(reader).batch, []
    monkeypatch.setattr(network_of(reader), "batch", lambda *args: masks.append(made := batch(*args)) or made)
    run = reader.predict(sw.sample(), progress=False)
    masks = [made["attention_mask"] for made in masks]
    assert sum(map(len, masks)) == run.table["windows"].sum()
    assert sum(mask.numel() for mask in masks) < 1.05 * sum(mask.sum() for mask in masks)


def test_alone_in_a_batch_and_from_threads_it_answers_the_same(reader, tiny_run):
    questions = sw.sample()[::6]
    with ThreadPoolExecutor(6) as pool:
        alone = list(pool.map(lambda question: reader.answer(question.question, question.context), questions))
    for question, prediction in zip(questions, alone, strict=True):
        assert prediction.text == tiny_run[question.id].text
        assert prediction.probability == pytest.approx(tiny_run[question.id].probability, abs=1e-5)


@pytest.mark.parametrize("passage", ["", " \n "])
def test_an_empty_passage_abstains_with_a_finite_score(reader, passage):
    prediction = reader.answer("Who?", passage)
    assert prediction.abstained and prediction.probability == 1 and np.isfinite(prediction.null_odds)


def test_options_are_used_and_recorded(tiny_reader):
    run = sw.Reader.load(tiny_reader, max_length=64, max_answer_tokens=1, n_best=3).predict(
        sw.sample()[:4], progress=False
    )
    assert run.table["windows"].min() > 5 and len(run.candidates) == 12
    assert not run.candidates["text"].str.contains(" ").any()
    assert sw.Reader.load(run).predict(sw.sample()[:4], progress=False) == run
    chinese = sw.Reader.load(tiny_reader, max_answer_tokens=1).answer("谁?", "北京是中国的首都")
    assert {len(span.text) for span in chinese.candidates} == {1}


def test_bf16_stays_close_to_fp32(tiny_reader, tiny_run, few):
    run = sw.Reader.load(tiny_reader, precision="bf16").predict(few, progress=False)
    assert 0 < (run.table["null_odds"] - tiny_run.table["null_odds"][few.ids]).abs().max() < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 600}, "at most 512"),
        ({"overlap": 384}, "lower overlap"),
        ({"max_answer_tokens": 0}, "at least 1"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"precision": "fp8"}, "precision 'fp8'"),
    ],
)
def test_bad_options(tiny_reader, options, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.Reader.load(tiny_reader, **options)


def test_an_untrained_head_a_dropped_head_and_a_missing_tokenizer_are_refused(tiny_encoder, tiny_reader, tmp_path):
    with pytest.raises(sw.WorkbenchError, match=r"not a trained question-answering model.*qa_outputs"):
        sw.Reader.load(tiny_encoder)
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_reader)
    network.save_pretrained(tmp_path / "bare")
    with pytest.raises(sw.WorkbenchError, match="no tokenizer files"):
        sw.Reader.load(tmp_path / "bare")
    network.highway = torch.nn.Linear(32, 32)
    network.save_pretrained(tmp_path / "custom")
    with pytest.raises(sw.WorkbenchError, match=r"would drop.*highway"):
        sw.Reader.load(tmp_path / "custom")


def test_albert_gets_its_segment_ids(tmp_path):
    sizes = {"hidden_size": 16, "embedding_size": 8, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.AlbertForQuestionAnswering(transformers.AlbertConfig(num_hidden_layers=1, **sizes)).save_pretrained(
        tmp_path
    )
    load_tokenizer("albert/albert-base-v2").save_pretrained(tmp_path)
    model = load_reader(str(tmp_path))
    batch = model.cut(sw.sample()[:1]).batch([0])
    assert not torch.equal(model(batch), model({**batch, "token_type_ids": 0 * batch["token_type_ids"]}))


def test_a_real_reader_answers_and_abstains_and_then_works_offline():
    passage = "Bees make wax. " * 120 + "The lighthouse was built by Ines Varga in 1871."
    reader = sw.Reader.load(REAL)
    assert reader.answer("Who built the lighthouse?", passage).start == passage.index("Ines")
    assert reader.answer("How tall is the lighthouse?", passage).abstained
    code = f"import squad_workbench as sw; print(sw.Reader.load({REAL!r}).answer('Who left?', 'Ines left.').text)"
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with serving(Hub) as url:
        assert python("-c", code, env={"HF_ENDPOINT": url}).stdout.strip() == "Ines"
    assert not [path for path in asked if REAL in path]


@pytest.mark.slow
def test_two_processes_predict_each_question_once(tiny_reader, tiny_run, tmp_path):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
    ]
    done = python(
        *launcher,
        "--local-addr",
        "127.0.0.1",
        "-m",
        "squad_workbench",
        "predict",
        tiny_reader,
        "sample",
        "--out",
        tmp_path / "run",
    )
    assert done.returncode == 0, done.stderr
    run = sw.load_predictions(tmp_path / "run")
    assert list(run) == sw.sample().ids and done.stdout.count("Saved") == 1
    same_predictions(run, tiny_run)


def test_a_span_in_two_windows_is_one_candidate(tiny_reader):
    reader = sw.Reader.load(tiny_reader, max_length=16, overlap=8, max_question_tokens=2, max_answer_tokens=1)
    candidates = reader.answer("Who?", "the " * 25).candidates
    assert len({(span.start, span.end) for span in candidates}) == len(candidates) == 20
