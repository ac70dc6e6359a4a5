"""Timing the server. Sixteen clients send one question at a time, in turn with `predict` on all the questions.

The clients are a process of their own, on the same cores, so their work counts against the server.
"""

import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from urllib.request import urlopen

import squad_workbench as sw
from benchmarks.measuring import Results, in_turn, result

CLIENTS = 16


def _answer(url: str, body: bytes) -> str:
    with urlopen(url, body) as response:
        return str(json.load(response)["answer"])


def _clients(url: str, bodies: list[bytes]) -> list[str]:
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(partial(_answer, url), bodies))


def serving(questions: sw.Questions, rounds: int, model: str) -> Results:
    reader, rows = sw.Reader.load(model), Results()
    bodies = [json.dumps({"inputs": {"question": q.question, "context": q.context}}).encode() for q in questions]
    answers: dict[str, list[str]] = {}

    def race(url: str) -> None:
        with ProcessPoolExecutor(1, get_context("spawn")) as clients:
            clients.submit(_clients, url, bodies[:2]).result()  # The first call sets things up.
            contenders = {
                "predict": lambda: answers.update(ours=list(reader.predict(questions, progress=False).table["answer"])),
                "serve": lambda: answers.update(served=clients.submit(_clients, url, bodies).result()),
            }
            seconds = in_turn(contenders, rounds)
        same = sum(ours == served for ours, served in zip(answers["ours"], answers["served"], strict=True))
        rate = len(questions) / seconds["serve"].mean()
        remark = f"{rate:.1f} questions a second, {same} of {len(questions)} answers the same"
        rows.append(result(f"Serve {CLIENTS} clients", seconds["predict"] / seconds["serve"], "× predict", remark))

    sw.serve(reader, port=0, until=race)
    return rows
