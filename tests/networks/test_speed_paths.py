"""int8, compiling, running out of memory, and what would make a GPU wait. None of it is timed."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import get_ident

import pytest
import torch
from helpers import same_predictions
from torch.utils._python_dispatch import TorchDispatchMode

import squad_workbench as sw
from squad_workbench.networks import inference
from squad_workbench.networks.store import load_model
from squad_workbench.networks.transformer import Transformer
from squad_workbench.readers.reader import network_of

STORED = Path(__file__).parents[1] / "runs" / "format-1"


def close(run, exact, tolerance):
    difference = (run.table["null_probability"] - exact.table["null_probability"][run.table.index]).abs()
    assert difference.max() > 0 and difference.mean() < tolerance


def test_int8_is_close_the_same_alone_and_cached(tiny_reader, tiny_run, monkeypatch, tmp_path):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path))
    reader, questions = sw.Reader.load(tiny_reader, precision="int8"), sw.sample()[::9]
    run = reader.predict(questions, progress=False)
    assert 0 < (run.table["null_odds"] - tiny_run.table["null_odds"][questions.ids]).abs().max() < 0.5
    assert run.info["timing"]["precision"] == "int8"
    for question in questions[:6]:
        assert reader.answer(question.question, question.context).null_odds == pytest.approx(
            run[question.id].null_odds, abs=1e-4
        )
    assert sw.explain(reader, "Who built it?", "Ines built it.")["importance"].min() > 0
    [cached] = tmp_path.glob("int8/*.sqlite")
    written = cached.stat().st_mtime_ns
    same_predictions(sw.Reader.load(tiny_reader, precision="int8").predict(questions, progress=False), run)
    assert cached.stat().st_mtime_ns == written
    cached.write_bytes(cached.read_bytes()[:-800] + bytes(800))
    same_predictions(sw.Reader.load(tiny_reader, precision="int8").predict(questions, progress=False), run)


@pytest.mark.parametrize("name", ["own-head", "classifier"])
def test_int8_works_under_any_head(name):
    reader = sw.Reader.load(STORED / name, precision="int8", head=f"{STORED / 'own_head.py'}:Scaled")
    close(reader.predict(STORED / "questions.json", progress=False), sw.load_predictions(STORED / name), 0.02)


def test_int8_says_what_it_cannot_do(tiny_reader, monkeypatch):
    with pytest.raises(sw.WorkbenchError, match="BiDAF"):
        sw.Reader.load(STORED / "bidaf", precision="int8")
    with pytest.raises(sw.WorkbenchError, match="int8 is for CPUs"):
        sw.Reader.load(tiny_reader, precision="int8", device="meta")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(sw.WorkbenchError, match=r"\[int8\]"):
        sw.Reader.load(tiny_reader, precision="int8")


@pytest.fixture
def graphs(monkeypatch):
    """torch.compile's own tracing, with the graphs recorded and run as they are in place of a C++ compiler."""
    traced, real = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **options: real(f, backend=lambda g, _: traced.append(g) or g, **options)
    )
    yield traced
    torch.compiler.reset()


@pytest.mark.slow
def test_compiling_takes_one_graph_for_all_lengths(tiny_reader, tiny_run, graphs):
    questions = sw.sample()[::3]
    run = sw.Reader.load(tiny_reader, compile=True).predict(questions, progress=False)
    same_predictions(run, tiny_run.subset(questions.ids))
    assert 1 <= len(graphs) <= 2  # A batch of one window gets a graph of its own.


@pytest.mark.slow
def test_a_compiled_encoder_trains_and_saves_as_usual(tiny_encoder, few, graphs, tmp_path):
    run = sw.fit(
        "albert",
        train=few[:6],
        dev=sw.sample()[:2],
        out=tmp_path / "a",
        encoder=tiny_encoder,
        max_steps=2,
        compile=True,
    )
    assert graphs
    same_predictions(sw.Reader.load(tmp_path / "a").predict(sw.sample()[:2], progress=False), run)


def little_memory(monkeypatch, refuses):
    through = Transformer.plain

    def limited(model, batch):
        if refuses(batch["input_ids"]):
            raise torch.OutOfMemoryError
        return through(model, batch)

    monkeypatch.setattr(Transformer, "plain", limited)


def test_prediction_takes_smaller_batches_after_running_out_of_memory(tiny_reader, tiny_run, monkeypatch):
    reader = sw.Reader.load(tiny_reader)
    little_memory(monkeypatch, lambda ids: ids.numel() > 400)
    with pytest.warns(sw.WorkbenchWarning, match="ran out of memory"):
        same_predictions(reader.predict(sw.sample(), progress=False), tiny_run)
    little_memory(monkeypatch, lambda ids: True)
    with pytest.raises(sw.WorkbenchError, match="even for one window"):
        reader.answer("Who?", "Ines.")


def test_training_in_pieces_reaches_the_same_weights(tiny_encoder, few, monkeypatch, tmp_path):
    settings = {
        "batch_size": 5,
        "gradient_accumulation": 2,
        "max_steps": 2,
        "encoder_dropout": 0,
        "optimizer": "adadelta",
    }
    options = {
        "train": few,
        "dev": sw.sample()[:2],
        "encoder": tiny_encoder,
        "learning_rate": 1,
        "keep": "last",
        **settings,
    }
    sw.fit("albert", out=tmp_path / "whole", **options)
    calls = []  # The first batch fits, so the fault comes when the step already has gradients.
    little_memory(
        monkeypatch, lambda ids: torch.is_grad_enabled() and (calls.append(1) or len(calls) > 1) and len(ids) > 2
    )
    with pytest.warns(sw.WorkbenchWarning, match="in 4 pieces"):
        sw.fit("albert", out=tmp_path / "pieces", **options)
    whole, pieces = (load_model(str(tmp_path / name / "model"))[0].state_dict() for name in ("whole", "pieces"))
    assert all(torch.allclose(whole[name], pieces[name], atol=1e-5) for name in whole)


def test_windows_side_by_side_give_the_same_and_leave_the_threads_as_they_were(tiny_reader, tiny_run):
    before, seen, reader = torch.get_num_threads(), set(), sw.Reader.load(tiny_reader)
    network_of(reader).register_forward_pre_hook(lambda *_: seen.add((get_ident(), torch.get_num_threads())))
    torch.set_num_threads(3)
    try:
        same_predictions(reader.predict(sw.sample(), progress=False), tiny_run)
        assert len(seen) > 1 and {threads for _, threads in seen} == {1}
        assert torch.get_num_threads() == ThreadPoolExecutor().submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(before)


class Waits(TorchDispatchMode):
    """Counts the operations whose result the host must have before it can go on."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += any(
            name in str(operation) for name in ("_local_scalar_dense", "nonzero", "masked_select", "equal")
        )
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["linear", "highway", "classifier"])
def test_the_inner_loop_never_waits_for_the_device(name):
    model = load_model(str(STORED / name / "model"))[0]
    batch = model.cut(sw.sample()[::50]).batch([0, 1, 2, 3])
    with torch.no_grad(), Waits() as waits:
        inference._reduced(model, batch, torch.device("cpu"), 20)
        assert waits.count == 0
        bool(batch["attention_mask"].all())
        assert waits.count == 1


def test_only_a_chunk_of_windows_exists_at_a_time(tiny_reader, monkeypatch):
    reader, passage = sw.Reader.load(tiny_reader), "The keeper built the lighthouse. " * 2000
    cut, sizes = network_of(reader).cut, []
    monkeypatch.setattr(network_of(reader), "cut", lambda chunk: sizes.append(len(windows := cut(chunk))) or windows)
    run = reader.predict([{"question": "Who?", "context": passage}] * 9, progress=False)
    assert max(sizes) <= run.table["windows"].sum() / 3 and run.table["windows"].min() > 40


@pytest.mark.filterwarnings("error::tqdm.TqdmWarning")
def test_progress_by_windows_ends_at_the_total(tiny_reader, capsys):
    reader = sw.Reader.load(tiny_reader, precision="int8", max_length=64, overlap=16)
    for count in range(1, 12):
        reader.predict(sw.sample()[:count])
        assert f"{count}/{count} questions" in capsys.readouterr().err.splitlines()[-1]
