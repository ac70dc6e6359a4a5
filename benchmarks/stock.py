"""The stock recipe. What a user would write without the workbench, as the baseline for its benchmarks.

This follows Hugging Face's question-answering recipe: the tokenizer cuts overflowing windows and pads each to 384
tokens, batches hold 8 windows in fp32, and the n-best is searched in Python loops.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from squad_workbench.questions.questions import Question, Questions


# One call of the tokenizer makes all the windows.
def stock_features(tokenizer: Any, questions: Questions) -> Any:
    asked = [question.question.lstrip() for question in questions]
    passages = [question.context for question in questions]
    windowing = {"truncation": "only_second", "max_length": 384, "stride": 128, "padding": "max_length"}
    return tokenizer(asked, passages, return_overflowing_tokens=True, return_offsets_mapping=True, **windowing)


# Much of each window is padding. The usual remedy, dynamic padding, is timed as a second baseline.
def stock_batches(features: Any, size: int, device: Any, *, dynamic: bool = False) -> Iterator[dict[str, torch.Tensor]]:
    """Windows in their given order. With `dynamic`, a batch is padded only to its longest."""
    names = [name for name in ("input_ids", "attention_mask", "token_type_ids") if name in features]
    for start in range(0, len(features["input_ids"]), size):
        batch = {name: torch.tensor(features[name][start : start + size]) for name in names}
        width = int(batch["attention_mask"].sum(1).max()) if dynamic else None
        yield {name: tensor[:, :width].to(device) for name, tensor in batch.items()}


# A window's candidates pair its 20 best starts with its 20 best ends. A pair counts if it is in the passage, in order,
# and at most 30 tokens long.
def _candidates(features: Any, window: int, passage: str, starts: Any, ends: Any) -> Iterator[tuple[float, str]]:
    offsets, parts = features["offset_mapping"][window], features.sequence_ids(window)
    for first in np.argsort(-starts)[:20]:
        for last in np.argsort(-ends)[:20]:
            if parts[first] == parts[last] == 1 and 0 <= last - first < 30:
                yield starts[first] + ends[last], passage[offsets[first][0] : offsets[last][1]].strip()


# A question gets the best candidate of all its windows, unless the lowest of their null scores beats it.
@torch.no_grad()
def stock_predict(network: Any, tokenizer: Any, questions: Questions, *, dynamic: bool = False) -> list[str]:
    features = stock_features(tokenizer, questions)
    logits: list[tuple[Any, Any]] = []
    for batch in stock_batches(features, 8, network.device, dynamic=dynamic):
        output = network(**batch)
        logits += zip(output.start_logits.cpu().numpy(), output.end_logits.cpu().numpy(), strict=True)
    null_scores = [np.inf] * len(questions)
    best = [(-np.inf, "")] * len(questions)
    for window, (starts, ends) in enumerate(logits):
        owner = features["overflow_to_sample_mapping"][window]
        null_scores[owner] = min(null_scores[owner], starts[0] + ends[0])
        best[owner] = max([best[owner], *_candidates(features, window, questions[owner].context, starts, ends)])
    return ["" if null > score else text for null, (score, text) in zip(null_scores, best, strict=True)]


# For training, each window is labelled by the tokens at its answer's ends, and handed to `Trainer` with its defaults.
def _answer_tokens(features: Any, window: int, question: Question) -> tuple[int, int]:
    """The first and last tokens of the answer, or the first token of all if the window doesn't hold it."""
    if not question.answers:
        return 0, 0
    answer = question.answers[0]
    first = features.char_to_token(window, answer.start or 0, sequence_index=1)
    last = features.char_to_token(window, (answer.end or 1) - 1, sequence_index=1)
    return (0, 0) if first is None or last is None else (first, last)


def stock_examples(tokenizer: Any, questions: Questions) -> list[dict[str, Any]]:
    features, examples = stock_features(tokenizer, questions), []
    for window, owner in enumerate(features["overflow_to_sample_mapping"]):
        first, last = _answer_tokens(features, window, questions[owner])
        inputs = {name: features[name][window] for name in tokenizer.model_input_names}
        examples.append({**inputs, "start_positions": first, "end_positions": last})
    return examples
