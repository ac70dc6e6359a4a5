"""The four jobs of the front page can be done by following their guides.

`installed.py` runs the notebooks among them from the wheel, and `asking/test_ask.py` follows the guide to asking.
"""

import json
import re
import shlex
import signal
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml
from helpers import hashing_reader

import squad_workbench as sw
from squad_workbench.cli.main import main

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "nbs" / "guides"
pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text_of(guide):
    text = (GUIDES / guide).read_text("utf-8")
    if guide.endswith(".ipynb"):
        return "\n\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    return text


def follow(page, **added):
    """Run a page's code in order. A keyword gives the words to add to the command of its name."""
    names = {}
    for language, code in re.findall(r"^```(python|bash)\n(.*?)^```", page, re.S | re.M):
        if language == "python":
            exec(code, names)
            continue
        for program, command, *words in map(shlex.split, code.splitlines()):
            if program != "curl":
                assert program == "squad-workbench" and main([command, *words, *added.get(command, [])]) == 0


def test_the_readme_and_the_front_page_send_each_job_to_the_same_guide():
    readme, front = (
        re.findall(r"^\|.*\[(.*)\]\((?:nbs/)?guides/(.*)\) \|$", (ROOT / page).read_text("utf-8"), re.M)
        for page in ("README.md", "nbs/index.md")
    )
    assert readme == front
    assert [guide for _, guide in front] == ["diagnosis.ipynb", "adapting.md", "asking.md", "idea.ipynb"]


def test_a_file_of_bare_answers_is_diagnosed_from_the_terminal(capsys):
    sw.save_questions(sw.sample(), "dev.json")
    Path("predictions.json").write_text(hashing_reader().predict(sw.sample()).table["answer"].to_json())
    follow(text_of("diagnosis.ipynb"))
    assert "Took the plausible answer" in capsys.readouterr().out
    assert "Took the plausible answer" in Path("report.html").read_text("utf-8")


@pytest.fixture
def replies(monkeypatch):
    """`serve` takes a free port, and stops once it has answered the request of the guide's `curl` line."""
    *_, body = shlex.split(re.search(r"^curl .*", text_of("adapting.md"), re.M)[0])
    replies = []

    def ask(url):
        with urlopen(url, body.encode(), timeout=120) as reply:
            replies.append(json.load(reply))

    monkeypatch.setattr(sw, "serve", partial(sw.serve, until=ask))
    on_sigterm = signal.getsignal(signal.SIGTERM)  # The command sets its own.
    yield replies
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.mark.slow
def test_a_spreadsheet_becomes_a_served_reader(replies):
    """With the real reader, which is given no time to train. The next test trains a tiny one."""
    page, _ = text_of("adapting.md").split("## Doing it by hand")
    follow(page, adapt=["--max-minutes", "0.001"], serve=["--port", "0"])
    [reply] = replies
    assert reply["answer"] == "Ines Varga" and 0 < reply["confidence"] <= 1


@pytest.mark.slow
def test_the_whole_guide_to_adapting_runs_with_its_training(replies, tiny_reader):
    added = {"adapt": ["--model", tiny_reader], "train": ["-p", "encoder", tiny_reader], "serve": ["--port", "0"]}
    follow(text_of("adapting.md"), **added)
    [reply] = replies
    assert "confidence" in reply and "| fine-tuned " in Path("reader/report.md").read_text("utf-8")
    assert "held_out_f1" in sw.evaluate("dev.json", "runs/tuned")


@pytest.mark.slow
def test_the_labels_of_asked_documents_make_a_reader_that_ask_can_use(tiny_reader):
    sample = sw.sample()
    Path("docs").mkdir()
    for title in sample.articles:
        paragraphs = dict.fromkeys(question.context for question in sample.subset(articles=title))
        Path("docs", f"{title}.md").write_text("\n\n".join([f"# {title}", *paragraphs]), "utf-8")
    gold = [{"question": q.question, "answers": [answer.text for answer in q.answers]} for q in sample.sample(90)]
    sw.ask("docs", gold, "answers", model=tiny_reader, top_k=2)
    sw.adapt("answers/questions.json", "reader", model=tiny_reader)
    assert sw.check("reader-work/train.json", against="reader-work/held-out.json")["shared_passages"] == 0
    assert sw.ask("docs", "Who built the lighthouse?", model="reader").table["confidence"].notna().all()


@pytest.mark.slow
def test_the_idea_goes_from_its_notebook_to_a_plan(tiny_encoder):
    """The notebook's last section, on the sample, with one seed of a tiny encoder."""
    cells = ["".join(cell["source"]) for cell in json.loads((GUIDES / "idea.ipynb").read_text("utf-8"))["cells"]]
    own = [cell for cell in cells if cell.startswith(("class ", "def "))]
    Path("mine.py").write_text(
        "\n".join(["import torch", "from torch import nn", "from torch.nn import functional", *own])
    )
    plan = yaml.safe_load(re.search(r"^```yaml\n(.*?)^```", cells[-1], re.S | re.M)[1])
    for role, questions in zip(("train", "dev"), sw.sample().split(0.2), strict=True):
        sw.save_questions(questions, plan[role])
    small = {"seeds": [0], "settings": {"encoder": tiny_encoder, "max_steps": 2}}
    Path("plan.yaml").write_text(yaml.safe_dump(plan | small))
    follow(cells[-1])
    assert "| side-task | 1 |" in Path("runs/idea/write-up/scores.md").read_text("utf-8")
