"""Every kind of model on the pretend GPU. `test_platforms.py` runs this file in a process of its own, offline."""

import numpy as np
import pytest
import torch
from pretend_gpu import Calls, as_the_default
from tiny_generators import saved_generator

import squad_workbench as sw
from squad_workbench.networks import heads, inference, language
from squad_workbench.readers.reader import network_of
from squad_workbench.training.callbacks import Steps

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
KINDS = {
    **{head: {"head": head} for head in ("linear", "linear5", "highway", "lstm")},
    "transformer": {"head": "transformer", "layers": 1},
    "frozen": {"head": "bilstm", "freeze_encoder": True, "loss": "answerability", "label_smoothing": 0.1},
    "classifier": {"preset": "classifier"},
    "bidaf": {"preset": "bidaf-chars", "hidden_size": 4, "word_match": True},
}
PASSAGES = ["Ines Varga built the tower.", "The lamp was lit in 1871 and Ines Varga built the tower."]
ANSWERS = {"Who built the tower?": "Ines Varga", "How tall is it?": None}
FEW = sw.load_questions([{"question": q, "context": p, "answer": a} for q, a in ANSWERS.items() for p in PASSAGES])


@pytest.fixture
def fit(tiny_encoder, tmp_path):
    def fit(name, preset="albert", **settings):
        settings |= {} if "bidaf" in preset else {"encoder": tiny_encoder}
        return sw.fit(preset, train=FEW, dev=FEW, out=tmp_path / name, max_steps=2, batch_size=4, **settings)

    return fit


@pytest.fixture(scope="module", params=["seq2seq", "chat"])
def tiny_generator(request, tmp_path_factory):
    return saved_generator(tmp_path_factory.mktemp(request.param), request.param)


def close(one, other, precision):
    ours, theirs = (run.table["null_probability"] for run in (one, other))
    return np.allclose(ours, theirs, atol=1e-4 if precision == "fp32" else 0.05)


@pytest.mark.parametrize("precision", TYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_resumes_and_predicts_what_the_cpu_does(fit, kind, precision, tmp_path, monkeypatch):
    with as_the_default(precision):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Steps, "on_save", lambda *args, **kwargs: 1 / 0)
            fit("run", checkpoint_steps=1, **KINDS[kind])
        run = fit("run", resume=True, keep="last", **KINDS[kind])
    assert (run.record.timing.device, run.recipe["precision"]) == ("gpu", precision)
    assert TYPES[precision] in Calls.precisions
    assert close(run, sw.Reader.load(tmp_path / "run").predict(FEW, progress=False), precision)


@pytest.mark.parametrize("precision", TYPES)
def test_a_chain_of_steps_replays_and_a_reader_is_explained(fit, tiny_reader, precision, tmp_path):
    with as_the_default(precision):
        reader = sw.Reader.load(tiny_reader)
        runs = [reader.predict(FEW, progress=False), fit("best", keep="best", weight_average=0.9)]
        verified = sw.verify(FEW, sw.ensemble(FEW, runs), fit("classifier", "classifier"))
        chain = sw.threshold(FEW, verified, tmp_path / "chain")
        replayed = sw.Reader.load(tmp_path / "chain")
        assert replayed.device == "gpu:0"
        assert replayed.answer(FEW[1].question, FEW[1].context).text == chain[FEW.ids[1]].text
        for method in ("gradient", "occlusion"):
            assert sw.explain(reader, FEW[0].question, FEW[0].context, method=method)["importance"].any()
    assert not network_of(reader).network.use_kernels


@pytest.mark.parametrize("precision", TYPES)
def test_a_generative_model_writes_and_verifies(tiny_generator, tiny_reader, precision, tmp_path):
    proposals = sw.Reader.load(tiny_reader).predict(FEW, progress=False)
    for name, options in [("writes", {"max_answer_tokens": 2}), ("verifies", {"candidates": proposals})]:
        with as_the_default(precision):
            run = sw.predict(tiny_generator, FEW, tmp_path / name, **options)
        assert run.record.timing.device == "gpu:0" and TYPES[run.recipe["precision"]] in Calls.precisions
        on_cpu = sw.Reader.load(tiny_generator, **options).predict(FEW, progress=False)
        assert close(run, on_cpu, precision) or (name == "writes" and precision != "fp32")  # A word may differ.
    assert not language.load_language_model(tiny_generator).network.use_kernels


@pytest.mark.parametrize("fault", ["batch", "head"])
def test_a_planted_mismatch_is_caught(fit, monkeypatch, fault):
    if fault == "batch":
        monkeypatch.setattr(inference, "to_device", lambda batch, device: batch)
    else:
        monkeypatch.setattr(heads.Linear, "transform", lambda self, hidden, masks: hidden * torch.ones(hidden.shape))
    fit("on the cpu")
    with as_the_default("bf16"), pytest.raises((RuntimeError, sw.WorkbenchError), match="on the same device"):
        fit("run")
