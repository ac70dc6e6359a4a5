"""Timing the server. Sixteen clients send one question at a time, in turn with `predict` on all the questions.

The clients are a process of their own, on the same cores, so their work counts against the server.
"""

import json
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from urllib.request import urlopen

import numpy as np

import squad_workbench as sw
from benchmarks.measuring import Results, result

CLIENTS = 16


def _answer(url: str, body: bytes) -> str:
    with urlopen(url, body) as response:
        return str(json.load(response)["answer"])


def _clients(url: str, bodies: list[bytes]) -> list[str]:
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(partial(_answer, url), bodies))


def serving(questions: sw.Questions, rounds: int, model: str) -> Results:
    reader = sw.Reader.load(model)
    bodies = [json.dumps({"inputs": {"question": q.question, "context": q.context}}).encode() for q in questions]
    clocks: list[tuple[float, float]] = []
    same: list[int] = []

    def race(url: str) -> None:
        with ProcessPoolExecutor(1, get_context("spawn")) as clients:

            def read_clocks() -> None:
                clocks.append((time.perf_counter(), time.process_time() + clients.submit(time.process_time).result()))

            clients.submit(_clients, url, bodies[:2]).result()  # The first call sets things up.
            read_clocks()
            for _ in range(rounds):
                ours = reader.predict(questions, progress=False).table["answer"]
                read_clocks()
                same.append(int((ours == clients.submit(_clients, url, bodies).result()).sum()))
                read_clocks()

    sw.serve(reader, port=0, until=race)
    seconds = np.diff(clocks, axis=0)
    by_wall, by_cpu = (seconds[::2] / seconds[1::2]).T
    remark = f"{min(same)} of {len(questions)} answers the same"
    return [
        result(f"Serve {CLIENTS} clients", by_wall, "× predict's rate", remark),
        result(f"Serve {CLIENTS} clients, by CPU time", by_cpu, "× predict's rate"),
    ]
