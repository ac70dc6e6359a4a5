"""The built site in a browser, served as `make serve-docs` serves it. `make check-docs` runs this."""

from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from helpers import serving

SITE = Path(__file__).parents[1] / "_docs"


class Site(SimpleHTTPRequestHandler):
    def __init__(self, *arguments):
        super().__init__(*arguments, directory=SITE)


@pytest.fixture
def visit(browser):
    with serving(Site) as address, browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        context.route(lambda url: not url.startswith(address), lambda route: route.abort())

        def visit(path):
            page.goto(f"{address}/{path}")
            return page

        yield visit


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
    page = visit("guides/data.html")
    page.locator("#quarto-sidebar").get_by_role("link", name="Annotated source").click()
    page.wait_for_url("**/reference/source.html")
    listed = page.locator("main td:first-child a").evaluate_all("links => links.map(link => link.pathname)")
    built = [f"/{path.relative_to(SITE).as_posix()}" for path in (SITE / "api").rglob("*.html")]
    assert built and sorted(listed) == sorted(path.replace("/index.html", "/") for path in built)  # As Quarto links.
    page.get_by_role("link", name="The reader", exact=True).click()
    page.wait_for_url("**/api/reader.html")
    assert page.locator("#quarto-sidebar").get_by_role("link", name="Annotated source").is_visible()


def test_the_tour_shows_its_pictures(visit):
    pictures = visit("guides/tour.html").locator("main img")
    widths = pictures.evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 4 and all(widths)
