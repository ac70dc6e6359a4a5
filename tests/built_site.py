"""The built site in a browser, served as `make serve-docs` serves it. `make check-docs` runs this."""

import json
import re
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import yaml
from bs4 import BeautifulSoup
from helpers import serving
from markdown_it import MarkdownIt

SITE = Path(__file__).parents[1] / "_docs"
NBS = SITE.with_name("nbs")
SOURCES = sorted(
    path.relative_to(NBS)
    for path in NBS.rglob("*")
    if path.suffix in (".md", ".ipynb") and "/." not in str(path.relative_to(NBS))
)
GUIDES = [source for source in SOURCES if source.parts[0] != "api"]


class Site(SimpleHTTPRequestHandler):
    def __init__(self, *arguments):
        super().__init__(*arguments, directory=SITE)


@pytest.fixture
def visit(browser):
    with serving(Site) as address, browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        elsewhere = []
        context.route(
            lambda url: not url.startswith(address), lambda route: (elsewhere.append(route.request.url), route.abort())
        )

        def visit(path):
            page.goto(f"{address}/{path}")
            return page

        yield visit
        assert elsewhere == []


def test_search_leads_to_a_name_in_the_reference(visit):
    page = visit("index.html")
    page.locator("#quarto-search input").fill("weak_slices")
    page.locator(".aa-Panel a[href*='reference/']").first.click()
    page.wait_for_url("**/reference/**")
    assert "weak_slices" in page.locator("main").inner_text()


def test_an_entry_and_its_source_link_to_each_other(visit):
    page = visit("reference/combining.html")
    page.locator("#verify .source a").click()
    page.get_by_role("link", name="sw.verify in the Reference").click()
    page.wait_for_url("**/reference/combining.html#verify")
    assert "no_answer" in page.locator("#verify").inner_text()


def test_every_source_page_is_two_clicks_away(visit):
    page = visit("guides/scoring.html")
    page.locator("#quarto-sidebar").get_by_role("link", name="Annotated source").click()
    page.wait_for_url("**/reference/source.html")
    listed = page.locator("main td:first-child a").evaluate_all("links => links.map(link => link.pathname)")
    built = [f"/{path.relative_to(SITE).as_posix()}" for path in (SITE / "api").rglob("*.html")]
    assert built and sorted(listed) == sorted(path.replace("/index.html", "/") for path in built)  # As Quarto links.
    page.get_by_role("link", name="The reader", exact=True).click()
    page.wait_for_url("**/api/readers/reader.html")
    assert page.locator("#quarto-sidebar").get_by_role("link", name="Annotated source").is_visible()


def test_the_tour_shows_its_pictures(visit):
    pictures = visit("guides/tour.html").locator("main img")
    widths = pictures.evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 4 and all(widths)


def built(source):
    return BeautifulSoup((SITE / source.with_suffix(".html")).read_text("utf-8"), "html.parser")


def paragraphs_of(source):
    """The plain runs of text in each paragraph, list item and cell of a table, without the formulas."""
    text = (NBS / source).read_text("utf-8")
    if source.suffix == ".ipynb":
        text = "\n\n".join("".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "markdown")
    text = re.sub(r"\A---\n.*?\n---\n|<!--.*?-->", "", text, flags=re.S)
    text = re.sub(r"\$\$.*?\$\$|(?<!\\)\$[^$\n`]+\$", "` `", text, flags=re.S)
    inlines = [token for token in MarkdownIt("js-default").parse(text) if token.type == "inline"]
    return [child.content for token in inlines for child in token.children if child.type == "text"]


def letters(text):
    return re.sub(r"[\W_]", "", text)


@pytest.mark.parametrize("source", [source for source in SOURCES if source.parts[0] != "reference"], ids=str)
def test_every_paragraph_reaches_its_page(source):
    shown = letters(built(source).find("main").get_text())
    assert [text for text in paragraphs_of(source) if letters(text) not in shown] == []


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_no_page_loads_anything_from_another_host(source):
    loaded = built(source).select("script[src], img[src], link[rel=stylesheet]")
    assert [tag for tag in loaded if re.match("(https?:)?//", tag.get("src") or tag["href"])] == []


def test_every_guide_is_in_one_of_the_sidebars_four_parts():
    _, *parts = yaml.safe_load((NBS / "_quarto.yml").read_text())["website"]["sidebar"]["contents"]
    assert [part["section"] for part in parts] == ["Tutorials", "How-to", "Reference", "Background"]
    listed = [entry for part in parts for entry in part["contents"] if str(entry).startswith("guides/")]
    assert sorted(listed) == sorted(source.as_posix() for source in SOURCES if source.parts[0] == "guides")


def found_by(page, query):
    page.locator("#quarto-search input").fill(query)
    results = page.locator(f".aa-Panel a.search-result-link[href*='q={query.replace(' ', '%20')}']")
    results.first.wait_for()
    return results.evaluate_all("links => links.map(link => link.pathname)")


def test_peoples_own_words_find_the_guide_first_and_the_source_last(visit):
    page = visit("guides/tour.html")
    wanted = {
        "load a spreadsheet": "own_data formats",
        "load csv": "own_data formats",
        "spreadsheet": "own_data formats",
        "custom loss": "idea training",
        "fine tune": "adapting",
        "how do I deploy a model": "serving",
        "ask questions about pdfs": "asking",
        "why is my model wrong": "diagnosis",
        "regression test in ci": "guarding",
        "when to abstain": "abstaining",
        "model answers when it should not": "abstaining",
    }
    found = {query: found_by(page, query) for query in wanted}
    first = {query: Path(paths[0]).stem for query, paths in found.items()}
    assert {query: guide for query, guide in first.items() if guide not in wanted[query].split()} == {}
    for paths in [*found.values(), found_by(page, "cyclopts signature")]:
        is_source = [path.startswith(("/api/", "/reference/source")) for path in paths]
        assert is_source == sorted(is_source)


def test_no_guide_scrolls_sideways_on_a_phone(visit):
    visit("index.html").set_viewport_size({"width": 375, "height": 700})
    pages = [*GUIDES, Path("api/networks/decoding"), Path("api/dashboards/views/errors_view")]
    width = "document.documentElement.scrollWidth"
    assert [str(page) for page in pages if visit(page.with_suffix(".html").as_posix()).evaluate(width) > 375] == []


def test_plots_and_formulas_are_drawn_offline(visit):
    visit("guides/diagnosis.html").locator(".plotly-graph-div svg").first.wait_for()
    assert any("<math" in page.read_text("utf-8") for page in (SITE / "api").rglob("*.html"))


def test_the_colab_notebook_can_be_downloaded(visit):
    page = visit("experiments/colab.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this notebook").click()
    assert download.value.path().read_bytes() == (NBS / "experiments" / "colab.ipynb").read_bytes()
