"""Other tools' formats, and tables as people and spreadsheets save them."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import squad_workbench as sw

PASSAGE = 'In 1871, bees made "soft" wax; None was sold.\nHalf, or 50%, was wax.'
HEADER = ["id", "question", "context", "answer"]
ROWS = [
    ["007", "What was made?", PASSAGE, "wax"],
    ["8", "How much, in all?", PASSAGE, "None"],
    ["9", "Who?", PASSAGE, ""],
    ["10", "When?", PASSAGE, "1871"],
]
CLEAN = list(sw.load_questions([dict(zip(HEADER, row, strict=True)) for row in ROWS]))


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        data = (
            content
            if isinstance(content, bytes)
            else (content if isinstance(content, str) else json.dumps(content)).encode()
        )
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return sw.load_questions(tmp_path / name, **options)

    return load


TABLES = {
    "clean": delimited([HEADER, *ROWS]),
    "mark and CRLF": "\ufeff" + delimited([HEADER, *ROWS], lineterminator="\r\n"),
    "semicolons": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "tabs": delimited([HEADER, *ROWS], delimiter="\t"),
    "title": 'Our "question, answer list\n\n' + delimited([HEADER, *ROWS]),
    "empty rows": delimited([[], HEADER, [""] * 4, *ROWS[:2], [], [" "], *ROWS[2:], [""] * 4]),
    "empty columns": delimited([["", *row, "", ""] for row in [HEADER, *ROWS]]),
    "letter case": delimited([["ID", " Question", "PASSAGE ", "Answer Text"], *ROWS]),
    "two files joined": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "spaces": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
}


@pytest.mark.parametrize("name", ["a.csv", "A.TSV", "a.csv.gz"])
@pytest.mark.parametrize("form", TABLES)
def test_an_untidy_table_reads_as_the_clean_one(load, name, form):
    assert list(load(name, TABLES[form])) == CLEAN


@given(st.text(',;\t"\r\n a', min_size=1).filter(str.strip), st.sampled_from(",;\t"))
def test_a_passage_is_never_altered(tmp_path_factory, passage, mark):
    assume(mark != "\t" or "\t" not in passage)  # With a line break too, that can be two unquoted rows.
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(
        delimited([["question", "context"], ["?", passage]], delimiter=mark, lineterminator="\r\n").encode()
    )
    assert sw.load_questions(path)[0].context == passage


def test_a_tsv_without_quoting_and_a_passage_longer_than_csvs_default_field(load):
    assert load("a.tsv", 'question\tcontext\nWho?\t"Wax," she said.\n')[0].context == '"Wax," she said.'
    assert len(load("a.csv", "question,context\nWho?," + "wax " * 50_000)[0].context) == 200_000


def test_offsets_flags_more_answers_and_numbers(load):
    text = "question,context,answer,Answer 2,answer_start,is_impossible,year\n"
    first, second = load("a.csv", text + "A?,wax or wax,wax,or wax,7.0,,2019\nB?,wax,wax,,,TRUE,\n")
    assert first.answers == (sw.Answer("wax", 7), sw.Answer("or wax", 4)) and first.extra == {"year": 2019}
    assert (second.id, second.answers, second.plausible_answers) == ("1", (), (sw.Answer("wax", 0),))


def test_columns_can_be_named_in_any_format(load):
    header, columns = (
        ["Nr", "Frage", "Absatz", "Antwort"],
        dict(zip(HEADER, ["nr", "Frage", "Absatz", "ANTWORT"], strict=True)),
    )
    frame = pd.DataFrame(ROWS, columns=header)
    assert list(load("a.csv", delimited([header, *ROWS]), columns=columns)) == CLEAN
    assert list(load("a.jsonl", frame.to_json(orient="records", lines=True), columns=columns)) == CLEAN
    assert list(sw.load_questions(frame, columns=columns)) == CLEAN
    with pytest.raises(sw.WorkbenchError, match="Did you mean 'Antwort'"):
        sw.load_questions(frame, columns=columns | {"answer": "Antwrot"})


def test_records_with_our_names_keep_their_other_fields():
    [question] = sw.load_questions([{"question": "?", "context": "wax wax", "answer": "wax", "start": 4}])
    assert (question.answers[0].start, question.extra) == (0, {"start": 4})
    [question] = sw.load_questions([{"qid": "x", "question": "?", "context": "wax", "Answer": "wax"}])
    assert (question.id, question.answerable) == ("x", True)


def test_an_annotation_id_alone_is_not_label_studio(load):
    rows = [{"question": "Who?", "context": "Bob did.", "answer": "Bob", "annotation_id": 3}]
    assert load("a.json", rows)[0].answerable and load("a.csv", pd.DataFrame(rows).to_csv())[0].answerable


def test_answers_that_are_mostly_not_in_their_passages_get_a_warning(load):
    with pytest.warns(sw.WorkbenchWarning, match="1 of 1 answers are not in their passage"):
        load("a.csv", "question,context,answer\nWho?,3,Bob\n")


def test_a_passage_that_is_an_error_or_a_formula_is_refused(tmp_path):
    pd.DataFrame({"question": ["?"], "context": ["== History == Bees."]}).to_excel(tmp_path / "a.xlsx")
    for path in (tmp_path / "a.xlsx", workbook(tmp_path / "b.xlsx", dev=[HEADER, [1, "?", "#N/A"]])):
        with pytest.raises(sw.WorkbenchError, match="row 2: the spreadsheet turned the context into"):
            sw.load_questions(path)


def test_documents_stand_in_for_passages(load, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "bees.txt").write_bytes(b"\xef\xbb\xbf" + (text := "Bees.\r\n" * 9000 + "Wax.").encode())
    for header, columns in [("Document", None), ("Datei", {"document": "Datei"})]:
        [question] = load("a.csv", f"question,{header},answer\nWhat?,docs\\bees.txt,Wax\n", columns=columns)
        assert (question.context, question.answers[0].start) == (text, 63_000)
    with pytest.raises(sw.WorkbenchError, match=r"columns=\{'document'"):
        load("a.csv", "question,context\nWhat?,docs/bees.txt\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("question,context\n", "holds no questions"),
        ("Frage;Absatz\nWer?;Wachs\n", "no question column.*'Frage', 'Absatz'.*columns="),
        ("question,answer\nWho?,wax\n", "no context column"),
        ("question,context,answer\nWho?,Bees, mostly,wax\n", "line 2: Expected 3 fields"),
        ("question,context,answer\nWho?,Bees\n", "line 2 has too few fields"),
        ('question,context\nWho?,"Bees\nWhat?,Wax\n', "quotes in the row at line 2"),
        ('question,context\nWho?,"Bees\nand wax"\nWhat?,\n', "line 4 has no context"),
        ("question,context,answer,gold\nWho?,wax,wax,\n", "either 'answer' or 'gold'"),
        ("question,paragraph,text\nWho?,3,wax\n", "either 'paragraph' or 'text'"),
        ("question,paragraph,document\nWho?,3,a.txt\n", "either 'paragraph' or 'document'"),
        ("question,document\nWho?,~5 km away\n", "is not a file"),
        ('question\tcontext\nA?\t"x\nB?\ty\nC?\tz"\n', "line 3 is either a row"),
        ('question\tcontext\nA?\t"Say ""hi"""\nB?\t"y\n', "quotes in the row at line 3"),
        ("question,context,context\nWho?,a,b\n", "two columns called 'context'"),
        ("question,document\nWho?,absent.txt\n", "'absent.txt' is not a file"),
        ("question\nWho?\nWhat?\n", "no context column.*among 'question'"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(load, text, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        load("a.csv", text)


def test_a_workbook_with_a_title_numbers_and_other_sheets(tmp_path):
    rows = [[None, *(int(cell) if cell in ("8", "1871") else cell or None for cell in row)] for row in [HEADER, *ROWS]]
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], dev=[["Our questions"], [], *rows])
    assert list(sw.load_questions(path)) == CLEAN
    workbook(path, train=rows[:2], dev=rows)
    assert list(sw.load_questions(path, split="dev")) == list(sw.load_questions(f"{path}:dev")) == CLEAN
    with pytest.raises(sw.WorkbenchError, match=r"\['train', 'dev'\].*a\.xlsx:train"):
        sw.load_questions(path)


def test_a_percentage_reads_as_it_shows(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", dev=[HEADER, [1, "How much?", PASSAGE, 0.5]]))
    book["dev"]["D2"].number_format = "0%"
    book.save(path)
    assert sw.load_questions(path)[0].answers == (sw.Answer("50%", PASSAGE.index("50%")),)


@pytest.mark.parametrize("answer", [datetime(2019, 5, 1), "=A1", "#NAME?"])
def test_an_answer_that_the_spreadsheet_changed_is_refused(tmp_path, answer):
    with pytest.raises(sw.WorkbenchError, match=r"row 2.*Format that column as text"):
        sw.load_questions(workbook(tmp_path / "a.xlsx", dev=[HEADER, [1, "When?", "In May 2019.", answer]]))


def test_a_full_cell_gets_a_warning(tmp_path):
    with pytest.warns(sw.WorkbenchWarning, match="cut short"):
        sw.load_questions(workbook(tmp_path / "a.xlsx", dev=[HEADER, [1, "?", "w" * 32_767, "w"]]))


def test_an_exported_selection_loads_by_its_gold_column(tmp_path):
    path = sw.Workbench("sample", [dict.fromkeys(sw.sample().ids, "wax")]).export(tmp_path / "a.xlsx")
    assert (
        list(sw.load_questions(path)) == list(sw.load_questions(path, columns={"answer": "gold"})) == list(sw.sample())
    )


@pytest.mark.parametrize("header", [[], [{"header": {"dataset": "Bees", "split": "dev"}}]])
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_mrqa(load, header, name):
    detected = [{"text": "soft wax", "char_spans": [[12, 19]], "token_spans": [[3, 4]]}]
    qas = [
        {"qid": "q", "id": "old", "question": "What?", "answers": ["soft wax", "beeswax"], "detected_answers": detected}
    ]
    line = {"id": "", "context": "soft wax or Soft Wax.", "context_tokens": [["soft", 0]], "qas": qas}
    [question] = load(name, "\n".join(map(json.dumps, [*header, line])))
    assert (question.id, question.extra) == ("q", {})
    assert question.answers == (sw.Answer("Soft Wax", 12), sw.Answer("beeswax", None))


@pytest.mark.parametrize("form", ["json", "json-min", "csv"])
def test_label_studio(load, form):
    data = {"question": "Where?", "text": "🦊🦊 den is north\nside, north"}
    regions = [
        {"start": 12, "end": 22, "text": "north\\nside", "labels": ["Answer"]},
        {"start": 24, "end": 29, "text": "north"},
    ]
    annotations = {1: [regions[:1], regions[1:]], 2: [[]], 3: []}
    if form == "json":
        tasks = [
            {
                "id": id,
                "data": data,
                "annotations": [{"result": [{"value": region} for region in each]} for each in done],
            }
            for id, done in annotations.items()
        ]
        tasks[2]["annotations"].append({"result": [], "was_cancelled": True})
    else:
        tasks = [
            {"id": id, **data, "answer": each or "", "annotation_id": "" if each is None else 5}
            for id, done in annotations.items()
            for each in done or [None]
        ]
    table = [list(tasks[0]), *([json.dumps(v) if isinstance(v, list) else v for v in task.values()] for task in tasks)]
    with pytest.warns(sw.WorkbenchWarning, match="1 tasks have no annotation"):
        questions = load("a.csv", delimited(table)) if form == "csv" else load("a.json", tasks)
    assert {q.id: q.answers for q in questions} == {
        "1": (sw.Answer("north\nside", 10), sw.Answer("north", 22)),
        "2": (),
    }


def test_label_studio_tasks_with_no_annotation_are_a_test_set(load):
    assert not load("a.json", [{"data": {"question": "What?", "text": "Wax."}}]).labelled


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", {"context": "", "qas": [{"detected_answers": [{}]}]}, "looks like MRQA.*lacks 'char_spans'"),
        ("a.json", [{"data": {"question": "?"}, "annotations": [{}]}], "Label Studio.*lacks 'result'"),
        ("a.json", "[" * 101 + "1" + "]" * 101, "limit of 100 levels"),
        ("a.json.gz", "[" * 1_000_000, "limit of 100 levels"),
        ("a.json", [{"question": "?", "context": "w" * 5_000_001}], "limit is 5,000,000"),
        ("a.json.GZ", "plain", "Not a gzipped file"),
        ("a.json.GZ", gzip.compress(b"[1, 2, 3]")[:-9], "ended before"),
        ("a.xlsx", "plain", "not a zip file"),
        ("a.xls", "plain", r"Save it as \.xlsx"),
    ],
    ids=range(9),
)
def test_a_damaged_or_excessive_file_is_refused(load, name, content, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        load(name, content)


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.json.gz", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("read", [sw.load_questions, sw.load_predictions])
def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch, name, read):
    monkeypatch.setenv("SQUAD_WORKBENCH_MAX_GB", "0.001")
    path, content = tmp_path / name, b" " * 2_000_000
    if name == "a.xlsx":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", content)
    elif name == "a.parquet":
        pd.DataFrame({"question": ["?"] * 200_000}).to_parquet(path)
    else:
        path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(sw.WorkbenchError, match=r"limit of 0\.001 GB"):
        read(path)


def test_predictions_come_through_the_same_tables(tmp_path):
    (tmp_path / "a.csv").write_text("Run of May\n\nId, Predicted,\n007, None,\n8, ,\n")
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(b'{"007": "None", "8": ""}'))
    workbook(tmp_path / "c.xlsx", run=[["ID", "Prediction"], ["007", "None"], [8, None]])
    for path in tmp_path.iterdir():
        run = sw.load_predictions(path)
        assert (run.name, run.table["answer"].to_dict()) == (path.name[0], {"007": "None", "8": ""})


def test_accents_and_spaces_that_only_look_the_same(load, tmp_path):
    questions = load("a.csv", "question,context,answer\nWhere?,In the cafe\u0301\xa0Roma.,caf\xe9 Roma\n")
    assert (
        questions[0].answers == (sw.Answer("cafe\u0301\xa0Roma", 7),) and sw.check(questions)["repaired_offsets"] == 1
    )
    (tmp_path / "b.csv").write_text("id;predicted;null_odds\n0;caf\xe9;−1,5\n", encoding="utf-8")
    assert sw.load_predictions(tmp_path / "b.csv")["0"].null_odds == -1.5
