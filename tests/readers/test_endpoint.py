"""An endpoint's faults, against a mock. `test_real_server.py` has a real one."""

import socket
import threading
import time

import numpy as np
import pytest
from endpoints import endpoint, refused, said
from helpers import python

import squad_workbench as sw
from squad_workbench.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
KEY = "sk-a-secret-for-the-test"
PASSAGE = "The wall went up in 1961, in East Berlin."
QUESTIONS = sw.Questions(sw.Question(str(n), f"Question {n}?", PASSAGE) for n in range(6))


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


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


MANY = sw.Questions(sw.Question(str(n), f"Question {n}?", PASSAGE, (sw.Answer("1961", 20),)) for n in range(60))
OUT_OF_TOKENS = refused(400, "Could not finish the message because max_tokens or model output limit was reached.")


def number(prompt):
    return int(prompt.split()[-1].rstrip("?"))


@pytest.mark.parametrize("reply", [said("<think>Let me", finish="length"), said(None, finish="length"), OUT_OF_TOKENS])
def test_reasoning_that_uses_up_the_limit_stops_the_run_at_once(reply, tmp_path):
    with endpoint(lambda _, request: reply if request["max_tokens"] == 256 else said("1961")) as (url, requests):
        with pytest.raises(sw.WorkbenchError, match="still thinking at 256 tokens; raise max_answer_tokens"):
            sw.predict("openai:chat", MANY, tmp_path / "run", base_url=url)
        assert len(requests) <= 5 + 4
        assert len(sw.predict("openai:chat", MANY[:8], tmp_path / "run", base_url=url, max_answer_tokens=999)) == 8


def test_a_dead_server_stops_a_run():
    with endpoint(lambda *_: refused(403)) as (url, _), pytest.raises(sw.WorkbenchError, match="20 questions in a row"):
        sw.Reader.load("openai:chat", base_url=url).predict(MANY, progress=False)


@pytest.mark.parametrize("fault", ["filtered", "cut off"])
def test_a_run_with_missing_answers_loads_back_the_same_and_so_do_its_steps(fault, tmp_path):
    with endpoint(lambda prompt, _: said("1961") if number(prompt) % 10 else FAULTS[fault]) as (url, _):
        run = sw.predict("openai:chat", MANY, tmp_path / "run", base_url=url)
    again = sw.load_predictions(tmp_path / "run")
    assert again == run and again.record.failures == run.record.failures
    assert (sw.evaluate(MANY, again)["f1"], sw.evaluate(MANY, again)["missing"]) == (90, 6)
    for format, name in [("predictions", "a.json"), ("csv", "a.csv"), ("jsonl", "a.jsonl"), ("nbest", "b.json")]:
        assert sw.evaluate(MANY, sw.export(again, tmp_path / name, format=format))["missing"] == 6
    voted = sw.ensemble(MANY.subset(again), [again], tmp_path / "vote")
    assert sw.load_predictions(tmp_path / "vote") == voted


@pytest.mark.parametrize("has_journal", [True, False])
def test_one_added_question_is_the_only_one_paid_for(has_journal, tmp_path):
    with endpoint(lambda *_: thought(["19", "61"], 0)) as (url, requests):
        first = sw.predict("openai:chat", MANY[1:6], tmp_path / "run", base_url=url, price=[1, 1])
        if not has_journal:  # As in format 2.
            (tmp_path / "run" / "replies.sqlite").unlink()
        for count in (6, 7):
            requests.clear()
            run = sw.predict("openai:chat", MANY[:count], tmp_path / "run", base_url=url, price=[1, 1], overwrite=True)
            assert len(requests) == 1 and run.subset(first).table.equals(first.table)
        sw.predict("openai:other", MANY[:2], tmp_path / "run", base_url=url, overwrite=True)
    assert len(requests) == 3


def test_copies_of_a_question_are_sent_and_charged_once():
    copies = sw.Questions(sw.Question(str(n), f"Question {n % 2}?", PASSAGE) for n in range(40))
    with endpoint(lambda *_: said("1961")) as (url, requests):
        run = sw.Reader.load("openai:chat", base_url=url, price=[2, 10]).predict(copies, progress=False)
    assert len(requests) == 2 and set(run.table["answer"]) == {"1961"} and run["39"].start == 20
    assert run.table["cost"].sum() == pytest.approx(2 * 300 / 1e6) and run.table["prompt_tokens"].sum() == 200


@pytest.mark.slow
def test_two_launched_processes_send_each_prompt_once(tmp_path):
    questions = [sw.Question(str(n), f"Question {n % 3}?", PASSAGE) for n in range(6)]
    data = sw.save_questions(sw.Questions(questions, labelled=False), tmp_path / "data.json")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    with endpoint(lambda prompt, _: said("1961" if number(prompt) < 2 else "")) as (url, requests):
        command = ["-m", "squad_workbench", "predict", "openai:chat", data, "--out", tmp_path / "run"]
        done = python(*launch, *command, "--base-url", url, env={"GLOO_SOCKET_IFNAME": "lo"})
        assert done.returncode == 0, done.stderr
        run = sw.load_predictions(tmp_path / "run")
        assert len(requests) == 3 and list(run) == ["0", "1", "3", "4"] and set(run.record.failures) == {"2", "5"}
        sw.predict("openai:chat", data, tmp_path / "run", base_url=url, overwrite=True)
    assert len(requests) == 4


def thought(answer, length, *, inline=False):
    """A reply whose tokens hold its thoughts, as Ollama's and SGLang's do."""
    spelt = ["<think>", *["1961", "?"] * length, "</think>", "\n\n"] * bool(length) + [*answer, "<|im_end|>"]
    tokens = [{"token": token, "logprob": -0.25, "top_logprobs": [{"token": "un", "logprob": -4}]} for token in spelt]
    status, body, headers = said("".join(spelt[:-1] if inline else answer), logprobs={"content": tokens})
    body["choices"][0]["message"]["reasoning"] = None if inline else "1961?" * length
    return status, body, headers


def test_null_odds_do_not_follow_the_length_of_a_thought():
    replies = [thought(["19", "61"], length, inline=inline) for length in (0, 1, 50) for inline in (False, True)]
    with endpoint(lambda prompt, _: replies[number(prompt)]) as (url, _):
        run = sw.Reader.load("openai:chat", base_url=url).predict(QUESTIONS, progress=False)
    assert run.table["null_odds"].tolist() == [-4 + 0.75] * 6 and set(run.table["answer"]) == {"1961"}


def in_a_list(message):
    return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], {}


def test_gemini_works_and_its_thinking_is_paid_for():
    def respond(prompt, request):
        if "logprobs" in request:
            return in_a_list('Invalid JSON payload received. Unknown name "logprobs": Cannot find field.')
        if number(prompt) == 5:
            return 200, {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, {}
        status, body, headers = said("<thought>East Berlin?</thought>1961")
        body["usage"]["total_tokens"] = 510
        return status, body, headers

    with endpoint(respond) as (url, _):
        run = sw.Reader.load("openai:gemini", base_url=url, price=[0, 10]).predict(QUESTIONS, progress=False)
    assert run.table["answer"].tolist() == ["1961"] * 5 and "PROHIBITED_CONTENT" in run.record.failures["5"]
    assert run.table["cost"].tolist() == pytest.approx([4100 / 1e6] * 5)


@pytest.mark.parametrize(
    ("complaint", "message"),
    [("API key not valid. Please pass a valid API key.", "refused the key"), ("Bad location.", "400: Bad location")],
)
def test_an_error_in_a_list_is_read(complaint, message):
    with endpoint(lambda *_: in_a_list(complaint)) as (url, _), pytest.raises(sw.WorkbenchError, match=message):
        sw.Reader.load("openai:gemini", base_url=url).answer("When?", PASSAGE)


def test_a_sampled_run_says_so_whenever_it_is_scored(tmp_path):
    def respond(_, request):
        return refused(400, "'temperature' does not support 0.") if "temperature" in request else said("1961")

    with endpoint(respond) as (url, _):
        for _ in range(2):  # The second time, from the journal.
            sw.predict("openai:chat", MANY[:3], tmp_path / "run", base_url=url, overwrite=True)
            with pytest.warns(sw.WorkbenchWarning, match="its replies are sampled"):
                sw.evaluate(MANY[:3], tmp_path / "run")
    assert sw.load_predictions(tmp_path / "run").table["sampled"].all()


def test_a_recipe_on_an_endpoint_lacks_only_the_questions_whose_replies_failed(tmp_path):
    with endpoint(lambda *_: said("1961")) as (url, _):
        vote = sw.ensemble(MANY, [sw.Reader.load("openai:chat", base_url=url).predict(MANY, progress=False)])
    with endpoint(lambda prompt, _: said("1961") if number(prompt) % 10 else FAULTS["filtered"]) as (url, requests):
        run = sw.predict(vote, MANY, tmp_path / "run", base_url=url)
        assert len(requests) == len(MANY)
    again = sw.load_predictions(tmp_path / "run")
    assert again == run and again.record.failures.keys() == set(MANY.ids) - set(run)
    assert (sw.evaluate(MANY, again)["f1"], sw.evaluate(MANY, again)["missing"]) == (90, 6)
    assert sw.ensemble(MANY, [again]).record.failures == run.record.failures
