"""The same table gives the same questions, whatever its format, its layout or the order of its rows."""

import gzip
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import squad_workbench as sw

pytestmark = pytest.mark.filterwarnings("error::squad_workbench.exceptions.WorkbenchWarning")

WORDS = [
    "wax",
    "None",
    "NA",
    "null",
    "007",
    "3.50",
    "1871",
    "£40",
    "café",
    "蜂蜡",
    "🦊",
    '"soft"',
    "it's",
    "a,b;c",
    "C:\\new",
]


@st.composite
def tables(draw):
    """Questions whose answers are distinct words of their passage. The first has an answer, so the set is labelled."""
    questions = []
    for number in range(draw(st.integers(1, 5))):
        words = draw(st.lists(st.sampled_from(WORDS), min_size=2, max_size=5, unique=True))
        context = "Bees: " + draw(st.sampled_from([" and ", "\n", " | "])).join(words) + "."
        texts = draw(st.lists(st.sampled_from(words), min_size=int(number == 0), max_size=2, unique=True))
        answers = tuple(sw.Answer(text, context.index(text)) for text in texts)
        title, extra = (
            draw(st.sampled_from(["", "Bees", "1984"])),
            {"year": 2000 + number, "source": draw(st.sampled_from(["chat", "NA"]))},
        )
        questions.append(sw.Question(f"{number:02}", f"Which, of {number}?", context, answers, title, extra=extra))
    return questions


def row(question, **answers):
    return {
        "id": question.id,
        "title": question.title,
        "question": question.question,
        "context": question.context,
        **answers,
        **question.extra,
    }


def lists(question):
    return {
        "text": [answer.text for answer in question.answers],
        "answer_start": [answer.start for answer in question.answers],
    }


def in_columns(question):
    first, second, *_ = [*lists(question)["text"], None, None]
    return [row(question, **{"answer": first, "answer 2": second})]


LAYOUTS = {
    "a column for each answer": in_columns,
    "a row for each answer": lambda q: (
        [row(q, answer=a.text, answer_start=a.start) for a in q.answers] or [row(q, answer=None)]
    ),
    "offsets in columns": lambda q: [row(q, answer_start=a.start, answer_end=a.end) for a in q.answers] or [row(q)],
    "a list of texts": lambda q: [row(q, answers=lists(q)["text"])],
    "parallel lists": lambda q: [row(q, answers=lists(q))],
    "flattened lists": lambda q: [row(q, **{f"answers.{name}": cells for name, cells in lists(q).items()})],
    "objects": lambda q: [row(q, answers=[{"text": a.text, "answer_start": a.start} for a in q.answers])],
    "spans": lambda q: [row(q, label=[[a.start, a.end] for a in q.answers])],
}


def saved(records, folder):
    """The records in every format."""
    frame = pd.DataFrame(records)
    yield from (records, frame, frame.set_index("id"), frame.to_dict("list"))
    frame.to_parquet(folder / "a.parquet")
    pd.read_parquet(folder / "a.parquet").to_csv(folder / "numpy.csv")  # Lists are printed as arrays.
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "semicolons.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_csv(folder / "a.tsv.gz", sep="\t", index=False)
    for orient in ("records", "columns", "index", "split", "table"):
        frame.to_json(folder / f"{orient}.json", orient=orient)
    sparse = [{name: cell for name, cell in record.items() if cell is not None} for record in records]
    (folder / "sparse.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, sparse)).encode()))
    book = openpyxl.Workbook()
    for cells in [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]:
        book.active.append([str(cell) if isinstance(cell, list | dict) else cell for cell in cells])
    book.save(folder / "a.xlsx")
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(folder / "a.csv", "data/a.csv")
    yield from sorted(folder.iterdir())


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=8)
@given(tables())
def test_the_same_table_gives_the_same_questions_in_every_format(tmp_path_factory, layout, questions):
    records = [record for question in questions for record in LAYOUTS[layout](question)]
    for source in saved(records, tmp_path_factory.mktemp("formats")):
        loaded = sw.load_questions(source)
        assert list(loaded) == questions, source
        for found, question in zip(loaded, questions, strict=True):
            assert {name: found.extra[name] for name in question.extra} == question.extra, source


@given(tables(), st.sampled_from(list(LAYOUTS)), st.randoms(use_true_random=False))
def test_the_order_of_records_changes_nothing(questions, layout, random):
    records = [record for question in questions for record in LAYOUTS[layout](question)]
    sparse = [{name: cell for name, cell in record.items() if cell not in (None, [])} for record in records]
    loaded = sw.load_questions(random.sample(sparse, len(sparse)))
    assert {q.id: set(q.answers) for q in loaded} == {q.id: set(q.answers) for q in questions}


@given(
    st.lists(st.tuples(st.sampled_from(["", "A", "B", "C", "D"]), st.integers(0, 9)), max_size=12), st.integers(0, 9)
)
def test_a_split_never_has_a_passage_or_an_article_on_both_sides(pairs, seed):
    pairs = [*pairs, ("Y", 10), ("Z", 11)]
    questions = sw.Questions(
        sw.Question(str(n), "?", f"Passage {p}", title=title) for n, (title, p) in enumerate(pairs)
    )
    train, dev = questions.split(0.4, seed=seed)
    assert train and dev and len(train) + len(dev) == len(questions)
    assert not {q.context for q in train} & {q.context for q in dev} and not set(train.articles) & set(dev.articles)
