"""Against the engines. The default and `auto` from questions to answers, beside each engine on the bare model."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import Results, in_turn, result
from benchmarks.peers import Feed, Peer, feed_of, peers
from benchmarks.predicting import MODEL
from squad_workbench.networks.decoding import Spans, best_spans, decode
from squad_workbench.networks.inference import batches_by_length
from squad_workbench.networks.pretrained import PretrainedReader, load_reader
from squad_workbench.questions.questions import Questions
from squad_workbench.readers.reader import Reader
from squad_workbench.runs.predictions import Predictions
from squad_workbench.scoring.scored import Floats, score

# An engine's windows are sorted by length and batched as ours are. Several sizes of batch are tried first, and it races
# at its best. A budget of 0 is one window a request.
BUDGETS = (0, 512, 1024, 2048)

# ONNX Runtime's threads keep a core busy for about 80 ms after its last call, which would slow whoever ran next.
REST = 0.25


def _feeds(model: PretrainedReader, questions: Questions, budget: int) -> list[Feed]:
    windows = model.cut(questions)
    return [feed_of(model, windows.batch(rows)) for rows in batches_by_length(windows.lengths, budget)]


def _best_budget(peer: Peer, model: PretrainedReader, questions: Questions) -> int:
    trials = {str(budget): partial(peer.many, _feeds(model, questions, budget)) for budget in BUDGETS}
    seconds = in_turn(trials, 2)
    return int(min(seconds, key=lambda budget: seconds[budget].min()))


# Engines write machine code for each shape of batch that they meet, and so do we. The first round pays for that and is
# left out.
def _against(work: str, seconds: dict[str, Floats], ours: str, remarks: dict[str, str]) -> Results:
    """Our speed as a multiple of each engine's."""
    return [
        result(f"{work}: {ours} against {name}", times[1:] / seconds[ours][1:], "× its speed", remarks[name])
        for name, times in seconds.items()
        if name != ours
    ]


def _throughput(
    reader: Reader, engines: dict[str, Peer], model: PretrainedReader, questions: Questions, rounds: int
) -> Results:
    budgets = {name: _best_budget(peer, model, questions[:16]) for name, peer in engines.items()}
    work = {name: partial(peer.many, _feeds(model, questions, budgets[name])) for name, peer in engines.items()}
    ours = f"ours in {reader.precision}"
    seconds = in_turn({ours: partial(reader.predict, questions, progress=False), **work}, 1 + rounds, REST)
    rate = {name: len(questions) / np.median(times[1:]) for name, times in seconds.items()}
    remarks = {
        name: f"{rate[ours]:.1f} questions a second against {rate[name]:.1f}, with a budget of {budget} tokens"
        for name, budget in budgets.items()
    }
    return _against("Predict", seconds, ours, remarks)


# For the latency, questions come one at a time, and an engine gets each one's windows as a batch.
def _latency(
    reader: Reader, engines: dict[str, Peer], model: PretrainedReader, questions: Questions, rounds: int
) -> Results:
    windows = [model.cut([question]) for question in questions]
    feeds = [feed_of(model, each.batch(range(len(each)))) for each in windows]

    def one_by_one(peer: Peer) -> object:
        return [peer.one(feed) for feed in feeds]

    ours, work = f"ours in {reader.precision}", {name: partial(one_by_one, peer) for name, peer in engines.items()}
    answers = {ours: lambda: [reader.answer(q.question, q.context) for q in questions]}
    seconds = in_turn(answers | work, 1 + rounds, REST)
    each = {name: 1000 * np.median(times[1:]) / len(questions) for name, times in seconds.items()}
    remarks = {name: f"{each[ours]:.0f} ms against {each[name]:.0f}" for name in engines}
    return _against("One answer", seconds, ours, remarks)


def _engines(model: PretrainedReader, questions: Questions, folder: str) -> dict[str, Peer]:
    return peers(model, _feeds(model, questions.sample(64, seed=1), budget=0), Path(folder))


# The default races the engines in fp32, and `auto` races the others.
def race(questions: Questions, count: int, rounds: int, name: str = MODEL) -> Results:
    model, chosen, rows = load_reader(name), questions.sample(count), []
    with tempfile.TemporaryDirectory() as folder:
        engines = _engines(model, questions, folder)
        for precision in (None, "auto"):
            reader = Reader.load(name, device="cpu", precision=precision)
            for leaf in reader.loaded.loaded.values():
                leaf.prepare()
            rivals = {key: peer for key, peer in engines.items() if ("fp32" in key) == (reader.precision == "fp32")}
            rows += _throughput(reader, rivals, model, chosen, rounds)
            rows += _latency(reader, rivals, model, chosen[: max(count // 4, 1)], 2 * rounds)
    return rows


# An engine's logits go through our decoder, so its F1 can stand beside ours on the same questions. Those in fp32 are
# left out, as they give our own score.
def peer_run(peer: Peer, model: PretrainedReader, questions: Questions) -> Predictions:
    windows = model.cut(questions)
    rows = list(batches_by_length(windows.lengths, 1024))
    batches = [windows.batch(each) for each in rows]
    spans = [
        best_spans(torch.from_numpy(logits), batch, max_tokens=model.windowing.max_answer_tokens, keep=2)
        for logits, batch in zip(peer.many([feed_of(model, batch) for batch in batches]), batches, strict=True)
    ]
    restore = np.argsort(np.concatenate(rows))
    return decode(windows, Spans(*(torch.cat(column)[restore] for column in zip(*spans, strict=True))), n_best=1)


def peer_accuracy(questions: Questions, count: int, name: str = MODEL) -> Results:
    model, chosen = load_reader(name), questions.sample(count)
    with tempfile.TemporaryDirectory() as folder:
        engines = _engines(model, questions, folder)
        runs = {label: peer_run(peer, model, chosen) for label, peer in engines.items() if "fp32" not in label}
    f1 = {label: 100 * score(chosen, run).f1().mean() for label, run in runs.items()}
    return [result(f"Score with {name}", value, "F1", f"{len(chosen):,} questions") for name, value in f1.items()]
