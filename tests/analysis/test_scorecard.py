import numpy as np
import pytest
from helpers import hashing_reader

import squad_workbench as sw
from squad_workbench.analysis.ranking import is_supported
from squad_workbench.scoring.acceptance import answers_to_check

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SAMPLE = sw.sample()
PASSAGE = "Zoë Martin invented the 1,200-ton press in 1961. 北京是首都。"


@pytest.mark.parametrize(
    ("answer", "supported"),
    [
        ("The answer is 1961.", True),
        ("According to the passage, it was Zoe Martin.", True),
        ("It weighed 1200 tons.", True),
        ("Her invention was a press.", True),
        ("北京", True),
        ("首都是北京", True),
        ("196", False),
        ("Zoë Smith", False),
        ("The press was invented in 1962.", False),
        ("a steam engine", False),
        ("Yes.", False),
    ],
)
def test_what_a_passage_supports(answer, supported):
    assert is_supported(answer, PASSAGE, "How many tons did it weigh? It weighed a lot.") == supported


def test_its_numbers_are_those_of_the_other_functions():
    run = hashing_reader().predict(SAMPLE, progress=False)
    tuned = sw.threshold(SAMPLE, run)
    card = sw.scorecard(SAMPLE, {"plain": run, "tuned": tuned}).set_index("name")
    ranking = sw.ranking(SAMPLE, {"plain": run, "tuned": tuned}).loc[card.index]
    assert np.allclose(card[["f1", "low", "high"]], ranking[["f1", "low", "high"]])
    assert card.loc["tuned", "held_out_f1"] == pytest.approx(tuned.scores["held_out_f1"])
    assert card.loc["tuned", "seconds_per_question"] == card.loc["plain", "seconds_per_question"] > 0
    assert card["cost"].isna().all() and np.isnan(card.loc["plain", "held_out_f1"])


def test_a_missing_answer_is_no_abstention_and_an_unknown_time_is_not_zero():
    card = sw.scorecard(SAMPLE, [dict.fromkeys(SAMPLE.ids[:10], "")]).iloc[0]
    assert (card["missing"], card["abstention"]) == (len(SAMPLE) - 10, pytest.approx(1000 / len(SAMPLE)))
    assert np.isnan(card["seconds_per_question"])


def test_an_imported_refusal_abstains_and_keeps_its_words():
    run = sw.load_predictions({"a": "The question is unanswerable.", "b": "an unanswerable riddle"})
    assert run.table["answer"].tolist() == ["", "an unanswerable riddle"]
    assert run.table["reply"]["a"] == "The question is unanswerable."


def test_a_partial_run_costs_as_much_for_each_question_that_it_read():
    card = sw.scorecard(SAMPLE, {"part": [{"id": id, "answer": "", "cost": 0.5} for id in SAMPLE.ids[:10]]}).iloc[0]
    assert (card["cost"], card["cost_per_question"]) == (5, 0.5)


def test_a_persons_checks_give_the_share_that_would_be_accepted(tmp_path):
    gold = {q.id: q.answers[0].text if q.answers else "" for q in SAMPLE}
    wordy, notes = {id: text and f"surely {text}" for id, text in gold.items()}, sw.Notes(SAMPLE, tmp_path / "notes")
    silent = dict.fromkeys(gold, "")
    for id, text in answers_to_check(SAMPLE, [list(wordy.values())], {})[:20]:
        notes.check(id, text, False)
        notes.check(id, text, True)
    card, found = (
        sw.scorecard(SAMPLE, [wordy], notes=notes).iloc[0],
        sw.compare(SAMPLE, wordy, silent, notes=notes.path),
    )
    assert card["accepted_low"] < card["accepted"] == 100 and card["checked"] == found.checked == 20
    assert found.accepted_difference == pytest.approx(100 * 137 / 227) and "a person would accept" in found.verdict
    assert "accepted" not in sw.scorecard(SAMPLE, [wordy])
