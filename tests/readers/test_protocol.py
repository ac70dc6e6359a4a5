"""Any reader, wherever a reader is taken."""

import pandas as pd
import pytest
from helpers import hashing_reader, python, same_predictions

import squad_workbench as sw

SAMPLE = sw.sample()


class FirstWord:
    name = "first word"

    def predict(self, questions):
        answers = {question.id: question.context.split()[0] for question in questions}
        return sw.Predictions(pd.Series(answers, name="answer").to_frame().assign(cost=0.5)[::-1])


@pytest.fixture(params=["model", "recipe", "function", "class"])
def reader(request):
    if request.param in ("function", "class"):
        return hashing_reader() if request.param == "function" else FirstWord()
    if request.param == "model":
        return sw.Reader.load(request.getfixturevalue("tiny_reader"))
    vote = sw.ensemble(SAMPLE, [request.getfixturevalue("tiny_run"), hashing_reader().predict(SAMPLE)])
    return sw.Reader.load(sw.threshold(SAMPLE, vote), members={"hashing": hashing_reader()})


def test_every_reader_saves_a_run_and_answers_alone_as_in_a_batch(reader, tmp_path):
    questions = SAMPLE[::40]
    sw.predict(reader, questions, tmp_path / "run")
    run = sw.load_predictions(tmp_path / "run")
    assert list(run) == questions.ids and "question_hash" in run.table and run.kind == "reader"
    for question in questions:
        alone = sw.Reader.load(reader).answer(question.question, question.context)
        assert alone.text == run[question.id].text
        assert alone.null_odds == pytest.approx(run[question.id].null_odds, abs=1e-3)
        assert all(question.context[span.start : span.end] == span.text for span in alone.candidates)


def test_an_interrupted_function_is_not_asked_again(tmp_path):
    asked = []

    def read(question, passage):
        asked.append(question)
        if len(asked) == 70:
            raise KeyboardInterrupt
        return passage.split()[0]

    reader = sw.Reader.from_function(read)
    with pytest.raises(KeyboardInterrupt):
        sw.predict(reader, SAMPLE, tmp_path / "run")
    run = sw.predict(reader, SAMPLE, tmp_path / "run")
    assert len(asked) == 70 + len(SAMPLE) - 64 and run == reader.predict(SAMPLE)


def test_a_stored_recipe_needs_its_function_named_again(tmp_path):
    tuned = sw.threshold(SAMPLE, hashing_reader().predict(SAMPLE), tmp_path / "tuned")
    with pytest.raises(sw.WorkbenchError, match=r"members=\{'hashing'"):
        sw.predict(tmp_path / "tuned", SAMPLE, tmp_path / "again")
    same_predictions(
        sw.predict(tmp_path / "tuned", SAMPLE, tmp_path / "again", members={"hashing": hashing_reader()}), tuned
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "returned None"),
        ({"answer": "wax"}, "Return text"),
        (sw.Prediction("wax", 0, 3), "the passage has 'Bee'"),
    ],
)
def test_a_functions_faulty_result_is_named(result, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.Reader.from_function(lambda *_: result, name="mine").answer("What?", "Bees make wax.")


def test_a_reader_that_skips_a_question_is_refused():
    class Skipping(FirstWord):
        def predict(self, questions):
            return super().predict(questions[1:])

    with pytest.raises(sw.WorkbenchError, match=r"first word covers only 2 of the 3.*'canal-01'"):
        sw.Reader.load(Skipping()).predict(SAMPLE[:3])


def test_probabilities_of_a_function_give_null_odds():
    prediction = sw.Reader.from_function(lambda *_: sw.Prediction("wax", probability=0.4, null_probability=0.4))
    assert prediction.answer("What?", "Bees make wax.").null_odds == 0


def test_a_function_needs_no_torch():
    code = """import sys, squad_workbench as sw
reader = sw.Reader.from_function(lambda question, passage: "")
sw.explain(reader, "What?", "Bees make wax."), sw.behaviour_tests("sample", reader, count=10)
print("torch" in sys.modules)"""
    assert python("-c", code).stdout.strip() == "False"


@pytest.mark.slow
def test_a_recipe_tuned_in_int8_replays_in_int8(tiny_reader, tmp_path):
    questions = SAMPLE[::10]
    sw.predict(tiny_reader, questions, tmp_path / "run", precision="int8")
    tuned = sw.threshold(questions, tmp_path / "run", tmp_path / "tuned")
    reader = sw.Reader.load(tmp_path / "tuned")
    assert reader.precision == "int8"
    same_predictions(reader.predict(questions), tuned, 1e-5)
    with pytest.warns(sw.WorkbenchWarning, match="in int8 and is run in fp32"):
        other = sw.Reader.load(tmp_path / "tuned", precision="fp32").predict(questions)
    with pytest.warns(sw.WorkbenchWarning, match="in int8 and is run in fp32"):
        sw.evaluate(questions, other)


def test_members_whose_readers_share_a_name_keep_their_own_answers(tmp_path):
    functions = {"first": lambda _, passage: passage.split()[0], "last": lambda _, passage: passage.split()[-1]}
    runs = [sw.Reader.from_function(function, name=name).predict(SAMPLE) for name, function in functions.items()]
    vote = sw.ensemble(SAMPLE, runs, weights=[1, 2])
    nameless = {name: sw.Reader.from_function(function) for name, function in functions.items()}
    same_predictions(sw.predict(vote, SAMPLE, tmp_path / "run", members=nameless), vote)
    with pytest.raises(sw.WorkbenchError, match=r"from_function\(fn, name="):
        sw.ensemble(SAMPLE, [reader.predict(SAMPLE) for reader in nameless.values()])


@pytest.mark.parametrize("change", ["code", "data", "helper"])
def test_a_changed_function_resumes_with_no_stale_answers(change, tmp_path):
    def make(place, helper):
        space = {"place": place, "stop": [SAMPLE[70].question]}
        exec(f"def helper(words): return {helper}", space)
        return space

    def reader(space, split="split()"):
        code = f"def read(q, p):\n if q in stop: raise KeyboardInterrupt\n return helper(p.{split})[place]"
        exec(code, space)
        return sw.Reader.from_function(space["read"])

    with pytest.raises(KeyboardInterrupt):
        sw.predict(reader(make(0, "words")), SAMPLE, tmp_path / "run")
    space = make(-1 if change == "data" else 0, "words[::-1]" if change == "helper" else "words")
    changed = reader(space, "split()[::-1]" if change == "code" else "split()")
    assert sw.predict(changed, SAMPLE[:64], tmp_path / "run") == changed.predict(SAMPLE[:64])


def test_a_function_whose_reply_never_ends_loses_only_that_question(tmp_path):
    def reply(question, passage):
        return "<think>Hm" if question == SAMPLE[3].question else f"{passage.split()[0]}<|im_end|>"

    reader = sw.Reader.from_function(reply)
    with pytest.warns(sw.WorkbenchWarning, match="never comes to an answer"):
        run = reader.predict(SAMPLE[:40], progress=False)
    assert len(run) == 39 and list(run.record.failures) == [SAMPLE[3].id]
    assert run[SAMPLE[0].id].text == SAMPLE[0].context.split()[0]
    assert sw.load_predictions(run.save(tmp_path / "run")) == run
    with pytest.raises(sw.WorkbenchError, match="gave no answer"):
        reader.answer(SAMPLE[3].question, SAMPLE[3].context)
