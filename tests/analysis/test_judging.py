"""A judge's verdicts become gold answers: pooled, blind, and never asked for twice."""

import pytest
from endpoints import endpoint, refused, said
from helpers import noisy

import squad_workbench as sw
from squad_workbench.analysis.labels.judging import Case, _excerpt, _yes_or_no, judge, verdict_counts
from squad_workbench.scoring.acceptance import answers_to_check, peoples_answers, verdicts_of

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
PASSAGE = "The architect Ines Varga built the tower in May 1871. Callum Roe kept it."
ROWS = [
    {"id": "who", "question": "Who built it?", "context": PASSAGE, "answers": ["Ines Varga"]},
    {"id": "when", "question": "When was it built?", "context": PASSAGE, "answers": ["May 1871"]},
    {"id": "why", "question": "Why was it built?", "context": PASSAGE, "answers": []},
]
QUESTIONS = sw.load_questions(ROWS)
FIRST = {"who": "Varga", "when": "May 1871", "why": "the tower"}
SECOND = {"who": "varga.", "when": "Callum Roe", "why": ""}
THIRD = {"who": "Ines", "when": "", "why": ""}


def knows_varga(prompt, _):
    return said("Yes." if "answer: varga" in prompt.lower() else "<think>Yes?</think>No")


def test_only_distinct_open_answers_are_judged_and_accepted_ones_are_gold(tmp_path):
    shown = []

    def names(question, answer):
        shown.append((question.id, answer))
        return "Varga" in answer

    judged = judge(QUESTIONS, [FIRST, SECOND], tmp_path / "judged.json", model=names)
    assert sorted(shown) == [("when", "Callum Roe"), ("who", "Varga")]
    for questions in (judged, sw.load_questions(tmp_path / "judged.json")):
        assert questions["who"].answers[1] == sw.Answer("Varga", 19) and not questions["why"].answerable
        assert peoples_answers(questions["who"]) == QUESTIONS["who"].answers
        assert verdict_counts(questions) == {"judged": 2, "accepted": 1}
        assert [round(sw.evaluate(questions, run)["exact"]) for run in (FIRST, SECOND)] == [67, 67]
    assert list(judge(QUESTIONS, [SECOND, FIRST], model=names)) == list(judged) and len(shown) == 2
    assert verdict_counts(judge(judged, [THIRD], model=names))["judged"] == len(shown) == 3


def test_another_judge_or_other_gold_answers_get_new_verdicts():
    judged = judge(QUESTIONS, [FIRST, SECOND], model=lambda question, answer: True)
    strict = judge(judged, [THIRD], model=lambda question, answer: False)
    assert verdict_counts(strict) == {"judged": 3, "accepted": 0} and list(strict) == list(QUESTIONS)

    def overlaps(question, answer):
        return answer in question.answers[0].text

    assert verdict_counts(judge(QUESTIONS, [FIRST], model=overlaps))["accepted"] == 1
    corrected = [ROWS[0] | {"answers": ["Callum Roe"]}, *ROWS[1:]]
    assert verdict_counts(judge(corrected, [FIRST], model=overlaps))["accepted"] == 0


def test_an_endpoint_is_blind_and_is_paid_once_even_without_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    runs, out = {"roberta": FIRST, "albert": SECOND}, tmp_path / "judged.json"
    with endpoint(knows_varga) as (url, requests):
        judged = judge(QUESTIONS, runs, out, model="openai:big", base_url=url)
        assert verdicts_of(judged["who"]).judge == "big" and verdict_counts(judged) == {"judged": 2, "accepted": 1}
        judge(ROWS[::-1], runs, model="openai:big", base_url=url)
        assert len(requests) == 2 and "bert" not in str(requests)
        monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "another"))
        judge(QUESTIONS, [FIRST, SECOND, THIRD], out, model="openai:big", base_url=url, overwrite=True)
    assert len(requests) == 3
    assert not any(b"Varga" in path.read_bytes() for path in (tmp_path / "cache").rglob("*.sqlite"))


@pytest.mark.parametrize("fault", [said("It depends."), said(""), refused(401)])
def test_a_failure_is_no_verdict_and_only_it_is_asked_again(fault, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path))
    broken = ["answer: Callum"]
    with endpoint(lambda prompt, _: fault if broken and broken[0] in prompt else said("Yes")) as (url, requests):
        options = {"model": "openai:big", "base_url": url, "concurrency": 1}
        if fault[0] == 401:
            with pytest.raises(sw.WorkbenchError, match="refused the key"):
                judge(QUESTIONS, [FIRST, SECOND], **options)
        else:
            with pytest.warns(sw.WorkbenchWarning, match="no verdict on 1 answers"):
                assert verdict_counts(judge(QUESTIONS, [FIRST, SECOND], **options)) == {"judged": 1, "accepted": 1}
        broken.clear()
        assert verdict_counts(judge(QUESTIONS, [FIRST, SECOND], **options))["accepted"] == 2 and len(requests) == 3


def test_a_tuned_runs_held_out_answers_are_judged():
    run = noisy(0)
    run.table["held_out_answer"] = "another wording"
    judged = judge("sample", run, model=lambda question, answer: False)
    assert all("another wording" in verdicts_of(q).rejected for q in judged if q.answerable)


def test_a_long_passage_is_cut_to_the_places_of_both_answers():
    passage = "Ines Varga built it. " + "Nothing happened. " * 5000 + "Callum Roe kept it."
    excerpt = _excerpt(Case(sw.Question("0", "Who?", passage, (sw.Answer("Ines Varga", 0),)), "Callum Roe"))
    assert len(excerpt) < 1100 and "Ines Varga built" in excerpt and "Callum Roe kept" in excerpt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda question, answer: "No"}, "Return True or False"),
        ({"model": lambda question, answer: True, "device": "cpu"}, "does nothing"),
        ({"model": "openai:big"}, "needs base_url"),
        ({"model": "openai:big", "prompt": "Is {answer} right?"}, "lacks {question}"),
    ],
)
def test_bad_judges_are_named(options, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        judge(QUESTIONS, [FIRST], **options)


def test_the_output_replaces_no_gold_file(tmp_path):
    gold = sw.save_questions(QUESTIONS, tmp_path / "gold.json")
    for questions, message in [(gold, "is an input"), (QUESTIONS, "is not a file of judged questions")]:
        with pytest.raises(sw.WorkbenchError, match=message):
            judge(questions, [FIRST], gold, model=lambda question, answer: True, overwrite=True)


@pytest.mark.slow
def test_the_default_judge_tells_a_longer_name_from_another_person():
    verdicts = verdicts_of(judge(QUESTIONS, [{"who": "The architect Ines Varga"}, {"who": "Callum Roe"}])["who"])
    assert (verdicts.accepted, verdicts.rejected) == (["The architect Ines Varga"], ["Callum Roe"])


def test_a_persons_checks_correct_a_lenient_judge_in_the_scorecard_and_in_compare(tmp_path):
    sample = sw.sample()
    runs = {
        name: {q.id: q.answers[0].text + ending if q.answers else "" for q in sample}
        for name, ending in [("wordy", " indeed"), ("wrong", " is not it")]
    }
    judged, notes = judge(sample, runs, model=lambda question, answer: True), sw.Notes(sample, tmp_path / "n.sqlite")
    for id, text in answers_to_check(judged, [list(run.values()) for run in runs.values()], {})[:40]:
        notes.check(id, text, text.endswith("indeed"))
    card = sw.scorecard(judged, runs, notes=tmp_path / "n.sqlite").set_index("name")
    answerable = 100 * sum(question.answerable for question in sample) / len(sample)
    assert card["f1"].tolist() == [100, 100] and card["accepted"].tolist() == pytest.approx([100, 100 - answerable])
    compared = sw.compare(judged, *runs.values(), notes=tmp_path / "n.sqlite")
    assert compared.accepted_difference == pytest.approx(answerable) and compared.accepted_low > 0


def test_a_run_that_was_not_judged_is_compared_on_peoples_answers():
    sample = sw.sample()
    first, last = ({q.id: q.answers[0].text.split()[at] if q.answers else "" for q in sample} for at in (0, -1))
    runs = {"first": first, "last": last}
    judged = judge(sample, [first], model=lambda question, answer: True)
    found, plain = sw.compare(judged, first, last), sw.compare(sample, first, last)
    assert (found.f1_difference, found.outcome) == (plain.f1_difference, plain.outcome)
    assert "people's answers alone" in found.verdict
    for table in (sw.ranking, sw.scorecard):
        assert table(judged, runs)["f1"].tolist() == table(sample, runs)["f1"].tolist()
    assert sw.slices(judged, first, against=last).equals(sw.slices(sample, first, against=last))
    both = sw.compare(judge(judged, [last], model=lambda question, answer: True), first, last)
    assert both.f1_b == 100 and "model-labelled" in both.verdict


def test_replacing_a_judged_file_keeps_its_verdicts(tmp_path):
    for run in (FIRST, THIRD):
        judged = judge(QUESTIONS, [run], tmp_path / "judged.json", model=lambda question, answer: True, overwrite=True)
    assert sorted(verdicts_of(judged["who"]).accepted) == ["Ines", "Varga"]


@pytest.mark.parametrize(
    ("reply", "verdict"), [("Yes it is correct.", True), ("No it is not", False), ("No doubt about it. Yes", True)]
)
def test_a_verdict_needs_no_comma(reply, verdict):
    assert _yes_or_no(reply) is verdict


def test_a_persons_checks_come_before_a_judge_that_accepts_everything(tmp_path):
    sample, notes = sw.sample(), sw.Notes(sw.sample(), tmp_path / "notes.sqlite")
    wrong, silent = {q.id: "zzz" if q.answers else "" for q in sample}, dict.fromkeys(sample.ids, "")
    judged = judge(sample, [wrong], model=lambda question, answer: True)
    for id, text in answers_to_check(judged, [list(wrong.values())], {})[:12]:
        notes.check(id, text, False)
    assert sw.compare(judged, wrong, silent).outcome == "better"
    found = sw.compare(judged, wrong, silent, notes=notes)
    assert found.outcome == "unproven" and found.verdict.startswith("In the share that a person would accept")


def test_an_interrupted_judge_keeps_paid_replies_beside_its_output(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    broken = ["answer: Callum"]
    with endpoint(lambda prompt, _: refused(401) if broken and broken[0] in prompt else said("Yes")) as (url, requests):
        options = {"out": tmp_path / "judged.json", "model": "openai:big", "base_url": url, "concurrency": 1}
        with pytest.raises(sw.WorkbenchError, match="refused the key"):
            judge(QUESTIONS, [FIRST, SECOND], **options)
        broken.clear()
        monkeypatch.setattr("squad_workbench.analysis.labels.judging._OF_THIS_PROCESS", {})
        assert verdict_counts(judge(QUESTIONS, [FIRST, SECOND], **options))["accepted"] == 2 and len(requests) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["judged.json"]
