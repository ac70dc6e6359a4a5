"""JupyterLab and the report, driven in Chromium and Firefox on a laptop's screen."""

import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin

import pandas as pd
import pytest
from firefox import BACKSPACE, END, ENTER, LEFT, running_firefox
from helpers import ONE_THREAD, lab_url, noisy
from playwright.sync_api import expect

import squad_workbench as sw
from squad_workbench.analysis.comparison import compare_in
from squad_workbench.analysis.study import Study
from squad_workbench.dashboards.filters import relevance
from squad_workbench.dashboards.workbench import TABS
from squad_workbench.questions.corrections import Label, corrected

expect.set_options(timeout=60_000)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")]

ODD = "<b>a<b costs $4 or $9"
LONG = sw.Question("long", "Who came last?", "Nobody came. " * 200 + "Then Rhona came.", (sw.Answer("Rhona", 2605),))
QUESTIONS = sw.Questions([*(replace(q, title=ODD) if q.id.startswith("language") else q for q in sw.sample()), LONG])


def rescaled(run, scale, shift):
    """A run that never abstains, with odds in a range of its own, as other tools write them."""
    table = pd.DataFrame({"answer": run.best_spans, "null_odds": run.table["null_odds"] * scale + shift})
    return sw.Predictions(table)


RUNS = {
    "mine": noisy(0, QUESTIONS),
    "wide": rescaled(noisy(1, QUESTIONS), 7, -40),
    ODD: rescaled(noisy(2, QUESTIONS), 0.01, 3),
}


def new_page(browser, width=1280, height=720):
    """A page that records its errors, and any request that leaves this machine."""
    page = browser.new_page(viewport={"width": width, "height": height})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: page.faults.append(route.request.url) or route.abort()
    )
    page.set_default_timeout(60_000)
    return page


@contextmanager
def lab_server(folder, *files):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "jupyter_lab_config.py").write_text("c.LabApp.expose_app_in_browser = True")
    homes = {
        f"JUPYTER{name}_DIR": str(folder) for name in ("_CONFIG", "_DATA", "_RUNTIME", "LAB_WORKSPACES", "LAB_SETTINGS")
    }
    command = [sys.executable, "-m", "squad_workbench", "lab", *files, "--no-browser", "--port", str(port)]
    options = {"cwd": folder, "env": {**os.environ, **homes, **ONE_THREAD}, "start_new_session": True, "text": True}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **options) as server:
        try:
            yield lab_url(server, port)
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@contextmanager
def running_lab(browser, folder, *files):
    with lab_server(folder, *files) as url, new_page(browser) as page:
        assert page.request.get(urljoin(url, "/api/contents")).status == 403
        page.goto(url)
        expect(page.locator(".sw-scores")).to_be_in_viewport(timeout=180_000)
        page.folder = folder
        yield page
        assert page.faults == []


def saved_in(folder):
    for name, run in RUNS.items():
        run.save(folder / "sweep" / name)
    return folder, sw.save_questions(QUESTIONS, folder / "questions.json"), folder / "sweep"


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with running_lab(browser, *saved_in(tmp_path_factory.mktemp("lab"))) as page:
        yield page


def settled(page):
    expect(page.locator(".sw-page[data-busy]")).to_have_count(0)


def press(page, name):
    page.locator(".sw-page").get_by_role("button", name=name, exact=True).click()
    settled(page)


def focus(page, name):
    page.locator(".sw-scores tbody tr", has_text=name).click()
    settled(page)


def show(page, view):
    page.locator(".sw-tabs button", has_text=next(tab for tab in TABS if view in TABS[tab])).click()
    settled(page)
    page.locator(".sw-views").get_by_text(view, exact=True).click()
    settled(page)


@pytest.fixture
def page(lab):
    for name in reversed(RUNS):
        focus(lab, name)
        press(lab, "As saved")
    if lab.locator(".sw-count").count():
        press(lab, "Clear")
    return lab


def click_mark(page, mark, count=1):
    """plotly listens on a layer above its marks, and only once the pointer has hovered."""
    expect(mark).to_be_visible()
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 - 2, box["y"] + box["height"] / 2)
    page.wait_for_timeout(300)
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, click_count=count)


@dataclass
class Walk:
    """A user, and their own record of what they asked for. Nothing in it is read back from the workbench."""

    page: object
    random: random.Random
    run: str = "mine"
    view: str = "Questions"
    thresholds: dict = field(default_factory=dict)
    outcome: str = ""
    article: str = ""
    by_tag: bool = False
    tagged: set = field(default_factory=set)
    cause: tuple | None = None  # A run, and the cause that was clicked on its chart.
    emptied: list = field(default_factory=list)  # The questions that were labelled as having no answer.

    @property
    def questions(self):
        return corrected(QUESTIONS, dict.fromkeys(self.emptied, Label(())))

    @property
    def card(self):
        return next(
            iter(self.page.locator(".sw-reading").evaluate_all("all => all.map(card => card.dataset.id)")), None
        )

    def listed(self):
        return self.page.locator(".sw-item[data-id]").evaluate_all("items => items.map(item => item.dataset.id)")

    def notes(self):
        notes = sw.Notes(QUESTIONS, self.page.folder / "workbench-notes.sqlite")
        return {("tag", id) for id in notes.tags.get("walk", [])} | {(q.answers, q.id) for q in notes.corrected}

    @contextmanager
    def changing(self, said, card=None):
        """What is done inside changes only the question on screen, and says so until the next action."""
        before, seen = self.notes(), self.card
        yield seen
        settled(self.page)
        assert {id for _, id in before ^ self.notes()} <= {card or seen}
        self.page.wait_for_timeout(400)
        assert said in self.page.locator(".sw-message").text_content()

    def outcomes(self, name):
        return sw.outcomes(self.questions, RUNS[name], threshold=self.thresholds.get(name))

    def charted(self):
        return self.questions.subset(articles=self.article) if self.article else self.questions

    def selection(self):
        table = self.outcomes(self.run).loc[self.charted().ids]
        table = table[table["outcome"] == self.outcome] if self.outcome else table
        if self.cause:
            table = table[self.outcomes(self.cause[0])["cause"][table.index] == self.cause[1]]
        return table[table.index.isin(self.tagged)] if self.by_tag else table

    def open(self, view):
        if view != self.view:
            self.view = view
            show(self.page, view)

    def change_view(self):
        self.open(self.random.choice(["Causes", "Answerability", "Is it real?", "Combine", "Questions"]))

    def change_focus(self):
        self.run = self.random.choice(list(RUNS))
        focus(self.page, self.run)

    def drag(self):
        slider = self.page.get_by_label("Threshold", exact=True)
        slider.scroll_into_view_if_needed()
        slider.evaluate("slider => slider.oninput = () => (window.draggedTo = slider.value)")
        box = slider.bounding_box()
        places = [box["x"] + box["width"] * share for share in (0.05, 0.95, self.random.uniform(0.2, 0.8))]
        self.page.mouse.move(places[0], box["y"] + box["height"] / 2)
        self.page.mouse.down()
        for x in places[1:]:
            self.page.mouse.move(x, box["y"] + box["height"] / 2, steps=3)
        self.page.mouse.up()
        self.thresholds[self.run] = float(self.page.evaluate("window.draggedTo"))

    def type_threshold(self):
        self.thresholds[self.run] = round(self.random.uniform(-90, 10), 3)
        self.page.get_by_label("Exact threshold").fill(str(self.thresholds[self.run]))
        self.page.keyboard.press("Enter")

    def best(self):
        self.thresholds[self.run] = sw.evaluate(QUESTIONS, RUNS[self.run])["best_f1_thresh"]
        with self.changing("now abstains above"):
            press(self.page, "Best F1")

    def as_saved(self):
        self.thresholds.pop(self.run, None)
        press(self.page, "As saved")

    def filter(self):
        self.open("Questions")
        self.outcome = self.random.choice(["", "", "Right answer", "False answer", "Missed answer"])
        self.article = self.random.choice(["", "", *QUESTIONS.articles[:3]])
        self.by_tag = bool(self.tagged) and self.random.random() < 0.3
        if self.cause:
            self.cause = None
            press(self.page, "Clear")
        self.page.get_by_label("All outcomes").select_option(self.outcome)
        self.page.get_by_label("All articles").select_option(self.article)
        self.page.get_by_label("Tags and slices").select_option("Tag:walk" if self.by_tag else "")

    def arrows(self):
        """The arrows work a slider and a list, and leave the notebook where it is."""
        self.open("Questions")
        top, slider = self.page.locator(".sw-page").bounding_box()["y"], self.page.get_by_label("Threshold", exact=True)
        start = float(slider.input_value())
        key, step = ("ArrowLeft", -0.01) if start > float(slider.get_attribute("min")) + 0.1 else ("ArrowRight", 0.01)
        slider.focus()
        keys(self.page, key, key)
        self.thresholds[self.run] = round(start + 2 * step, 2)
        self.page.get_by_label("All articles").focus()
        keys(self.page, "Home", "ArrowDown")
        self.article = QUESTIONS.articles[0]
        assert self.page.locator(".sw-page").bounding_box()["y"] == pytest.approx(top, abs=2)

    def click_a_chart(self):
        self.open("Causes")
        if self.cause:
            self.page.locator(".sw-chips .sw-chip", has_text=self.cause[1]).click()
            settled(self.page)
        worst = sw.errors(self.charted(), RUNS[self.run], threshold=self.thresholds.get(self.run)).iloc[0]
        expect(self.page.locator(".bartext").first).to_contain_text(f"{worst['f1_lost']:.2f}")
        cause = self.page.locator(".sw-chart").first.evaluate("chart => chart.data[0].y[0]")
        click_mark(self.page, self.page.locator(".barlayer .point path").first, self.random.choice([1, 2]))
        expect(self.page.locator(".sw-chips")).to_contain_text(cause)
        self.cause, self.outcome, self.by_tag = (self.run, cause), "", False

    def toggle_tag(self):
        self.open("Questions")
        if self.card is None:
            return
        with self.changing("'walk'") as id:
            if id in self.tagged:
                self.page.locator(".sw-card .sw-chip", has_text="walk").dblclick()
            else:
                self.page.get_by_label("A tag").fill("walk")
                self.page.keyboard.press("Enter")
        self.tagged ^= {id}
        self.by_tag = self.by_tag and bool(self.tagged)

    def label(self):
        """Go to a question by the keys, and label it by a key or a double click. Sometimes take that back."""
        self.open("Questions")
        if not (listed := self.listed()):
            return
        self.page.locator(".sw-item[data-id]").first.click()
        keys(self.page, "j", "l")
        self.view, id = "Label", listed[:2][-1]
        queue = self.page.locator(".sw-progress").text_content().split(" of ")[1]
        with self.changing("no answer") as seen:
            if self.random.random() < 0.5:
                self.page.keyboard.press("n")
            else:
                self.page.get_by_role("button", name="No answer").dblclick()
        assert seen == id and self.page.locator(".sw-progress").text_content().endswith(queue)
        self.emptied.append(id)
        if self.random.random() < 0.4:
            with self.changing("Undone", id):
                self.page.keyboard.press("u")
            assert self.card == self.emptied.pop()

    def refusal(self):
        self.open("Questions")
        with self.changing("Nothing is selected" if self.selection().empty else "is an input"):
            self.page.get_by_label("A .json or .xlsx file").fill("questions.json")
            self.page.keyboard.press("Enter")

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => {})")
        expect(self.page.locator(".sw-notice")).to_contain_text("up to this cell again")
        self.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(self.page.locator(".sw-notice")).to_be_empty(timeout=180_000)
        self.page.locator(".sw-page").scroll_into_view_if_needed()
        self.thresholds, self.outcome, self.article, self.by_tag, self.cause, self.view = (
            {},
            "",
            "",
            False,
            None,
            "Causes",
        )
        focus(self.page, self.run)

    def take(self, steps):
        focus(self.page, self.run)
        show(self.page, self.view)
        for step in self.random.sample(steps, len(steps)):
            print(step.__name__)
            step()
            settled(self.page)
            message = self.page.locator(".sw-message").text_content()
            self.check_header()
            self.check_view()
            expected = {("tag", id) for id in self.tagged} | {(q.answers, q.id) for q in self.questions}
            assert self.notes() == expected and self.page.locator(".sw-message").text_content() == message

    def check_header(self):
        for name, run in RUNS.items():
            scores = sw.evaluate(self.questions, run, threshold=self.thresholds.get(name))
            cells = self.page.locator(".sw-scores tbody tr", has_text=name).locator("td").all_text_contents()
            if cells[6] == "–":
                columns = ("f1", "HasAns_f1", "NoAns_f1", "exact", "abstention_rate")
                assert cells[1:6] == [f"{scores[key]:.2f}" for key in columns]
            else:
                assert float(cells[1]) <= float(cells[6]) and cells[6] == f"{scores['f1']:.2f}"
            assert (cells[7] == "as saved") == (name not in self.thresholds)
        assert self.page.locator(".sw-scores tr[aria-selected=true] td").first.text_content() == self.run
        count = [text.split(" ·")[0] for text in self.page.locator(".sw-count").all_text_contents()]
        filtered = self.outcome or self.article or self.by_tag or self.cause
        assert count == ([f"{len(self.selection())} of {len(QUESTIONS)} questions"] if filtered else [])

    def check_view(self):
        tiles, table = (
            self.page.locator(".sw-tile b").all_text_contents(),
            self.outcomes(self.run).loc[self.charted().ids],
        )
        if self.view == "Causes":
            assert tiles[:2] == [f"{100 - table['f1'].mean():.2f}", str((table["exact"] < 100).sum())]
        elif self.view == "Answerability":
            counts = pd.Series(zip(~table["answerable"], table["answer"] == "", strict=True)).value_counts()
            cells = [counts.get((row, column), 0) for row in (False, True) for column in (False, True)]
            expect(self.page.locator(".heatmap-label text")).to_have_text([f"{n}{n / len(table):.1%}" for n in cells])
        elif self.view == "Is it real?":
            other = self.page.get_by_label("B is").input_value()
            study = Study(self.questions, RUNS).at(self.thresholds)
            expected = compare_in(study, [self.run], [other], study.base.index.isin(table.index))
            assert expected.verdict in self.page.locator(".sw-verdict").text_content()
        elif self.view == "Questions" and (selected := list(self.selection().index)):
            first = selected.index(self.card) // 25 * 25
            assert self.listed() == selected[first : first + 25]
            assert self.page.locator(".sw-card .sw-chip", has_text="walk").count() == (self.card in self.tagged)


@pytest.fixture
def fox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("SQUAD_WORKBENCH_NO_SKIPS") else pytest.skip)("Firefox is not on the PATH")
    with lab_server(*saved_in(tmp_path)) as url, running_firefox(program, tmp_path / "profile") as fox:
        fox.goto(url)
        fox.wait_for("$('.sw-chart')?.isListening")
        yield fox


def test_a_short_walk_in_firefox(fox, tmp_path):
    notes = sw.Notes(QUESTIONS, tmp_path / "workbench-notes.sqlite")

    def go_to(view):
        fox.click(f""".sw-tabs [data-action*="{next(iter(next(tab for tab in TABS.values() if view in tab)))}"]""")
        fox.click(f""".sw-views [data-action*="{view}"]""")
        return fox.value("$('.sw-reading')?.dataset.id")

    def slide():
        fox.drag("[type=range]", 0.5, 0.8)
        dragged = float(fox.value("$('[type=range]').value"))
        fox.keys(LEFT * 2)
        f1 = sw.evaluate(notes.corrected, RUNS["mine"], threshold=round(dragged - 0.02, 2))["f1"]
        assert f"{f1:.2f}" in fox.text(".sw-scores [aria-selected=true]")
        return None, ""

    def click_a_chart():
        go_to("Causes")
        fox.wait_for("$('.sw-chart')?.isListening")
        count = fox.text(".bartext").split()[2]
        fox.click(".barlayer .point path", 2)
        assert fox.text(".sw-count").startswith(f"{count} of")
        return None, ""

    def tag():
        go_to("Questions")
        fox.keys("j")
        fox.click("[data-key='A tag']")
        fox.keys(f"walk{ENTER}")
        return fox.value("$('.sw-reading').dataset.id"), "Tagged"

    def label():
        id = go_to("Label")
        fox.click("[data-keys=n]", 2)
        return id, "no answer"

    def pick():
        id = go_to("Label")
        marked = fox.text(".sw-passage mark")
        fox.drag(".sw-passage mark", 0.01, 0.99)
        assert marked.startswith(fox.text(".sw-picked"))
        fox.keys("s")
        return id, "Labelled"

    def refusal():
        go_to("Questions")
        fox.click("[data-key^='A .json']")
        fox.keys(f"{END}{BACKSPACE * 14}questions.json{ENTER}")
        return None, "is an input"

    def noted():
        return set(notes.history["id"].items()) | {("tag", id) for id in notes.tags.get("walk", [])}

    fox.click(".sw-scores [data-action*=mine]")
    for step in [click_a_chart, *random.Random(0).sample([tag, label, pick, refusal, slide], 5)]:
        before = noted()
        id, said = step()
        time.sleep(0.4)
        assert [each for _, each in noted() - before] == ([id] if id else []) and said in fox.text(".sw-message")


def test_a_random_walk_changes_only_what_is_on_screen_and_shows_what_was_asked_for(browser, tmp_path):
    with running_lab(browser, *saved_in(tmp_path)) as page:
        walk = Walk(page, random.Random(13))
        steps = [walk.change_focus, walk.change_view, walk.filter, walk.label] * 2
        steps += [walk.drag, walk.type_threshold, walk.best, walk.as_saved, walk.arrows, walk.click_a_chart]
        walk.take([*steps, walk.toggle_tag, walk.refusal] * 2 + [walk.restart])


def test_lab_opens_on_the_dashboard_and_keys_work_as_everywhere_else(page):
    expect(page.locator(".sw-tabs")).to_be_in_viewport()
    assert page.locator(".Toastify__toast").count() == 0
    expect(page.get_by_text("Its kernel has gone")).to_be_hidden()
    show(page, "What if")
    passage = page.get_by_label("Passage", exact=True)
    before = passage.input_value()
    passage.click()
    keys(page, "Control+End", "Enter")
    assert passage.input_value() == before + "\n"
    keys(page, "Control+z")
    assert passage.input_value() == before
    [notebook] = (page.folder / "runs").glob("*.ipynb")
    with page.expect_response(lambda response: response.request.method == "PUT" and notebook.name in response.url):
        keys(page, "Control+s")
    assert "Its kernel has gone" in notebook.read_text()


def marked(page):
    return page.evaluate(
        "[...CSS.highlights.get('sw-found')].map(at => at.startContainer.data.slice(at.startOffset, at.endOffset))"
    )


def is_inside(inner, outer):
    return outer["y"] - 1 <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"] + 1


def test_a_click_leads_to_a_card_that_fits_the_screen_and_the_keys_move_on(page):
    show(page, "Causes")
    worst = sw.errors(QUESTIONS, RUNS["mine"]).iloc[0]
    table = sw.outcomes(QUESTIONS, RUNS["mine"]).query("cause == @worst.cause")
    expect(page.locator(".bartext").first).to_have_text(f"{worst['f1_lost']:.2f} · {worst['questions']} questions")
    click_mark(page, page.locator(".barlayer .point path").first)
    expect(page.locator(".sw-count")).to_contain_text(f"{worst['questions']} of")
    expect(page.locator(".barlayer .point path").nth(1)).to_have_css("opacity", "0.3")
    page.locator("aside .sw-item").nth(2).click()
    expect(page.locator(".sw-question")).to_have_text(table["question"].iloc[2])
    for key in ("j", "ArrowDown", "j", "k"):
        page.keyboard.press(key)
    expect(page.locator(".sw-question")).to_have_text(table["question"].iloc[4])

    press(page, "Clear")
    page.get_by_label("Search", exact=True).press_sequentially("rhona last nobody")
    expect(page.locator(".sw-question")).to_have_text(LONG.question)
    for _ in range(100):  # The question opens before the last letters have been searched for.
        if "Nobody" not in marked(page):
            page.wait_for_timeout(100)
    assert set(marked(page)) == {"Rhona", "last", "Nobody"}
    page.locator(".sw-page").scroll_into_view_if_needed()
    notebook = page.locator(".jp-NotebookPanel .jp-WindowedPanel-outer").bounding_box()
    for part in (".sw-scores", ".sw-list", ".sw-card", ".sw-keeping"):
        assert is_inside(page.locator(part).bounding_box(), notebook), part
    answer, passage = (page.locator(part).bounding_box() for part in (".sw-passage .sw-gold", ".sw-passage"))
    assert is_inside(answer, passage) and page.locator(".sw-passage").evaluate("box => box.scrollTop") > 100


def test_users_text_shows_as_typed_and_notes_are_kept(page):
    show(page, "Slices")
    page.get_by_label("Slice by").select_option("article")
    expect(page.locator(".ytick text", has_text=ODD)).to_have_count(1)
    show(page, "Questions")
    page.get_by_label("Search", exact=True).fill("professional pay $9")
    page.locator(".sw-item[data-id=language-13]").click()
    expect(page.locator(".sw-passage mark.sw-gold")).to_have_text("$9")
    expect(page.locator(".sw-card")).to_contain_text(f"{ODD} · language-13")
    page.get_by_label("A tag").fill(ODD)
    page.keyboard.press("Enter")
    expect(page.locator(".sw-card .sw-chip", has_text=ODD)).to_have_count(1)
    assert sw.Notes(QUESTIONS, page.folder / "workbench-notes.sqlite").tags[ODD] == ["language-13"]
    assert page.locator(".sw-page mjx-container").count() == 0


def test_the_other_views_draw_and_tune(page):
    for view, text in [
        ("Lengths", "Passage length in words"),
        ("Threshold", f"Best F1 {sw.evaluate(QUESTIONS, RUNS['mine'])['best_f1']:.2f}"),
        ("Trust", f"off by {sw.reliability(QUESTIONS, RUNS['mine'])['error'].sum():.1f}"),
        ("Ranking", "100.0"),
    ]:
        show(page, view)
        expect(page.locator(".sw-chart").first).to_contain_text(text)
    show(page, "Combine")
    press(page, "Tune")
    held_out = sw.ensemble(QUESTIONS, dict(sorted(RUNS.items())), tune=True).scores["held_out_f1"]
    expect(page.locator(".sw-tile", has_text="Held-out F1")).to_contain_text(f"{held_out:.2f}")
    show(page, "What if")
    page.get_by_label("Passage", exact=True).fill("Ines Varga left the tower.")
    press(page, "Ask the reader")
    expect(page.locator(".sw-message")).to_contain_text("no model to run")
    show(page, "Causes")
    show(page, "What if")
    expect(page.get_by_label("Passage", exact=True)).to_have_value("Ines Varga left the tower.")


def test_no_chart_offers_to_leave_the_machine(browser, tmp_path):
    """A figure from a `plot_` function is drawn by plotly's own defaults, which have such a button."""
    figure, page = sw.plot_errors(QUESTIONS, RUNS["mine"]), new_page(browser)
    figure.write_html(tmp_path / "ours.html")
    figure.update_layout(modebar_remove=["lasso2d"]).write_html(tmp_path / "plotlys.html")
    for name, buttons in [("plotlys", 1), ("ours", 0)]:
        page.goto((tmp_path / f"{name}.html").as_uri())
        expect(page.locator(".modebar-btn").first).to_be_attached()
        assert page.locator(".modebar-btn[data-title^='Share']").count() == buttons


def test_the_report_works_offline_on_a_phone(browser, tmp_path):
    golds = sw.Answer("den", 11), sw.Answer("a second gold")
    trap = sw.Question("trap", "</script><img src=x onerror=fail()> the fox’s?", "🦊 <i>x</i> den", golds, ODD)
    questions = sw.Questions([*QUESTIONS, trap])
    runs = {ODD: noisy(0, questions), "other": noisy(1, questions)}
    page = new_page(browser, 390, 844)
    page.goto(sw.report(questions, runs, tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text(ODD)
    expect(page.locator(".sw-scores")).to_contain_text(f"{sw.evaluate(questions, runs[ODD])['f1']:.2f}")
    expect(page.locator(".sw-chart .plot-container")).to_have_count(12)
    assert page.locator(".modebar-btn").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 390
    for part in (".sw-asked", ".sw-passage", ".sw-chart"):
        assert min(page.locator(part).evaluate_all("parts => parts.map(part => part.clientWidth)")) > 300

    assert page.locator(".sw-scores, .sw-table").evaluate_all("all => all.every(t => t.scrollWidth <= t.clientWidth)")
    page.set_viewport_size({"width": 700, "height": 844})
    curves = page.locator("figure", has_text="Where should")
    expect(curves.locator(".main-svg").first).to_have_attribute("width", "658")
    legend, plot = (curves.locator(part).bounding_box() for part in (".legend", ".nsewdrag"))
    assert legend["y"] + legend["height"] <= plot["y"] + 1

    page.locator("#sw-kind").select_option("Took the plausible answer")
    expect(page.locator(".sw-pager")).to_contain_text(f"of {sw.errors(questions, runs[ODD])['questions'][0]}")
    page.locator("#sw-kind").select_option("")
    for words in ("ONERROR", "fox's", "fox onerror", "gold second"):
        page.locator("#sw-search").fill(words)
        expect(page.locator(".sw-question")).to_have_text(trap.question)
    expect(page.locator(".sw-passage mark.sw-gold")).to_have_text("den")
    study = Study(questions, runs[ODD])
    for words in ("Who designed the lighthouse?", "ŽILINA, brown", "canal-03"):
        page.locator("#sw-search").fill(words)
        found = relevance(study, words)
        best_first = [questions[int(row)].question for row in (-found).argsort(kind="stable")[: (found > 0).sum()]]
        assert page.locator(".sw-asked").all_text_contents() == best_first[:25] != []
    page.locator("#sw-search").fill("fox's")
    assert set(marked(page)) == {"fox’s"}
    page.get_by_text("What the terms mean").click()
    expect(page.get_by_text("Exact match: the share")).to_be_visible()

    unlabelled = sw.Questions([replace(q, answers=(), plausible_answers=()) for q in QUESTIONS], labelled=False)
    page.goto(sw.report(unlabelled, RUNS["mine"], tmp_path / "unlabelled.html").as_uri())
    first = RUNS["mine"][QUESTIONS.ids[0]]
    expect(page.locator(".sw-said").first).to_have_text(f"{first.text or 'no answer'} · raw p {first.probability:.2f}")
    assert page.locator(".sw-badge").count() == 0 and page.faults == []


_LINES_OF_TEXT = """(passage, wanted) => {
  const texts = document.createTreeWalker(passage, NodeFilter.SHOW_TEXT);
  while (!texts.nextNode().data.includes(wanted));
  const [range, start] = [new Range(), texts.currentNode.data.indexOf(wanted)];
  range.setStart(texts.currentNode, start);
  range.setEnd(texts.currentNode, start + wanted.length);
  passage.scrollTop += range.getBoundingClientRect().top - passage.getBoundingClientRect().top - 10;
  return [...range.getClientRects()].map((line) => line.toJSON());
}"""


def drag_over(page, text):
    lines = page.locator(".sw-passage").evaluate(_LINES_OF_TEXT, text)
    page.mouse.move(lines[0]["left"] + 1, lines[0]["y"] + 8)
    page.mouse.down()
    page.mouse.move(lines[-1]["right"] - 1, lines[-1]["y"] + 8, steps=4)
    page.mouse.up()
    expect(page.locator(".sw-picked")).to_have_text(text)


def keys(page, *pressed):
    for key in pressed:
        page.keyboard.press(key)
        settled(page)


def test_labels_by_mouse_and_keyboard_are_there_after_a_restart(browser, tmp_path):
    passage = "🦊 <b>Ada</b> rang.\r\n" + "Nobody came. " * 300 + "Then Rhona came, and later 🐝 Piet Maas and Ines."
    asked = ["Who came last?", "Who rang?", "Who left?", "Who came first?"]
    questions = sw.Questions([sw.Question(f"q{n}", text, passage) for n, text in enumerate(asked)], labelled=False)
    source = sw.save_questions(questions, tmp_path / "questions.json")
    answers = {"answer": ["Rhona", "Ada", "Rhona", "Rhona"], "null_odds": [-1.0, -2.0, -3.0, -4.0]}
    sw.Predictions(pd.DataFrame(answers, index=questions.ids)).save(tmp_path / "tiny")
    untouched = source.read_bytes()

    with running_lab(browser, tmp_path, source, tmp_path / "tiny") as page:
        show(page, "Label")
        drag_over(page, "Piet Maas")
        keys(page, "Shift+S", "f")
        page.keyboard.type("ines")
        keys(page, "Enter", "Shift+S", "j", "a", "a", "u", "n")
        expect(page.locator(".sw-scores")).to_contain_text("33.33")

    with running_lab(browser, tmp_path, source, tmp_path / "tiny") as page:
        expect(page.locator(".sw-scores")).to_contain_text("33.33")
        expect(page.locator(".sw-warnings")).to_contain_text("1 of 3 labels are answers accepted from tiny")
        show(page, "Label")
        expect(page.locator(".sw-question")).to_have_text("Who came first?")
        page.locator(".sw-item[data-id=q0]").click()
        expect(page.locator(".sw-passage .sw-gold")).to_have_text(["Piet Maas", "Ines"])
        press(page, "Save")

    saved = sw.load_questions(tmp_path / "corrected.json")
    spans = [[(text, passage.index(text)) for text in texts] for texts in (["Piet Maas", "Ines"], ["Ada"], [])]
    assert [[(answer.text, answer.start) for answer in question.answers] for question in saved] == spans
    assert source.read_bytes() == untouched
