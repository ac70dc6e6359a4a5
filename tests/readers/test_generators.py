"""Local generative readers, on tiny random models."""

import re
import shutil

import numpy as np
import pytest
import torch
from helpers import python, same_predictions
from tiny_generators import FEW, saved_generator

import squad_workbench as sw
from squad_workbench.networks import language
from squad_workbench.networks.cpu import engine
from squad_workbench.readers import generative

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture(scope="module", params=["seq2seq", "chat"])
def generator(request, tmp_path_factory):
    return saved_generator(tmp_path_factory.mktemp(request.param), request.param)


@torch.inference_mode()
def test_scores_and_greedy_replies_equal_those_of_transformers(generator):
    model = language.load_language_model(generator)
    prompt, replies = language.prompt_tokens(model, FEW[0].context), [[7], [9, 8, 12, 1], [5, 1]]
    prompted, expected = language.read_prompts(model, [prompt, prompt + prompt[:9]]), []
    for reply in replies:
        ids, labels = (prompt + reply, [-100] * len(prompt) + reply) if model.is_chat else (prompt, reply)
        expected.append(-len(reply) * float(model.network(torch.tensor([ids]), labels=torch.tensor([labels])).loss))
    assert language.log_probabilities(prompted, [replies, []])[0] == pytest.approx(expected, abs=1e-4)
    [scores, [_]] = language.score_replies(model, [prompt, prompt + prompt[:9]], [replies, [[6] * 20]])
    assert scores == pytest.approx(expected, abs=1e-4)
    generated = model.network.generate(torch.tensor([prompt]), max_new_tokens=5, do_sample=False)[0]
    text = model.tokenizer.decode(generated[len(prompt) if model.is_chat else 1 :], skip_special_tokens=True)
    assert language.write(prompted, 5, {0: (), 1: ()})[0].text == text


def test_an_encoder_changes_over_to_the_engine_and_keeps_its_scores(tiny_run, monkeypatch, tmp_path):
    pytest.importorskip("openvino")
    monkeypatch.setattr(generative, "FEWEST_WEIGHTS", 0)
    reader = sw.Reader.load(saved_generator(tmp_path, "seq2seq"), candidates=tiny_run)
    plain, converted = reader.predict(FEW[:2], progress=False), []
    monkeypatch.setattr(engine, "TOKENS_BEFORE_CONVERTING", 0)
    call = engine.Engine.__call__
    monkeypatch.setattr(engine.Engine, "__call__", lambda *given: converted.append(1) or call(*given))
    same_predictions(reader.predict(FEW[:2], progress=False), plain, 1e-3)
    assert len(converted) > 2  # One call is the check.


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
    seen, read = [], generative.read_prompts
    monkeypatch.setattr(generative, "read_prompts", lambda model, ids: seen.extend(ids) or read(model, ids))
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
    assert both.record.seconds_per_question == pytest.approx(sum(run.record.paces.values()))
    moved = (tmp_path / "here").rename(tmp_path / "there")
    same_predictions(sw.Reader.load(moved / "both").predict(FEW, progress=False), both)


def test_what_cannot_work_is_refused(generator, tiny_reader, tiny_run, tmp_path):
    with pytest.raises(sw.WorkbenchError, match="no chat template"):
        sw.Reader.load(saved_generator(tmp_path, "plain"))
    with pytest.raises(sw.WorkbenchError, match="is for one generative model"):
        sw.Reader.load(tiny_reader, prompt="{question} {passage}")
    with pytest.raises(sw.WorkbenchError, match="was tuned"):
        sw.Reader.load(generator, candidates=sw.threshold(sw.sample(), tiny_run))
    with pytest.raises(sw.WorkbenchError, match="overlap does nothing"):
        sw.Reader.load(generator, overlap=10)


def test_half_precision_stays_close(generator, tiny_run, tmp_path):
    full, half = (
        sw.predict(generator, FEW, tmp_path / precision, candidates=tiny_run, precision=precision)
        for precision in ("fp32", "bf16")
    )
    assert np.allclose(full.table["null_odds"], half.table["null_odds"], atol=1)


MIXED = sw.load_questions(
    [{"question": q.question, "context": q.context[: 90 + 170 * n]} for n, q in enumerate([*FEW, *FEW[::-1]])]
)


@pytest.mark.parametrize("verifying", [False, True])
def test_a_question_gets_the_same_answer_alone_as_in_a_batch_of_any_size(
    generator, tiny_reader, monkeypatch, verifying
):
    proposals = sw.Reader.load(tiny_reader).predict(MIXED, progress=False)
    options = {"candidates": proposals} if verifying else {"max_answer_tokens": 4}
    precision = "int8" if verifying and "seq2seq" in generator else "fp32"
    reader = sw.Reader.load(generator, max_length=120, prompt="{question} {passage}", precision=precision, **options)
    sizes, read = [], generative._read_batch

    def with_room_for_five(reader, prompts, proposed):
        sizes.append(len(prompts))
        if len(prompts) > 5:
            raise torch.OutOfMemoryError
        return read(reader, prompts, proposed)

    together = reader.predict(MIXED, progress=False)
    for row in range(len(MIXED)):
        same_predictions(reader.predict(MIXED[row : row + 1], progress=False), together.subset([MIXED.ids[row]]), 1e-3)
    monkeypatch.setattr(generative, "_read_batch", with_room_for_five)
    same_predictions(reader.predict(MIXED, progress=False), together, 1e-3)
    assert sizes[0] > 5 and together.table["windows"].max() > 1


def test_an_open_thought_is_closed_and_an_endless_one_is_no_abstention(tmp_path, monkeypatch):
    reader = sw.Reader.load(saved_generator(tmp_path, "chat"), max_answer_tokens=2)
    model = reader.loaded.only_leaf.model
    plain = language.prompt_tokens(model, "Who?")
    model.tokenizer.chat_template += "<think>\n"
    assert len(language.prompt_tokens(model, "Who?")) == len(plain) + len(
        language.reply_tokens(model, "<think> </think>")
    )
    monkeypatch.setattr(model.tokenizer, "decode", lambda *args, **kwargs: "<think>Let me see")
    with pytest.raises(sw.WorkbenchError, match="2 tokens on thinking"):
        reader.predict(FEW, progress=False)


LAUNCHED = """import os, sys, squad_workbench as sw
from squad_workbench.readers import generative
read = generative.read_prompts
def counted(model, prompts):
    print(f"read {len(prompts)};", flush=True)
    return read(model, prompts)
generative.read_prompts = counted
sw.predict(sys.argv[1], sw.sample()[:4], sys.argv[2], max_answer_tokens=2)
"""


@pytest.mark.slow
def test_launched_processes_share_the_questions_out(tmp_path):
    model = saved_generator(tmp_path / "model", "seq2seq")
    (tmp_path / "script.py").write_text(LAUNCHED)
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", 2, *loopback]
    done = python(*torchrun, tmp_path / "script.py", model, tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"read (\d+);", done.stdout) == ["2", "2"]
    alone = sw.Reader.load(model, max_answer_tokens=2).predict(FEW, progress=False)
    same_predictions(sw.load_predictions(tmp_path / "run"), alone)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [-1, 1])
def test_auto_rounds_only_a_t5_that_passes_the_check(generator, monkeypatch, limit):
    monkeypatch.setattr(generative, "MOST_DRIFT", limit)
    monkeypatch.setattr(generative, "roundings", lambda **options: [generative.TOKEN_SCALES])
    reader = sw.Reader.load(generator, precision="auto", device="cpu")
    assert (reader.precision == "int8") == (limit == 1 and "seq2seq" in generator)
