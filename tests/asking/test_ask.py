import ast
import json
import os
import re
import shlex
import shutil
import warnings
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import same_predictions, serving
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import squad_workbench as sw
from squad_workbench.asking.question_lists import load_queries
from squad_workbench.cli.main import main
from squad_workbench.retrieval import documents as collection
from squad_workbench.retrieval import index
from squad_workbench.retrieval.conversion import convert
from squad_workbench.retrieval.index import Embedder, open_index
from squad_workbench.storage.cache import cache_folder


def write_pdf(path, *pages):
    with rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text)
            pdf.savefig(figure)


def finding(*answers):
    """A reader that gives the first of `answers` that its passage holds."""
    return sw.Reader.from_function(lambda _, passage: next((text for text in answers if text in passage), ""))


def best(root, question, **options):
    return open_index(root, **options).search([question], 1)[0][0]


@pytest.fixture
def docs(tmp_path):
    root = tmp_path / "docs"
    (root / "more").mkdir(parents=True)
    (root / "bees.txt").write_text("Insects\n\nBees make wax.")
    (root / "more" / "wasps.md").write_text("Wasps chew wood into paper.")
    return root


@pytest.fixture(scope="module")
def articles(tmp_path_factory):
    root = tmp_path_factory.mktemp("articles")
    for title in sw.sample().articles:
        passages = dict.fromkeys(question.context for question in sw.sample().subset(articles=title))
        (root / f"{title}.txt").write_text("\n\n".join(passages), encoding="utf-8")
    return root


def test_an_answer_is_traced_to_its_page_behind_other_passages(docs, tmp_path):
    write_pdf(docs / "ants.pdf", "Ants are small.", "", "Ants farm\ngreen aphids.")
    for out in ("first", "cached"):
        index.OPEN.clear()
        with pytest.warns(sw.WorkbenchWarning, match="ants.pdf have no text that can be read: .page 2"):
            run = sw.ask(docs, "Do bees make wax, and what about ants?", tmp_path / out, model=finding("green aphids"))
        assert run.table.loc["0", ["source", "place", "sentence"]].tolist() == [
            "ants.pdf",
            "page 3",
            "Ants farm green aphids.",
        ]
    assert run.info["asked"]["unread"] == {"ants.pdf": ["page 2"]}
    assert sw.load_questions(tmp_path / out / "questions.json")[0].title == "bees.txt"


def test_unreadable_files_are_named_and_skipped(docs, tmp_path):
    (docs / "torn.pdf").write_bytes(b"%PDF-1.7 torn")
    (docs / "empty.txt").touch()
    (docs / "photo.png").write_bytes(b"\x89PNG")
    (docs / "binary.txt").write_bytes(bytes(range(256)))
    (docs / ".hidden.txt").write_text("Bees make nothing.")
    write_pdf(docs / "scan.pdf", "")
    with pytest.warns(sw.WorkbenchWarning) as caught:
        asked = sw.ask(docs, ["What do bees make?"], tmp_path / "out", model=finding("wax")).info["asked"]
    assert set(asked["skipped"]) == {"torn.pdf", "empty.txt", "photo.png", "binary.txt", "scan.pdf"}
    assert all(any(name in str(warning.message) for warning in caught) for name in asked["skipped"])
    assert (asked["documents"], asked["answered"]) == (2, 1) and "f1" not in asked


@pytest.mark.skipif(os.name == "nt", reason="Links need special rights on Windows")
def test_links_that_loop_lead_nowhere_or_lead_outside(docs, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "pay.txt").write_text("Ann earns 90.")
    links = {"more/loop": ".", "gone.txt": "nothing", "a.txt": "b.txt", "b.txt": "a.txt", "copy.txt": "bees.txt"}
    for name, target in (links | {"pay.txt": "../private/pay.txt", "private": "../private"}).items():
        (docs / name).symlink_to(docs / target)
    (tmp_path / "q.txt").write_text("What does Ann earn?")
    with pytest.warns(sw.WorkbenchWarning):
        inside, outside = (sw.ask(docs, tmp_path / "q.txt", model=finding("90"), read_outside=r) for r in (False, True))
    skipped = inside.info["asked"]["skipped"]
    assert set(skipped) == {"gone.txt", "a.txt", "b.txt", "pay.txt", "private"} and "read_outside" in skipped["private"]
    assert (inside["0"].text, inside.info["asked"]["documents"], outside["0"].text) == ("", 3, "90")


def test_another_tools_run_is_read_and_an_office_lock_is_not(docs):
    (docs / "more" / "run.json").write_text('{"status": "done"}')
    (docs / "~$letter.docx").write_text("lock")
    with pytest.warns(sw.WorkbenchWarning, match="run.json"):
        found = open_index(docs)
    assert (list(found.documents), list(found.skipped)) == (["bees.txt", "more/wasps.md"], ["more/run.json"])


def test_bad_arguments_say_what_is_wrong(docs, tmp_path):
    (tmp_path / "nothing").mkdir()
    for root, options, message in [
        (tmp_path / "absent", {}, "does not exist"),
        (tmp_path / "nothing", {}, "has no text, Markdown"),
        (docs, {"top_k": 0}, "at least 1"),
    ]:
        with pytest.raises(sw.WorkbenchError, match=message):
            sw.ask(root, ["Who?"], tmp_path / "out", model=finding(), **options)
    with pytest.raises(sw.WorkbenchError, match="is an input"):
        sw.ask(docs, ["Who?"], docs, model=finding(), overwrite=True)


def test_the_index_is_kept_and_follows_the_files(docs, monkeypatch):
    assert open_index(docs) is open_index(docs)
    index.OPEN.clear()
    converted = []
    monkeypatch.setattr(collection, "convert", lambda path, _: converted.append(path.name) or convert(path))
    with monkeypatch.context() as patch:
        patch.setattr(index, "keyword_index", None)
        assert "wax" in best(docs, "What do bees make?").text and not converted
    before = (docs / "bees.txt").stat()
    (docs / "bees.txt").write_text("Insects\n\nBees make jam.")
    os.utime(docs / "bees.txt", ns=(before.st_atime_ns, before.st_mtime_ns))  # The same size and date.
    assert best(docs, "Who has jam?").text.endswith("jam.") and converted == ["bees.txt"]
    (docs / "bees.txt").rename(docs / "more" / "zoo.txt")
    assert best(docs, "Who has jam?").source == "more/zoo.txt"
    (docs / "more" / "zoo.txt").unlink()
    assert best(docs, "Who has jam?").source == "more/wasps.md"


def test_a_damaged_cache_is_made_again(docs, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    open_index(docs)
    [file] = cache_folder("indexes").iterdir()
    for damaged in (file.read_bytes().replace(b"paper", b"pipes"), file.read_bytes()[:20]):
        file.write_bytes(damaged)
        index.OPEN.clear()
        assert best(docs, "Who has paper?").text == "Wasps chew wood into paper."


@pytest.mark.parametrize("gone", ["bees.txt", "."])
def test_the_cached_text_is_private_and_goes_with_its_document(docs, articles, tmp_path, monkeypatch, gone):
    def is_cached():
        return any(b"xylograph" in file.read_bytes() for file in cache_folder("indexes").iterdir())

    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    (docs / "bees.txt").write_text("The password is xylograph.")
    open_index(docs)
    assert is_cached() and (os.name == "nt" or not (tmp_path / "cache" / "indexes").stat().st_mode & 0o077)
    shutil.move(docs / gone, tmp_path / "bin")
    open_index(articles)
    assert not is_cached()


def test_copies_and_unrelated_passages_take_no_room(docs):
    shutil.copy(docs / "bees.txt", docs / "copy.txt")
    assert [len(found) for found in open_index(docs).search(["What is wax?", "Who?", "wax and paper"], 5)] == [1, 1, 2]


@pytest.mark.slow
def test_an_embedder_finds_what_shares_no_word_and_embeds_each_file_once(docs, tiny_encoder, monkeypatch):
    (docs / "the.txt").write_text("It was in this.")  # BM25 ignores all these words.
    embedder = Embedder(tiny_encoder)
    assert best(docs, "the It was in this.").source != "the.txt"
    assert best(docs, "the It was in this.", embedder=embedder).source == "the.txt"
    monkeypatch.setattr(embedder, "passages", None)
    assert best(docs, "the It was in this.", embedder=embedder).source == "the.txt"


@pytest.mark.parametrize(
    ("name", "content", "golds"),
    [
        ("q.txt", '\ufeff"Wax", who makes it?\r\n\r\n[2] Why\r\n', None),
        ("q.txt", 'Questions\n"Wax", who makes it?\n[2] Why', None),
        ("q.csv", 'question\n"""Wax"", who makes it?"\n[2] Why\n', None),
        ("q.csv", 'Question;Answer;file\n"""Wax"", who makes it?";Bees;x.pdf\n[2] Why;;\n', [["Bees"], []]),
        ("q.txt", "question\tanswer\nWax, who makes it?\tBees\n[2] Why\tN/A\n", [["Bees"], []]),
        (
            "q.jsonl",
            '{"question": "Wax, who makes it?", "answers": ["a", "b"]}\n{"question": "[2] Why"}',
            [["a", "b"], []],
        ),
    ],
)
def test_questions_come_as_lines_or_a_table(tmp_path, name, content, golds):
    (tmp_path / name).write_bytes(content.encode())
    with warnings.catch_warnings(action="error"):
        queries = load_queries(tmp_path / name, unanswerable="N/A")
    assert [query.question.replace('"', "") for query in queries] == ["Wax, who makes it?", "[2] Why"]
    assert ([[answer.text for answer in query.answers] for query in queries] if queries.labelled else None) == golds


def test_a_miss_is_a_cause_and_still_answerable(docs, tmp_path):
    golds = {"What do bees make?": "WAX", "What do bees chew?": "wood", "Who makes gold?": ""}
    rows = pd.DataFrame({"question": list(golds), "answer": list(golds.values())})
    asked = sw.ask(docs, rows, out := tmp_path / "out", model=finding("wax"), top_k=1).info["asked"]
    assert asked["recall"] == 50 and asked["f1"] == pytest.approx(100 / 3)
    for questions in (out / "questions.json", out / "answers.xlsx"):
        assert sw.evaluate(questions, out)["f1"] == pytest.approx(asked["f1"])
        causes = sw.outcomes(questions, out)["cause"].tolist()[1:]
        assert causes == ["Answer not retrieved", "Answered an unanswerable question"]


def test_asking_again_keeps_edited_files_and_never_reads_its_own(docs):
    (docs / "questions.txt").write_text("=1+1 What do bees make?")
    arguments = docs, docs / "questions.txt", docs / "out"
    sw.ask(*arguments, model=finding("wax"))
    with pytest.raises(sw.WorkbenchError, match="already exists"):
        sw.ask(*arguments, model=finding("wax"))
    book = openpyxl.load_workbook(docs / "out" / "answers.xlsx")
    assert (book.active["B2"].data_type, book.active["C2"].value) == ("s", "wax")
    book.active["C2"] = "mine"
    book.save(docs / "out" / "answers.xlsx")
    with pytest.warns(sw.WorkbenchWarning, match="yours is kept"):
        asked = sw.ask(*arguments, model=finding("Bees"), overwrite=True).info["asked"]
    [kept] = (docs / "out").glob("*.kept-*.xlsx")
    assert pd.read_excel(kept)["prediction"][0] == "mine" and (asked["documents"], asked["skipped"]) == (2, {})


def test_the_run_replays_and_its_places_hold_the_answers(articles, tiny_reader, tmp_path):
    run = sw.ask(articles, [question.question for question in sw.sample()[::20]], tmp_path, model=tiny_reader)
    same_predictions(run, sw.Reader.load(tmp_path).predict(tmp_path / "questions.json", progress=False))
    assert (run.table["answer"] != "").any() and run.recipe["top_k"] == 5
    for row in run.table.query("answer != ''").itertuples():
        line = (articles / row.source).read_text("utf-8").split("\n")[int(row.place.split()[1]) - 1]
        assert row.answer.split("\n")[0] in line


@pytest.mark.slow
def test_the_curve_is_that_of_asking_for_fewer_passages(articles, tiny_reader, tmp_path):
    texts = [question.question for question in sw.sample()[::10]]
    own = sw.ask(articles, texts, tmp_path / "own", model=tiny_reader, top_k=3)
    golds = own.best_spans.where(own.table["null_odds"].rank() < 15, "")  # So that a random model can score.
    questions = pd.DataFrame({"question": texts, "answer": golds.tolist()})
    run = sw.ask(articles, questions, tmp_path / "3", model=tiny_reader, top_k=3, n_best=2)
    saved = sw.load_questions(tmp_path / "3" / "questions.json")
    tuned = sw.threshold(saved, run)
    tuned.save(tmp_path / "tuned")
    for model, figure in [("3", sw.plot_retrieval(saved, run)), ("tuned", sw.plot_retrieval(saved, tuned))]:
        fewer = [
            sw.ask(articles, questions, tmp_path / f"{model}-{k}", model=tmp_path / model, top_k=k).info["asked"]
            for k in (1, 2, None)
        ]
        expected = [[each[key] for each in fewer] for key in ("recall", "f1")]
        assert np.allclose([line.y for line in figure.data], expected) and len(set(expected[1])) > 1


def test_within_a_document_a_miss_is_told_from_a_bad_label(tiny_reader):
    document = "Bees make wax. " * 70 + "Ants farm aphids. " * 70
    rows = [{"question": "What do bees make?", "context": document, "answer": gold} for gold in ("aphids", "gold")]
    rows.append({"question": "What do ants farm?", "context": document, "answer": "aphids"})
    run = sw.Reader.load(tiny_reader, top_k=1).predict(rows, progress=False)
    assert (sw.outcomes(rows, run)["cause"] == "Answer not retrieved").tolist() == [True, False, False]


def test_many_misses_name_a_command_that_finds_them(docs, tiny_reader, tmp_path):
    rows = [{"question": f"What do bees make, or chew {word}?", "answer": "wood"} for word in ("up", "on", "at")]
    sw.ask(docs, rows, out := tmp_path / "out", model=tiny_reader, top_k=1)
    command = sw.next_steps(out / "questions.json", out).set_index("step")["command"]["Read more passages"]
    assert main([str(docs) if word == "DOCS" else word for word in shlex.split(command)[1:]]) == 0
    assert sw.load_predictions(tmp_path / "out-more").info["asked"]["recall"] == 100


def test_the_command(articles, tiny_reader, tmp_path, capsys):
    (tmp_path / "q.csv").write_text(f"Frage,answer\n{sw.sample()[0].question},{sw.sample()[0].answers[0].text}\n")
    command = ["ask", str(articles), str(tmp_path / "q.csv"), "--model", tiny_reader, "--out", str(tmp_path / "out")]
    assert main([*command, "--column", "question=Frage", "--top-k", "2", "--json"]) == 0
    values = json.loads(capsys.readouterr().out)
    assert (values["questions"], values["documents"], values["recall"]) == (1, 12, 100) and values["passages"] > 12
    assert main([*command, "--column", "question=Frage", "--overwrite"]) == 0
    assert "retrieval.html" in capsys.readouterr().out
    assert [path.name.split(".")[0] for path in tmp_path.glob("out/*.kept-*")] == ["questions"]  # Other passages.


def test_made_negatives_are_not_asked_and_shared_passages_are_seen(articles, tmp_path):
    questions = sw.negatives(sw.sample().filter(lambda question: question.answerable)[:8])
    with pytest.warns(sw.WorkbenchWarning, match="made negatives are left out"):
        assert len(sw.ask(articles, questions, tmp_path, model=finding())) == 8 < len(questions)
    asked = sw.load_questions(tmp_path / "questions.json")
    assert sw.check(asked[:1], against=asked[:1])["shared_passages"] == 5
    made = sw.negatives(asked)[len(asked) :]
    assert len(made) and all(
        q.context.count("[next passage]") == q.context.count("\n\n[next passage]\n\n") for q in made
    )


@pytest.mark.parametrize("name", ["Name the keeper.", "word " * 100, "docs", "docs/more/wasps.md"])
def test_what_is_not_questions_is_told_the_forms(docs, monkeypatch, name):
    monkeypatch.chdir(docs.parent)
    with pytest.raises(sw.WorkbenchError, match="one question that ends in a question mark"):
        load_queries(name)


def test_the_sheet_keeps_the_questions_own_columns(docs, tmp_path):
    rows = [{"question": "What do bees make?", "answer": "wax", "team": "hive", "source": "Ann", "prediction": "?"}]
    sw.ask(docs, rows, tmp_path / "out", model=finding("wax"))
    sheet = pd.read_excel(tmp_path / "out" / "answers.xlsx").iloc[0]
    assert sheet[["team", "source", "source_data", "prediction"]].tolist() == ["hive", "bees.txt", "Ann", "wax"]


def test_passages_have_plain_spaces_and_survive_another_programs_sheet(docs, tmp_path):
    write_pdf(docs / "ants.pdf", "Ants dig nests.", "Ants farm aphids.")
    (docs / "moths.txt").write_text("Moths\xa0spin\x1b silk.", encoding="utf-8")
    out = tmp_path / "out"
    run = sw.ask(docs, ["What do ants farm?", "What\xa0do moths spin?"], out, model=finding("aphids", "Moths spin"))
    assert run.table["place"].tolist() == ["page 2", "line 1"] and run.table["question"]["1"] == "What do moths spin?"
    pd.read_excel(out / "answers.xlsx").assign(gold=["aphids", "silk"]).to_csv(tmp_path / "edits.csv", index=False)
    assert len(sw.relabel(out / "questions.json", tmp_path / "edits.csv")) == 2


def test_a_sheet_whose_passages_fit_no_cell_can_be_labelled(docs, tmp_path, monkeypatch):
    monkeypatch.setattr("squad_workbench.analysis.labels.sheets.CELL_LIMIT", 10)
    sw.ask(docs, ["What do bees make?"], out := tmp_path / "out", model=finding("wax"))
    sheet = pd.read_excel(out / "answers.xlsx").assign(gold="wax")
    assert "context" not in sheet and sw.relabel(out / "questions.json", sheet)[0].answers[0].text == "wax"


@pytest.mark.parametrize(
    ("texts", "questions"),
    [
        (["मेला सोमवार को है।", "माली बुधवार को है।", "माला रविवार को है।"], ["मेला कब है?", "माली कब है?", "माला कब है?"]),
        (
            ["식당은 월요일에 쉽니다.", "도서관의 휴관일은 수요일입니다."],
            ["식당이 언제 쉬어요?", "도서관 휴관일이 언제예요?"],
        ),
        (["ตลาดเปิดวันจันทร์", "ห้องสมุดปิดวันพุธ"], ["ตลาดเปิดเมื่อไร?", "ห้องสมุดปิดเมื่อไร?"]),
        (["Рынок открыт утром.", "Библиотеку закрыли."], ["Когда рынок открывают?", "Где библиотека?"]),
        (["A locker is free.", "The ter\xadmi\xadna\xadtion is soon."], ["Which locker?", "When is termination?"]),
    ],
)
def test_search_works_in_any_script(tmp_path, texts, questions):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text, encoding="utf-8")
    assert [best(tmp_path, question).source for question in questions] == [f"{n}.txt" for n in range(len(texts))]


@pytest.mark.slow
def test_hindi_is_found_in_the_top_five(real_data, tmp_path):
    questions = sw.load_questions(real_data / "other" / "xquad.hi.json")
    for number, title in enumerate(questions.articles):
        passages = dict.fromkeys(question.context for question in questions.subset(articles=title))
        (tmp_path / f"{number}.txt").write_text("\n\n".join(passages), encoding="utf-8")
    assert sw.ask(tmp_path, questions, model=finding()).info["asked"]["recall"] >= 96


@pytest.mark.slow
def test_an_e5_embedder_gets_its_prefixes(tiny_encoder, tmp_path):
    plain, e5 = Embedder(tiny_encoder), Embedder(str(shutil.copytree(tiny_encoder, tmp_path / "e5-small-v2")))
    assert np.allclose(e5.questions(["who"]), plain.questions(["query: who"]))
    assert np.allclose(e5.passages(["who"]), plain.passages(["passage: who"])) and e5.key != plain.key


DAYS = {"Acme_policy.txt": "30 days", "eu/birch-ltd.md": "60 days", "eu/cedar.txt": "90 days", "us/cedar.txt": "5 days"}


@pytest.fixture
def policies(tmp_path):
    for name, days in DAYS.items():
        (path := tmp_path / "policies" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"We keep data for {days}.")
    return tmp_path / "policies"


@pytest.mark.parametrize(("column", "within"), [("document", None), ("File", None), ("file", "file"), ("Firm", "firm")])
def test_a_question_is_asked_of_the_document_that_it_names(policies, tmp_path, column, within):
    cells = {
        "Birch Ltd.": "60 days",
        "policies\\eu\\cedar.txt": "90 days",
        "us": "5 days",
        "acme": "30 days",
        "": "30 days",
    }
    golds = [*list(cells.values())[:3], "90 days", "30 days"]  # The fourth is only in another company's policy.
    rows = pd.DataFrame({"question": "How long is data kept?", column: list(cells), "answer": golds})
    rows.to_csv(sheet := tmp_path / "q.csv", index=False)
    run = sw.ask(policies, sheet, model=finding(*DAYS.values()), within=within)
    assert run.table["answer"].tolist() == list(cells.values()) and run.info["asked"]["recall"] == 80


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize(
    ("cell", "within", "message"),
    [
        ("Acme_polcy.txt", None, "not in the folder.*Did you mean 'Acme_policy.txt'"),
        ("cedar", None, "could be any of 'eu/cedar.txt', 'us/cedar.txt'"),
        ("torn.pdf", None, "which was skipped. Cannot read"),
        ("acme", "firm", "Unknown column for within: 'firm'"),
    ],
)
def test_a_document_that_cant_be_told_stops_the_asking(policies, cell, within, message):
    (policies / "torn.pdf").write_text("%PDF")
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.ask(policies, [{"question": "How long?", "document": cell}], model=finding(), within=within)


def test_each_question_of_every_document_gives_a_table(policies, tmp_path):
    reader = sw.Reader.from_function(lambda question, passage: passage[17:-1] if "long" in question else "")
    run = sw.ask(policies, ["How long?", "=1+1 Who?"], out := tmp_path / "out", model=reader, each_document=True)
    assert run.by_document.to_dict("index") == {"How long?": DAYS, "=1+1 Who?": dict.fromkeys(DAYS, "")}
    sheet = openpyxl.load_workbook(out / "answers.xlsx")["by document"]
    assert [cell.value for cell in sheet[2]] == ["How long?", *DAYS.values()] and sheet["A3"].data_type == "s"
    assert list(sw.load_questions(out / "answers.xlsx")) == list(run.questions)


def test_one_question_needs_no_folder_and_keeps_its_model(docs, tiny_reader, tmp_path, monkeypatch):
    model, loads, load = shutil.copytree(tiny_reader, tmp_path / "model"), [], sw.Reader.load
    monkeypatch.setattr(sw.Reader, "load", lambda *args, **options: loads.append(1) or load(*args, **options))
    monkeypatch.chdir(docs)
    before = sorted(tmp_path.rglob("*"))
    runs = [sw.ask(docs, question, model=model) for question in ("Who makes wax?", "Who chews wood?")]
    assert len(loads) == 1 and sorted(tmp_path.rglob("*")) == before and "wood" in runs[1].questions[0].context
    os.utime(model / "model.safetensors", (1, 1))
    sw.ask(docs, "Who makes wax?", model=model)
    assert len(loads) == 2


def test_an_answer_is_shown_in_its_sentence_as_text(docs):
    (docs / "bees.txt").write_text("Insects\n\nThey fly. Bees make <b>wax</b>\x9b2J.", encoding="utf-8")
    run = sw.ask(docs, "What do <i>bees</i> make?", model=finding("wax"))
    assert repr(run).split("\n")[1:] == ["  wax  [bees.txt, Insects, line 3]", "  “Bees make <b>wax</b> 2J.”"]
    assert "Bees make &lt;b&gt;<mark>wax</mark>" in run._repr_html_() and "<i>" not in run._repr_html_()


def test_only_a_calibrated_reader_has_a_confidence_and_the_sheet_is_narrow(articles, tiny_reader, tiny_run, tmp_path):
    sw.threshold(sw.sample(), tiny_run, keep=True).save(tmp_path / "calibrated")
    for name, model, confidence in [("raw", tiny_reader, []), ("sure", tmp_path / "calibrated", ["confidence"])]:
        run = sw.ask(articles, [sw.sample()[0].question], tmp_path / name, model=model)
        assert ("confidence" in run.table) == ("% sure" in repr(run)) == bool(confidence)
        sheet = openpyxl.load_workbook(tmp_path / name / "answers.xlsx").active
        last = min(column.min for column in sheet.column_dimensions.values() if column.hidden)
        shown = ["id", "question", "prediction", *confidence, "source", "place", "sentence", "gold", "section"]
        assert [cell.value for cell in sheet[1][: last - 1]] == shown


def test_a_long_question_is_refused_before_a_model_is_loaded(docs):
    with pytest.raises(sw.WorkbenchError, match="2,001 characters, and the limit is 2,000"):
        sw.ask(docs, ["x" * 2001], model="./no-such-model")


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
@pytest.mark.parametrize("finish", ["stop", "content_filter"])
def test_a_blank_reply_is_missing_and_moves_no_other_answer(docs, tmp_path, finish):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = self.rfile.read(int(self.headers["content-length"])).decode()
            text, reason = ("", finish) if "bees" in prompt else ("paper", "stop")
            choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    rows = [{"question": f"What do wasps make on day {day}?", "answer": "paper"} for day in range(9)]
    rows.insert(0, {"question": "What do bees make?", "answer": "wax"})
    with serving(Handler) as address:
        run = sw.ask(docs, rows, out := tmp_path / "out", model="openai:small", base_url=address, top_k=1)
    assert [run.info["asked"][key] for key in ("questions", "answered", "missing", "f1")] == [10, 9, 1, 90]
    assert set(sw.load_predictions(out).table["source"]) == {"more/wasps.md"} and "(missing: " in repr(run)
    assert pd.read_excel(out / "answers.xlsx")["failure"].notna().tolist() == [True] + [False] * 9


@pytest.mark.slow
def test_the_guide_runs_from_its_first_line_and_shows_what_it_says(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "nbs" / "guides" / "asking.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", guide, re.S | re.M):
        if language == "bash":
            assert all(main(shlex.split(line)[1:]) == 0 for line in code.splitlines())
        elif language == "python":
            *statements, last = map(ast.unparse, ast.parse(code).body)
            exec("\n".join(statements), names)
            shown = repr(eval(last, names))
        else:
            assert shown.split() == code.split()
    assert sw.evaluate("labelled.json", "answers")["f1"] == 100


def test_the_default_reader_is_said_not_to_know_another_language(docs, monkeypatch, recwarn):
    (docs / "bees.ar.txt").write_text("النحل يصنع الشمع في الخلية.", encoding="utf-8")
    monkeypatch.setattr("squad_workbench.asking.answering._models", lambda *_, **__: (finding("wax"), None))
    sw.ask(docs, "What do bees make?")
    sw.ask(docs, "ماذا يصنع النحل؟", model="a/reader-of-arabic")
    assert not recwarn.list
    with pytest.warns(UserWarning, match="1 of 1 questions.*not in English"):
        sw.ask(docs, "ماذا يصنع النحل؟")


def test_a_search_that_matched_nothing_is_not_shown_as_a_plain_abstention(docs, tmp_path):
    answers = sw.ask(docs, ["When is payday?", "Who makes honey?"], tmp_path / "out", model=finding("gold"))
    missed, abstained = answers.shown().splitlines()[1::2]
    assert "no passage has any of the question's words" in missed and abstained.strip() == "(no answer)"
    sheet = pd.read_excel(tmp_path / "out" / "answers.xlsx")
    assert sheet["search"].notna().tolist() == [True, False]
    sheet.assign(gold=["Wasps chew", None]).to_excel(tmp_path / "checked.xlsx", index=False)
    with pytest.raises(sw.WorkbenchError, match="the search missed it"):
        sw.relabel(tmp_path / "out" / "questions.json", tmp_path / "checked.xlsx")
