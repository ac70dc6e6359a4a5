"""Timing a generative verifier, beside plain transformers on one question at a time."""

from functools import partial
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM

from benchmarks.measuring import Results, in_turn, result
from benchmarks.predicting import MODEL
from squad_workbench.networks.hub import from_pretrained, load_tokenizer
from squad_workbench.questions.questions import Questions
from squad_workbench.readers.reader import Reader
from squad_workbench.runs.formats.replies import filled
from squad_workbench.runs.predictions import Predictions

VERIFIER = "google/flan-t5-base"


# The baseline reads each prompt once, and then scores "unanswerable" and four candidates as one batch, in fp32.
@torch.inference_mode()
def _stock(network: Any, tokenizer: Any, prompt: str, questions: Questions, proposals: Predictions) -> None:
    for question in questions:
        replies = ["unanswerable", *(span.text for span in proposals[question.id].candidates[:4])]
        ids = tokenizer(filled(prompt, question.question, question.context), return_tensors="pt").input_ids
        states = network.get_encoder()(input_ids=ids).last_hidden_state.expand(len(replies), -1, -1)
        network(encoder_outputs=(states,), labels=tokenizer(replies, padding=True, return_tensors="pt").input_ids)


def verifying(questions: Questions, rounds: int) -> Results:
    proposals = Reader.load(MODEL).predict(questions, progress=False)
    load = partial(Reader.load, VERIFIER, candidates=proposals, device="cpu")
    work = {name: partial(load(precision=name).predict, questions, progress=False) for name in ("fp32", "auto")}
    first, *_ = [each() for each in work.values()]  # The first call sets things up.
    prompt = first.recipe["prompt"]
    network, tokenizer = from_pretrained(AutoModelForSeq2SeqLM, VERIFIER), load_tokenizer(VERIFIER)
    seconds = in_turn({**work, "stock": partial(_stock, network, tokenizer, prompt, questions, proposals)}, rounds)
    each = {name: f"{times.mean() / len(questions):.2f} s" for name, times in seconds.items()}
    return [
        result(
            f"Verify in {name}", seconds["stock"] / seconds[name], "× stock", f"{each[name]} against {each['stock']}"
        )
        for name in work
    ]
