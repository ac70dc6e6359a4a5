import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    """Notes, exports and saved runs go to the working folder."""
    monkeypatch.chdir(tmp_path)
