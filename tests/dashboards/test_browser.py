"""JupyterLab and the report, driven in Chromium."""

import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import ONE_THREAD, lab_url, noisy
from playwright.sync_api import expect

import squad_workbench as sw

expect.set_options(timeout=60_000)
ODD = "<b>a<b costs $4 or $9"
QUESTIONS = sw.Questions(replace(q, title=ODD) if q.id.startswith("language") else q for q in sw.sample())
RUN = noisy(0).renamed("mine")


def new_page(browser):
    """A page that records its errors, and any request that leaves this machine."""
    page = browser.new_page(viewport={"width": 1366, "height": 1500})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: page.faults.append(route.request.url) or route.abort()
    )
    page.set_default_timeout(60_000)
    return page


@pytest.fixture(scope="module")
def lab(browser, tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    files = [
        sw.save_questions(QUESTIONS, folder / "questions.json"),
        RUN.save(folder / "mine"),
        tiny_run.save(folder / ODD),
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "jupyter_lab_config.py").write_text("c.LabApp.expose_app_in_browser = True\nc.LabApp.news_url = None")
    homes = {f"JUPYTER{name}_DIR": str(folder) for name in ("_CONFIG", "_RUNTIME", "LAB_WORKSPACES", "LAB_SETTINGS")}
    command = [sys.executable, "-m", "squad_workbench", "lab", *files, "--no-browser", "--port", str(port)]
    options = {"cwd": folder, "env": {**os.environ, **homes, **ONE_THREAD}, "start_new_session": True, "text": True}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options) as server:
        try:
            page = new_page(browser)
            url = lab_url(server, port)
            assert page.request.get(f"http://127.0.0.1:{port}/api/contents").status == 403
            page.goto(url)
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.add_style_tag(content=".Toastify { display: none }")
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
            page.folder = folder
            yield page
            assert page.faults == []
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture
def page(lab):
    lab.locator(".sw-scores tr", has_text="mine").first.click()
    lab.get_by_role("button", name="As saved").click()
    if lab.locator("[data-pick=clear]").count():
        lab.locator("[data-pick=clear]").click()
    expect(lab.locator(".sw-count")).to_have_count(0)
    return lab


def show(page, tab, view):
    page.locator(".sw-tabs button", has_text=tab).click()
    page.locator(".sw-views button", has_text=view).click()
    expect(page.locator(".sw-views [aria-selected=true]")).to_have_text(view)


def click_mark(page, mark):
    """plotly listens on a layer above its marks, and only once the pointer has hovered."""
    expect(mark).to_be_visible()
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 - 2, box["y"] + box["height"] / 2)
    page.wait_for_timeout(300)
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_slider_matrix_cell_and_table_row(page):
    header = page.locator(".sw-scores tr.sw-selected")
    expect(header).to_contain_text(f"{sw.evaluate(QUESTIONS, RUN)['f1']:.2f}")
    show(page, "Abstention", "Answerability")
    handle = page.locator(".noUi-handle").first.bounding_box()
    page.mouse.move(handle["x"] + 8, handle["y"] + 8)
    page.mouse.down()
    page.mouse.move(handle["x"] - 22, handle["y"] + 8, steps=4)
    page.mouse.up()
    threshold = float(page.locator(".widget-readout").first.inner_text().replace("−", "-"))
    assert threshold < -0.5
    expect(header).to_contain_text(f"{threshold:.2f}")
    expect(header).to_contain_text(f"{sw.evaluate(QUESTIONS, RUN, threshold=threshold)['f1']:.2f}")

    table = sw.outcomes(QUESTIONS, RUN, threshold=threshold).query("outcome == 'False answer'")
    cell = page.locator(".heatmap-label text").nth(2)
    expect(cell).to_contain_text(f"{len(table)}{len(table) / len(QUESTIONS):.1%}")
    click_mark(page, cell)
    expect(page.locator(".sw-count")).to_contain_text(f"{len(table)} of {len(QUESTIONS)} questions")
    page.get_by_role("button", name="Show questions").click()
    expect(page.locator(".sw-pager")).to_contain_text(f"of {len(table)}")
    page.locator(".sw-grid tbody tr").nth(2).click()
    expect(page.locator(".sw-question")).to_have_text(table["question"].iloc[2])
    expect(page.locator(".sw-passage mark.sw-predicted.sw-plausible")).to_have_text(table["answer"].iloc[2])
    page.keyboard.press("ArrowDown")
    expect(page.locator(".sw-question")).to_have_text(table["question"].iloc[3])


def test_users_text_shows_as_typed_and_notes_are_kept(page):
    show(page, "Errors", "Slices")
    page.get_by_label("By", exact=True).select_option("article")
    expect(page.locator(".ytick text", has_text=ODD)).to_have_count(1)
    show(page, "Questions", "Questions")
    page.get_by_placeholder("Search questions").fill("professional pay")
    expect(page.locator(".sw-passage")).to_contain_text("charges $4 or $9 a month")
    expect(page.locator(".sw-passage mark.sw-gold")).to_have_text("$9")
    expect(page.locator(".sw-card")).to_contain_text(f"{ODD} · language-13")
    page.get_by_placeholder("A tag").fill(ODD)
    page.get_by_role("button", name="Tag this question").click()
    expect(page.locator(".sw-card .sw-chip")).to_contain_text(ODD)
    assert sw.Notes(QUESTIONS, page.folder / "workbench-notes.sqlite").tags == {ODD: ["language-13"]}
    assert page.locator(".sw-workbench mjx-container").count() == 0


def test_causes_slices_and_trust(page):
    show(page, "Errors", "Causes")
    worst = sw.errors(QUESTIONS, RUN).iloc[0]
    expect(page.locator(".bartext").first).to_have_text(f"{worst['f1_lost']:.2f} · {worst['questions']} questions")
    click_mark(page, page.locator(".barlayer .point path").first)
    expect(page.locator(".sw-count")).to_contain_text(f"{worst['questions']} of")
    show(page, "Errors", "Slices")
    page.get_by_role("button", name="Find weak slices").click()
    expect(page.locator(".sw-view")).to_contain_text(f"found {len(sw.weak_slices(QUESTIONS, RUN)) or 'no'} weak slice")
    for tab, view, text in [
        ("Errors", "Lengths", "Are longer passages harder?"),
        ("Abstention", "Threshold", f"Best F1 {sw.evaluate(QUESTIONS, RUN)['best_f1']:.2f}"),
        ("Abstention", "Trust", f"calibration error {sw.reliability(QUESTIONS, RUN)['error'].sum():.1f}"),
        ("Questions", "Suspect labels", "(weighted by F1) agree"),
    ]:
        show(page, tab, view)
        expect(page.locator(".sw-view")).to_contain_text(text)


def test_compare_and_combine(page, tiny_run):
    found = sw.compare(QUESTIONS, RUN, tiny_run.renamed(ODD))
    show(page, "Compare", "Is it real?")
    expect(page.locator(".sw-verdict")).to_have_text(found.verdict)
    click_mark(page, page.locator(".heatmap-label text").nth(1))
    expect(page.locator(".sw-count")).to_contain_text(f"{found.matrix['a_only']} of")
    show(page, "Compare", "Ranking")
    expect(page.locator(".xtick text", has_text=ODD)).to_have_count(1)
    show(page, "Compare", "Combine")
    page.get_by_role("button", name="Tune").click()
    held_out = sw.ensemble(QUESTIONS, [RUN, tiny_run], tune=True).scores["held_out_f1"]
    expect(page.locator(".sw-tile", has_text="Held-out F1")).to_contain_text(f"{held_out:.2f}")


def test_the_live_views(page, tiny_reader):
    page.locator(".sw-scores tr", has_text=ODD).first.click()
    show(page, "Probe", "What if")
    page.get_by_placeholder("Question", exact=True).fill("Who left?")
    page.get_by_placeholder("Passage", exact=True).fill("Ines Varga left the tower.")
    page.get_by_role("button", name="Ask the reader").click()
    expect(page.locator(".sw-busy")).to_be_visible()
    prediction = sw.Reader.load(tiny_reader).answer("Who left?", "Ines Varga left the tower.")
    expect(page.locator(".sw-question")).to_contain_text(
        f"{prediction.text or 'no answer'} {prediction.probability:.3f}"
    )
    show(page, "Probe", "Behaviour tests")
    page.get_by_label("Questions to try").select_option("250")
    page.get_by_role("button", name="Run the tests").click()
    expect(page.locator(".sw-view")).to_contain_text(re.compile("Failure rate|No test applies"))


def test_the_report_works_offline(browser, tmp_path):
    trap = sw.Question("trap", "</script><img src=x onerror=fail()>?", "🦊 <i>x</i> den", (sw.Answer("den", 11),), ODD)
    questions = sw.Questions([*QUESTIONS, trap])
    runs = {ODD: noisy(0, questions), "other": noisy(1, questions)}
    page = new_page(browser)
    page.goto(sw.report(questions, runs, tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text(ODD)
    expect(page.locator(".sw-scores").first).to_contain_text(f"{sw.evaluate(questions, runs[ODD])['f1']:.2f}")
    expect(page.locator(".gtitle")).to_have_count(9)
    page.locator("#sw-outcome").select_option("Took the plausible answer")
    expect(page.locator(".sw-pager")).to_contain_text(f"of {sw.errors(questions, runs[ODD])['questions'][0]}")
    page.locator("#sw-outcome").select_option("")
    page.locator("#sw-search").fill("ONERROR")
    expect(page.locator(".sw-question")).to_have_text(trap.question)
    expect(page.locator(".sw-passage mark.sw-gold")).to_have_text("den")
    assert page.faults == []
