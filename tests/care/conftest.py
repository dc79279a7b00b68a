import shutil

import pytest

from tests.care.records import task


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    for name in ("LABD_STORE_KEY", "CREDENTIALS_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def two_tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-tasks")
    for word in ("xylophonine", "quokkamide"):
        task(folder, word)
    return folder


@pytest.fixture
def state(two_tasks, tmp_path):
    """A state folder with r1, of xylophonine, and r2, of quokkamide."""
    return shutil.copytree(two_tasks, tmp_path / "state")
