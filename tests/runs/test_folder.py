import errno
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import squad_workbench as sw

OLD, NEW = sw.load_predictions({"1": "old"}), sw.load_predictions({"1": "new"})


def test_a_run_can_be_moved_and_holds_no_pickle(tmp_path, tiny_run):
    tiny_run.save(tmp_path / "a").rename(tmp_path / "b")
    again = sw.load_predictions(tmp_path / "b")
    pd.testing.assert_frame_equal(again.table, tiny_run.table)
    pd.testing.assert_frame_equal(again.candidates, tiny_run.candidates)
    assert (again.name, again.recipe) == ("b", tiny_run.recipe)
    assert again.info["questions"]["fingerprint"] == sw.sample().fingerprint
    assert {path.suffix for path in (tmp_path / "b").iterdir()} == {".json", ".parquet"}


def test_only_a_run_is_overwritten_and_only_when_asked(tmp_path):
    folder = OLD.save(tmp_path / "run")
    with pytest.raises(sw.WorkbenchError, match="already exists"):
        NEW.save(folder)
    assert sw.load_predictions(NEW.save(folder, overwrite=True))["1"].text == "new"
    with pytest.raises(sw.WorkbenchError, match="not a run"):
        NEW.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_run(tmp_path, monkeypatch, fault):
    folder = OLD.save(tmp_path / "run")

    def fail(*args, **kwargs):
        raise fault

    monkeypatch.setattr("pathlib.Path.write_text", fail)
    with pytest.raises((sw.WorkbenchError, KeyboardInterrupt)):
        NEW.save(folder, overwrite=True)
    assert sw.load_predictions(folder)["1"].text == "old" and list(tmp_path.iterdir()) == [folder]


def test_of_several_writers_one_wins(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(sw.load_predictions({"1": str(n)}).save, tmp_path / "run") for n in range(6)]
    [winner] = [n for n, attempt in enumerate(attempts) if attempt.exception() is None]
    assert sw.load_predictions(tmp_path / "run")["1"].text == str(winner)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", json.dumps({"format_version": 99}), "version 99.*Upgrade"),
        ("run.json", "[]", "damaged"),
        ("run.json", "{", "not valid JSON"),
        ("predictions.parquet", "cut short", r"predictions\.parquet"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, file, content, message):
    (OLD.save(tmp_path / "run") / file).write_text(content)
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.load_predictions(tmp_path / "run")
