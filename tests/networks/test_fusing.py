"""Fused and int8 layers compute the network that they replace, and `auto` picks what suits the processor."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers
from helpers import same_predictions

import squad_workbench as sw
from squad_workbench.networks import devices, inference
from squad_workbench.networks.cpu import fastest, int8
from squad_workbench.networks.cpu import layers as fusing
from squad_workbench.networks.families import BERTS
from squad_workbench.readers.reader import network_of

STORED = Path(__file__).parents[1] / "runs" / "format-1"
SIZE = {"vocab_size": 9, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
NETWORKS = [
    *((family, {}) for family in BERTS),
    ("albert", {"num_hidden_layers": 4, "num_hidden_groups": 2, "inner_group_num": 2}),
    ("bert", {"hidden_act": "relu"}),
]
needs_onednn = pytest.mark.skipif(
    not fusing.can_fuse(transformers.BertConfig(attn_implementation="sdpa")), reason="Needs oneDNN on x86"
)


@pytest.fixture
def processor(monkeypatch):
    def pretend(amx=False, bf16=False, int8_speed=1.0, installed=True):
        monkeypatch.setattr(fastest, "_has_amx", lambda: amx)
        monkeypatch.setattr(fastest, "has_bf16", lambda: bf16 or amx)
        monkeypatch.setattr(fastest, "int8_speed", lambda: int8_speed)
        monkeypatch.setattr(fastest, "has_int8", lambda: installed)

    pretend()
    return pretend


def random_network(family, settings):
    torch.manual_seed(0)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 32}
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **SIZE | inner | settings))
    for name, values in network.eval().named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(values, std=0.3)
    return network


@needs_onednn
@pytest.mark.parametrize("tile", [1, 16])  # 16 is how bf16 lays windows out.
@pytest.mark.parametrize("family, settings", NETWORKS)
def test_fused_states_are_the_networks_own(family, settings, tile, monkeypatch):
    monkeypatch.setitem(fusing._TILES, torch.float32, tile)
    network = random_network(family, settings)
    fusing.fuse(network, torch.float32)
    for lengths in ([33], [32], [1], [40, 17, 16, 3], [30, 1, 1], [2, 31, 31]):
        real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        inputs = {"input_ids": torch.randint(2, 9, real.shape), "attention_mask": real[:, None, None]}
        plain = network(**inputs).last_hidden_state
        with torch.no_grad():
            fused = network(**inputs).last_hidden_state
        assert torch.allclose(fused[real], plain[real], atol=1e-4) and not fused[~real].any()


@pytest.mark.parametrize("family, settings", NETWORKS)
def test_the_int8_graph_rounds_no_worse_than_the_general_path(family, settings):
    network, general = random_network(family, settings), random_network(family, settings)
    int8.quantise_layers(network)
    int8.quantise(general)
    real = torch.arange(40) < torch.tensor([40, 33, 17, 16, 3, 1])[:, None]
    ids = torch.randint(2, 9, real.shape)
    exact = network(ids, real[:, None, None]).last_hidden_state[real]

    def one_by_one(network):
        windows = [(row[mask][None], mask[mask][None, None, None]) for row, mask in zip(ids, real, strict=True)]
        return torch.cat([network(*window).last_hidden_state[0] for window in windows])

    with torch.no_grad():
        alone, together = one_by_one(network), network(ids, real[:, None, None]).last_hidden_state[real]
        assert 0 < (alone - exact).norm() < 1.3 * (one_by_one(general) - exact).norm() < 0.1 * exact.norm()
    assert (together - alone).norm() < (alone - exact).norm() / 2


def test_int8_gives_the_same_states_on_one_core_as_on_several():
    network = random_network("bert", {"hidden_size": 256, "intermediate_size": 1024})
    inputs, cores = (torch.randint(2, 9, (1, 301)), torch.ones(1, 1, 1, 301, dtype=torch.bool)), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        layers = int8.quantise_layers(network)
        states = torch.no_grad()(lambda: network(*inputs).last_hidden_state)
        alone = states()
        assert layers._session.cache_info().currsize == 1
        assert torch.equal(layers.on_all_cores(states), alone) and layers._session.cache_info().currsize == 2
        assert layers.on_all_cores(torch.get_num_threads) == 1 and torch.get_num_threads() == 3
        with ThreadPoolExecutor(1) as another:  # A second caller doesn't wait for the first, and keeps its cores.
            second = layers.on_all_cores(lambda: another.submit(layers.on_all_cores, torch.get_num_threads).result(20))
        assert second == 3
    finally:
        torch.set_num_threads(cores)


@pytest.mark.parametrize("part", ["query.weight", "value.bias", "intermediate.dense.weight", "word_embeddings.weight"])
def test_rounding_to_int8_does_not_hide_damaged_weights(tiny_reader, part, tmp_path):
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_reader)
    next(values for name, values in network.named_parameters() if name.endswith(part)).data[..., 1] = torch.nan
    network.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    with pytest.raises(sw.WorkbenchError, match="weights are damaged"):
        sw.Reader.load(tmp_path, precision="int8").answer("Who built it?", "Ines built it.")


def test_a_network_too_large_for_one_graph_takes_the_general_path(tiny_reader, monkeypatch):
    graph = sw.Reader.load(tiny_reader, precision="int8")
    monkeypatch.setattr(int8, "MOST_WEIGHTS", 100)
    general = sw.Reader.load(tiny_reader, precision="int8")
    assert network_of(graph).on_all_cores and not network_of(general).on_all_cores
    first, second = (reader.answer("Who built it?", "Ines built it.").null_odds for reader in (graph, general))
    assert first != second and first == pytest.approx(second, abs=0.5)


def test_other_layers_are_not_fused():
    sdpa = {"attn_implementation": "sdpa"}
    assert not fusing.can_fuse(transformers.BertConfig(hidden_act="silu", **sdpa))
    assert not fusing.can_fuse(transformers.BertConfig(is_decoder=True, **sdpa))
    assert not fusing.can_fuse(transformers.MPNetConfig(**sdpa))


@needs_onednn
def test_auto_in_fp32_gives_the_defaults_answers(tiny_reader, tiny_run, processor):
    plain, reader = sw.Reader.load(tiny_reader), sw.Reader.load(tiny_reader, precision="auto")
    assert network_of(reader).is_fused and not network_of(plain).is_fused
    questions = sw.sample()[::5]
    run = reader.predict(questions, progress=False)
    assert run.info["timing"]["precision"] == "fp32"
    same_predictions(run, tiny_run.subset(questions.ids))
    same_predictions(copy.deepcopy(reader).predict(questions, progress=False), run)
    ours, theirs = (sw.explain(each, "Who built it?", "Ines built it.")["importance"] for each in (reader, plain))
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-4)


@pytest.mark.parametrize("name", ["own-head", "classifier", "bidaf"])
def test_auto_works_for_any_stored_model(name, processor):
    head = f"{STORED / 'own_head.py'}:Scaled" if name == "own-head" else None
    run = sw.Reader.load(STORED / name, precision="auto", head=head).predict(STORED / "questions.json", progress=False)
    stored = sw.load_predictions(STORED / name).table["null_probability"]
    assert run.table["null_probability"].tolist() == pytest.approx(stored[run.table.index].tolist(), abs=1e-4)


def test_bf16_is_close_and_is_fused_where_the_processor_has_it(tiny_reader, tiny_run):
    reader, questions = sw.Reader.load(tiny_reader, precision="bf16"), sw.sample()[::9]
    assert network_of(reader).is_fused == devices.has_bf16()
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


@pytest.mark.parametrize(
    "features, chosen",
    [
        ({"amx": True, "int8_speed": 4}, "bf16"),
        ({"bf16": True, "int8_speed": 3}, "int8"),
        ({"bf16": True, "int8_speed": 3, "installed": False}, "bf16"),
        ({"int8_speed": 1.9}, "int8"),
        ({"int8_speed": 1.1}, "fp32"),
    ],
)
def test_auto_suits_the_processor(tiny_reader, processor, features, chosen):
    processor(**features)
    assert sw.Reader.load(tiny_reader, precision="auto").precision == chosen
    assert sw.Reader.load(tiny_reader).precision == "fp32"


def test_albert_gets_int8_only_by_name(tiny_reader, processor, tmp_path):
    processor(int8_speed=2)
    config = transformers.AlbertConfig(**SIZE | {"vocab_size": 9000, "intermediate_size": 32})
    transformers.AlbertForQuestionAnswering(config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    assert [sw.Reader.load(tmp_path, precision=name).precision for name in ("auto", "int8")] == ["fp32", "int8"]


def test_auto_does_without_an_int8_that_cannot_work(tiny_reader, processor, monkeypatch, tmp_path):
    def broken():
        raise ImportError("DLL load failed")

    processor(int8_speed=2)
    decoder = transformers.GPT2Config(vocab_size=9000, n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2ForQuestionAnswering(decoder).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny_reader).save_pretrained(tmp_path)
    assert sw.Reader.load(tmp_path, precision="auto").precision == "fp32"
    with monkeypatch.context() as launched:
        launched.setenv("RANK", "0")
        assert fastest.fastest_on_cpu(takes_int8=True) == "fp32"
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "config.json" / "cache"))
    assert sw.Reader.load(tiny_reader, precision="auto").precision == "int8"
    monkeypatch.setattr(fastest, "int8_speed", broken)
    assert sw.Reader.load(tiny_reader, precision="auto").precision == "fp32"


def test_bf16_on_a_processor_without_it_warns(tiny_reader, monkeypatch):
    monkeypatch.setattr("squad_workbench.readers.extractive.has_bf16", lambda: False)
    with pytest.warns(sw.WorkbenchWarning, match="has no bf16"):
        sw.Reader.load(tiny_reader, precision="bf16")


def test_a_long_run_says_once_what_auto_would_save(tiny_reader, processor, monkeypatch, capsys):
    def times_said(**options):
        sw.Reader.load(tiny_reader, **options).predict(sw.sample()[:30])
        return capsys.readouterr().err.count("minutes are left in fp32")

    processor(int8_speed=2)
    monkeypatch.setitem(inference.SIZES, "cpu", (512, 3000))
    assert times_said() == 0
    monkeypatch.setattr(inference, "LONG_SECONDS", 0)
    assert times_said() == 1
    assert times_said(precision="fp32") == times_said(precision="auto") == 0
    processor(int8_speed=1)
    assert times_said() == 0
