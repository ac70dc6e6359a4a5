"""An endpoint's faults, against a mock. `test_real_server.py` has a real one."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from helpers import serving

import squad_workbench as sw
from squad_workbench.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
KEY = "sk-a-secret-for-the-test"
PASSAGE = "The wall went up in 1961, in East Berlin."
QUESTIONS = sw.Questions(sw.Question(str(n), f"Question {n}?", PASSAGE) for n in range(6))


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def said(text, finish="stop", prompt_tokens=100, **more):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}, **more}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 10}}, {}


def refused(status, message="No.", **headers):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1", **headers}


@contextmanager
def endpoint(respond):
    """Its URL, and the requests that it got. `respond` takes a prompt and the whole request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            prompt = request["messages"][0]["content"]
            requests.append({**request, "prompt": prompt, "key": self.headers["authorization"], "at": time.time()})
            status, body, headers = respond(prompt, request)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"content-type": "application/json", "content-length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    with serving(Handler) as address:
        yield f"{address}/v1", requests


def test_a_run_has_places_words_tokens_and_cost_and_no_key(tmp_path, capsys):
    replies = ["The answer is 1961.", "The question is unanswerable.", '"east berlin"', "Ulbricht", KEY, "1961"]
    data = tmp_path / "data.jsonl"
    QUESTIONS.to_frame()[["id", "question", "context"]].to_json(data, orient="records", lines=True)
    with endpoint(lambda prompt, _: said(replies[int(prompt[-2])])) as (url, requests):
        arguments = [
            "predict",
            "openai:org/chat",
            data,
            "--out",
            tmp_path / "run",
            "--base-url",
            url,
            "--price",
            "2,10",
        ]
        assert not main(list(map(str, arguments)))
    run = sw.load_predictions(tmp_path / "run")
    assert run.table["answer"].tolist() == ["1961", "", "East Berlin", "Ulbricht", "[key]", "1961"]
    assert run.table["reply"].tolist()[:2] == replies[:2] and "null_odds" not in run.table
    assert (run["0"].start, run["3"].start) == (20, None)
    assert np.allclose(run.table["cost"], (100 * 2 + 10 * 10) / 1e6) and (run.table["latency"] > 0).all()
    assert {(request["model"], request["key"]) for request in requests} == {("org/chat", f"Bearer {KEY}")}
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY.encode() not in stored and KEY not in str(capsys.readouterr())


def test_null_odds_come_from_the_first_token():
    def respond(prompt, _):
        top = [{"token": "1961", "logprob": -0.5}, {"token": "un", "logprob": -2.0}]
        top = top if "0" in prompt[-3:] else [{"token": "un", "logprob": -0.25}, {"token": "East", "logprob": -3.25}]
        text = "1961" if top[0]["token"] == "1961" else "unanswerable"
        return said(text, logprobs={"content": [{**top[0], "top_logprobs": top}]})

    with endpoint(respond) as (url, _):
        run = sw.Reader.load("openai:chat", base_url=url).predict(QUESTIONS[:2], progress=False)
    assert run.table["null_odds"].tolist() == [-1.5, 3.0]
    assert run["0"].probability + run["0"].null_probability == pytest.approx(1)


FAULTS = {
    "cut off": said("The wall went", finish="length"),
    "empty": said(""),
    "no content": said(None),
    "filtered": said("I can", finish="content_filter"),
    "only thoughts": said("<think>Let me see"),
    "server error": refused(500, f"Bad key {KEY}"),
    "not JSON": (200, b"<html>", {}),
    "no choices": (200, {"choices": []}, {}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_reply_is_missing_and_only_it_is_asked_again(fault, tmp_path):
    broken = {"Question 2?"}
    with endpoint(lambda prompt, _: FAULTS[fault] if prompt[-11:] in broken else said("1961")) as (url, requests):
        with pytest.warns(sw.WorkbenchWarning, match="no usable reply to 1 questions") as warned:
            run = sw.predict("openai:chat", QUESTIONS, tmp_path / "run", base_url=url)
        assert list(run) == ["0", "1", "3", "4", "5"] and KEY not in str(warned[0].message) + str(run.info)
        broken.clear(), requests.clear()
        run = sw.predict(
            "openai:chat", QUESTIONS, tmp_path / "run", base_url=url, overwrite=True, max_answer_tokens=999
        )
    assert len(run) == 6 and [request["prompt"][-11:] for request in requests] == ["Question 2?"]
    assert [path.name for path in tmp_path.iterdir()] == ["run"] and not run.record.warnings


def test_a_run_that_was_stopped_pays_for_nothing_twice(tmp_path):
    allowed = [3]

    def respond(*_):
        allowed[0] -= 1
        return said("1961") if allowed[0] >= 0 else refused(401, f"Wrong key {KEY[:9]}***")

    with endpoint(respond) as (url, requests):
        with pytest.raises(sw.WorkbenchError, match="refused the key") as error:
            sw.predict("openai:chat", QUESTIONS, tmp_path / "run", base_url=url, concurrency=1)
        assert KEY[:9] not in str(error.value) and len(requests) == 4
        allowed[0] = 3
        assert len(sw.predict("openai:chat", QUESTIONS, tmp_path / "run", base_url=url)) == 6


def test_a_retry_waits_as_long_as_it_is_told():
    responses = iter([(429, {}, {"retry-after": "1.2"}), said("1961")])
    with endpoint(lambda *_: next(responses)) as (url, requests):
        assert sw.Reader.load("openai:chat", base_url=url).answer("When?", PASSAGE).text == "1961"
    assert requests[1]["at"] - requests[0]["at"] >= 1.2


def test_exactly_as_many_requests_as_allowed_are_open_at_once():
    pair, open_now, counts = threading.Barrier(2, timeout=30), set(), []

    def respond(prompt, _):
        open_now.add(prompt)
        pair.wait()
        time.sleep(0.05)
        counts.append(len(open_now))
        open_now.remove(prompt)
        return said("1961")

    with endpoint(respond) as (url, _):
        sw.Reader.load("openai:chat", base_url=url, concurrency=2).predict(QUESTIONS, progress=False)
    assert max(counts) == 2


@pytest.mark.parametrize("server", ["refuses", "cuts in silence", "has a known limit"])
def test_a_passage_past_the_limit_is_read_in_parts(server):
    def respond(prompt, _):
        if server == "refuses" and len(prompt.split()) > 300:
            return refused(400, "This model's maximum context length is 300 tokens.")
        seen = prompt.split()[:300]
        count = 100 if server == "has a known limit" else len(seen)
        return said("1961" if "1961," in seen else "unanswerable", prompt_tokens=count)

    passage = "Nothing happened here. " * 400 + PASSAGE
    limit = {"max_length": 800} if server == "has a known limit" else {}
    with endpoint(respond) as (url, _):
        found = sw.Reader.load("openai:chat", base_url=url, **limit).answer("When?", passage)
    assert passage[found.start : found.end] == "1961"


def test_options_that_a_server_refuses_are_dropped():
    def respond(_, request):
        if "max_tokens" in request:
            return refused(400, "Use 'max_completion_tokens' instead.")
        unknown = [name for name in ("logprobs", "temperature") if name in request]
        return refused(422, f"Unsupported field {unknown[0]}") if unknown else said("1961")

    with endpoint(respond) as (url, requests):
        run = sw.Reader.load("openai:chat", base_url=url, concurrency=1).predict(QUESTIONS, progress=False)
    assert len(run) == 6 and len(requests) == 6 + 3


def test_a_stored_recipe_sends_nothing_until_its_url_is_named(tmp_path):
    with endpoint(lambda *_: said("1961")) as (url, requests):
        run = sw.predict("openai:chat", QUESTIONS, tmp_path / "run", base_url=url, prompt="{passage}|{question}")
        sw.ensemble(QUESTIONS, [run], tmp_path / "chain")
        requests.clear()
        for stored in (tmp_path / "run", tmp_path / "chain"):
            with pytest.raises(sw.WorkbenchError, match="nothing is sent there until you name it"):
                sw.Reader.load(stored).answer("When?", PASSAGE)
        assert not requests
        assert sw.Reader.load(tmp_path / "chain", base_url=url).answer("When?", PASSAGE).text == "1961"
    assert requests[0]["prompt"] == f"{PASSAGE}|When?"


def test_a_redirect_is_not_followed():
    with (
        endpoint(lambda *_: said("1961")) as (elsewhere, requests),
        endpoint(lambda *_: (307, {}, {"location": f"{elsewhere}/chat/completions"})) as (url, _),
        pytest.raises(sw.WorkbenchError, match="doesn't serve 'chat'"),
    ):
        sw.Reader.load("openai:chat", base_url=url).answer("When?", PASSAGE)
    assert not requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": None}, "needs base_url"),
        ({"base_url": "127.0.0.1/v1"}, "must start with http"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "can't hold a password"),
        ({"price": [1]}, "two numbers"),
        ({"concurrency": 0}, "at least 1"),
        ({"precision": "int8"}, "does nothing"),
        ({"prompt": "Answer {question}"}, "lacks {passage}"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.Reader.load("openai:chat", **{"base_url": "http://127.0.0.1/v1", **options})


def test_many_cut_off_replies_do_not_stop_a_run_but_a_dead_server_does():
    many = sw.Questions(sw.Question(str(n), f"Question {n}?", PASSAGE) for n in range(22))
    with endpoint(lambda prompt, _: said("1961") if "21?" in prompt else FAULTS["cut off"]) as (url, _):
        assert list(sw.Reader.load("openai:chat", base_url=url).predict(many, progress=False)) == ["21"]
    with endpoint(lambda *_: refused(403)) as (url, _), pytest.raises(sw.WorkbenchError, match="20 questions in a row"):
        sw.Reader.load("openai:chat", base_url=url).predict(many, progress=False)
