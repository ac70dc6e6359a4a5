"""Timing prediction. From questions to answers with the model already loaded, beside the stock recipe."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from transformers import AutoModelForQuestionAnswering, BertConfig, BertForQuestionAnswering

from benchmarks.measuring import Results, in_new_process, in_turn, matmul_peak, repeated, result
from benchmarks.stock import stock_predict
from squad_workbench.networks.cpu.int8 import TOKEN_SCALES
from squad_workbench.networks.devices import choose_device
from squad_workbench.networks.hub import from_pretrained, load_tokenizer, quietly
from squad_workbench.questions.questions import Questions
from squad_workbench.readers.reader import Reader, network_of
from squad_workbench.scoring.scored import score

MODEL = "deepset/tinyroberta-squad2"


# The contenders are the stock recipe, the same with dynamic padding, and our reader in each precision that this machine
# offers.
def _contender(name: str, model: str) -> Callable[[Questions], list[str]]:
    """A function from questions to answers: the stock recipe, or ours at a precision."""
    if name in ("stock", "dynamic"):
        network = from_pretrained(AutoModelForQuestionAnswering, model).to(choose_device(None, None)[0])
        return partial(stock_predict, network, load_tokenizer(model), dynamic=name == "dynamic")
    reader = Reader.load(model, precision=name)
    return lambda questions: reader.predict(questions, progress=False).table["answer"].tolist()


def _once(name: str, model: str, questions: Questions) -> None:
    _contender(name, model)(questions)


# Only the work on real tokens counts towards the share of the peak. For `n` tokens of width `d`, with a feed-forward
# layer of width `f`, a layer takes `2n(4d^2 + 2df) + 4n^2d` operations.
def useful_operations(config: Any, lengths: Any) -> float:
    width = config.hidden_size
    inner = getattr(config, "intermediate_size", 4 * width)
    layer = 2.0 * lengths * (4 * width**2 + 2 * width * inner) + 4.0 * lengths**2 * width
    return float(config.num_hidden_layers * layer.sum())


def _share_of_peak(reader: Any, questions: Questions, seconds: dict[str, Any]) -> Results:
    model: Any = network_of(reader)
    peak = matmul_peak(reader.device, reader.precision)
    work = useful_operations(model.network.config, model.cut(questions).lengths)
    share = 100 * work / seconds[reader.precision] / peak
    return [result(f"Predict, ours in {reader.precision}", share, "% of the matmul peak", f"{peak / 1e9:,.0f} GFLOPS")]


# fp32 is always timed. A GPU adds its own default, and a CPU adds `auto`, and int8 if that extra is installed.
def _precisions() -> list[str]:
    device, default = choose_device(None, None)
    precisions = ["fp32"] if default == "fp32" else ["fp32", default]
    if device.type != "cpu":
        return precisions
    return [*precisions, "int8", "auto"] if TOKEN_SCALES.is_installed else [*precisions, "auto"]


# Speed is worth nothing with other answers, so each contender's are kept, and counted against the stock recipe's.
def _race(names: list[str], model: str, questions: Questions, rounds: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each contender's seconds in each round, and its answers."""
    readers = {name: _contender(name, model) for name in names}
    for reader in readers.values():
        reader(questions)  # The first call sets things up, and hands the network to an engine.
    answers = {}

    def run(name: str) -> None:
        answers[name] = readers[name](questions)

    return in_turn({name: partial(run, name) for name in names}, rounds), answers


def prediction(questions: Questions, rounds: int, model: str = MODEL) -> Results:
    labels = {"stock": "stock", "dynamic": "stock with dynamic padding"}
    labels |= {precision: f"ours in {precision}" for precision in _precisions()}
    seconds, answers = _race(list(labels), model, questions, rounds)
    rows = []
    for name, label in labels.items():
        _, peak = in_new_process(_once, name, model, questions)
        same = sum(ours == theirs for ours, theirs in zip(answers[name], answers["stock"], strict=True))
        speed = f"{len(questions) / seconds[name].mean():.1f} questions a second"
        remark = f"{speed}, {peak:.2f} GB, {same} of {len(questions)} answers the same"
        rows.append(result(f"Predict, {label}", seconds["stock"] / seconds[name], "× stock", remark))
    return rows + _share_of_peak(Reader.load(model), questions, seconds)


# What the fastest precision costs in F1 needs thousands of questions, so it is a benchmark of its own. On a GPU, give
# it the dev set to see how long that takes.
def accuracy(questions: Questions, model: str = MODEL) -> Results:
    runs = {name: Reader.load(model, precision=name).predict(questions, progress=False) for name in _precisions()}
    f1 = {name: 100 * score(questions, run).f1().mean() for name, run in runs.items()}
    rows = []
    for name, run in runs.items():
        seconds = run.record.timing and run.record.timing.seconds
        changed = (run.table["answer"] != runs["fp32"].table["answer"]).mean()
        remark = f"{len(questions):,} questions in {seconds} s, {changed:.1%} of answers changed"
        rows.append(result(f"Score in {name}", f1[name], "F1", remark))
    return rows


# To see whether memory grows with the number of windows, a tiny random reader takes passages of 67,000 characters, and
# then ten times as many.
def streaming(questions: Questions, count: int = 60) -> Results:
    tokenizer = load_tokenizer(MODEL)
    text = " ".join(dict.fromkeys(question.context for question in questions))
    passage = (text * (1 + 67_000 // len(text)))[:67_000]
    long = Questions(replace(question, context=passage) for question in questions[:10])
    config = BertConfig(vocab_size=len(tokenizer), hidden_size=12, num_hidden_layers=1, intermediate_size=12)
    config.num_attention_heads = 1
    with tempfile.TemporaryDirectory() as folder, quietly():
        BertForQuestionAnswering(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        _, few = in_new_process(_once, "fp32", folder, repeated(long, count))
        _, many = in_new_process(_once, "fp32", folder, repeated(long, 10 * count))
    remark = f"{few:.2f} GB for {count} questions, {many:.2f} GB for {10 * count}"
    return [result("Predict ten times the windows", many / few, "× the memory", remark)]
