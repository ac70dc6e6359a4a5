"""A workbench's page without a browser: read its markup, and send what its controls would send."""

import json
from functools import lru_cache

from bs4 import BeautifulSoup

import squad_workbench as sw


@lru_cache(maxsize=1)
def _parsed(html):
    return BeautifulSoup(html, "html.parser")


class Screen:
    def __init__(self, questions, runs, view=None, **options):
        self.workbench = sw.Workbench(questions, runs, **options)
        if view:
            self.workbench.show(view)

    @classmethod
    def of(cls, widget):
        screen = cls.__new__(cls)
        screen.workbench = widget
        return screen

    def all(self, selector):
        return _parsed(self.workbench._page.html).select(selector)

    def text(self, selector):
        return " | ".join(element.get_text() for element in self.all(selector))

    def send(self, action, *values):
        self.workbench._page.receive({"number": "1", "action": [*json.loads(action), *values]})

    def click(self, text, among="button"):
        self.send(next(each for each in self.all(among) if each.get_text().startswith(text))["data-action"])

    def key(self, *keys):
        for key in keys:
            if action := self.all(f'[data-keys~="{key}"]')[0].get("data-action"):
                self.send(action)

    def focus(self, run):
        self.send(next(row for row in self.all(".sw-scores tbody tr") if row.td.get_text() == run)["data-action"])

    def control(self, name):
        return next(each for each in self.all("[data-value]") if each["data-key"] == name)

    def set(self, name, value):
        self.send(self.control(name)["data-action"], value)

    def value(self, name):
        return self.control(name)["data-value"]

    def figures(self):
        return [json.loads(chart["data-figure"]) for chart in self.all(".sw-chart")]

    def pick(self, chart, fields):
        self.send(self.all(".sw-chart")[chart]["data-picks"], *fields)

    def table(self, selector):
        """Each row's cells by column, under the text of its first cell."""
        titles = [cell.get_text() for cell in self.all(f"{selector} th")]
        rows = [[cell.get_text() for cell in row.select("td")] for row in self.all(f"{selector} tbody tr")]
        return {row[0]: dict(zip(titles, row, strict=True)) for row in rows}

    @property
    def scores(self):
        return self.table(".sw-scores")

    @property
    def tiles(self):
        return {tile.contents[1]: tile.b.get_text() for tile in self.all(".sw-tile")}

    @property
    def message(self):
        return self.text(".sw-message p")

    @property
    def card(self):
        return self.all(".sw-reading")[0]["data-id"]

    @property
    def listed(self):
        return [item["data-id"] for item in self.all(".sw-item[data-id]")]

    @property
    def count(self):
        return len(self.workbench.selection)
