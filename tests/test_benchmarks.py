"""A ratio of times means something only if both sides do the same work. The times themselves are never asserted."""

import pytest

import squad_workbench as sw
from benchmarks import extremes, measuring, peers, predicting, racing, retrieving, suite
from squad_workbench.networks.pretrained import load_reader


@pytest.mark.slow
def test_the_stock_recipe_gives_our_answers():
    questions = sw.sample().subset(articles="Skarn Point Lighthouse")[:5]
    answers = [predicting._contender(name, predicting.MODEL)(questions) for name in ("fp32", "stock", "dynamic")]
    assert answers[0] == answers[1] == answers[2] and any(answers[0])


@pytest.mark.slow
def test_the_engines_compute_our_model(tiny_reader, tiny_run, tmp_path):
    model, questions = load_reader(tiny_reader), sw.sample().sample(12)
    engines = peers.peers(model, racing._feeds(model, questions, budget=0), tmp_path)
    assert len(engines) >= 6
    for name, peer in engines.items():
        odds = racing.peer_run(peer, model, questions).table["null_odds"]
        error = (odds - tiny_run.table["null_odds"][questions.ids]).abs().max()
        assert error < (1e-3 if "fp32" in name else 0.5), name


def test_no_cache_can_hide_the_work_on_a_repeated_set():
    passages = {question.context for question in measuring.repeated(sw.sample(), 2 * len(sw.sample()))}
    assert len(passages) == 2 * len({question.context for question in sw.sample()})


def test_the_book_holds_the_same_answers_as_its_passages():
    apart, in_book = extremes.apart_and_in_book(sw.sample(), count=50, characters=30_000)
    found = [[question.context[answer.start : answer.end] for answer in question.answers] for question in in_book]
    assert found == [[answer.text for answer in question.answers] for question in apart] and any(found)


def test_an_answer_is_found_only_beside_its_own_words():
    question = sw.Question("a", "When?", "The light was lit in 1871 by Ines Varga.", (sw.Answer("1871", 21),))
    assert retrieving.holds_answer("Lamps\n\nIt was  lit in\n1871 by Ines Varga.", question)
    assert not retrieving.holds_answer("The pier fell in 1871, in a storm.", question)


def test_a_question_that_leads_to_another_file_is_found_only_within_its_own():
    bees, ants = "Bees make wax in their hives.", "Ants dig nests under flat stones."
    questions = [
        sw.Question("a", "What do bees make?", bees, (sw.Answer("wax", 10),)),
        sw.Question("b", "What do bees never dig?", bees, ()),
        sw.Question("c", "Bees make wax in their hives, unlike whom?", ants, (sw.Answer("Ants", 0),)),
    ]
    found = [row["median"] for row in retrieving.recall(sw.Questions(questions))]
    assert found == [50, 50, 100, 100]


def test_a_part_that_cannot_run_is_left_out_and_the_rest_report(tmp_path):
    with pytest.warns(sw.WorkbenchWarning, match="augment was left out"):
        table = suite.benchmark("sample", "augment,slider", rounds=1, scale=0.01, wordnet=tmp_path)
    assert table["work"].tolist() == ["Move the threshold"]
    with pytest.raises(sw.WorkbenchError, match="Did you mean 'predict'"):
        suite.benchmark("sample", "predikt")
