import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pandas as pd
import pytest
from helpers import noisy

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


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("old", ["format 2", "a damaged run.json", "ensemble", "linear"])
def test_overwriting_removes_the_runs_files_and_keeps_all_others(tmp_path, old):
    folder = tmp_path / "run"
    if old == "ensemble":
        shutil.copytree(Path(__file__).parent / "format-1" / old, folder)
    else:
        sw.threshold("sample", noisy(0), folder)
    if old == "a damaged run.json":
        (folder / "run.json").write_text("{")
    mine = {
        name: name.encode() for name in ["dev.json", ".env", "plots/f1.png", "sources/0/why.txt", "model/README.md"]
    }
    for name, content in mine.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    after = contents(NEW.save(folder, overwrite=True))
    assert set(after) - set(mine) == {"run.json", "predictions.parquet", "candidates.parquet"}
    assert {name: after[name] for name in mine} == mine and list(tmp_path.iterdir()) == [folder]


def test_a_users_file_with_the_name_of_a_new_one_is_kept_beside_it(tmp_path):
    folder = OLD.save(tmp_path / "run")
    (folder / "history.json").write_text("mine")
    assert "history" not in sw.load_predictions(folder).info
    with pytest.warns(sw.WorkbenchWarning, match="yours is kept as"):
        sw.Predictions(NEW.table, info={"history": [{"loss": 1}]}).save(folder, overwrite=True)
    assert [path.read_text() for path in folder.glob("history.kept-*")] == ["mine"]


@pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
def test_one_flipped_bit_anywhere_is_refused_by_name(tmp_path):
    folder = sw.threshold("sample", noisy(0)).save(tmp_path / "run")
    whole, random = sw.load_predictions(folder), Random(0)
    for name, content in contents(folder).items():
        for _ in range(40 if name == "run.json" else 3):
            damaged = bytearray(content)
            damaged[random.randrange(len(content))] ^= 1 << random.randrange(8)
            (folder / name).write_bytes(damaged)
            try:
                again = sw.load_predictions(folder)
            except sw.WorkbenchError as error:
                assert str(folder / name) in str(error)
            else:  # Such as a digit beyond a float's precision.
                assert name == "run.json" and again.info == whole.info
        (folder / name).write_bytes(content)


def test_a_run_json_that_was_edited_on_purpose_opens_without_its_checksum(tmp_path):
    file = OLD.save(tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"note": "mine", "checksum": None}))
    assert sw.load_predictions(tmp_path / "run").info["note"] == "mine"


def test_a_run_is_published_where_renaming_works_as_on_windows(tmp_path, monkeypatch):
    rename = Path.rename

    def never_onto_anything(path, target):
        if Path(target).exists():
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")
        return rename(path, target)

    def another_drive(*args):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(Path, "rename", never_onto_anything)
    monkeypatch.setattr("os.path.relpath", another_drive)
    (tmp_path / "run").mkdir()
    run = sw.Predictions(OLD.table, info={"recipe": {"model": str(tmp_path / "model")}})
    for overwrite in (False, True):
        assert sw.load_predictions(run.save(tmp_path / "run", overwrite=overwrite)).recipe == run.recipe


def test_another_tools_run_json_is_not_overwritten(tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with pytest.raises(sw.WorkbenchError, match="is not a run"):
        sw.load_predictions({"0": "wax"}).save(tmp_path, overwrite=True)
    assert (tmp_path / "run.json").read_text() == '{"mine": 1}'
