import pytest

from squad_workbench.storage.cache import Cache, cache_folder, forget_orphans


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))


def test_only_its_owner_can_open_it(tmp_path):
    (tmp_path / "cache" / "older").mkdir(parents=True, mode=0o755)
    assert [cache_folder(kind).stat().st_mode & 0o777 for kind in ("older", "new")] == [0o700, 0o700]


@pytest.mark.parametrize("damage", [lambda content: content.replace(b"wax", b"tar"), lambda content: content[:150]])
def test_a_damaged_entry_is_made_again(damage):
    cache = Cache("things", "bees")
    cache.put("made", b"wax")
    cache.file.write_bytes(damage(cache.file.read_bytes()))
    assert cache.get("made") is None
    assert cache.recall("made", lambda: b"wax") == cache.get("made") == b"wax"


def test_other_shelves_make_room_and_a_full_shelf_keeps_what_it_has():
    old, new = (Cache("things", shelf, limit_gb=0.001) for shelf in ("old", "new"))
    old.put("0", bytes(400_000))
    for key in "012":
        new.put(key, bytes(400_000))
    assert [new.get(key) is not None for key in "012"] == [True, True, False] and not old.file.exists()


def test_no_trace_of_a_text_outlives_its_file(tmp_path):
    cache = Cache("things", "letters")
    for name in ("kept", "secret"):
        (tmp_path / name).touch()
        cache.put(name, name.encode() * 50, tmp_path / name)
    (tmp_path / "secret").unlink()
    forget_orphans("things")
    assert b"secret" not in cache.file.read_bytes() and cache.get("kept")


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert Cache("things", "bees").recall("made", lambda: b"wax") == b"wax"
