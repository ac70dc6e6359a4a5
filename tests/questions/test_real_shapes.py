"""Files in the shapes that people bring: each is read rightly, or the user is told."""

import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

import squad_workbench as sw
from squad_workbench.exceptions import naming_flags
from squad_workbench.questions.formats.cells import inert, parse_structure

pytestmark = pytest.mark.filterwarnings("error::squad_workbench.exceptions.WorkbenchWarning")

PASSAGE = "Zoë’s well-run ferry left Brinnock in 1902, and none sank."
HEADER = ["id", "question", "context", "answer"]


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return sw.load_questions(tmp_path / name, **options)

    return load


@pytest.fixture
def sheet(tmp_path):
    def sheet(rows, merged=(), formats=(), header=HEADER, **options):
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell, number_format in dict(formats).items():
            book.active[cell].number_format = number_format
        book.save(tmp_path / "a.xlsx")
        return sw.load_questions(tmp_path / "a.xlsx", **options)

    return sheet


def table(*answers, context=PASSAGE):
    rows = [[f"q{number}", f"Question {number}?", context, answer] for number, answer in enumerate(answers)]
    return pd.DataFrame(rows, columns=HEADER).to_csv(index=False)


def texts(questions):
    return [[answer.text for answer in question.answers] for question in questions]


@pytest.mark.parametrize("marker", ["ANSWERNOTFOUND", "CANNOTANSWER"])
def test_a_published_marker_needs_no_option(load, marker):
    context = f"{PASSAGE} {marker}"
    qas = [{"id": "q", "question": "?", "answers": [{"text": marker, "answer_start": len(PASSAGE) + 1}]}]
    nested = load("a.json", {"data": [{"paragraphs": [{"context": context, "qas": qas}]}]})
    assert texts(nested) == [[]] and nested.labelled and nested[0].context == context
    flat = load("a.csv", table("1902", marker, context=context))
    assert texts(flat) == [["1902"], []] and sw.check(flat)["marked_unanswerable"] == 1


def test_a_usual_marker_needs_no_option_unless_the_passage_has_its_words(load):
    markers = ["N/A", "n/a", "-", "No answer.", "not in passage", "keine Antwort", "无答案", "null"]
    questions = load("a.csv", table("1902", "none", *markers))
    assert texts(questions) == [["1902"], ["none"], *[[]] * len(markers)]
    assert sw.check(questions)["marked_unanswerable"] == len(markers)


def test_an_unknown_marker_stops_with_advice_that_works(load):
    content = table("1902", "Brinnock", "ferry", "Zoë", "ei tietoa", "ei tietoa")
    with naming_flags(), pytest.raises(sw.WorkbenchError, match=r"--unanswerable 'ei tietoa'.*--unanswerable ''"):
        load("a.csv", content)
    assert texts(load("a.csv", content, unanswerable="Ei tietoa"))[3:] == [["Zoë"], [], []]
    with pytest.warns(sw.WorkbenchWarning, match="'ei tietoa' is given 2 times"):
        kept = load("a.csv", content, unanswerable="")
    assert texts(kept)[-1] == ["ei tietoa"] and not sw.load_questions(kept, unanswerable="ei tietoa").warnings
    with pytest.warns(sw.WorkbenchWarning, match="'Yes' is given 2 times"):
        assert len(load("a.csv", table("1902", "Yes", "Yes"))) == 3


def test_an_answer_in_another_letter_case_is_placed():
    passage = "Barley is ground by Ansa Teel, who sells barley."
    cases = [("ansa teel", 20), ("ansa teel", None), ("barley", 0), ("barley", None), ("ANS", None)]
    rows = [
        {"id": n, "question": "?", "context": passage, "answer": a, "answer_start": at}
        for n, (a, at) in enumerate(cases)
    ]
    placed = [(q.answers[0].text, q.answers[0].start) for q in sw.load_questions(rows)]
    assert placed == [("Ansa Teel", 20), ("Ansa Teel", 20), ("Barley", 0), ("barley", 41), ("ANS", None)]


def test_haystacks_not_given_is_unanswerable(load):
    answers = [{"text": "1902", "answer_start": 38}, {"text": "", "answer_start": 0, "answer_category": "NOT_GIVEN"}]
    qas = [{"id": n, "question": "?", "is_impossible": False, "answers": [a]} for n, a in enumerate(answers)]
    assert texts(load("a.json", {"data": [{"paragraphs": [{"context": PASSAGE, "qas": qas}]}]})) == [["1902"], []]


def test_argillas_export_needs_no_option(load):
    def record(id, *responses):
        fields = {"question": f"{id}?", "context": PASSAGE}
        return {"id": id, "fields": fields, "metadata": {"topic": "sea"}, "responses": {"span": list(responses)}}

    year = {"value": [{"label": "answer", "start": 38, "end": 42}]}
    done = [record("a", year), record("b", {"value": []})]
    with pytest.warns(sw.WorkbenchWarning, match="2 tasks have no annotation"):
        questions = load("a.json", [*done, record("c"), record("d", year | {"status": "discarded"})])
    assert texts(questions) == [["1902"], []] and questions["a"].extra == {"topic": "sea"}
    columns = {"question": "fields.question", "context": "fields.context", "answer": "responses.span.0.value"}
    assert texts(load("a.json", done, columns=columns)) == [["1902"], []]


@pytest.mark.parametrize(
    "header",
    [["question", "contexts", "answer", "ground_truth"], ["user_input", "retrieved_contexts", "response", "reference"]],
)
def test_ragas_gold_is_not_the_models_answer(load, header):
    content = pd.DataFrame([["When?", ["It rained.", PASSAGE], "1066", "1902"]], columns=header).to_csv(index=False)
    [question] = load("a.csv", content)
    assert question.context[question.answers[0].start :].startswith("1902") and question.context.startswith("It r")


def test_a_citation_or_a_flag_is_not_the_gold_answer(load):
    frame = pd.DataFrame({"question": ["When?"], "context": PASSAGE, "answer": "1902", "reference": "p. 4"})
    assert texts(load("a.csv", frame.to_csv(index=False))) == [["1902"]]
    with pytest.raises(sw.WorkbenchError, match="either 'answer' or 'gold'"):
        load("a.csv", frame.assign(gold=True).to_csv(index=False))


def test_a_document_outside_the_tables_folder_needs_the_users_word(tmp_path):
    (folder := tmp_path / "sent").mkdir()
    (private := tmp_path / "private.txt").write_text(PASSAGE, encoding="utf-8")
    (folder / "link.txt").symlink_to(private)
    (folder / "up").symlink_to(tmp_path)
    for name in ("../private.txt", "..\\private.txt", str(private), "link.txt", "up/private.txt"):
        pd.DataFrame({"question": ["When?"], "file": name, "answer": "1902"}).to_csv(folder / "a.csv", index=False)
        with pytest.raises(sw.WorkbenchError, match=r"is outside the folder.*read_outside=True"):
            sw.load_questions(folder / "a.csv")
        assert sw.load_questions(folder / "a.csv", read_outside=True)[0].context == PASSAGE


def test_cells_that_were_kept_from_being_formulas_read_back_the_same(load):
    answers = ["=1+1", "'=1+1", "@home", "+ tax", "-5", "'Tis"]
    passage = f"- {' and '.join(answers)}"
    content = table(*map(inert, answers), context=inert(passage))
    cells = pd.read_csv(io.StringIO(content), dtype=str).to_numpy().ravel()
    assert [cell for cell in cells if cell[0] in "=+-@"] == ["-5"]
    questions = load("a.csv", content)
    assert texts(questions) == [[answer] for answer in answers] and questions[0].context == passage


def test_a_marker_may_be_an_error_cell_or_a_number(sheet):
    questions = sheet([[1, "A?", PASSAGE, "#N/A"], [2, "B?", PASSAGE, -1]], unanswerable=["#N/A", "-1"])
    assert texts(questions) == [[], []] and questions.labelled


@pytest.mark.parametrize(
    ("value", "number_format", "typed"),
    [
        (3.5, "General", "3.50"),
        (3.5, "General", "3,50"),
        (2, "General", "2.0"),
        (2139, "General", "02139"),
        (1200, "General", "1,200"),
        (-4.5, "General", "−4.50"),
        (40, '"£"#,##0', "£40"),
        (40, "[$£-809]#,##0.00", "£40"),
        (1200, '#,##0\\ "€"', "1.200\xa0€"),
        (0.125, "0%", "13%"),
        (0.125, "0%", "12.5%"),
        (2.675, "0.00", "2.68"),
    ],
)
def test_a_typed_number_gets_the_passages_spelling(sheet, value, number_format, typed):
    context = f"Not 113.55 or 22139, but {typed}, they said."
    [question] = sheet([["q", "What?", context, value]], formats={"D2": number_format})
    assert question.answers == (sw.Answer(typed, context.index("but") + 4),)


def test_a_number_that_was_saved_again_gets_it_too(load):
    context = "In 1902 it cost 3.50."
    frame = pd.DataFrame({"id": ["a", "b", "c"], "question": "?", "context": context, "answer": [1902, 3.5, None]})
    for questions in (sw.load_questions(frame), load("a.csv", frame.to_csv()), load("a.json", frame.to_json())):
        assert texts(questions) == [["1902"], ["3.50"], []]


def test_a_number_that_the_passage_does_not_settle_is_named_with_its_row(sheet):
    with pytest.raises(sw.WorkbenchError, match=r"row 2: the answer '2' could be the passage's '2\.0', '2\.00'"):
        sheet([["q", "?", "Versions 2.0 and 2.00.", 2]])
    with pytest.raises(sw.WorkbenchError, match=r"row 2.*only a part of another number"):
        sheet([["q", "?", "It cost 13.55.", 3.5]])
    with pytest.warns(sw.WorkbenchWarning, match=r"row 2.*writes in several ways"):
        sheet([["q", "?", "Version 2.0 took 2 years.", 2]])
    [question] = sheet([["q", "?", "Version 2.0 took 2 years.", 2, 8]], header=[*HEADER, "answer_start"])
    assert question.answers == (sw.Answer("2.0", 8),)


def test_a_number_is_not_placed_on_a_part_of_another(load):
    questions = load("a.csv", table("3", "crates", "left", context="It left with 3,000 crates."))
    assert questions[0].answers == (sw.Answer("3", None),)


def test_a_merged_cell_holds_for_all_its_rows(sheet):
    rows = [["Ferry", "a", "When?", PASSAGE, "1902"], [None, "b", "Which year?"], [], [None, "c", "Who?", "Bees."]]
    questions = sheet(rows, ["A2:A5", "D2:D3", "E2:E3"], header=["title", *HEADER])
    assert texts(questions) == [["1902"], ["1902"], []] and {question.title for question in questions} == {"Ferry"}


def test_an_empty_answer_text_is_counted_and_reported(load):
    qas = [
        {"id": id, "question": "?", "answers": [{"text": text, "answer_start": -1}]}
        for id, text in [("a", "1902"), ("b", "")]
    ]
    with pytest.warns(sw.WorkbenchWarning, match=r"1 of 2 rows \(first: question 'b'\) have only an empty answer"):
        questions = load("a.json", {"data": [{"paragraphs": [{"context": PASSAGE, "qas": qas}]}]})
    assert sw.check(questions)["empty_answers"] == 1


@pytest.mark.parametrize(
    ("fields", "columns"),
    [
        ({"answers": ["wax"], "answer_starts": [7]}, {}),
        ({"answers": [{"text": "wax", "start": 7}]}, {}),
        ({"start": 7, "end": 10}, {}),
        ({"answer": "", "answer_start": 7, "answer_end": 10}, {}),
        ({"label": [[7, 10, "ANSWER"]]}, {}),
        ({"marked": [{"start_offset": 7, "end_offset": 10}]}, {"answer": "marked"}),
        ({"span": "wax", "indices": "(7, 10)"}, {"answer": "span", "answer_start": "indices"}),
        ({"gold": {"spans": [{"text": ["wax"], "answer_start": [7]}]}}, {"answer": "gold.spans.0.text"}),
    ],
)
def test_offsets_pick_the_occurrence(load, fields, columns):
    records = [{"question": "?", "context": "wax or wax", **fields}]
    for questions in (
        load("a.json", records, columns=columns),
        load("a.csv", pd.DataFrame(records).to_csv(), columns=columns),
    ):
        assert questions[0].answers == (sw.Answer("wax", 7),)


def test_offsets_alone_are_checked_as_far_as_they_can_be():
    asked = {"question": "?", "context": "Bees make wax."}
    with pytest.warns(sw.WorkbenchWarning, match="cut a word in two"):
        sw.load_questions([asked | {"answer_start": 10, "answer_end": 12}])
    with pytest.raises(sw.WorkbenchError, match="offsets 10 and 99 are not a span"):
        sw.load_questions([asked | {"label": [[10, 99]]}])
    for others in ({"start": 0, "end": 14}, {"start": "May", "end": "June"}, {"label": ["good"]}, {"label": 1}):
        questions = sw.load_questions([asked | others])
        assert not questions.labelled and questions[0].extra == others


def test_a_cell_is_data_and_never_code(load, tmp_path):
    code = f"[open({str(tmp_path / 'ran')!r}, 'w')]"
    assert (
        parse_structure(code) is None and parse_structure(f"array({code})") is None and not (tmp_path / "ran").exists()
    )
    assert parse_structure("[" * 100_000) is None and parse_structure("[1 2 ... 9]") is None
    assert texts(load("a.csv", table("[1]", "(2, 3)", "[]", context="See [1], (2, 3) or []."))) == [
        ["[1]"],
        ["(2, 3)"],
        ["[]"],
    ]
    assert texts(load("a.csv", table("['See']", "[]", context="See []."))) == [["See"], []]


def test_our_own_frame_survives_a_csv(load):
    assert list(load("a.csv", sw.sample().to_frame().to_csv())) == list(sw.sample())


def test_rows_that_share_an_id(load):
    rows = [["a", "When?", PASSAGE, answer] for answer in ("1902", "in 1902", "1902")] + [["b", "Who?", PASSAGE, ""]]
    questions = load("a.csv", pd.DataFrame(rows, columns=HEADER).to_csv())
    assert texts(questions) == [["1902", "in 1902"], []] and sw.check(questions)["joined_rows"] == 2
    with pytest.warns(sw.WorkbenchWarning, match="line 6.*an answer in one row and none in another"):
        load("a.csv", pd.DataFrame([*rows, ["a", "When?", PASSAGE, ""]], columns=HEADER).to_csv())
    with pytest.raises(sw.WorkbenchError, match="line 6: 2 questions have the id 'b'"):
        load("a.csv", pd.DataFrame([*rows, ["b", "Why?", PASSAGE, ""]], columns=HEADER).to_csv())
    with pytest.warns(sw.WorkbenchWarning, match="line 3.*give them one id"):
        load("a.csv", pd.DataFrame(rows, columns=HEADER).drop(columns="id").to_csv())


def test_records_may_differ_in_their_fields():
    asked = {"question": "When?", "context": PASSAGE}
    assert texts(sw.load_questions([asked, asked | {"Gold": "1902"}], columns={"answer": "gold"})) == [[], ["1902"]]
    assert texts(sw.load_questions([asked | {"answers": ["1902"]}, asked | {"answer": "1902"}])) == [["1902"]] * 2
    assert texts(sw.load_questions([asked, asked | {"answer": "Zoë", "gold": "1902"}])) == [[], ["1902"]]
    with pytest.raises(sw.WorkbenchError, match="either 'gold' or 'ground_truth'"):
        sw.load_questions([asked, asked | {"ground_truth": "Zoë", "gold": "1902"}])


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_incomplete_rows_are_counted_and_can_be_left_out(load, name):
    frame = pd.DataFrame({"question": list("ABCD"), "context": [PASSAGE, None, PASSAGE, None], "answer": "1902"})
    content = frame.to_csv() if name == "a.csv" else frame.to_json(orient="records")
    with pytest.raises(
        sw.WorkbenchError, match=r"(line 3|record 2) has no context\. 2 of 4 rows.*skip_incomplete=True"
    ):
        load(name, content)
    with pytest.warns(sw.WorkbenchWarning, match="2 of 4 rows.*left out"):
        questions = load(name, content, skip_incomplete=True)
    assert questions.ids == ["0", "2"] and sw.check(questions)["skipped_rows"] == 2


@pytest.mark.parametrize(
    ("name", "encoding", "context"),
    [
        ("a.csv", "cp1252", PASSAGE),
        ("a.csv", "cp1252", "The señor paid £40 in São Tomé in 1902."),
        ("a.txt", "utf_16", PASSAGE),
        ("a.csv", "cp1251", "Паром ушёл из Бриннока в 1902 году."),
        ("a.csv", "cp932", "フェリーは1902年に港を出ました。"),
    ],
)
def test_another_encoding_is_detected_or_named(load, name, encoding, context):
    content = f"question\tcontext\tanswer\r\nWhen?\t{context}\t1902\r\n".encode(encoding)
    assert load(name, content)[0].context == context
    assert load(name, content, encoding=encoding)[0].context == context


def test_the_encoding_is_for_files_that_are_not_utf8(load, tmp_path):
    (tmp_path / "ferry.txt").write_text("Łódź", encoding="utf-8")
    [question] = load("a.csv", "question,document,answer\nSkąd?,ferry.txt,Łódź\n".encode("cp1250"), encoding="cp1250")
    assert (question.question, question.context, question.answers) == ("Skąd?", "Łódź", (sw.Answer("Łódź", 0),))
    assert load("a.csv", "question,context\nA?,B\n".encode("utf-16-le"), encoding="utf-16-le")[0].context == "B"
    for encoding, message in [("klingon", "Unknown encoding 'klingon'"), ("utf-8", "is not UTF-8 text")]:
        with pytest.raises(sw.WorkbenchError, match=message):
            load("a.csv", table("1902").encode("cp1252"), encoding=encoding)


def test_a_zip_archive_with_documents_and_several_tables(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("set/dev.csv", "question,document,answer\nWhen?,docs/ferry.txt,1902\n")
        archive.writestr("set/docs/ferry.txt", PASSAGE)
        archive.writestr("__MACOSX/set/._dev.csv", b"\0")
    assert sw.load_questions(path)[0].context == PASSAGE
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("set/train.csv", table("Brinnock"))
    with pytest.raises(sw.WorkbenchError, match=r"holds 2 files.*a\.zip:set/dev\.csv"):
        sw.load_questions(path)
    assert texts(sw.load_questions(f"{path}:set/train.csv")) == [["Brinnock"]]


def task(*results, text=PASSAGE):
    return {"data": {"question": "When?", "text": text}, "annotations": [{"result": list(results)}]}


def test_a_label_studio_comment_is_not_an_answer(load):
    marked = {"type": "labels", "value": {"start": 38, "end": 42, "text": "1902"}}
    comment = {"type": "textarea", "from_name": "remark", "value": {"text": ["ferry"]}}
    assert texts(load("a.json", [task(marked, comment), task(comment)])) == [["1902"], []]
    with pytest.warns(sw.WorkbenchWarning, match="text area 'remark'"):
        assert texts(load("a.json", [task(comment)])) == [[]]
    assert texts(load("a.json", [task(comment)], columns={"answer": "remark"})) == [["ferry"]]
    assert texts(load("a.json", [task(comment | {"from_name": "answer"})])) == [["ferry"]]


def test_label_studio_offsets_in_html_count_the_shown_text(load):
    html = '<p class="a long name">wax &amp; <b>wax</b></p>'
    region = {"start": "/p[1]/b[1]", "end": "/p[1]/b[1]", "startOffset": 0, "endOffset": 3, "text": "wax"}
    [question] = load("a.json", [task({"value": region | {"globalOffsets": {"start": 6, "end": 9}}}, text=html)])
    assert question.answers == (sw.Answer("wax", html.rindex("wax")),)


def test_paragraphs_without_articles_and_with_other_names(load):
    paragraphs = [{"body": "渡轮于1902年启航。", "qas": [{"key": "k", "asked": "何时？", "answers": ["1902年", 1902]}]}]
    [question] = load("a.json", paragraphs, columns={"id": "key", "question": "asked", "context": "body"})
    assert (question.id, texts([question])) == ("k", [["1902年", "1902"]])
    with pytest.raises(sw.WorkbenchError, match=r"no question column.*'body', 'key', 'asked'"):
        load("a.json", paragraphs)


def test_other_tasks_are_refused_by_name(load):
    turns = [{"input_text": "When?", "turn_id": turn} for turn in range(5000)]
    with pytest.raises(sw.WorkbenchError, match="CoQA, a conversational layout"):
        load("a.json", {"data": [{"story": PASSAGE, "questions": turns, "answers": turns}]})
    retrieved = [{"question": "When?", "answers": ["1902"], "positive_ctxs": [{"title": "", "text": PASSAGE}]}]
    with pytest.raises(sw.WorkbenchError, match="DPR, a retrieval layout"):
        load("a.json", retrieved)
    assert load("a.json", retrieved, columns={"context": "positive_ctxs.0.text"})[0].context == PASSAGE


HUGE = "w" * 100_000
MANY = {f"field {number}": 1 for number in range(5000)}


@pytest.mark.parametrize("read", [sw.load_questions, sw.load_predictions])
@pytest.mark.parametrize(
    "content",
    [
        [MANY],
        [{HUGE: 1}],
        [{"id": HUGE, "question": text, "context": "wax", "answer": "wax"} for text in "AB"],
        [{"id": MANY, "question": "?", "context": "wax", "answer": MANY}],
        [{"question": "?", "context": "wax", "answers": [MANY]}],
        [{"question": [HUGE], "context": [HUGE]}],
        {HUGE: [MANY]},
    ],
    ids=range(7),
)
def test_no_message_is_long(tmp_path, read, content):
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(sw.WorkbenchError) as error:
        read(tmp_path / "a.json")
    assert "a.json" in str(error.value) and len(str(error.value)) < 600
    assert len(str(sw.WorkbenchError(HUGE))) < 1000


def test_a_hub_data_set_with_a_config(monkeypatch):
    import datasets

    def load_dataset(name, config=None, *, split):
        if config is None:
            raise ValueError("Config name is missing.\nPlease pick one among the available configs: ['xq.de', 'xq.zh']")
        assert (name, config, split) == ("some/xq", "xq.de", "validation[:2]")
        return sw.sample()[:2].to_frame().to_dict("records")

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert list(sw.load_questions("some/xq:xq.de:validation[:2]")) == list(sw.sample()[:2])
    assert len(sw.load_questions("some/xq:xq.de", split="validation[:2]")) == 2
    with pytest.raises(sw.WorkbenchError, match=r"book\.xlsx does not exist"):
        sw.load_questions("some/book.xlsx:dev")
    with pytest.raises(sw.WorkbenchError, match=r"configs 'xq\.de', 'xq\.zh'.*some/xq:xq\.de:validation"):
        sw.load_questions("some/xq:validation")


def test_folders_from_save_to_disk(tmp_path, monkeypatch):
    from datasets import Dataset, DatasetDict

    monkeypatch.chdir(tmp_path)
    questions = sw.sample()[:10]
    dataset = Dataset.from_pandas(questions.to_frame())
    dataset.save_to_disk("data/one")
    DatasetDict(train=dataset.select([0]), dev=dataset).save_to_disk("data/two")
    dataset.to_csv("data/a.csv")
    for source in ("data/one", "data/two:dev", tmp_path / "data" / "two" / "dev", "data/a.csv"):
        assert list(sw.load_questions(source)) == list(questions)
    with pytest.raises(sw.WorkbenchError, match="'train', 'dev', as in data/two:train"):
        sw.load_questions("data/two")
    with pytest.raises(sw.WorkbenchError, match="not one that save_to_disk wrote"):
        sw.load_questions("data")
