"""`adapt` chooses on some documents, scores on others, resumes, and ships what it reports."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.adapting import trials
from squad_workbench.adapting.adaptation import _choice
from squad_workbench.cli.main import main
from squad_workbench.scoring.scored import score

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


def learnable(count=100):
    """Every answer is the same word, which even a tiny model learns."""
    generator = np.random.default_rng(0)
    filler = ["the", "of", "and", "in", "was", "to", "it", "on", "by", "with"]
    passages = [" ".join(generator.permutation([*generator.choice(filler, 8), "canal"])) for _ in range(count)]
    rows = [
        {"title": f"Document {row // 5}", "question": "What is it?", "context": passage, "answers": ["canal"]}
        for row, passage in enumerate(passages)
    ]
    return sw.load_questions(rows)


@pytest.fixture
def quick_learner(monkeypatch):
    """The preset's learning rate is for real models. Returns the names of the runs that were trained."""
    trained = []

    def fit(preset, **arguments):
        trained.append(arguments["out"].name)
        return sw.fit(preset, learning_rate=0.01, **arguments)

    monkeypatch.setattr(trials, "fit", fit)
    return trained


def test_the_parts_share_no_document_and_one_document_is_split_by_passage():
    parts, by = trials.three_parts(learnable(), seed=0)
    assert by == "document" and [len(part) for part in parts] == [60, 20, 20]
    assert sum(len(set(part.articles)) for part in parts) == 20
    assert trials.three_parts(sw.Questions(replace(q, title="One") for q in learnable()), seed=0)[1] == "passage"
    with pytest.raises(sw.WorkbenchError, match="75 or more"):
        trials.three_parts(learnable(40), seed=0)


def test_neither_luck_nor_silence_displaces_the_starting_reader():
    questions = sw.load_questions(
        [{"question": f"{row}?", "context": "wax", "answers": ["wax"] * (row % 2)} for row in range(100)]
    )

    def scored(right):
        answers = ["wax" if row in right else "tar" for row in range(100)] if right else ""
        return score(questions, sw.Predictions(pd.DataFrame({"answer": answers}, questions.ids)), quiet=True)

    start, lucky, better = scored(range(40)), scored(range(20, 64)), scored(range(70))
    assert _choice({"as it is": start, "lucky": lucky, "mute": scored(())}, {}) == "as it is"
    assert _choice({"as it is": start, "lucky": lucky, "better": better}, {}) == "better"
    on_made = {"as it is": 0.9, "careful": 0.8, "eager": 0.0}
    assert _choice({"as it is": start, "careful": better, "eager": scored(range(74))}, on_made) == "careful"
    assert _choice({"as it is": start, "careful": better, "eager": scored(range(100))}, on_made) == "eager"


def test_a_reader_is_adapted_resumed_and_shipped_as_reported(tiny_reader, quick_learner, tmp_path, monkeypatch):
    out, train = tmp_path / "reader", trials.fit

    def interrupted(preset, **arguments):
        if arguments["out"].name == "half":
            raise KeyboardInterrupt
        return train(preset, **arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials, "fit", interrupted)
        sw.adapt(learnable(), out, model=tiny_reader)
    assert not out.exists()
    with pytest.raises(sw.WorkbenchError, match="other questions"):
        sw.adapt(learnable(105), out, model=tiny_reader)

    result = sw.adapt(learnable(), out, model=tiny_reader)
    assert quick_learner == ["fine-tuned", "negatives", "half", "quarter"]
    assert result.chosen.startswith("fine-tuned") and result.f1 > 90 and result.gain.outcome == "better"
    assert result.cut_short == () and str(result).startswith("The gain is real") and 20 < result.whole_passage_f1 < 30
    weak = replace(
        result,
        gain=replace(result.gain, outcome="unproven", abstention_a=0, abstention_b=50),
        gain_over_threshold=replace(result.gain, low=-1, f1_b=31),
        whole_passage_f1=101,
        cut_short=("`fine-tuned` at step 3 of 9",),
    )
    assert str(weak).startswith(
        "The reader now answers more often, but is not shown to find better answers. It is not shown to beat a "
        "threshold alone, which scores 31.00 F1. It is behind copying the whole passage"
    )
    assert "more minutes may do better: `fine-tuned` at step 3 of 9" in str(weak)
    assert result.curve.table["training_questions"].tolist() == [0, 15, 30, 60]
    shipped = sw.Reader.load(out).predict(result.work / "test.json", progress=False)
    assert sw.evaluate(result.work / "test.json", shipped)["f1"] == result.f1
    assert f"| F1 | {result.f1:.2f}" in (out / "README.md").read_text()
    assert (out / "report.md").read_text().strip() == str(result) and shipped.table["confidence"].mean() > 0.8
    with pytest.raises(sw.WorkbenchError, match="already exists"):
        sw.adapt(learnable(), out, model=tiny_reader)


def test_without_time_nothing_is_trained_and_the_commands_repeat_it(tiny_reader, quick_learner, tmp_path):
    result = sw.adapt(learnable(), tmp_path / "reader", model=tiny_reader, max_minutes=0.001)
    assert not quick_learner and "Not tried: fine-tuned, as there was no time." in str(result)
    before = sw.Reader.load(result.package).predict(learnable(), progress=False)
    for command in result.commands:
        assert not main([*shlex.split(command)[1:], "--overwrite"])
    after = sw.Reader.load(result.package).predict(learnable(), progress=False)
    assert after.table["answer"].equals(before.table["answer"])
    assert np.allclose(after.table["confidence"], before.table["confidence"], atol=1e-4)


def test_a_folder_of_the_users_is_not_taken_for_the_work(tiny_reader, tmp_path):
    (tmp_path / "reader-work").mkdir()
    (tmp_path / "reader-work" / "train.json").write_text("mine")
    with pytest.raises(sw.WorkbenchError, match="holds other files"):
        sw.adapt(learnable(), tmp_path / "reader", model=tiny_reader, overwrite=True)
    assert (tmp_path / "reader-work" / "train.json").read_text() == "mine"
