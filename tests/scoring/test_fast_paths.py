"""Each quick way to score, search or rank gives what the plain way gives."""

import hashlib
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.questions.offsets import locate
from squad_workbench.questions.passages import LONG_PASSAGE, find_text, folded, holds, sentence_spans, sentences_around
from squad_workbench.scoring.bags import f1_of_texts, pairwise_f1
from squad_workbench.scoring.metrics import exact_and_f1, golds_for, rules_of, word_f1
from squad_workbench.steps.voting import top_places

PIECES = ["wax", "Wax", "the", "A", "1,000", "1", "ΟΔΟΣ", "οδος", "İz", "ß", "é", "e\u0301", "北京", "😀", "\0"]
GAPS = [" ", " ", " ", "\n", "\xa0", "-", "—", ".", ". "]
texts = st.lists(st.sampled_from(PIECES + GAPS), max_size=8).map("".join)
answers = st.lists(st.tuples(st.integers(0, 2), texts), max_size=12)
languages = st.lists(st.sampled_from(["en", "en", "de", "zh", "ja", "fi"]), min_size=3, max_size=3)


def columns(pairs):
    return np.array([row for row, _ in pairs], dtype=np.intp), pd.Series([text for _, text in pairs], dtype="str")


def asked(languages, golds=((), (), ())):
    return sw.Questions(
        sw.Question(str(row), "?", "wax", tuple(map(sw.Answer, own)), extra={"language": language})
        for row, (own, language) in enumerate(zip(golds, languages, strict=True))
    )


@given(st.lists(st.lists(texts, max_size=3), min_size=3, max_size=3), answers, languages)
def test_f1_in_bulk_is_the_metrics(golds, pairs, languages):
    questions = asked(languages, golds)
    expected = [exact_and_f1(text, golds_for(questions[row]))[1] for row, text in pairs]
    assert f1_of_texts(questions, *columns(pairs)).tolist() == expected


@given(answers, languages)
def test_f1_between_answers_is_the_metrics(pairs, languages):
    questions = asked(languages)
    bags = [(row, rules_of(questions[row]).words(text) or (text,)) for row, text in pairs]
    expected = [word_f1(one, other) * (row == other_row) for row, one in bags for other_row, other in bags]
    assert pairwise_f1(*columns(pairs), questions).toarray().ravel().tolist() == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-1.0, 0.0, 0.25, 1.0]))), st.integers(1, 3))
def test_of_equal_votes_the_earlier_wins(pairs, count):
    pairs.sort(key=lambda pair: pair[0])
    rows, votes = np.array([row for row, _ in pairs], dtype=np.int32), np.array([vote for _, vote in pairs])
    ranked = [sorted(np.flatnonzero(rows == row), key=lambda place: -votes[place])[:count] for row in range(4)]
    places, ranks = top_places(rows, votes, count)
    assert list(zip(ranks, places, strict=True)) == [pair for best in ranked for pair in enumerate(best)]


@given(st.lists(texts, min_size=3, max_size=3), texts, st.sampled_from([0, 700, LONG_PASSAGE]), st.integers(0, 25_000))
def test_a_passage_of_any_length_is_searched_as_a_whole(parts, text, gap, start):
    passage = ("~" * gap).join(parts)
    assert holds(passage, text, start) == holds(passage, text) == (text in passage)
    places = [found.start() for found in re.finditer(f"(?={re.escape(text)})", passage)]
    if text and places:
        whole = rf"(?<!\w){re.escape(text)}(?!\w)"
        found = re.search(rf"(?<!\d[.,]){whole}(?![.,]\d)", passage) or re.search(whole, passage)
        assert find_text(passage, text) == (found.start() if found else places[0])
        distance = min(abs(place - start) for place in places)
        nearest = [place for place in places if abs(place - start) == distance]
        assert locate(passage, text, start).start == (nearest[0] if len(nearest) == 1 else None)


@given(st.text())
def test_folding_keeps_offsets_and_changes_only_the_case(text):
    assert len(folded(text)) == len(text) and re.fullmatch(re.escape(folded(text)), text, re.IGNORECASE)


@given(texts, st.integers(0, 20), st.integers(0, 9))
def test_the_sentences_around_a_span_are_those_that_it_touches(passage, start, length):
    end = start + length
    touched = [span for span in sentence_spans(passage) if span[0] < end and start < span[1]] or [(start, end)]
    assert sentences_around(passage, start, end) == (touched[0][0], touched[-1][1])


@given(st.text(), st.text())
def test_the_fingerprint_is_the_one_that_saved_runs_hold(question, passage):
    questions = sw.Questions([sw.Question(id="é", question=question, context=passage)])
    assert questions.fingerprint == hashlib.sha256(json.dumps(["é", question, passage]).encode()).hexdigest()[:16]
