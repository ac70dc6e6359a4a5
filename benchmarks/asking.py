"""Timing `ask`. Ten times the documents, up to 100,000 passages."""

import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np

import squad_workbench as sw
from benchmarks.measuring import Results, in_new_process, result
from squad_workbench.questions.questions import Questions
from squad_workbench.retrieval.index import OPEN


# The documents are made of the questions' own words, drawn at random, in paragraphs of 160. One word in forty gets a
# number, so the vocabulary keeps growing with the folder, as a real one does. Each paragraph becomes one passage.
def write_documents(questions: Questions, passages: int, folder: Path) -> Path:
    words = " ".join(dict.fromkeys(question.context for question in questions)).split()
    generator = random.Random(0)

    def sentence() -> str:
        drawn = generator.choices(words, k=20)
        if generator.random() < 0.5:
            drawn[5] += str(generator.randrange(100))
        return f"The {' '.join(drawn[1:])}."

    folder.mkdir()
    for first in range(0, passages, 20):
        paragraphs = (" ".join(sentence() for _ in range(8)) for _ in range(min(20, passages - first)))
        (folder / f"{first}.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
    return folder


# The reader here does nothing. A model's time doesn't depend on the number of documents, so it would only flatter the
# ratio. So would imports, which are done before the clock starts. The clock is the process's CPU time.
def _time_asking(documents: Path, asked: list[str]) -> tuple[list[float], int]:
    """The seconds of a first call and of a second one, and the passages."""
    reader = sw.Reader.from_function(lambda question, passage: "")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SQUAD_WORKBENCH_CACHE"] = scratch
        sw.ask(documents / "0.txt", asked[:1], Path(scratch) / "warm", model=reader)
        clock = [time.process_time()]
        for call in ("first", "second"):
            OPEN.clear()  # So that the second call reads the index from the disk.
            run = sw.ask(documents, asked, Path(scratch) / call, model=reader)
            clock.append(time.process_time())
    return list(np.diff(clock)), run.record.asked["passages"]


def asking(questions: Questions, passages: int, rounds: int) -> Results:
    asked, ratios, seconds, peaks = [question.question for question in questions.sample(100)], [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        small = write_documents(questions, passages, Path(scratch) / "small")
        large = write_documents(questions, 10 * passages, Path(scratch) / "large")
        for _ in range(rounds):
            (small_seconds, few), _ = in_new_process(_time_asking, small, asked)
            (large_seconds, many), peak = in_new_process(_time_asking, large, asked)
            ratios.append(np.divide(large_seconds, small_seconds))
            seconds.append(large_seconds)
            peaks.append(peak)
    stages = zip(["Index and ask", "Ask again of"], np.transpose(ratios), np.mean(seconds, axis=0), strict=True)
    rows = [
        result(f"{stage} {many:,} passages", ratio, f"× the time of {few:,}", f"{mean:.1f} s")
        for stage, ratio, mean in stages
    ]
    return [*rows, result("Both in one process", peaks, "GB")]
