import json
import os
import shlex
import shutil
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import same_predictions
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


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.txt", "One.\r\n\r\nBees make café wax.\r\n".encode("utf-8-sig"), "line 3"),
        ("README", "One.\rBees make café wax.".encode(), "line 2"),
        ("a.MD", "# One\n\n- two\n- Bees *make* [café](http://x.y) `wax`.\n".encode(), "line 4"),
        ("a.md", "|a|b|\n|-|-|\n|x|Bees make café wax.|\n".encode(), "line 3"),
        ("a.md", "One\n```\ntwo\nBees make café wax.\n```\n".encode(), "line 4"),
        ("a.md", "One\n\n<p>Bees make <b>café</b> wax.</p>\n".encode(), "line 3"),
        ("a.html", b"<script>Bees</script><p>One</p><p>Bees <i>make</i>\n caf&eacute; wax.</p>", "paragraph 2"),
        ("a.htm", "<meta charset=iso-8859-1><p>Bees make café wax.</p>".encode("cp1252"), "paragraph 1"),
        ("a.html", "<p>Bees make café wax.</p>".encode("utf-16"), "paragraph 1"),
        (
            "a.xhtml",
            '<?xml version="1.0" encoding="UTF-8"?><html><p>Bees make café wax.</p></html>'.encode(),
            "paragraph 1",
        ),
    ],
)
def test_each_kind_gives_plain_text_and_a_place(tmp_path, name, content, place):
    (tmp_path / name).write_bytes(content)
    converted = convert(tmp_path / name)
    assert converted.text.count("Bees") == 1 and converted.place(converted.text.index("Bees make café wax.")) == place


def test_an_answer_is_traced_to_its_page_behind_other_passages(docs, tmp_path):
    write_pdf(docs / "ants.pdf", "Ants are small.", "", "Ants farm\ngreen aphids.")
    for out in ("first", "cached"):
        with pytest.warns(sw.WorkbenchWarning, match="ants.pdf has no text on page 2"):
            run = sw.ask(docs, "Do bees make wax, and what about ants?", tmp_path / out, model=finding("green aphids"))
        assert run.table.loc["0", ["source", "place", "sentence"]].tolist() == [
            "ants.pdf",
            "page 3",
            "Ants farm green aphids.",
        ]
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
def test_links_that_loop_or_lead_nowhere(docs):
    (docs / "more" / "loop").symlink_to(docs)
    (docs / "gone.txt").symlink_to(docs / "nothing")
    with pytest.warns(sw.WorkbenchWarning, match="gone.txt"):
        assert [document.name for document in open_index(docs).documents] == ["bees.txt", "more/wasps.md"]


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
    open_index(docs)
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
    assert best(docs, "Who has jam?").document.name == "more/zoo.txt"
    (docs / "more" / "zoo.txt").unlink()
    assert best(docs, "Who has jam?").document.name == "more/wasps.md"


def test_a_damaged_cache_is_made_again(docs, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    open_index(docs)
    for file in [path for path in cache_folder("indexes").rglob("*.*") if path.is_file()]:
        for damaged in (file.read_bytes().replace(b"paper", b"pipes"), file.read_bytes()[:20]):
            file.write_bytes(damaged)
            assert best(docs, "Who has paper?").text == "Wasps chew wood into paper."


def test_copies_and_unrelated_passages_take_no_room(docs):
    shutil.copy(docs / "bees.txt", docs / "copy.txt")
    assert [len(found) for found in open_index(docs).search(["What is wax?", "Who?", "wax and paper"], 5)] == [1, 1, 2]


@pytest.mark.slow
def test_an_embedder_finds_what_shares_no_word_and_embeds_each_file_once(docs, tiny_encoder, monkeypatch):
    (docs / "the.txt").write_text("It was in this.")  # BM25 ignores all these words.
    embedder = Embedder(tiny_encoder)
    assert best(docs, "the It was in this.").document.name != "the.txt"
    assert best(docs, "the It was in this.", embedder=embedder).document.name == "the.txt"
    monkeypatch.setattr(embedder, "passages", None)
    assert best(docs, "the It was in this.", embedder=embedder).document.name == "the.txt"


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
