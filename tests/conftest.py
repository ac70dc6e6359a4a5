import os
import re
import shutil
import sys
from contextlib import redirect_stderr, suppress
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

import squad_workbench as sw

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip, except in CI, which provides everything."""
    (pytest.fail if os.environ.get("SQUAD_WORKBENCH_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SQUAD_WORKBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def capture_stays_open():
    """TensorBoard's absl keeps the stream that it finds on import, and closes it when logging is next configured."""
    with redirect_stderr(sys.__stderr__), suppress(ModuleNotFoundError):
        import_module("absl.logging")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("SQUAD_WORKBENCH_TEST_DATA")):
        pytest.skip("SQUAD_WORKBENCH_TEST_DATA does not name a folder of real questions and predictions")
    return Path(folder)


@pytest.fixture(scope="session")
def dev(real_data):
    return sw.load_questions(real_data / "squad2" / "dev-v2.0.json")


@pytest.fixture(scope="session")
def systems(real_data):
    return {path.stem: sw.load_predictions(path) for path in sorted((real_data / "predictions" / "dev").iterdir())}


@pytest.fixture(scope="session")
def wordnet():
    if not Path("/usr/share/wordnet/index.noun").exists():
        unavailable("Debian's wordnet-base is not installed")
    return "/usr/share/wordnet"


@pytest.fixture(scope="session")
def spacy_model():
    if not (folder := os.environ.get("SQUAD_WORKBENCH_TEST_SPACY")):
        unavailable("SQUAD_WORKBENCH_TEST_SPACY does not name spaCy's en_core_web_sm")
    return folder


@pytest.fixture(scope="session")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def browser(playwright):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        unavailable("Chromium is not on the PATH")
    return playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture(scope="session")
def few():
    """Ten questions on one short passage, four of them unanswerable."""
    return sw.sample().subset(articles="Skarn Point Lighthouse")[:10]


def _tiny_bert(folder, kind):
    import torch
    import transformers

    text = " ".join(f"{question.question} {question.context}" for question in sw.sample()).lower()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall(r"[^\W_]+|\S", text)))]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.15, **sizes)
    getattr(transformers, kind)(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return _tiny_bert(tmp_path_factory.mktemp("encoder"), "BertModel")


@pytest.fixture(scope="session")
def tiny_reader(tmp_path_factory):
    return _tiny_bert(tmp_path_factory.mktemp("reader"), "BertForQuestionAnswering")


@pytest.fixture(scope="session")
def tiny_run(tiny_reader):
    return sw.Reader.load(tiny_reader).predict(sw.sample(), progress=False)
