import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from helpers import serving

import squad_workbench as sw
from squad_workbench.networks.store import load_model
from squad_workbench.networks.words import download_glove, vocabulary

GLOVE = (
    "the 1 1 1\n. . . 2 2 2\nat name@domain.com 3 3 3\nCanal 4 4 4\ncoal 5 5 5\nunseen 6 6 6\nnon\u00a0breaking 7 7 7\n"
)


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as file:
        file.writestr("glove.50d.txt", "the 9 9\n")
        file.writestr("glove.300d.txt", GLOVE)
    return tmp_path / "glove.zip"


def test_vectors_from_a_zip_with_spaced_tokens(archive):
    tokenizer, vectors = vocabulary(["The Canal at coal"], str(archive), glove_words=3)
    ids = tokenizer("the The Canal coal at . unseen", add_special_tokens=False)["input_ids"]
    assert vectors[ids, 0].tolist() == [1, 1, 4, 5, 0, 0, 0]


def test_glove_stays_frozen_and_is_saved_with_the_model(tmp_path, few):
    (tmp_path / "glove.txt").write_text(GLOVE)
    sw.fit("bidaf", train=few, dev=few, out=tmp_path / "run", glove=tmp_path / "glove.txt", hidden_size=4, max_steps=2)
    (tmp_path / "glove.txt").unlink()
    model, _ = load_model(str(tmp_path / "run" / "model"))
    assert torch.equal(
        model.embedding.words.weight[model.tokenizer.convert_tokens_to_ids("unseen")], torch.full([3], 6.0)
    )


@pytest.mark.parametrize(
    ("text", "message"), [("the 1 1 1\nwax 1\n", "line 2"), ("a b c d\n", "convert"), ("", "no word vectors")]
)
def test_a_file_that_is_not_glove(tmp_path, text, message):
    (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(sw.WorkbenchError, match=message):
        vocabulary(["wax"], str(tmp_path / "glove.txt"), 10)


def test_download_is_whole_or_absent_and_happens_once(archive):
    with serving(partial(SimpleHTTPRequestHandler, directory=archive.parent)) as url:
        path = download_glove(f"{url}/glove.zip")
        with pytest.raises(sw.WorkbenchError, match="404"):
            download_glove(f"{url}/absent.zip")
    assert path.read_bytes() == archive.read_bytes() and not list(path.parent.glob("absent.[zp]*"))
    assert download_glove(f"{url}/glove.zip") == path


@pytest.fixture
def pipeline(tmp_path):
    import spacy

    nlp = spacy.blank("en")
    for number, word in enumerate(["the", "Canal", "coal", "unseen"], 1):
        nlp.vocab.set_vector(word, np.full(3, number, dtype="float32"))
    nlp.to_disk(tmp_path / "pipeline")
    return f"spacy:{tmp_path / 'pipeline'}"


def test_vectors_from_a_spacy_pipeline(pipeline):
    tokenizer, vectors = vocabulary(["The Canal at coal"], pipeline, glove_words=1)
    ids = tokenizer("the The Canal coal at unseen", add_special_tokens=False)["input_ids"]
    assert vectors[ids, 0].tolist() == [1, 1, 2, 3, 0, 0]


def test_a_pipeline_that_is_missing_or_has_no_vectors(spacy_model, tmp_path):
    with pytest.raises(sw.WorkbenchError, match="no table of word vectors"):
        vocabulary(["wax"], f"spacy:{spacy_model}", 10)
    with pytest.raises(sw.WorkbenchError, match="Cannot load the spaCy pipeline"):
        vocabulary(["wax"], f"spacy:{tmp_path / 'absent'}", 10)


def test_word_match_marks_shared_words_even_unknown_ones_and_is_saved(tmp_path, few, pipeline):
    options = {"glove": pipeline, "word_match": True, "hidden_size": 4, "max_steps": 2}
    run = sw.fit("bidaf", train=few, dev=few, out=tmp_path / "run", **options)
    again = sw.Reader.load(tmp_path / "run").predict(few, progress=False)
    assert np.allclose(run.table["null_odds"], again.table["null_odds"], atol=1e-4)

    model, _ = load_model(str(tmp_path / "run" / "model"))
    asked = sw.load_questions([{"question": "Who painted Zyx?", "context": "A painter saw ZYX."}])
    assert model.batch(model.cut(asked), [0])["matches"].tolist() == [[0, 0, 1, 2, 0, 0, 0, 1, 0, 2, 0]]
