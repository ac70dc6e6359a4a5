"""A real chat model behind `transformers serve`, on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import squad_workbench as sw

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PASSAGE = "The lighthouse at Skarn Point was built by Ines Varga in 1871."
QUESTIONS = sw.load_questions(
    [
        {"question": "Who built the lighthouse?", "context": PASSAGE, "answers": ["Ines Varga"]},
        {"question": "When was the lighthouse built?", "context": PASSAGE, "answers": ["1871"]},
    ]
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, *options]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not _listens(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_a_model_says_the_same_behind_a_server_as_it_does_locally(url, tmp_path):
    served = sw.predict(f"openai:{MODEL}", QUESTIONS, tmp_path / "served", base_url=url, price=(1, 2), concurrency=1)
    local = sw.predict(MODEL, QUESTIONS, tmp_path / "local")
    for column in ("reply", "answer", "prompt_tokens"):
        assert served.table[column].tolist() == local.table[column].tolist()
    card = sw.scorecard(QUESTIONS, [served, local])
    assert (card["contains"] >= 50).all() and card["cost"].notna().tolist() == [True, False]


def test_a_reply_that_the_server_cuts_off_is_no_answer(url):
    with pytest.raises(sw.WorkbenchError, match="cut off at 2 tokens"):
        sw.Reader.load(f"openai:{MODEL}", base_url=url, max_answer_tokens=2).answer("Describe it fully.", PASSAGE)
