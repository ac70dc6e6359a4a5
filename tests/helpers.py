"""Small builders that several test modules share."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

import numpy as np
import pandas as pd

import squad_workbench as sw

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def asked(*answers, context="Bees make soft wax and honey.", question="What is made?"):
    """One question for each list of gold answers, with the ids "0", "1", …"""
    rows = [
        {"question": question, "context": context, "answers": golds, "is_impossible": not golds} for golds in answers
    ]
    return sw.load_questions(rows)


def n_best(**probabilities):
    """A run on the question "0". Underscores in a name are spaces, and `null` is "no answer"."""
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    entries = [{"text": "" if text == "null" else text.replace("_", " "), "probability": p} for text, p in ranked]
    return sw.load_predictions({"0": entries})


def noisy(seed, questions=None, spread=2.0):
    """A reader of the sample that knows the tempting span, a decoy, and roughly whether there is an answer."""
    questions = questions or sw.sample()
    odds = np.random.default_rng(seed).normal([-3 if q.answerable else 0 for q in questions], spread)
    lists = {}
    for question, odd in zip(questions, odds, strict=True):
        span = (question.answers or question.plausible_answers)[0].text
        weights = {span: 1.0, " ".join(question.context.split()[1:3]): 0.25, "": float(np.exp(odd))}
        lists[question.id] = [{"text": t, "probability": w} for t, w in sorted(weights.items(), key=lambda i: -i[1])]
    return sw.load_predictions(lists).renamed(f"noisy{seed}")


def classifier(probabilities, ids):
    return sw.Predictions(pd.DataFrame({"null_probability": probabilities}, index=ids), info={"name": "classifier"})


def same_predictions(one, other, tolerance=1e-4):
    assert one.table["answer"].to_dict() == other.table["answer"].to_dict()
    assert np.allclose(one.table["null_odds"], other.table["null_odds"][one.table.index], atol=tolerance)


def python(*arguments, **options):
    environment = {**os.environ, **ONE_THREAD, **options.pop("env", {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, env=environment, **options)


@contextmanager
def serving(handler):
    """A loopback HTTP server, and its address."""
    handler.log_message = lambda *args: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def lab_url(server, port):
    """The address with its token, once it answers: Jupyter prints it before it binds the port."""
    url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1\S+token=\w+", line)))
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return url
        time.sleep(0.1)
    raise TimeoutError(f"JupyterLab never listened on port {port}.")


def hashing_reader(name="hashing", cut=0.0):
    """A reader of the sample whose noise depends on the question alone. It abstains where its odds exceed `cut`."""
    known = {(q.question, q.context): q for q in sw.sample()}

    def read(question, passage):
        asked = known[question, passage]
        generator = np.random.default_rng(zlib.crc32(f"{name} {question}".encode()))
        odds = float(generator.normal(-3 if asked.answerable else 0, 2))
        null, share = float(1 / (1 + np.exp(-odds))), generator.uniform(0.55, 0.95)
        texts = (asked.answers or asked.plausible_answers)[0].text, " ".join(passage.split()[1:3])
        spans = [sw.Candidate(t, None, None, (1 - null) * p) for t, p in zip(texts, (share, 1 - share), strict=True)]
        return sw.Prediction("" if odds > cut else texts[0], None, None, None, odds, null, tuple(spans))

    return sw.Reader.from_function(read, name=name)
