"""Local generative readers, on tiny random models."""

import re
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import same_predictions
from tokenizers import Tokenizer, models, pre_tokenizers

import squad_workbench as sw
from squad_workbench.networks import language
from squad_workbench.runs.formats.replies import span_of

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
FEW = sw.sample()[:4]


def _saved(folder, kind):
    text = " ".join(f"{question.question} {question.context}" for question in FEW)
    words = ["<pad>", "</s>", "<unk>", "unanswerable", "Unanswerable", *sorted(set(re.findall(r"\w+|\S", text)))]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_max_length=512, **special)
    torch.manual_seed(0)
    ids = {"vocab_size": len(words), "pad_token_id": 0, "eos_token_id": 1}
    if kind == "seq2seq":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        network = transformers.T5ForConditionalGeneration(
            transformers.T5Config(decoder_start_token_id=0, **sizes, **ids)
        )
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        network = transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.3, **sizes, **ids))
        tokenizer.chat_template = "{{ messages[0].content }} </s>" if kind == "chat" else None
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module", params=["seq2seq", "chat"])
def generator(request, tmp_path_factory):
    return _saved(tmp_path_factory.mktemp(request.param), request.param)


@torch.inference_mode()
def test_scores_and_greedy_replies_equal_those_of_transformers(generator):
    model = language.load_language_model(generator)
    prompt, replies = language.prompt_tokens(model, FEW[0].context), [[7], [9, 8, 12, 1], [5, 1]]
    prompted, expected = language.read_prompt(model, prompt), []
    for reply in replies:
        ids, labels = (prompt + reply, [-100] * len(prompt) + reply) if model.is_chat else (prompt, reply)
        expected.append(-len(reply) * float(model.network(torch.tensor([ids]), labels=torch.tensor([labels])).loss))
    assert language.log_probabilities(prompted, replies) == pytest.approx(expected, abs=1e-4)
    generated = model.network.generate(torch.tensor([prompt]), max_new_tokens=5, do_sample=False)[0]
    text = model.tokenizer.decode(generated[len(prompt) if model.is_chat else 1 :], skip_special_tokens=True)
    assert language.write(prompted, 5).text == text


def test_a_passage_cannot_hold_a_control_token(generator):
    model = language.load_language_model(generator)
    assert language.prompt_tokens(model, "a </s> b").count(1) == language.prompt_tokens(model, "a b").count(1)


def test_a_run_is_consistent_and_replays_with_its_prompt(generator, tmp_path):
    (tmp_path / "prompt.txt").write_text("{question} {context}\n")
    run = sw.predict(generator, FEW, tmp_path / "run", prompt=tmp_path / "prompt.txt", max_answer_tokens=3)
    assert run.recipe["prompt"] == "{question} {context}" and "reply" in run.table
    assert ((run.table["null_odds"] > 0) == (run.table["answer"] == "")).all()
    for found in run.values():
        assert found.null_probability + sum(span.probability for span in found.candidates) == pytest.approx(1)
    (tmp_path / "prompt.txt").unlink()
    same_predictions(sw.Reader.load(tmp_path / "run").predict(FEW[2:3], progress=False), run.subset(FEW.ids[2:3]))


def test_every_word_of_a_long_passage_is_read(generator, monkeypatch):
    from squad_workbench.readers import generative

    seen, read = [], generative.read_prompt
    monkeypatch.setattr(generative, "read_prompt", lambda model, ids: seen.append(ids) or read(model, ids))
    reader = sw.Reader.load(generator, max_length=90, max_answer_tokens=2, prompt="{question} {passage}")
    reader.answer("Who?", FEW[0].context * 3)
    tokens = language.reply_tokens(language.load_language_model(generator), FEW[0].context * 3)
    triples = {triple for ids in seen for triple in zip(ids, ids[1:], ids[2:], strict=False)}
    assert max(map(len, seen)) <= 90 < len(tokens) and triples >= set(zip(tokens, tokens[1:], tokens[2:], strict=False))
    with pytest.raises(sw.WorkbenchError, match="leave no room"):
        reader.answer("Who? " * 90, FEW[0].context)


def test_a_verifier_scores_a_runs_candidates_and_replays_after_a_move(generator, tiny_reader, tmp_path):
    shutil.copytree(tiny_reader, tmp_path / "here" / "model")
    first = sw.predict(tmp_path / "here" / "model", FEW, tmp_path / "here" / "first")
    run = sw.predict(generator, FEW, tmp_path / "here" / "run", candidates=tmp_path / "here" / "first", n_best=3)
    for id in FEW.ids:
        offered = list(dict.fromkeys(span.text for span in first[id].candidates))[:3]
        assert {span.text for span in run[id].candidates} == set(offered)
    both = sw.ensemble(FEW, [first, run], tmp_path / "here" / "both")
    assert both.info["seconds_per_question"] == pytest.approx(sum(run.info["paces"].values()))
    moved = (tmp_path / "here").rename(tmp_path / "there")
    same_predictions(sw.Reader.load(moved / "both").predict(FEW, progress=False), both)


def test_what_cannot_work_is_refused(generator, tiny_reader, tiny_run, tmp_path):
    with pytest.raises(sw.WorkbenchError, match="no chat template"):
        sw.Reader.load(_saved(tmp_path, "plain"))
    with pytest.raises(sw.WorkbenchError, match="is for one generative model"):
        sw.Reader.load(tiny_reader, prompt="{question} {passage}")
    with pytest.raises(sw.WorkbenchError, match="was tuned"):
        sw.Reader.load(generator, candidates=sw.threshold(sw.sample(), tiny_run))
    with pytest.raises(sw.WorkbenchError, match="overlap does nothing"):
        sw.Reader.load(generator, overlap=10)


def test_half_precision_stays_close(generator, tiny_run):
    full, half = (
        sw.Reader.load(generator, candidates=tiny_run, precision=precision).predict(FEW, progress=False)
        for precision in ("fp32", "bf16")
    )
    assert np.allclose(full.table["null_odds"], half.table["null_odds"], atol=1)


PASSAGE = "I Don't Know was sung in the U.S. by Ann-Marie, who said there is no answer, for $1,200."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("unanswerable", None),
        ("**Unanswerable**.", None),
        ("Answer: unanswerable", None),
        ("Based on the passage, the question is unanswerable.", None),
        ("The text does not mention the singer's age.", None),
        ("I Don't Know", "I Don't Know"),
        ("there is no answer", "there is no answer"),
        ("U.S.", "U.S."),
        ("ann - marie", "Ann-Marie"),
        ("Answer: $1,200.", "$1,200"),
        ("Answering machines", "Answering machines"),
    ],
)
def test_what_a_reply_means(reply, answer):
    span = span_of(reply, PASSAGE)
    assert (span and span.text) == answer
