import pytest
from helpers import asked, python
from hypothesis import given
from hypothesis import strategies as st

import squad_workbench as sw
from squad_workbench.questions.augmentation import with_copies

WORDS = [
    "cat",
    "Cat",
    "CAT",
    "the",
    "in",
    "İstanbul",
    "🦊",
    "cafe\u0301",
    "straße",
    "42",
    "don't",
    "北京",
    "wax,",
    "\r\n",
]


def shifted(word):
    return ("".join(chr((ord(letter) - 96) % 26 + 97) for letter in word),)


@st.composite
def question_sets(draw):
    context = " ".join(draw(st.lists(st.sampled_from(WORDS), min_size=3, max_size=20)))
    spans = st.tuples(st.integers(0, len(context) - 1), st.integers(1, 12))
    answers = st.lists(spans.map(lambda s: sw.Answer(context[s[0] : s[0] + s[1]], s[0])), max_size=3).map(tuple)
    return sw.Questions(sw.Question(str(n), "?", context, draw(answers), "", draw(answers)) for n in range(3))


@given(question_sets(), st.booleans(), st.integers(0, 9))
def test_every_offset_still_points_at_its_answer(questions, change_answers, seed):
    result = with_copies(questions, shifted, rate=0.8, seed=seed, change_answers=change_answers)
    assert list(result[:3]) == list(questions)
    for old, new in zip(questions, result[3:], strict=True):
        assert [c.isupper() for c in old.context] == [c.isupper() for c in new.context]
        for before, after in zip(old.answers + old.plausible_answers, new.answers + new.plausible_answers, strict=True):
            assert after.start == before.start and new.context[after.start : after.end] == after.text
            assert change_answers or after.text == before.text


def test_function_words_numbers_and_case_stay():
    result = with_copies(asked([], context="The CAT in 42 Hats don't"), shifted, rate=1, seed=0, change_answers=False)
    assert (result[1].context, result.changed_words, result.words) == ("The DBU in 42 Ibut don't", 2, 6)


def test_augmenting_twice_keeps_ids_distinct():
    options = {"rate": 1, "seed": 0, "change_answers": True}
    assert len(set(with_copies(with_copies(asked(["wax"]), shifted, **options), shifted, **options).ids)) == 4


@pytest.mark.slow
def test_the_same_seed_gives_the_same_file_in_another_process(wordnet, tmp_path):
    result = sw.augment("sample", tmp_path / "a.json", seed=1, wordnet=wordnet)
    sw.augment("sample", tmp_path / "c.json", seed=2, wordnet=wordnet)
    python(
        "-m", "squad_workbench", "augment", "sample", "--out", tmp_path / "b.json", "--seed", 1, "--wordnet", wordnet
    )
    first, again, other = ((tmp_path / f"{name}.json").read_bytes() for name in "abc")
    assert first == again != other
    assert 1 < result.changed_share < 10 and sw.check(tmp_path / "a.json")["repaired_offsets"] == 0


def test_missing_wordnet_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    with pytest.raises(sw.WorkbenchError, match=r"nltk\.downloader wordnet"):
        sw.augment("sample")
    with pytest.raises(sw.WorkbenchError, match="not a WordNet folder"):
        sw.augment("sample", wordnet=tmp_path)
