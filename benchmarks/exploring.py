"""Timing the analysis. The slider, ten times the questions, and how soon a command answers."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import squad_workbench as sw
from benchmarks.measuring import Results, in_new_process, in_turn, repeated, result
from squad_workbench.questions.questions import Question, Questions
from squad_workbench.runs.predictions import Predictions


# No model is needed, so the five runs are made up. Other tools' runs have only answers and null odds. A reader's own
# also have 20 candidates that overlap, which take far more memory.
def _spans(question: Question, skipped: int, count: int) -> list[tuple[str, str, int, int]]:
    """Ever wider spans around the gold or plausible answer, without the first `skipped` of them."""
    gold = next(iter(question.answers or question.plausible_answers), None)
    first, last = (gold.start or 0, gold.end or 9) if gold else (0, 9)
    spans = []
    for number in range(skipped, skipped + count):
        steps_right, steps_left = divmod(number, 5)
        start, end = max(first - 6 * steps_left, 0), last + 5 * steps_right
        spans.append((question.id, question.context[start:end], start, end))
    return spans


# Seven times in ten, the best candidate is the right span. Each candidate is half as likely as the one before.
def made_up_run(questions: Questions, seed: int, n_best: int) -> Predictions:
    generator = np.random.default_rng(seed)
    odds = generator.normal([-3 if question.answerable else 1 for question in questions], 3)
    skips = generator.choice([0, 1, 5, 10], len(questions), p=[0.7, 0.1, 0.1, 0.1]).tolist()
    rows = [span for question, skip in zip(questions, skips, strict=True) for span in _spans(question, skip, n_best)]
    spans = pd.DataFrame(rows, columns=["id", "text", "start", "end"])
    shares = 0.5 ** np.arange(n_best)
    spans["probability"] = np.outer(expit(-odds), shares / shares.sum()).ravel()
    table = pd.DataFrame({"answer": np.where(odds > 0, "", spans["text"][::n_best]), "null_odds": odds}, questions.ids)
    if n_best == 1:
        return Predictions(table)
    return Predictions(table.assign(null_probability=expit(odds)), spans)


def _five_runs(questions: Questions, own: int = 2) -> dict[str, Predictions]:
    return {f"run{seed}": made_up_run(questions, seed, 20 if seed < own else 1) for seed in range(5)}


# One move of the threshold, with the *Threshold* view open on the five runs, against scoring them afresh.
def slider(questions: Questions, count: int, rounds: int) -> Results:
    many = repeated(questions, count)
    runs = _five_runs(many)
    workbench, thresholds = sw.Workbench(many, runs), itertools.count(-3, 0.1)
    workbench.show("Threshold")
    contenders = {
        "ours": lambda: setattr(workbench, "threshold", next(thresholds)),
        "afresh": lambda: [sw.evaluate(many, run, threshold=0) for run in runs.values()],
    }
    seconds = in_turn(contenders, rounds)
    remark = f"{1000 * np.median(seconds['ours']):.0f} ms, {count:,} questions"
    return [result("Move the threshold", seconds["afresh"] / seconds["ours"], "× scoring afresh", remark)]


# One fresh process for each size loads the questions and the runs from disk, scores them, opens the workbench and tunes
# an ensemble. Imports are left out of the times, since they would hide the growth.
def _written(questions: Questions, folder: Path, own: int) -> Path:
    sw.save_questions(questions, folder / "questions.json")
    for name, run in _five_runs(questions, own).items():
        run.save(folder / name)
    return folder


_STAGES = ["Load", "Score", "Open", "Tune an ensemble on"]


def _time_stages(folder: Path) -> list[float]:
    # The package imports a name on its first use, as plotly does its parts and tuning does scikit-learn.
    load, evaluate, workbench, ensemble = sw.load_questions, sw.evaluate, sw.Workbench, sw.ensemble
    workbench("sample", [made_up_run(sw.sample(), 0, 1)])
    ensemble("sample", _five_runs(sw.sample()), tune=True)
    clock = [time.perf_counter()]
    questions = load(folder / "questions.json")
    runs = [sw.load_predictions(path) for path in sorted(folder.glob("run*"))]
    clock.append(time.perf_counter())
    for run in runs:
        evaluate(questions, run)
    clock.append(time.perf_counter())
    workbench(questions, runs)
    clock.append(time.perf_counter())
    ensemble(questions, runs, tune=True)
    clock.append(time.perf_counter())
    return list(np.diff(clock))


# If the work grows in step with the questions, each ratio is about 10.
def scaling(questions: Questions, count: int, rounds: int, own: int) -> Results:
    """`own` of the five runs have candidates."""
    ratios, seconds, peaks = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        small = _written(repeated(questions, count), Path(scratch) / "small", own)
        large = _written(repeated(questions, 10 * count), Path(scratch) / "large", own)
        for _ in range(rounds):
            small_seconds, _ = in_new_process(_time_stages, small)
            large_seconds, peak = in_new_process(_time_stages, large)
            ratios.append(np.divide(large_seconds, small_seconds))
            seconds.append(large_seconds)
            peaks.append(peak)
    rows = [
        result(f"{stage} {10 * count:,} questions", ratio, f"× the time of {count:,}", f"{mean:.1f} s")
        for stage, ratio, mean in zip(_STAGES, np.transpose(ratios), np.mean(seconds, axis=0), strict=True)
    ]
    return [*rows, result("All four in one process", peaks, "GB", f"{own} n-best runs")]


# Each is timed from the outside, in turn with a Python that only imports pandas.
def _python(*arguments: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)


def commands(questions: Questions, count: int, rounds: int) -> Results:
    many = repeated(questions, count)
    with tempfile.TemporaryDirectory() as scratch:
        data = sw.save_questions(many, Path(scratch) / "questions.json")
        run = made_up_run(many, 0, 20).save(Path(scratch) / "run")
        arguments = {"--help": [], "check": [data], "evaluate": [data, run]}
        calls = {name: _python("-m", "squad_workbench", name, *rest) for name, rest in arguments.items()}
        seconds = in_turn({**calls, "pandas": _python("-c", "import pandas")}, rounds)
    rows = []
    for name in calls:
        ratio = np.median(seconds[name] / seconds["pandas"])
        rows.append(result(f"squad-workbench {name}", seconds[name], "s", f"{ratio:.1f}× importing pandas"))
    return rows
