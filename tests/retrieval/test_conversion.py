import io
import random
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab import platypus
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas

import squad_workbench as sw
from squad_workbench.questions.passages import BREAK, passage_spans
from squad_workbench.retrieval import conversion, pdfs
from squad_workbench.retrieval.conversion import convert
from squad_workbench.retrieval.documents import passages_of

STYLES = getSampleStyleSheet()
FILLER = "The casing is pressed steel with a baked enamel finish. All parts can be reached with a screwdriver."
COLUMNS = ["Part", "Price", "Weight"]


def text_of(path):
    return "\n\n".join(passage.text for passage in passages_of(path.name, convert(path)))


def invented(seed):
    """Sections, each of a heading, two paragraphs and a table's rows."""
    draw = random.Random(seed)
    numbers = iter(draw.sample(range(11, 99), 30))
    parts = iter(draw.sample(["Drum", "Belt", "Hinge", "Motor", "Filter", "Valve", "Hose", "Rotor", "Latch"], 9))
    return [
        (
            f"{name} dryer",
            [FILLER, f"The warranty lasts {next(numbers)} months."],
            [[next(parts), f"{next(numbers)} euros" if row != 1 else "", f"{next(numbers)} kg"] for row in range(3)],
        )
        for name in draw.sample(["Alder", "Birch", "Cedar", "Hazel", "Rowan"], 3)
    ]


def write_text(path, sections):
    lines = []
    for heading, paragraphs, rows in sections:
        lines += [heading, "", *(line for text in paragraphs for line in (text, ""))]
        lines += ["".join(cell.ljust(12) for cell in row).rstrip() for row in [COLUMNS, *rows]] + [""]
    path.write_text("\n".join(lines))


def write_markdown(path, sections):
    lines = []
    for heading, paragraphs, rows in sections:
        lines += [f"## {heading}", "", *(line for text in paragraphs for line in (text, ""))]
        lines += [f"| {' | '.join(row)} |" for row in [COLUMNS, ["---"] * 3, *rows]] + [""]
    path.write_text("\n".join(lines))


def write_html(path, sections):
    html = "<nav><a href=/>Home</a></nav>"
    for heading, paragraphs, rows in sections:
        html += f"<h2>{heading}</h2><p>{'<p>'.join(paragraphs)}<table><tr><th>{'<th>'.join(COLUMNS)}"
        html += "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows) + "</table>"
    path.write_text(html)


def fill(table, rows):
    for top, row in enumerate([COLUMNS, *rows]):
        for left, text in enumerate(row):
            table.cell(top, left).text = text


def write_word(path, sections):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Norrow Mill"
    for heading, paragraphs, rows in sections:
        document.add_heading(heading, 2)
        for text in paragraphs:
            document.add_paragraph(text)
        fill(document.add_table(4, 3), rows)
    document.save(path)


def write_slides(path, sections):
    deck = pptx.Presentation()
    for heading, paragraphs, rows in sections:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join(paragraphs)
        fill(slide.shapes.add_table(4, 3, 0, 5_000_000, 6_000_000, 1_000_000).table, rows)
    deck.save(path)


def write_pdf(path, sections):
    def running(canvas, document):
        canvas.setFont("Helvetica", 8)
        canvas.drawString(72, 815, "Norrow Mill")
        canvas.drawString(290, 25, f"Page {document.page}")

    story = []
    for heading, paragraphs, rows in sections:
        story += [platypus.Paragraph(heading, STYLES["Heading2"])]
        story += [platypus.Paragraph(text, STYLES["BodyText"]) for text in paragraphs]
        story += [platypus.Table([COLUMNS, *rows], 90, spaceBefore=20), platypus.PageBreak()]
    platypus.SimpleDocTemplate(str(path)).build(story, onFirstPage=running, onLaterPages=running)


WRITERS = {"txt": write_text, "md": write_markdown, "html": write_html}
WRITERS |= {"docx": write_word, "pptx": write_slides, "pdf": write_pdf}


def literal_reader(question, passages):
    """Answers from the best passage, and only if that says which product or cell a value belongs to."""
    passage, (what, which) = passages.split(BREAK)[0], re.match(r"What is the (\w+) of the (\w+)", question).groups()
    pattern = (
        rf"^{which} dryer\n.*warranty lasts (\d+ months)" if what == "warranty" else rf"{what} of {which}: ([\w ]+)"
    )
    found = re.search(pattern, passage, re.S | re.I)
    return found[1] if found else ""


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", WRITERS)
def test_the_same_facts_give_the_same_answers_and_right_places(tmp_path, kind, seed):
    sections, path = invented(seed), tmp_path / f"catalogue.{kind}"
    WRITERS[kind](path, sections)

    def place(answer, section, block):
        if kind in ("txt", "md"):
            return f"line {path.read_text().partition(answer)[0].count(chr(10)) + 1}"
        return {"pptx": f"slide {section + 1}", "pdf": f"page {section + 1}"}.get(
            kind, f"paragraph {6 * section + block}"
        )

    expected = {}
    for number, (heading, paragraphs, rows) in enumerate(sections):
        months = re.search(r"\d+ months", paragraphs[1])[0]
        expected[f"What is the warranty of the {heading}?"] = [months, heading, place(months, number, 3)]
        for block, (part, *cells) in enumerate(rows, 4):
            for column, cell in zip(COLUMNS[1:], cells, strict=True):
                found = [cell, heading, place(cell, number, block)] if cell else ["", "", ""]
                expected[f"What is the {column.lower()} of the {part}?"] = found
    run = sw.ask(path, list(expected), model=sw.Reader.from_function(literal_reader))
    assert run.table[["answer", "section", "place"]].to_numpy().tolist() == list(expected.values())
    assert not re.search("Norrow|Page|Home", text_of(path))


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.txt", "One.\r\n\r\nBees make café wax.\r\n".encode("utf-8-sig"), "line 3"),
        ("a.txt", "1.  One.\n2.  Bees make café wax.".encode(), "line 2"),
        ("README", "One.\rBees make café wax.".encode(), "line 2"),
        ("a.rst", "===\nOne\n===\nTwo.\n-- -- --\nBees make café wax.".encode(), "line 6"),
        ("a.MD", "# One\n\n- two\n- Bees *make* [café](http://x.y) `wax`.\n".encode(), "line 4"),
        ("a.md", "|a|b|\n|-|-|\n|x|Bees make café wax.|\n".encode(), "line 3"),
        ("a.md", "One\n```\ntwo\n\nBees make café wax.\n```\n".encode(), "line 5"),
        ("a.md", "One\n\n<div>\n<p>Bees make <b>café</b> wax.</p>\n</div>".encode(), "line 4"),
        ("a.md", "---\ntitle: One\n---\n> Two\n> Bees make café[^1] wax.\n\n[^1]: Three".encode(), "line 5"),
        ("a.mdx", "import {\n  Bees } from 'b'\n\n<Note a={1}>\n    Bees make café wax.\n</Note>".encode(), "line 5"),
        ("a.html", b"<script>Bees</script><p>One</p><p>Bees <i>make</i>\n caf&eacute; wax.</p>", "paragraph 2"),
        ("a.htm", "<meta charset=iso-8859-1><p>Bees make café wax.</p>".encode("cp1252"), "paragraph 1"),
        ("a.html", "<p>Bees make café wax.</p>".encode("utf-16"), "paragraph 1"),
        ("a.xhtml", '<?xml version="1.0"?><html><p>Bees make café wax.</p></html>'.encode(), "paragraph 1"),
        ("a.html", ("<font>" * 3000 + "Bees make café wax.").encode(), "paragraph 1"),
        ("a.html", "<html><p>One</p></html><p>Be<span>es</span> make ca&shy;fé wax.".encode(), "paragraph 2"),
        ("a.md", ("".join(f"{'  ' * n}- x\n" for n in range(30)) + "\nBees make café wax.").encode(), "line 32"),
    ],
)
def test_each_kind_gives_plain_text_and_a_place(tmp_path, name, content, place):
    (tmp_path / name).write_bytes(content)
    [passage] = [each for each in passages_of(name, convert(tmp_path / name)) if "Bees" in each.text]
    assert passage.text.count("Bees") == 1 and passage.place(passage.text.index("Bees make café wax.")) == place


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Costs $640<sup>2</sup> and 750<sup><a href=#n>[3]</a></sup> l.<sup>*</sup>", "Costs $640 and 750 l."),
        (
            "10<sup>5</sup>, 2<sup>32</sup>, 4 m<sup>2</sup>, 1<sup>st</sup>, Ca<sup>2+</sup>",
            "10^5, 2^32, 4 m², 1st, Ca2+",
        ),
        ("<p>Has 85<sup>2</sup> berths<p><sup>2</sup>In spring", "Has 85 berths\n\n(2) In spring"),
        ("<p>Has 85² berths of 9 m²<p>² In spring", "Has 85 berths of 9 m²\n\n² In spring"),
        ("<del>20</del><ins>26</ins> <s>a</s><b hidden>b</b><i style='DISPLAY: none'>c</i>days", "26 days"),
        ("<style>.a,.b{display:none}.b.on{display:block}</style><p class=a>No<p class='b on'>Yes", "Yes"),
        ("<p style='font-size:0px'><b style='font-size:9px'>Yes</b><p style='font-size:0'>No", "Yes"),
        ("<style>@media print{p{color:red}.a{display:none}}</style><p class=a>Yes", "Yes"),
        ("Name: <input value=Ann><input type=hidden value=x><select><option>A<option selected>B", "Name: Ann B"),
        ("<table><tr><td><p>A<br>b.<p>C.<td><p>D<br>e.</table>", "A\nb.\n\nC.\n\nD\ne."),
        ("<table><tr><td>Name:<td>Ann<tr><th>Age<td>40</table>", "Name: Ann.\n\nAge: 40."),
        (
            "<table><tr><th rowspan=2>Bay<th colspan=2>Fee<tr><th>2023<th>2024<tr><td>North<td colspan=2>$5</table>",
            "Bay: North. Fee 2023 of North: $5. Fee 2024 of North: $5.",
        ),
        (
            "<table><tr><th>Name<td>Ann<th>Town<td>Sele<tr><th>Phone<td><th>Job<td>Cook</table>",
            "Name: Ann. Town: Sele.\n\nJob: Cook.",
        ),
        (
            "<table><tr><td colspan=4>Bill<tr><td>To:<td>Ann<td>On:<td>May<tr><td>By:<td>Bo<td>Due:<td>June</table>",
            "Bill\n\nTo: Ann. On: May.\n\nBy: Bo. Due: June.",
        ),
        (
            "<table><tr><td>Size<td>1 year<td>No.<tr><td>S<td>$10<td>7<tr><td>L<td>$20<td>9</table>",
            "Size: S. 1 year of S: $10. No. of S: 7.\n\nSize: L. 1 year of L: $20. No. of L: 9.",
        ),
        ("<title>Alder</title><h2>Size</h2>9 kg", "Alder > Size\n\n9 kg"),
        ("<title>Shop</title><h1>Alder</h1>9 kg", "Alder\n\n9 kg"),
        ("<h1>A</h1><h2>B</h2><h2>C</h2>x<h1>D</h1>y", "A\n\nB\n\nA > C\n\nx\n\nD\n\ny"),
        ("<p>蜜蜂生产蜂\n蜡。", "蜜蜂生产蜂蜡。"),
    ],
)
def test_a_page_is_read_as_a_person_reads_it(tmp_path, html, text):
    (tmp_path / "a.html").write_text(html, encoding="utf-8")
    assert text_of(tmp_path / "a.html") == text


def test_markdown_keeps_angle_brackets_that_are_text(tmp_path):
    (tmp_path / "a.md").write_text("A Page<Tenant> in /log/<site>/<time>.log at ~~3~~ <b>5</b>.")
    assert text_of(tmp_path / "a.md") == "A Page<Tenant> in /log/<site>/<time>.log at 5."


def test_a_documentation_sites_marks_are_not_text(tmp_path):
    (tmp_path / "a.md").write_text("# Ports {#ports}\n\n:::warning\nUse 7410.\n:::\n\n```\n:::80 {#a}\n```")
    [passage] = passages_of("a.md", convert(tmp_path / "a.md"))
    assert (passage.text, passage.place()) == ("Ports\n\nUse 7410.\n\n:::80 {#a}", "line 4")


def test_mdx_drops_its_imports_and_keeps_a_line_that_begins_with_export(tmp_path):
    (tmp_path / "a.mdx").write_text("---\nid: a\n---\nimport A from 'a'\n\nYou can\nexport it.\n\nexport const b = 1")
    assert text_of(tmp_path / "a.mdx") == "You can\nexport it."


def test_notes_at_the_end_are_not_the_last_sections(tmp_path):
    (tmp_path / "a.md").write_text("# Alder\n\n$6[^1]\n\n[^2]: Net.\n\n# Birch\n\n$7\n\n[^1]: Delivery is free.\n")
    found = [(block.text, [above.text for above in block.headings]) for block in convert(tmp_path / "a.md").blocks]
    assert found == [("$6", ["Alder"]), ("Net.", ["Alder"]), ("$7", ["Birch"]), ("Delivery is free.", [])]


def test_passages_with_long_headings_fit_a_window_and_lose_no_word(tmp_path):
    (tmp_path / "a.md").write_text(f"# {'outer ' * 45}\n\n## {'inner ' * 45}\n\n{'Bees make wax. ' * 200}")
    texts = [passage.text for passage in passages_of("a.md", convert(tmp_path / "a.md"))]
    assert all(len(passage_spans(text)) == 1 and text.startswith("inner") for text in texts)
    assert [" ".join(texts).count(word) for word in ("outer", "wax")] == [45, 200]


def test_word_leaves_out_what_is_deleted_or_hidden_and_names_a_formula(tmp_path):
    document = docx.Document()
    document.add_paragraph().add_run("Fees").bold = True
    paragraph = document.add_paragraph("It costs $640")
    paragraph.add_run("1").font.superscript = True
    hidden = paragraph.add_run(" hidden").font
    hidden.strike, hidden.hidden = False, True
    paragraph.add_run(" struck").font.double_strike = True
    for xml in [
        f"<w:del {nsdecls('w')}><w:r><w:delText> weekly</w:delText></w:r></w:del>",
        f'<w:ins {nsdecls("w")}><w:r><w:t xml:space="preserve"> yearly</w:t></w:r></w:ins>',
        f"<w:sdt {nsdecls('w')}><w:sdtContent><w:r><w:t>, Ann.</w:t></w:r></w:sdtContent></w:sdt>",
        f"<m:oMath {nsdecls('m')}><m:r><m:t>x</m:t></m:r></m:oMath>",
    ]:
        paragraph._p.append(parse_xml(xml))
    document.save(path := tmp_path / "a.docx")
    assert (text_of(path), convert(path).unread) == ("Fees\n\nIt costs $640 yearly, Ann.", ["formula 1"])
    assert convert(path).blocks[0].headings[0].text == "Fees"


def test_word_gives_a_fields_value_under_the_title_and_no_placeholder(tmp_path):
    document = docx.Document()
    document.add_heading("Acme lease", 0)
    document.add_heading("Rent", 1)
    paragraph = document.add_paragraph("It is due on ")
    field = f'<w:fldSimple {nsdecls("w")} w:instr="MERGEFIELD Due"><w:r><w:t>4 May.</w:t></w:r></w:fldSimple>'
    paragraph._p.append(parse_xml(field))
    style = document.styles.add_style("Placeholder Text", docx.enum.style.WD_STYLE_TYPE.CHARACTER)
    paragraph.add_run("Click or tap here to enter text.", style)
    document.save(path := tmp_path / "a.docx")
    assert text_of(path) == "Acme lease > Rent\n\nIt is due on 4 May."


def test_a_slides_columns_are_read_down_and_its_rows_across(tmp_path):
    deck, texts = pptx.Presentation(), ["Basic", "9 euros", "Pro", "29 euros"]
    columns, rows = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (4, 6))
    for number, text in enumerate(texts):
        columns.placeholders[number + 1].text = text
        rows.shapes.add_textbox(number % 2 * 900, number // 2 * 100, 900, 100).text = text
    deck.save(path := tmp_path / "a.pptx")
    assert [block.text for block in convert(path).blocks] == texts * 2


def test_slides_give_groups_and_notes_and_name_a_chart(tmp_path):
    deck, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["a"]
    data.add_series("b", [1])
    first, hidden, untitled = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 5, 6))
    first.shapes.title.text, hidden.shapes.title.text = "Fees", "Hidden"
    hidden.element.set("show", "0")
    paragraph = first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, look in [("$640", {}), ("1", {"baseline": "30000"}), (" old", {"strike": "sngStrike"})]:
        (run := paragraph.add_run()).text = text
        run.font._element.attrib.update(look)
    untitled.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    Image.new("RGB", (4, 4)).save(picture := tmp_path / "a.png")
    first.shapes.add_picture(str(picture), 0, 0, 9, 9)
    untitled.shapes.add_picture(str(picture), 0, 9, deck.slide_width, deck.slide_height)
    untitled.notes_slide.notes_text_frame.text = "Say thanks."
    deck.save(path := tmp_path / "a.pptx")
    found = [(passage.text, passage.place()) for passage in passages_of("a", convert(path))]
    assert found == [("Fees\n\n$640", "slide 1"), ("Say thanks.", "slide 3")]
    assert convert(path).unread == ["a chart on slide 3", "a large picture on slide 3"]


def drawn(path, lines, page_turn=0, text_turn=0, font="Helvetica"):
    canvas = Canvas(str(path), (600, 600))
    canvas.setPageRotation(page_turn)
    canvas.translate(300, 300)
    canvas.rotate(text_turn)
    canvas.setFont(font, 11)
    for number, line in enumerate(lines):
        canvas.drawString(-200, 100 - 14 * number, line)
    canvas.save()
    return path


@pytest.mark.parametrize(("page_turn", "text_turn"), [(0, 0), (90, 0), (90, 90), (0, 90), (180, 0), (0, 270)])
def test_a_turned_page_is_read_in_order_with_its_hyphens(tmp_path, page_turn, text_turn):
    lines = [
        "The new treasurer is Maren Okoro-",
        "Lindqvist, who thanked the harbour-",
        "master for the dredger model KT-",
        "40.",
    ]
    expected = "The new treasurer is Maren Okoro-Lindqvist, who thanked the harbourmaster for the dredger model KT-40."
    assert text_of(drawn(tmp_path / "a.pdf", lines, page_turn, text_turn)) == expected


def test_a_line_of_chinese_ends_inside_a_word(tmp_path):
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    lines = ["这家书店由一位老师创办，总店位于青", "石镇的大街上。"]
    assert text_of(drawn(tmp_path / "a.pdf", lines, font="STSong-Light")) == "".join(lines)


def test_a_pdf_keeps_marks_and_struck_text_out_of_its_sentences(tmp_path):
    text = "In 105 days it costs <strike>$700</strike> <u>$640</u><super>1</super> and runs 10<super>5</super> times."
    platypus.SimpleDocTemplate(str(path := tmp_path / "a.pdf")).build([platypus.Paragraph(text, STYLES["Normal"])])
    assert text_of(path) == "In 105 days it costs $640 and runs 10^5 times."


def test_a_forms_values_are_read(tmp_path):
    canvas = Canvas(str(path := tmp_path / "a.pdf"))
    canvas.drawString(60, 700, "Name of applicant:")
    canvas.acroForm.textfield(name="name", value="Corwin Ashby", x=180, y=695, height=18)
    for number, name in enumerate(["Wants water", "Wants a shed"]):
        canvas.acroForm.checkbox(name=f"box{number}", tooltip=name, checked=not number, x=60, y=600 - 40 * number)
    canvas.save()
    text = " ".join(text_of(path).split())
    assert "Name of applicant: Corwin Ashby" in text and "Wants water: Yes" in text and "shed" not in text


def test_a_ticked_box_is_named_by_the_words_beside_it(tmp_path):
    canvas = Canvas(str(path := tmp_path / "a.pdf"))
    for number, label in enumerate(["Resident permit", "Business permit"]):
        canvas.acroForm.checkbox(name=f"Box{number}", checked=bool(number), x=60 + 160 * number, y=600)
        canvas.drawString(85 + 160 * number, 605, label)
    canvas.save()
    assert convert(path).blocks[-1].text == "Box1: Business permit is ticked."


def test_a_scan_with_a_stamp_is_named_and_a_logo_is_not(tmp_path):
    canvas = Canvas(str(path := tmp_path / "a.pdf"))
    for size, text in [((595, 842), "Scanned with a phone"), ((90, 40), "Thank you.")]:
        canvas.drawImage(ImageReader(Image.new("RGB", (4, 4), "grey")), 0, 0, *size)
        canvas.drawString(300, 400, text)
        canvas.showPage()
    canvas.save()
    assert convert(path).unread == ["the picture that fills page 1"]


def test_a_table_keeps_its_headings_on_the_next_page(tmp_path):
    rows = [[f"Part{number}", f"{number} euros", f"{number} kg"] for number in range(60)]
    table = platypus.Table([COLUMNS, *rows], 90, style=[("GRID", (0, 0), (-1, -1), 0.5, "black")])
    platypus.SimpleDocTemplate(str(path := tmp_path / "a.pdf")).build([table])
    blocks = convert(path).blocks
    assert [block.text for block in blocks] == [
        f"Part: {a}. Price of {a}: {b}. Weight of {a}: {c}." for a, b, c in rows
    ]
    assert (blocks[0].number, blocks[-1].number) == (1, 2)


def test_pdfs_are_read_from_many_threads(tmp_path):
    write_pdf(path := tmp_path / "a.pdf", invented(0))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(text_of, [path] * 24)) == {text_of(path)}


def test_a_document_past_a_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(pdfs, "MAX_PAGES", 2)
    monkeypatch.setattr(pdfs, "_prepared", None)
    monkeypatch.setattr(conversion, "read_text", None)
    write_pdf(tmp_path / "a.pdf", invented(0))
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(60_000_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(51_000_000))
    (tmp_path / "a.docx").write_bytes(packed.getvalue())
    for name, limit in [("a.pdf", "3 pages, and the limit is 2"), ("a.txt", "limit is 50 MB"), ("a.docx", "is 50 MB")]:
        with pytest.raises(sw.WorkbenchError, match=f"{name}.*{limit}"):
            convert(tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("fill", [0, 3])
def test_a_printed_web_page_keeps_its_columns_and_its_list_apart(browser, tmp_path, fill):
    left = "Trains are booked by the travel desk, which is run by Petra Quill. Tickets must be asked for a week ahead."
    right = "Hotels may cost up to 120 euros a night. Receipts go to the finance office within thirty days or less."
    with browser.new_page() as page:
        page.set_content(f"""<style>body{{font:11pt serif}} td,th{{padding:4px 14px;text-align:left}}</style>
        <h1>Handbook</h1><p>It applies to all staff.<sup>1</sup> There are 85<sup>2</sup> of them. {FILLER * fill}
        <ul><li>Sick leave is paid for ten days.<li>Parental leave lasts 30 weeks.</ul>
        <table><tr><th>Grade<th>Days<th>Notice<tr><td>Junior<td>26<td>one month<tr><td>Senior<td><td>three months
        <tr><td>Director<td>32<td>six months</table>
        <h2>Travel</h2><div style="columns:2;column-gap:30px"><p>{left}<p>{right}</div>
        <p><sup>1</sup> Not contractors.<br><sup>2</sup> In spring.""")
        page.pdf(path=(path := tmp_path / "a.pdf"))
    text = text_of(path)
    assert "all staff. There are 85 of them." in text and "Parental leave lasts 30 weeks." in text
    assert ("Notice of Senior: three months." if fill else "Senior three months") in text
    assert left in text and right in text
