"""Timing the extremes. Thousands of questions on one book, and a million questions.

Both use made-up runs: one with 20 candidates, and one with only answers and null odds. The clock is the process's CPU
time.
"""

import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import squad_workbench as sw
from benchmarks.exploring import made_up_run
from benchmarks.measuring import Results, in_new_process, repeated, result
from squad_workbench.exceptions import WorkbenchError
from squad_workbench.questions.questions import Answer, Question, Questions
from squad_workbench.runs.predictions import blocks, concatenate


# The runs are made a block at a time, as twenty million candidates would not fit in memory as Python objects.
def _written(questions: Questions, folder: Path) -> Path:
    sw.save_questions(questions, folder / "questions.json")
    parts = [questions[rows] for rows in blocks(len(questions), 50_000)]
    for name, n_best in {"n-best": 20, "answers": 1}.items():
        runs = [made_up_run(part, 1000 * n_best + number, n_best) for number, part in enumerate(parts)]
        concatenate(runs).save(folder / name)
    return folder


# The same questions are asked twice: each on its own passage, and all on the book that those passages make.
def _starts_in_book(questions: Questions, characters: int) -> dict[str, int]:
    """The first passages that add up to `characters`, and where each starts."""
    starts: dict[str, int] = {}
    length = 0
    for passage in dict.fromkeys(question.context for question in questions):
        if length >= characters:
            break
        starts[passage] = length
        length += len(passage) + 1
    return starts


def _moved(question: Question, book: str, start: int) -> Question:
    def shifted(answers: tuple[Answer, ...]) -> tuple[Answer, ...]:
        return tuple(each if each.start is None else replace(each, start=start + each.start) for each in answers)

    answers, plausible = shifted(question.answers), shifted(question.plausible_answers)
    return replace(question, title="Book", context=book, answers=answers, plausible_answers=plausible)


def apart_and_in_book(questions: Questions, count: int, characters: int) -> tuple[Questions, Questions]:
    copies = 1 + characters // sum(map(len, {question.context for question in questions}))
    many = repeated(questions, copies * len(questions))
    starts = _starts_in_book(many, characters)
    apart = many.filter(lambda question: question.context in starts).sample(count)
    book = "\n".join(starts)
    return apart, Questions(_moved(question, book, starts[question.context]) for question in apart)


# One passage leaves nothing to hold out, so on the book `threshold` does its work and then refuses. Each job loads its
# own copy of the files, as a command would.
def _threshold(data: Path, run: Path) -> None:
    with suppress(WorkbenchError):
        sw.threshold(data, run)


def _jobs(folder: Path) -> dict[str, Callable[[], object]]:
    data, runs = folder / "questions.json", [folder / "n-best", folder / "answers"]
    return {
        "evaluate": lambda: sw.evaluate(data, runs[0]),
        "errors": lambda: sw.errors(data, runs[0]),
        "compare": lambda: sw.compare(data, runs[0], runs[1]),
        "threshold": lambda: _threshold(data, runs[0]),
        "ensemble": lambda: sw.ensemble(data, runs),
        "Workbench": lambda: sw.Workbench(data, runs),
    }


def _time_jobs(folder: Path, warm_up: Path) -> dict[str, float]:
    for job in _jobs(warm_up).values():  # Imports would hide the difference.
        job()
    seconds = {}
    for name, job in _jobs(folder).items():
        began = time.process_time()
        job()
        seconds[name] = time.process_time() - began
    return seconds


# If nothing reads the book again for each question, each ratio is about 1.
def long_passage(questions: Questions, count: int, characters: int, rounds: int) -> Results:
    apart, in_book = apart_and_in_book(questions, count, characters)
    with tempfile.TemporaryDirectory() as scratch:
        warm_up = _written(sw.sample(), Path(scratch) / "warm-up")
        short, long = _written(apart, Path(scratch) / "short"), _written(in_book, Path(scratch) / "long")
        on_short, on_long, peaks = [], [], []
        for _ in range(rounds):
            on_short.append(in_new_process(_time_jobs, short, warm_up)[0])
            seconds, peak = in_new_process(_time_jobs, long, warm_up)
            on_long.append(seconds)
            peaks.append(peak)
    rows, size = [], f"{len(in_book):,} questions on {len(in_book[0].context):,} characters"
    for job in on_long[0]:
        before, after = (np.array([each[job] for each in timings]) for timings in (on_short, on_long))
        rows.append(result(f"{job}, {size}", after / before, "× on short passages", f"{after.mean():.2f} s"))
    return [*rows, result("All six in one process", peaks, "GB")]


# Each command has a fresh process for each size, and its time includes starting up and reading the files.
_COMMANDS = {"evaluate": ["n-best"], "errors": ["n-best"], "compare": ["n-best", "answers"]}


def _time_command(name: str, folder: Path) -> float:
    """Run it as `python -m` does, but stay alive for the process's memory to be read."""
    sys.argv[1:] = [name, *(str(folder / file) for file in ["questions.json", *_COMMANDS[name]])]
    try:
        runpy.run_module("squad_workbench", run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
    return time.process_time()


# If the work grows in step with the questions, each ratio is about 10.
def _growth(name: str, small: Path, large: Path, count: int, rounds: int) -> Results:
    ratios, seconds, peaks = [], [], []
    for _ in range(rounds):
        small_seconds, _ = in_new_process(_time_command, name, small)
        large_seconds, peak = in_new_process(_time_command, name, large)
        ratios.append(large_seconds / small_seconds)
        seconds.append(large_seconds)
        peaks.append(peak)
    work = f"squad-workbench {name}, {10 * count:,} questions"
    time_taken = result(work, ratios, f"× the time of {count:,}", f"{np.mean(seconds):.1f} s")
    return [time_taken, result(f"{work}, memory", peaks, "GB")]


def million(questions: Questions, count: int, rounds: int) -> Results:
    """The commands on `count` questions, and on ten times as many."""
    with tempfile.TemporaryDirectory() as scratch:
        small = _written(repeated(questions, count), Path(scratch) / "small")
        large = _written(repeated(questions, 10 * count), Path(scratch) / "large")
        return [row for name in _COMMANDS for row in _growth(name, small, large, count, rounds)]
