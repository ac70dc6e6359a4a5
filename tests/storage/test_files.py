"""One named encoding serves a whole command, and misreads none of its other files."""

import pytest

from squad_workbench.storage.files import read_text


@pytest.mark.parametrize("named", [None, "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("text", "actual"), [("Bees make wax.", "ascii"), ("Café wax", "utf-8"), ("Café", "utf-8-sig"), ("Café", "utf-16")]
)
def test_a_file_that_shows_its_encoding_is_read_in_it(text, actual, named, tmp_path):
    (tmp_path / "a.txt").write_text(text, encoding=actual)
    assert read_text(tmp_path / "a.txt", named) == text
