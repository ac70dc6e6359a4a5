from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.networks.decoding import best_spans, decode
from squad_workbench.networks.hub import load_tokenizer
from squad_workbench.networks.windows import Cutter, Windowing, label

FAMILIES = ["albert/albert-base-v2", "deepset/tinyroberta-squad2", "distilbert/distilbert-base-cased-distilled-squad"]
tokenizer_of = cache(load_tokenizer)
pytestmark = pytest.mark.parametrize("family", FAMILIES)


@cache
def cutter(family, *windowing):
    return Cutter(tokenizer_of(family), Windowing(*windowing))


def read_back(windows):
    """Decode the labels as if a perfect model had predicted them."""
    labels, batch = label(windows), windows.batch(np.arange(len(windows)))
    logits = torch.zeros(*batch["input_ids"].shape, 2).scatter(1, torch.from_numpy(labels.spans)[:, None], 9.0)
    return decode(windows, best_spans(logits, batch, max_tokens=60, keep=10), n_best=5)


def test_windows_equal_the_tokenizers_own(family):
    questions, tokenizer = sw.sample()[::4], tokenizer_of(family)
    options = {"truncation": "only_second", "max_length": 384, "stride": 128, "padding": True, "return_tensors": "pt"}
    pairs = [q.question for q in questions], [q.context for q in questions]
    theirs = tokenizer(*pairs, return_overflowing_tokens=True, return_token_type_ids=True, **options)
    windows = cutter(family)(questions)
    ours = windows.batch(np.arange(len(windows)))
    assert len(windows) > len(questions)
    for name in ("input_ids", "attention_mask", "token_type_ids"):
        assert torch.equal(ours[name].long(), theirs[name]), name


@given(words=st.integers(0, 150), overlap=st.integers(0, 15), asked=st.integers(0, 40))
def test_every_passage_token_is_in_some_window(family, words, overlap, asked):
    windows = cutter(family, 32, overlap, 8)([sw.Question("q", "why " * asked, "wax " * words)])
    covered = {at for first, size in zip(windows.first, windows.size, strict=True) for at in range(first, first + size)}
    assert covered == set(range(len(windows.passages[0].ids))) and windows.lengths.max() <= 32


def test_a_huge_or_blank_question_is_stripped_and_capped(family):
    texts = ["why " * 500, " " * 500 + "Who?", "Who?"]
    long, spaced, plain = cutter(family)(
        [sw.Question(str(n), text, "wax") for n, text in enumerate(texts)]
    ).question_ids
    assert len(long) == 64 and spaced.tolist() == plain.tolist()


@pytest.mark.parametrize("answer", ["First", "🦊", "£", "½", "Café Über", "$3.50", "cafe\u0301", "last"])
def test_labels_decode_to_their_answer(family, answer):
    context = "First a 🦊 paid £ 5 for ½ of it. Café Über costs $3.50 at the  cafe\u0301 \n of the last"
    question = sw.Question("q", "What?", context, (sw.Answer(answer, context.index(answer)),))
    prediction = read_back(cutter(family, 24, 10, 4)([question]))["q"]
    assert prediction.text == answer
    assert len({(span.start, span.end) for span in prediction.candidates}) == len(prediction.candidates)
    assert all(span.text == context[span.start : span.end] == span.text.strip() != "" for span in prediction.candidates)


def test_answers_that_cannot_be_learnt_are_left_out_and_counted(family):
    context = "wax " * 60
    golds = [(sw.Answer(context[:160], 0),), (sw.Answer("honey", None),), ()]
    windows = cutter(family, 24, 4, 4)([sw.Question(str(n), "?", context, gold) for n, gold in enumerate(golds)])
    labels = label(windows)
    assert (labels.too_long, labels.unlocated, set(windows.owner[labels.rows])) == (1, 1, {2})


def test_a_window_with_a_later_gold_answer_is_taught_that_span(family):
    context = "wax " + "and " * 60 + "honey"
    golds = sw.Answer("wax", 0), sw.Answer("honey", context.index("honey"))
    windows = cutter(family, 24, 4, 4)([sw.Question("q", "?", context, golds)])
    assert (label(windows).spans[:, 0] != windows.null_column).nonzero()[0].tolist() == [0, len(windows) - 1]
    assert {span.text for span in read_back(windows)["q"].candidates[:2]} == {"wax", "honey"}


def test_special_tokens_in_a_passage_stay_text(family):
    tokenizer = tokenizer_of(family)
    [passage] = cutter(family)([sw.Question("q", "?", "a [SEP] b </s> c <pad> d [CLS] <s>")]).passages
    assert not set(passage.ids) & {tokenizer.sep_token_id, tokenizer.cls_token_id, tokenizer.pad_token_id}


def test_only_the_last_passage_is_kept_between_calls(family, monkeypatch):
    cut, tokenised = Cutter(tokenizer_of(family), Windowing()), []
    tokenise = cut.tokenise
    monkeypatch.setattr(cut, "tokenise", lambda texts: tokenised.extend(texts) or tokenise(texts))
    for texts in (["wax", "honey", "honey"], ["honey"], ["honey", "wax"]):
        windows = cut([sw.Question(str(n), "?", text) for n, text in enumerate(texts)])
        assert [passage.text for passage in windows.passages] == texts
    assert tokenised == ["wax", "honey", "wax"]
