"""An engine computes the network that it was given, and `auto` picks what suits the processor and the model."""

import copy
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers
from helpers import same_predictions

import squad_workbench as sw
from squad_workbench.networks import inference
from squad_workbench.networks.cpu import engine, fastest, int8
from squad_workbench.networks.families import BERTS
from squad_workbench.readers.reader import network_of
from squad_workbench.runs.parts import identity_of

STORED = Path(__file__).parents[1] / "runs" / "format-1"
SIZE = {"vocab_size": 9, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
QUESTION = "Who built it?", "Ines built it."
needs_openvino = pytest.mark.skipif(not int8.FIXED_SCALES.is_installed, reason="Needs OpenVINO and NNCF, on x86")


@pytest.fixture
def processor(monkeypatch):
    def pretend(*features):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
        monkeypatch.setattr(fastest, "has_bf16", lambda: any("bf16" in feature for feature in features))

    pretend()
    return pretend


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(fastest, "FEWEST_WEIGHTS", 0)


def engine_of(reader):
    return network_of(reader).transformer.handover.engine


def random_network(family, **settings):
    torch.manual_seed(0)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 32}
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **SIZE | inner | settings))
    for name, values in network.eval().named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(values, std=0.3)
    return engine.Bare(network, ["input_ids"], engine.last_states)


def window(length):
    return (torch.randint(2, 9, (1, length)),)


def error(run, bare, inputs):
    with torch.no_grad():
        return (run(*inputs) - bare(*inputs)).norm() / bare(*inputs).norm()


@needs_openvino
@pytest.mark.parametrize("family", BERTS)
def test_the_engine_gives_the_networks_own_states_at_any_length(family):
    bare = random_network(family)
    converted = engine.float_engine(bare, window(12), "fp32")
    assert all(error(converted, bare, window(length)) < 1e-5 for length in (1, 2, 33, 384))


@needs_openvino
def test_a_trace_that_fits_one_length_only_is_not_used():
    bare = random_network("bert")
    bare.read = lambda output: output.last_hidden_state / int(output.last_hidden_state.shape[1])
    assert engine.float_engine(bare, window(12), "fp32") is None


@pytest.mark.parametrize(
    "family, rounding",
    [
        *((family, int8.TOKEN_SCALES) for family in ("albert", "distilbert", "roberta", "mpnet")),
        pytest.param("bert", int8.FIXED_SCALES, marks=needs_openvino),
    ],
)
def test_int8_is_close_and_the_same_on_one_core_as_on_several(family, rounding, monkeypatch):
    monkeypatch.setattr(int8, "_PIECE", 100_000)
    bare, cores = random_network(family, hidden_size=128, initializer_range=0.05), torch.get_num_threads()
    windows, inputs = [window(20) for _ in range(16)], window(301)
    before = bare(*inputs)
    try:
        torch.set_num_threads(3)
        rounded = int8.int8_engine(bare, windows, rounding, int8.shelf_of(bare, windows))
        on_several = rounded(*inputs)
        torch.set_num_threads(1)
        assert torch.allclose(rounded(*inputs), on_several, atol=1e-5)
    finally:
        torch.set_num_threads(cores)
    assert 1e-4 < error(rounded, bare, inputs) < 0.15
    cached = int8.int8_engine(bare, windows, rounding._replace(convert=None), int8.shelf_of(bare, windows))
    assert torch.allclose(cached(*inputs), on_several, atol=1e-5)
    assert torch.allclose(bare(*inputs), before, atol=1e-5)


@needs_openvino
def test_the_default_changes_over_to_the_engine_and_keeps_its_answers(tiny_reader, tiny_run, any_size):
    reader, plain = sw.Reader.load(tiny_reader), sw.Reader.load(tiny_reader)
    first, identity = reader.answer(*QUESTION), identity_of(reader)
    reader.predict(sw.sample()[:5], progress=False)
    assert engine_of(reader) is None
    run = reader.predict(sw.sample(), progress=False)
    assert engine_of(reader) is not None and run.info["timing"]["precision"] == "fp32"
    same_predictions(run, tiny_run)
    assert identity_of(reader) == identity
    assert reader.answer(*QUESTION).null_odds == pytest.approx(first.null_odds, abs=1e-4)
    same_predictions(copy.deepcopy(reader).predict(sw.sample()[:9], progress=False), run.subset(sw.sample()[:9].ids))
    ours, theirs = (sw.explain(each, *QUESTION)["importance"] for each in (reader, plain))
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-4)


@needs_openvino
def test_two_readers_can_convert_at_once(tiny_reader, any_size):
    readers = [sw.Reader.load(tiny_reader) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda reader: reader.loaded.only_leaf.prepare(), readers))
    assert all(map(engine_of, readers))


@needs_openvino
def test_a_graphs_first_call_goes_alone(monkeypatch):
    openvino, calls = engine.without_telemetry("openvino"), []

    def infer(request, arrays):
        calls.append("begins")
        time.sleep(0.2)
        calls.append("ends")
        return arrays

    monkeypatch.setattr(openvino.InferRequest, "infer", infer)
    ids = openvino.opset13.parameter([1, -1], openvino.Type.i64)
    run = engine.start_openvino(openvino.Model([openvino.opset13.relu(ids)], [ids]), "fp32", callers=2, threads=1)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [[1], [2]])) == [1, 2]
    assert calls[:2] == ["begins", "ends"]


def test_without_the_engine_the_work_stays_with_torch(tiny_reader, tiny_run, any_size, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    reader = sw.Reader.load(tiny_reader)
    same_predictions(reader.predict(sw.sample(), progress=False), tiny_run)
    assert engine_of(reader) is None


@needs_openvino
@pytest.mark.parametrize("name", ["own-head", "classifier"])
def test_the_engine_works_under_any_head(name, any_size, monkeypatch):
    monkeypatch.setattr(engine, "TOKENS_BEFORE_CONVERTING", 0)
    reader = sw.Reader.load(STORED / name, head=f"{STORED / 'own_head.py'}:Scaled" if name == "own-head" else None)
    run, stored = reader.predict(STORED / "questions.json", progress=False), sw.load_predictions(STORED / name)
    assert engine_of(reader) is not None
    expected = stored.table["null_probability"][run.table.index].tolist()
    assert run.table["null_probability"].tolist() == pytest.approx(expected, abs=1e-4)


@needs_openvino
@pytest.mark.slow
def test_no_engine_reports_to_its_makers(tmp_path):
    code = """import socket
socket.getaddrinfo = None
from squad_workbench.networks.cpu.engine import without_telemetry
without_telemetry("openvino"), without_telemetry("nncf"), without_telemetry("onnxruntime").get_device()
import openvino_telemetry
assert not openvino_telemetry.Telemetry().consent"""
    outside_ci = {name: value for name, value in os.environ.items() if not re.search("^CI$|TELEMETRY|XDG", name)}
    subprocess.run([sys.executable, "-c", code], env=outside_ci | {"HOME": str(tmp_path)}, check=True)
    assert not (tmp_path / "intel").exists() and not list(tmp_path.rglob(".onnxruntime"))


@pytest.mark.parametrize("part", ["query.weight", "value.bias", "word_embeddings.weight"])
def test_rounding_to_int8_does_not_hide_damaged_weights(tiny_reader, part, tmp_path):
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_reader)
    next(values for name, values in network.named_parameters() if name.endswith(part)).data[..., 1] = torch.nan
    network.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    with pytest.raises(sw.WorkbenchError, match="weights are damaged"):
        sw.Reader.load(tmp_path, precision="int8").answer(*QUESTION)


@pytest.mark.filterwarnings("ignore:This processor has no bf16")
def test_bf16_is_close(tiny_reader, tiny_run):
    reader, questions = sw.Reader.load(tiny_reader, precision="bf16"), sw.sample()[::9]
    odds = reader.predict(questions, progress=False).table["null_odds"]
    assert 0 < (odds - tiny_run.table["null_odds"][questions.ids]).abs().max() < 0.5


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_one_answer_is_what_predict_gives(tiny_reader, precision, processor):
    reader, questions = sw.Reader.load(tiny_reader, precision=precision, max_length=64, overlap=16), sw.sample()[::20]
    run = reader.predict(questions, progress=False)
    assert run.table["windows"].max() > 1
    for question in questions:
        alone, together = reader.answer(question.question, question.context), run[question.id]
        assert alone.text == together.text and alone.null_odds == pytest.approx(together.null_odds, abs=1e-4)
        assert alone.null_probability == pytest.approx(together.null_probability, abs=1e-4)
        assert [span.text for span in alone.candidates[:3]] == [span.text for span in together.candidates[:3]]


AMX, ZEN5 = ("amx_bf16", "avx512_vnni"), ("avx512_bf16", "avx512_vnni")


@needs_openvino
@pytest.mark.parametrize(
    "features, failing, chosen",
    [
        (AMX, [], "fixed scales"),
        (AMX, ["fixed scales"], "bf16"),
        (ZEN5, [], "fixed scales"),
        (ZEN5, ["fixed scales"], "token scales"),
        (ZEN5, ["fixed scales", "token scales"], "bf16"),
        ((), [], "token scales"),
        ((), ["token scales"], "fp32"),
    ],
)
def test_auto_takes_the_fastest_that_passes_the_check(
    tiny_reader, processor, any_size, monkeypatch, features, failing, chosen
):
    used = []
    monkeypatch.setattr(fastest, "_hand_over", lambda *arguments: None)
    processor(*features)
    monkeypatch.setattr(fastest._Conversions, "drift", lambda self, rounding: 0.1 * (rounding.name in failing))
    monkeypatch.setattr(fastest._Conversions, "use", lambda self, rounding: used.append(rounding.name))
    precision = sw.Reader.load(tiny_reader, precision="auto").precision
    assert (precision, used) == (("int8", [chosen]) if "scales" in chosen else (chosen, []))
    assert sw.Reader.load(tiny_reader).precision == "fp32"


def test_a_model_that_rounding_harms_gets_int8_only_by_name(tiny_reader, processor, capsys, tmp_path):
    """One large weight in each row leaves the others nothing of their seven bits."""
    torch.manual_seed(0)
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_reader)
    for name, values in network.named_parameters():
        if name.endswith("intermediate.dense.bias"):
            values.data[0] = -100
        elif name.endswith("0.output.dense.weight"):
            values.data.normal_()[:, 0] = 1e6
    network.qa_outputs.weight.data.normal_(std=0.1)
    network.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    assert sw.Reader.load(tmp_path, precision="auto").precision == "fp32"
    assert "Converting" in capsys.readouterr().err
    with pytest.warns(sw.WorkbenchWarning, match="of this model's probability"):
        assert sw.Reader.load(tmp_path, precision="int8").precision == "int8"
    assert "Converting" not in capsys.readouterr().err


def test_auto_does_without_an_int8_that_cannot_work(tiny_reader, processor, monkeypatch, tmp_path):
    def broken(*arguments, **options):
        raise ImportError("DLL load failed")

    decoder = transformers.GPT2Config(vocab_size=9000, n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2ForQuestionAnswering(decoder).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    assert [sw.Reader.load(model, precision="auto").precision for model in (tmp_path, STORED / "bidaf")] == 2 * ["fp32"]
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "config.json" / "cache"))
    assert sw.Reader.load(tiny_reader, precision="auto").precision == "int8"
    monkeypatch.setattr("onnxruntime.InferenceSession", broken)
    assert sw.Reader.load(tiny_reader, precision="auto").precision == "fp32"
    with pytest.warns(sw.WorkbenchWarning, match="can't be put in int8"):
        assert sw.Reader.load(tiny_reader, precision="int8").precision == "fp32"


def test_bf16_on_a_processor_without_it_warns(tiny_reader, monkeypatch):
    monkeypatch.setattr("squad_workbench.readers.extractive.has_bf16", lambda: False)
    with pytest.warns(sw.WorkbenchWarning, match="has no bf16"):
        sw.Reader.load(tiny_reader, precision="bf16")


def test_a_long_run_says_once_what_auto_would_save(tiny_reader, processor, monkeypatch, capsys):
    def times_said(**options):
        sw.Reader.load(tiny_reader, **options).predict(sw.sample()[:30])
        return capsys.readouterr().err.count("minutes are left in fp32")

    monkeypatch.setitem(inference.SIZES, "cpu", (512, 3000))
    assert times_said() == 0
    monkeypatch.setattr(inference, "LONG_SECONDS", 0)
    assert times_said() == 1
    assert times_said(precision="fp32") == times_said(precision="auto") == 0
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert times_said() == 0
