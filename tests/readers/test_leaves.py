"""A new kind of reader is one dataclass, and a changed function never resumes."""

from dataclasses import dataclass

import pytest

import squad_workbench as sw
from squad_workbench.runs.leaves import Leaf
from squad_workbench.runs.parts import identity_of

SAMPLE = sw.sample()


@dataclass(frozen=True)
class NthWord(Leaf):
    nth_word: int

    def load(self, loading):
        return sw.Reader.from_function(lambda question, passage: passage.split()[self.nth_word])

    def requirements(self, package):
        return ["nltk"]

    def describe(self, origin):
        return f"word {self.nth_word} of the passage"


def test_a_new_leaf_is_stored_replayed_combined_and_packaged(tmp_path):
    runs = [sw.predict(NthWord(number), SAMPLE, tmp_path / str(number)) for number in (0, 1)]
    assert sw.load_predictions(tmp_path / "1").recipe == {"nth_word": 1}
    vote = sw.ensemble(SAMPLE, runs, tmp_path / "vote", weights=[1, 2])
    folder = sw.package(tmp_path / "vote", tmp_path / "package")
    assert sw.Reader.load(folder).predict(SAMPLE).table["answer"].equals(vote.table["answer"])
    assert "word 1 of the passage" in (folder / "README.md").read_text()
    assert "nltk==" in (folder / "requirements.txt").read_text()
    with pytest.raises(sw.WorkbenchError, match="does nothing"):
        sw.Reader.load(folder, precision="int8")


SOURCE = """
import threading
CONFIG, lock = {"word": 0}, threading.Lock()
class Picker:
    def __init__(self): self.shift = 0
    @staticmethod
    def split(passage): return passage.split()
    def pick(self, passage): return self.split(passage)[CONFIG["word"] + self.shift]
picker = Picker()
def read(question, passage):
    with lock:
        return picker.pick(passage).strip()
"""


def function_from(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["read"]


@pytest.mark.parametrize(
    ("old", "new"),
    [(".strip()", ".lower()"), ('"word": 0', '"word": 1'), ("shift = 0", "shift = 1"), ("split()", "split(',')")],
)
def test_any_change_that_a_function_can_reach_changes_its_identity(old, new):
    same, again, changed = (identity_of(function_from(text)) for text in (SOURCE, SOURCE, SOURCE.replace(old, new)))
    assert same == again != changed


def test_a_changed_function_does_not_resume(tmp_path):
    def first(question, passage):
        if question == SAMPLE[70].question:
            raise KeyboardInterrupt
        return "stale"

    with pytest.raises(KeyboardInterrupt):
        sw.predict(sw.Reader.from_function(first, name="mine"), SAMPLE, tmp_path / "run")
    run = sw.predict(sw.Reader.from_function(lambda *_: "fresh", name="mine"), SAMPLE, tmp_path / "run")
    assert set(run.table["answer"]) == {"fresh"}
