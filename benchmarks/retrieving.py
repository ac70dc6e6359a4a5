"""How often the search of `ask` finds the answer. Each article becomes one text file, and no reader is involved."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import Results, result
from squad_workbench.questions.questions import Question, Questions
from squad_workbench.retrieval.documents import Passage
from squad_workbench.retrieval.index import Embedder, Index, open_index
from squad_workbench.scoring.resampling import estimate, numbered
from squad_workbench.scoring.scored import Floats

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
NEIGHBOURS = 12  # Characters on one side of the answer, so that a short answer isn't found by chance.

Asked = list[tuple[Question, str]]  # Each answerable question, and the name of its file.


def _articles(questions: Questions) -> list[list[Question]]:
    """A passage without a title is an article of its own."""
    articles: dict[str, list[Question]] = {}
    for question in questions:
        articles.setdefault(question.title or question.context, []).append(question)
    return list(articles.values())


# A file is named by its number, as the search would see a title.
@contextmanager
def _as_folder(articles: list[list[Question]]) -> Iterator[tuple[Path, Asked]]:
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, SQUAD_WORKBENCH_CACHE=f"{scratch}/cache"):
        folder, asked = Path(scratch) / "documents", []
        folder.mkdir()
        for number, article in enumerate(articles):
            name, passages = f"{number}.txt", dict.fromkeys(question.context for question in article)
            (folder / name).write_text("\n\n".join(passages), encoding="utf-8")
            asked += [(question, name) for question in article if question.answers]
        yield folder, asked


def _solid(text: str) -> str:
    return "".join(text.split())


def holds_answer(text: str, question: Question) -> bool:
    """Whether it has a gold answer with the characters just before or just after it. Spaces are ignored."""
    for answer in question.answers:
        before, after = _solid(question.context[: answer.start]), _solid(question.context[answer.end :])
        sides = [before[-NEIGHBOURS:] + _solid(answer.text)] if before else []
        sides += [_solid(answer.text) + after[:NEIGHBOURS]] if after or not before else []
        if any(side in _solid(text) for side in sides):
            return True
    return False


def _rank(passages: Sequence[Passage], question: Question, file: str) -> float:
    right = (rank for rank, each in enumerate(passages, 1) if each.source == file and holds_answer(each.text, question))
    return next(right, np.inf)


def _ranks(index: Index, asked: Asked, *, own_file: bool = False) -> Floats:
    scopes = [(file,) for _, file in asked] if own_file else []
    found = index.search([question.question for question, _ in asked], 5, scopes)
    return np.array([_rank(passages, *each) for passages, each in zip(found, asked, strict=True)])


def _rows(search: str, ranks: Floats, index: Index) -> Results:
    remark = f"{len(ranks):,} questions, {len(index.passages):,} passages"
    return [result(f"{search}, in the top {k}", 100 * (ranks <= k).mean(), "% found", remark) for k in (1, 5)]


def recall(questions: Questions) -> Results:
    with _as_folder(_articles(questions)) as (folder, asked):
        index = open_index(folder)
        everywhere, within = _ranks(index, asked), _ranks(index, asked, own_file=True)
    return _rows("BM25", everywhere, index) + _rows("BM25 within the question's own file", within, index)


# Embedding is slow, so this takes only some articles. BM25 searches the same ones.
def with_embedder(questions: Questions, count: int) -> Results:
    articles = _articles(questions)
    chosen = [articles[row] for row in np.random.default_rng(0).permutation(len(articles))[:count]]
    searches, rows, found = {"BM25": None, "BM25 and the embedder": Embedder(EMBEDDER)}, [], []
    with _as_folder(chosen) as (folder, asked):
        for search, embedder in searches.items():
            began = time.process_time()
            index = open_index(folder, embedder=embedder)
            each = 1000 * (time.process_time() - began) / len(index.passages)
            ranks = _ranks(index, asked)
            rows += [*_rows(search, ranks, index), result(f"{search}, indexing", each, "ms a passage")]
            found.append(100.0 * (ranks <= 5))
    gain = estimate(found[1] - found[0], numbered([file for _, file in asked]))
    remark = f"95% interval over articles: {gain.low:+.1f} to {gain.high:+.1f}"
    return [*rows, result("The embedder's gain in the top 5", gain.mean, "points", remark)]
