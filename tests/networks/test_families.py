"""A tiny random model of each family, against plain transformers."""

import re
from functools import cache

import pytest
import torch
import transformers
from helpers import same_predictions
from tokenizers import processors

import squad_workbench as sw
from squad_workbench.networks.store import load_model
from squad_workbench.training.building import build_model

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
PASSAGES = ["Ines Varga built the tower in 1871.", "Callum Roe sold the iron, and the lamp was lit in 1902."]
QUESTIONS = sw.load_questions(
    [
        {"question": "Who built the tower?", "context": PASSAGES[0], "answer": "Ines Varga"},
        {"question": "Who sold the iron?", "context": PASSAGES[1], "answer": "Callum Roe"},
        {"question": "Who built the tower?", "context": PASSAGES[1], "answer": None},
        {"question": "Who sold the iron?", "context": PASSAGES[0], "answer": None},
    ]
)
WORDS = sorted({*re.findall(r"\w+|\S", " ".join(f"{q.question} {q.context}" for q in QUESTIONS).lower())})
VOCABULARY = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[QUESTION]", *WORDS])}

# A family's special tokens, and whether its published readers were trained with segment ids.
BERT = "[CLS] $A [SEP] $B:1 [SEP]:1", True
NO_SEGMENTS = BERT[0], False
ROBERTA = "[CLS] $A [SEP] [SEP] $B [SEP]", False
SPLINTER = "[CLS] $A [QUESTION] [SEP] $B:1 [SEP]:1", False
XLNET = "$A [SEP] $B:1 [SEP]:1 [CLS]:2", True
T5 = "$A [SEP] $B [SEP]", False
DECODER = "$A $B:1", False

SIZE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
LAYER = SIZE | {"intermediate_size": 32}
HALVES = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
FAMILIES = {
    "albert": (BERT, LAYER | {"embedding_size": 8}),
    "bart": (ROBERTA, HALVES | {"init_std": 0.2}),
    "bert": (BERT, LAYER),
    "big_bird": (NO_SEGMENTS, LAYER | {"sep_token_id": 3}),  # Its reader makes its own segment ids.
    "convbert": (BERT, LAYER | {"embedding_size": 16}),
    "deberta": (NO_SEGMENTS, LAYER | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "deberta-v2": (NO_SEGMENTS, LAYER | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "distilbert": (NO_SEGMENTS, SIZE | {"hidden_dim": 32}),
    "electra": (BERT, LAYER | {"embedding_size": 8}),
    "gpt2": (DECODER, SIZE),
    "llama": (DECODER, LAYER),
    "longformer": (ROBERTA, LAYER | {"attention_window": 4, "sep_token_id": 3, "type_vocab_size": 1}),
    "mobilebert": (BERT, LAYER | {"embedding_size": 8, "intra_bottleneck_size": 8, "num_feedforward_networks": 1}),
    "modernbert": (NO_SEGMENTS, LAYER | {"cls_token_id": 2, "sep_token_id": 3}),
    "mpnet": (ROBERTA, LAYER),
    "roberta": (ROBERTA, LAYER | {"type_vocab_size": 1}),
    "splinter": (SPLINTER, LAYER | {"question_token_id": 5}),
    "squeezebert": (BERT, LAYER | {"embedding_size": 16}),
    "t5": (T5, {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}),
    "xlm-roberta": (ROBERTA, LAYER | {"type_vocab_size": 1}),
    "xlnet": (XLNET, {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 32, "initializer_range": 0.2}),
}
UNUSUAL = ["big_bird", "deberta", "gpt2", "longformer", "mobilebert", "modernbert", "splinter", "squeezebert", "t5"]
every_family = pytest.mark.parametrize(
    "family", [pytest.param(family, marks=() if family in UNUSUAL else pytest.mark.slow) for family in FAMILIES]
)


def tokenizer_for(template):
    backend = transformers.BertTokenizer(VOCABULARY).backend_tokenizer
    specials = [(token, VOCABULARY[token]) for token in ("[CLS]", "[SEP]", "[QUESTION]")]
    backend.post_processor = processors.TemplateProcessing(single="$A", pair=template, special_tokens=specials)
    names = {"unk_token": "[UNK]", "pad_token": "[PAD]", "sep_token": "[SEP]"}
    if "[CLS]" in template:
        names["cls_token"] = "[CLS]"
    side = "left" if template in (XLNET[0], DECODER[0]) else "right"
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, padding_side=side, **names)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def saved(family, auto=transformers.AutoModelForQuestionAnswering):
        (template, _), sizes = FAMILIES[family]
        ids = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
        torch.manual_seed(0)
        network = auto.from_config(transformers.AutoConfig.for_model(family, **ids, **sizes))
        torch.nn.init.normal_(network.get_input_embeddings().weight[0].data)  # Published ones don't embed padding as 0.
        folder = tmp_path_factory.mktemp(family)
        network.save_pretrained(folder)
        tokenizer_for(template).save_pretrained(folder)
        return str(folder)

    return saved


def predicted(model, questions=QUESTIONS, **options):
    return sw.Reader.load(model, **options).predict(questions, progress=False)


def fit(encoder, out, preset="albert", **settings):
    defaults = {"max_steps": 2, "eval_steps": 1000, "batch_size": 4, "learning_rate": 1e-2}
    return sw.fit(preset, train=QUESTIONS, dev=QUESTIONS, out=out, encoder=encoder, **defaults | settings)


@every_family
def test_our_logits_equal_plain_transformers(saved, family):
    (template, segments), _ = FAMILIES[family]
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(saved(family))
    texts = [QUESTIONS[0].question, QUESTIONS[0].context]
    if template == XLNET[0]:
        texts.reverse()
    theirs = network(**tokenizer_for(template)(*texts, return_token_type_ids=segments, return_tensors="pt"))
    model, _ = load_model(saved(family))
    start, end = model(model.cut(QUESTIONS).batch([0])).unbind(-1)
    assert torch.allclose(start, theirs.start_logits, atol=1e-4) and torch.allclose(end, theirs.end_logits, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bart", "deberta-v2", "longformer", "mobilebert", "modernbert", "t5"])
def test_int8_stays_close_at_every_length(saved, family, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # Only the kind of int8 that every processor has.
    reader, long = sw.Reader.load(saved(family), precision="int8"), {"question": "Who?", "context": 9 * PASSAGES[1]}
    assert reader.precision == ("fp32" if family == "longformer" else "int8")  # Its trace fits one length only.
    for questions in (QUESTIONS, [long]):
        rounded, exact = reader.predict(questions, progress=False), predicted(saved(family), questions)
        assert rounded.table["null_odds"].tolist() == pytest.approx(exact.table["null_odds"].tolist(), abs=0.25)


@every_family
def test_a_question_is_read_the_same_alone_and_in_a_batch(saved, family):
    reader = sw.Reader.load(saved(family))
    together = reader.predict(QUESTIONS, progress=False)
    same_predictions(reader.predict(QUESTIONS[:1], progress=False), together.subset(QUESTIONS.ids[:1]), 1e-5)


@every_family
def test_training_starts_at_the_fine_tuned_reader_and_reloads_as_trained(saved, family, tmp_path):
    before = predicted(saved(family))
    same_predictions(fit(saved(family), tmp_path / "still", max_steps=1, learning_rate=1e-12), before)
    trained = fit(saved(family), tmp_path / "trained")
    assert (trained.table["null_odds"] - before.table["null_odds"]).abs().max() > 1e-2
    same_predictions(predicted(tmp_path / "trained"), trained)
    _, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
        tmp_path / "trained" / "model", output_loading_info=True
    )
    assert not [key for key in report["missing_keys"] if "pooler" not in key]


@every_family
def test_a_bare_encoder_trains_and_reloads_as_trained(saved, family, tmp_path):
    trained = fit(saved(family, transformers.AutoModel), tmp_path / "run")
    same_predictions(predicted(tmp_path / "run"), trained)


@every_family
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_stays_close(saved, family, precision):
    half, full = predicted(saved(family), precision=precision), predicted(saved(family))
    assert half.table["null_odds"].tolist() == pytest.approx(full.table["null_odds"].tolist(), abs=0.3)


def test_a_longformer_under_another_head_reloads_as_trained(saved, tmp_path):
    trained = fit(saved("longformer"), tmp_path / "run", head="highway")
    same_predictions(predicted(tmp_path / "run"), trained)


def test_the_first_deberta_trains_in_bf16(saved, tmp_path):
    trained = fit(saved("deberta"), tmp_path / "run", precision="bf16")
    same_predictions(predicted(tmp_path / "run"), trained)
    assert predicted(tmp_path / "run", precision="bf16").table["null_odds"].notna().all()


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_a_classifier_without_a_cls_token_learns(saved, family, tmp_path):
    """Every question begins with the same word, so a decoder's first state is the same for all."""
    encoder = saved(family, transformers.AutoModel)
    trained = fit(encoder, tmp_path / "run", "classifier", max_steps=60, encoder_dropout=0, dropout=0)
    assert (trained.table["null_probability"] > 0.5).tolist() == [False, False, True, True]
    again = predicted(tmp_path / "run").table["null_probability"]
    assert again.tolist() == pytest.approx(trained.table["null_probability"].tolist(), abs=1e-5)


@pytest.mark.parametrize("family", ["modernbert", "t5"])
def test_a_readers_own_head_trains_on_its_frozen_encoder(saved, family, tmp_path):
    fit(saved(family), tmp_path / "run", freeze_encoder=True)
    before, after = (load_model(str(name))[0].state_dict() for name in (saved(family), tmp_path / "run" / "model"))
    changed = {name.split(".")[1] for name in before if not torch.equal(before[name], after[name])}
    assert changed == ({"qa_outputs"} if family == "t5" else {"head", "classifier"})


def test_a_frozen_mobilebert_with_states_beyond_fp16_trains_and_reloads(saved, tmp_path):
    encoder = transformers.AutoModel.from_pretrained(saved("mobilebert", transformers.AutoModel))
    encoder.encoder.layer[-1].output.bottleneck.LayerNorm.bias.data[0] = 1e7
    encoder.save_pretrained(tmp_path / "encoder")
    tokenizer_for(BERT[0]).save_pretrained(tmp_path / "encoder")
    with pytest.warns(sw.WorkbenchWarning, match="overflow in fp16"):
        trained = fit(tmp_path / "encoder", tmp_path / "run", head="lstm", freeze_encoder=True, precision="fp16")
    assert trained.info["timing"]["precision"] == "fp32"
    same_predictions(predicted(tmp_path / "run"), trained)


@pytest.mark.parametrize("family", ["bert", "modernbert", "t5"])
def test_dropping_a_trained_head_gets_a_warning(saved, family):
    with pytest.warns(sw.WorkbenchWarning, match="only its encoder is kept"):
        build_model(sw.preset("albert-highway", encoder=saved(family)), QUESTIONS)


def test_a_setting_of_our_head_is_refused_for_a_readers_own(saved):
    with pytest.raises(sw.WorkbenchError, match="keeps its own head, so dropout"):
        build_model(sw.preset("albert", encoder=saved("splinter"), dropout=0.1), QUESTIONS)


def test_a_model_that_needs_more_than_text_is_refused_before_training(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "visual_feat_dim": 4}
    layers = dict.fromkeys(["l_layers", "x_layers", "r_layers"], 1)
    config = transformers.LxmertConfig(vocab_size=len(VOCABULARY), **sizes, **layers)
    transformers.LxmertModel(config).save_pretrained(tmp_path / "lxmert")
    tokenizer_for(BERT[0]).save_pretrained(tmp_path / "lxmert")
    with pytest.raises(sw.WorkbenchError, match="LxmertModel, which can't read a question and a passage alone"):
        fit(tmp_path / "lxmert", tmp_path / "run")


def test_a_longformer_stored_without_global_attention_is_read_without(saved, tmp_path):
    fit(saved("longformer"), tmp_path / "run", head="highway")
    description = tmp_path / "run" / "model" / "reader.json"
    assert "global_attention_mask" in load_model(str(description.parent))[0].transformer.input_names
    description.write_text(description.read_text().replace('"inputs"', '"unread"'))
    assert load_model(str(description.parent))[0].transformer.input_names == ["input_ids"]
