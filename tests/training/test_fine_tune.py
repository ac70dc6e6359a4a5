"""The preset for one's own data: its answer length, and the windows that it trains on."""

import pytest
from helpers import same_predictions

import squad_workbench as sw
from squad_workbench.readers.reader import network_of
from squad_workbench.training.batching import TrainingWindows, training_passages
from squad_workbench.training.building import build_model

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
FILLER = "It was built of stone and iron. " * 20


def answered_by(answer):
    return sw.load_questions([{"question": "What?", "context": f"{FILLER}{answer}. {FILLER}", "answer": answer}])


def test_the_answer_length_comes_from_the_data_and_is_replayed(tiny_reader, tmp_path):
    questions = answered_by(" ".join(["tower"] * 70))
    sw.fit("fine-tune", train=questions, dev=questions, out=tmp_path / "run", encoder=tiny_reader, max_steps=1)
    model = network_of(sw.Reader.load(tmp_path / "run"))
    tokens = model.tokenizer(questions[0].answers[0].text, add_special_tokens=False)["input_ids"]
    assert model.windowing.max_answer_tokens == len(tokens) >= 70


@pytest.mark.parametrize(("given", "limit"), [("auto", 30), ("12", 12)])
def test_short_answers_leave_the_limit_and_a_number_sets_it(tiny_reader, given, limit):
    model = build_model(sw.preset("fine-tune", encoder=tiny_reader, max_answer_tokens=given), answered_by("tower"))
    assert model.windowing.max_answer_tokens == limit


@pytest.mark.parametrize("most", [0, 1, 2])
def test_the_empty_windows_that_stay_are_those_like_the_question(tiny_reader, most):
    passage = f"{FILLER}The keeper lit the lamp. {FILLER}Ines Varga did. {FILLER}"
    rows = [{"question": "Which keeper lit the lamp?", "context": passage, "answer": a} for a in ("Ines Varga", "")]
    questions = sw.load_questions([{"id": str(number), **row} for number, row in enumerate(rows)])
    model = build_model(sw.preset("fine-tune", encoder=tiny_reader, max_length=64), questions)
    every, fewer = TrainingWindows(model, questions), TrainingWindows(model, questions, most)
    answers = {row for row in every.labels.rows if every.labels.spans[row, 0] > 0}
    assert answers and answers <= set(fewer.labels.rows)
    assert len(fewer) == len(answers) + most + max(most, 1) < len(every)
    ids = fewer.collate([row for row in fewer.labels.rows if fewer.windows.owner[row] == 1])["input_ids"]
    assert max(text.count("lamp") for text in model.tokenizer.batch_decode(ids)) == 2


def test_a_run_on_passages_replays_its_own_predictions(tiny_reader, tmp_path):
    questions = sw.load_questions([{"question": "Who?", "context": f"{FILLER * 5}Ines did.", "answer": "Ines"}])
    options = {"encoder": tiny_reader, "max_steps": 1, "top_k": 2}
    run = sw.fit("fine-tune", train=questions, dev=questions, out=tmp_path / "run", **options)
    again = sw.Reader.load(tmp_path / "run").predict(questions, progress=False)
    assert run.record.training["windows"] == 2
    assert run.table["read"].tolist() == again.table["read"].tolist()
    same_predictions(run, again)


def test_an_answer_over_two_passages_is_trained_on_whole():
    answer = "Ines built it. " * 70 + "So"
    questions = sw.load_questions(
        [{"question": "Who?", "context": f"{FILLER}{answer}. {FILLER * 3}", "answer": answer}]
    )
    holding, *lacking = training_passages(questions, sw.preset("fine-tune", empty_windows=None))
    assert holding.context[holding.answers[0].start :].startswith(answer)
    assert lacking and not any(part.answerable or "Ines" in part.context for part in lacking)
