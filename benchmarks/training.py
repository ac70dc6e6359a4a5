"""Timing training. The training loop, the head study, featurising and augmenting."""

import os
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from transformers import AutoModelForQuestionAnswering, PrinterCallback, Trainer, TrainingArguments

from benchmarks.measuring import Results, in_new_process, in_turn, repeated, result
from benchmarks.stock import stock_examples, stock_features
from squad_workbench.exceptions import WorkbenchError
from squad_workbench.networks.devices import choose_device
from squad_workbench.networks.heads import HEADS
from squad_workbench.networks.hub import from_pretrained, load_tokenizer
from squad_workbench.networks.windows import Cutter, Windowing
from squad_workbench.questions.augmentation import with_copies, wordnet_synonyms
from squad_workbench.questions.questions import Questions
from squad_workbench.storage.files import PathLike
from squad_workbench.training.batching import POOL, TrainingWindows
from squad_workbench.training.building import build_model
from squad_workbench.training.presets import preset
from squad_workbench.training.trainer import ReaderTrainer


# Each side trains ALBERT-base for one epoch on the same questions, in a fresh process. The time is Trainer's own count
# for its loop, with neither side evaluating or saving.
def _our_metrics(questions: Questions, name: str, overrides: dict[str, Any]) -> dict[str, float]:
    settings = preset(name, **{"epochs": 1, **overrides})
    where = choose_device(None, overrides.get("precision"))
    with tempfile.TemporaryDirectory() as folder:
        model = build_model(settings, questions, where[1])
        trainer = ReaderTrainer(model, settings, questions, questions, Path(folder), where)
        trainer.args.eval_strategy = trainer.args.save_strategy = trainer.args.logging_strategy = "no"
        return dict(trainer.train().metrics)


def _our_seconds(questions: Questions, name: str, overrides: dict[str, Any]) -> float:
    return _our_metrics(questions, name, overrides)["train_runtime"]


def _stock_seconds(questions: Questions) -> float:
    name = preset("albert").encoder
    network, tokenizer = from_pretrained(AutoModelForQuestionAnswering, name), load_tokenizer(name)
    with tempfile.TemporaryDirectory() as folder:
        options: Any = {"num_train_epochs": 1, "save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        arguments = TrainingArguments(folder, per_device_train_batch_size=6, learning_rate=3e-5, **options)
        trainer = Trainer(network, arguments, train_dataset=stock_examples(tokenizer, questions))
        trainer.remove_callback(PrinterCallback)
        return float(trainer.train().metrics["train_runtime"])


# A real epoch sorts pools of 50 batches by length. A CPU can afford only a few batches, and a few random questions
# would need far more padding than that. So the questions are evenly spaced batches of one such pool, which have an
# epoch's lengths and an epoch's padding.
def typical_batches(questions: Questions, batches: int, size: int = 6) -> Questions:
    if batches >= POOL:
        return repeated(questions, batches * size)
    pool = repeated(questions, max(POOL * size, len(questions))).sample(POOL * size)
    windows = Cutter(load_tokenizer(preset("albert").encoder), Windowing())(pool)
    tokens = np.bincount(windows.owner, windows.lengths)  # Of each question.
    sorted_batches = np.argsort(tokens, kind="stable").reshape(POOL, size)
    evenly_spaced = ((np.arange(batches) + 0.5) * POOL / batches).astype(int)
    chosen = sorted_batches[evenly_spaced]
    return Questions(pool[int(row)] for row in np.sort(chosen, axis=None))


# On a GPU, the preset `albert-fast` is timed as a third side.
def training(questions: Questions, batches: int, rounds: int) -> Results:
    chosen = typical_batches(questions, batches)
    device, _ = choose_device(None, None)
    lengths = Cutter(load_tokenizer(preset("albert").encoder), Windowing())(chosen).lengths
    sides: dict[str, Any] = {"stock": (_stock_seconds, chosen), "ours": (_our_seconds, chosen, "albert", {})}
    if device.type == "cuda":
        sides["albert-fast"] = _our_seconds, chosen, "albert-fast", {}
    measured = np.array(
        [[in_new_process(*call) for call in sides.values()] for _ in range(rounds)]
    )  # (rounds, sides, 2)
    rows = []
    for name, (seconds, peak) in zip(sides, measured.transpose(1, 2, 0), strict=True):
        speed = f"{len(lengths) / seconds.mean():.2f} windows a second"
        remark = f"{speed}, {peak.max():.2f} GB, {len(lengths):,} windows of {lengths.mean():.0f} tokens"
        rows.append(result(f"Train ALBERT-base, {name}", measured[:, 0, 0] / seconds, "× stock", remark))
    return rows


# Where the CPU has bf16, our own loop is timed in both precisions. Both start from the same weights and take the same
# batches, so their mean losses should be close.
def in_bf16(questions: Questions, batches: int, rounds: int, **overrides: Any) -> Results:
    if choose_device(None, "auto")[1] != "bf16":
        raise WorkbenchError("This machine has no bf16.")
    chosen = typical_batches(questions, batches)
    seconds, losses = {"fp32": np.zeros(rounds), "bf16": np.zeros(rounds)}, {}
    for number in range(rounds):
        for precision in seconds:
            metrics, _ = in_new_process(_our_metrics, chosen, "albert", {**overrides, "precision": precision})
            seconds[precision][number], losses[precision] = metrics["train_runtime"], metrics["train_loss"]
    remark = f"mean loss {losses['bf16']:.3f} against {losses['fp32']:.3f}"
    return [result("Train in bf16", seconds["fp32"] / seconds["bf16"], "× fp32", remark)]


# All six heads train for three epochs on frozen ALBERT-base, once from a cache that starts empty and once with none.
def head_study(questions: Questions) -> Results:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, SQUAD_WORKBENCH_CACHE=folder):
        cached = uncached = 0.0
        for head in HEADS:
            frozen = {"epochs": 3, "head": head, "freeze_encoder": True}
            cached += _our_seconds(questions, "albert", {**frozen, "cache_gb": 5})
            uncached += _our_seconds(questions, "albert", {**frozen, "cache_gb": 0})
    return [result("Six heads, cached", cached / uncached, "of the uncached time", f"{len(questions)} questions")]


# Our side builds and labels every window, and the stock side is only the tokenizer's call. That call is made on 1,000
# questions at a time, as `Dataset.map` does. The memory includes torch and the model.
def _featurise(questions: Questions, count: int) -> None:
    TrainingWindows(build_model(preset("albert"), questions), repeated(questions, count))


def featurising(questions: Questions, count: int, rounds: int) -> Results:
    model, many = build_model(preset("albert"), questions), repeated(questions, count)
    contenders = {
        "ours": lambda: TrainingWindows(model, many),
        "stock": lambda: [len(stock_features(model.tokenizer, many[at : at + 1000])) for at in range(0, count, 1000)],
    }
    seconds = in_turn(contenders, rounds)
    _, peak = in_new_process(_featurise, questions, count)
    remark = f"{seconds['ours'].mean():.1f} s, {peak:.2f} GB"
    return [result(f"Featurise {count:,} questions", seconds["stock"] / seconds["ours"], "× stock", remark)]


# Augmenting has no stock recipe. Its time for each passage should stay the same with ten times the questions.
def augmenting(questions: Questions, count: int, rounds: int, wordnet: PathLike | None) -> Results:
    options: Any = {"synonyms": wordnet_synonyms(wordnet), "rate": 0.2, "seed": 0, "change_answers": False}
    small, large = repeated(questions, count // 10), repeated(questions, count)
    with_copies(large, **options)  # Both sides then find WordNet's look-ups done.
    sides = {"small": lambda: with_copies(small, **options), "large": lambda: with_copies(large, **options)}
    seconds = in_turn(sides, rounds)
    each_small = seconds["small"] / len({question.context for question in small})
    each_large = seconds["large"] / len({question.context for question in large})
    return [result(f"Augment {count:,} questions", each_large / each_small, f"× the time a passage of {count // 10:,}")]
