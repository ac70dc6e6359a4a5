"""Real servers on loopback, started by the tests, and clients that behave well and badly."""

import http.client
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue

import pytest
from helpers import hashing_reader

import squad_workbench as sw

BEES = {"question": "Who makes wax?", "context": "Bees make wax."}
FIRST_WORD = sw.Reader.from_function(lambda question, passage: passage.split()[0])


class Client:
    def __init__(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])

    def send(self, body, headers=(), method="POST", path="/"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, dict(headers))
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def ask(self, inputs, **parameters):
        status, reply = self.send({"inputs": inputs, "parameters": parameters})
        assert status == 200, reply
        return reply

    def get(self, path):
        return self.send(None, method="GET", path=path)[1]

    def begin(self, body, length=None):
        """A connection that has sent a request, or the start of one, and doesn't read."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        head = f"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        return connection

    def wait_for_queue(self, count):
        for _ in range(3000):
            if self.get("/health")["waiting"] == count:
                return
            time.sleep(0.01)
        raise TimeoutError(f"The queue never held {count}.")


@contextmanager
def served(model, **options):
    urls, stop = Queue(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(sw.serve, model, port=0, until=lambda url: (urls.put(url), stop.wait()), **options)
        server.add_done_callback(lambda _: urls.put(None))
        try:
            yield Client(urls.get() or server.result())
        finally:
            stop.set()
        server.result()


@pytest.fixture(scope="module")
def client():
    with served(FIRST_WORD, max_bytes=2000, max_queue=20) as client:
        yield client


class Held:
    """A reader that waits until it is let go, and notes its batches."""

    name = "held"

    def __init__(self):
        self.batches, self.began, self.go = [], threading.Event(), threading.Event()

    def predict(self, questions):
        self.batches.append([question.context for question in questions])
        self.began.set()
        assert self.go.wait(60)
        if any("poison" in question.context for question in questions):
            raise RuntimeError(f"Cannot read {[question.context for question in questions]}")
        return FIRST_WORD.predict(questions, progress=False)


def on(context):
    return {"inputs": {"question": "Who?", "context": context}}


def test_sixteen_clients_get_the_answers_that_predict_gives(tiny_reader, tiny_run):
    questions = sw.sample()[::3]
    with served(tiny_reader) as client, ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda q: client.ask({"question": q.question, "context": q.context}), questions))
    for question, reply in zip(questions, replies, strict=True):
        expected = tiny_run[question.id]
        place = {"start": expected.start or 0, "end": expected.end or 0}
        assert reply == {"answer": expected.text, "score": pytest.approx(expected.probability, abs=1e-4), **place}


def test_a_recipe_is_served_with_its_threshold_and_confidence():
    reader, questions = hashing_reader(), sw.sample()[:30]
    tuned = sw.threshold("sample", reader.predict("sample", progress=False))
    inputs = [{"question": question.question, "context": question.context} for question in questions]
    with served(sw.Reader.load(tuned, members={"hashing": reader})) as client:
        replies, forced = client.ask(inputs), client.ask(inputs, handle_impossible_answer=False)
        ranked = client.ask(inputs, top_k=2)
    expected = [tuned[id] for id in questions.ids]
    assert [reply["answer"] for reply in replies] == [each.text for each in expected]
    assert [reply["confidence"] for reply in replies] == pytest.approx([each.confidence for each in expected])
    assert [reply["answer"] for reply in forced] == [each.candidates[0].text for each in expected]
    assert [first for first, _ in ranked] == replies
    assert all((reply["start"], reply["end"]) == (0, 0) for reply in replies if not reply["answer"])
    assert {bool(reply["answer"]) for reply in replies} == {True, False}


@pytest.mark.parametrize(
    ("inputs", "answers"),
    [
        ([BEES], ["Bees"]),
        ([BEES, BEES, BEES | {"context": "Žluťoučký 🐝"}], ["Bees", "Bees", "Žluťoučký"]),
        (BEES | {"question": ["Who?", "What?"]}, ["Bees", "Bees"]),
        ({"question": ["Who?", "What?"], "context": ["Bees fly.", "Wax melts."]}, ["Bees", "Wax"]),
    ],
)
def test_a_list_gets_a_list(client, inputs, answers):
    assert [reply["answer"] for reply in client.ask(inputs)] == answers


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "Invalid JSON"),
        (b"\xff\xfe{", 422, "Invalid JSON"),
        (b"[" * 1500, 422, "Invalid JSON"),
        (rb'{"inputs": {"question": "\ud800", "context": "x"}}', 422, "Invalid JSON"),
        (BEES, 422, "inputs: Field required"),
        ({"inputs": []}, 422, "at least 1"),
        ({"inputs": [BEES, {"context": "x"}]}, 422, "inputs.1.question: Field required"),
        ({"inputs": BEES | {"question": 7}}, 422, "inputs.question: Input should be a valid string"),
        ({"inputs": BEES | {"context": " "}}, 422, "inputs.context: It is empty"),
        ({"inputs": {"question": ["a"], "context": ["a", "b"]}}, 422, "differ in length"),
        ({"inputs": {"question": "Who?"}}, 422, "--docs"),
        ({"inputs": BEES, "parameters": {"doc_stride": 3}}, 422, "parameters.doc_stride"),
        (on("wax " * 600), 413, "2,000 bytes"),
        ([b" " * 1500] * 2, 413, "2,000 bytes"),  # In chunks, with no length given.
        ({"inputs": BEES | {"question": ["?"] * 21}}, 413, "20 questions"),
        ({"inputs": {"question": ["?"] * 20, "context": "wax " * 50}}, 413, "2,000 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause_and_the_server_goes_on(client, body, status, cause):
    found, reply = client.send(body)
    assert found == status and cause in reply["detail"]
    assert client.ask(BEES) == {"answer": "Bees", "score": None, "start": 0, "end": 4}


def test_an_oversized_request_is_refused_before_its_body_is_sent(client):
    with client.begin(b"", length=10**9) as connection:
        assert b" 413 " in connection.recv(100)


def test_a_body_that_stops_short_holds_nobody_up(client, monkeypatch, caplog):
    monkeypatch.setattr("squad_workbench.serving.api.BODY_SECONDS", 0.2)
    client.begin(b'{"inputs', length=100).close()
    with client.begin(b'{"inputs', length=100) as stalled:
        assert client.ask(BEES)["answer"] == "Bees" and b" 408 " in stalled.recv(100)
    assert "Traceback" not in caplog.text


def test_a_full_queue_refuses_at_once_and_a_client_that_hangs_up_leaves_it():
    reader = Held()
    with served(reader, max_queue=3) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.send, on("First"))
        assert reader.began.wait(60)
        others = [pool.submit(client.send, on(word)) for word in ("Second", "Third")]
        with client.begin(json.dumps(on("Gone")).encode()):
            client.wait_for_queue(3)
            assert client.send(on("Refused"))[0] == 503
        client.wait_for_queue(2)
        reader.go.set()
        assert [each.result()[1]["answer"] for each in (first, *others)] == ["First", "Second", "Third"]
    assert list(map(sorted, reader.batches)) == [["First"], ["Second", "Third"]]


def test_a_long_list_holds_nobody_up_and_is_dropped_with_its_client():
    read, begun, go_on = [], threading.Event(), threading.Event()

    def slow(question, passage):
        read.append(passage)
        begun.set()
        go_on.wait(60)
        return passage.split()[0]

    many = {"question": "Who?", "context": [f"{number} bees" for number in range(200)]}
    with served(sw.Reader.from_function(slow)) as client, ThreadPoolExecutor(1) as pool:
        connection = client.begin(json.dumps({"inputs": many}).encode())
        assert begun.wait(60)
        short = pool.submit(client.ask, BEES)
        client.wait_for_queue(200 - 16 + 1)
        connection.close()
        client.wait_for_queue(1)
        go_on.set()
        assert short.result()["answer"] == "Bees" and len(read) == 17
        assert [reply["answer"] for reply in client.ask(many)] == list(map(str, range(200)))


def test_a_server_that_is_stopped_still_answers_what_it_took():
    reader = Held()
    with ThreadPoolExecutor() as pool:
        with served(reader) as client:
            taken = pool.submit(client.send, on("Late"))
            assert reader.began.wait(60)
            threading.Timer(0.5, reader.go.set).start()
        assert taken.result()[1]["answer"] == "Late"


def test_a_failure_is_one_clients_alone_and_no_passage_is_logged(caplog, capfd):
    caplog.set_level(logging.DEBUG)
    reader = Held()
    with served(reader) as client, ThreadPoolExecutor() as pool:
        pool.submit(client.send, on("Secret one"))
        assert reader.began.wait(60)
        bad, good = (pool.submit(client.send, on(f"Secret {word}")) for word in ("poison", "two"))
        client.wait_for_queue(2)
        reader.go.set()
        assert bad.result() == (500, {"detail": "The reader failed."}) and good.result()[0] == 200
        client.send({"inputs": "Secret"}, path="/?context=Secret")
    assert "RuntimeError" in caplog.text and "Secret" not in caplog.text + "".join(capfd.readouterr())


def test_documents_answer_a_question_without_a_context(tmp_path):
    (tmp_path / "bees.md").write_text("# Bees\n\nThey make wax.")
    (tmp_path / "wasps.txt").write_text("Wasps chew paper.")
    reader = sw.Reader.from_function(lambda question, passage: "wax" if "bees" in question else "")
    with served(reader, docs=tmp_path) as client:
        found, own, none = client.ask([{"question": "What do bees make?"}, BEES, {"question": "What do ants farm?"}])
    assert (found["source"], found["place"]) == ("bees.md", "line 3")
    assert found["context"][found["start"] : found["end"]] == found["answer"] == "wax"
    assert "source" not in own and (none["answer"], none["source"]) == ("", "")


def test_the_openapi_page_describes_the_request_and_the_reply(client):
    described = client.get("/openapi.json")
    assert (
        "inputs" in described["paths"]["/"]["post"]["requestBody"]["content"]["application/json"]["schema"]["required"]
    )
    assert {"Input", "Parameters", "Reply"} <= described["components"]["schemas"].keys()
    assert b"/openapi.json" in urllib.request.urlopen(f"{client.url}/docs").read()


def test_a_token_guards_the_answers_but_not_the_health_check(monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_TOKEN", "s3cret")
    with served(FIRST_WORD) as client:
        sent = [{}, *({"Authorization": text} for text in ("Bearer s3cre", "Bearer é", "s3cret", "Bearer s3cret"))]
        assert [client.send({"inputs": BEES}, headers)[0] for headers in sent] == [401, 401, 401, 401, 200]
        assert client.get("/health")["status"] == "ok"


@pytest.mark.parametrize(
    "header", [{"Host": "example.invalid"}, {"Origin": "https://example.invalid"}, {"Origin": "null"}]
)
def test_without_a_token_another_sites_page_is_refused(client, header):
    assert client.send({"inputs": BEES}, header)[0] == 403
    assert client.send({"inputs": BEES}, {"Origin": client.url})[0] == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_beyond_loopback_needs_a_token(monkeypatch, host):
    monkeypatch.delenv("SQUAD_WORKBENCH_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would have listened."))
    with pytest.raises(sw.WorkbenchError, match="needs a token"):
        sw.serve(FIRST_WORD, host=host, port=0)


def test_a_port_in_use_is_named_before_the_model_is_loaded(client):
    with pytest.raises(sw.WorkbenchError, match=f"port {client.port}"):
        sw.serve("./absent", port=client.port)


@pytest.mark.slow
def test_the_command_serves_until_it_is_stopped(tiny_reader):
    command = [sys.executable, "-m", "squad_workbench", "serve", tiny_reader, "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Serving")).split(" at ")[1].split(". ")[0]
            assert url.startswith("http://127.0.0.1:") and "score" in Client(url).ask(BEES)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0 and server.stderr.read() == ""
