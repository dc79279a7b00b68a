"""What is refused, what is private, and what is encrypted."""

import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from labd.core.errors import StoreError
from labd.store import database
from labd.store.store import Store
from tests.care.records import KEY, fingerprint, holding, query, result, task
from tests.ops.rig import LAB
from tests.support.daemon import command, daemon_thread


def spoil(path, table):
    page, size = query(path, f"SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = '{table}'")[
        0
    ]
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * 64)


def newer_and_crashed(path):
    """With its last commit still in the log, which an ordinary connection would fold into the file."""
    live = shutil.copy(path, path.with_name("live"))
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.execute("PRAGMA user_version = 9999")
        shutil.copy(f"{live}-wal", f"{path}-wal")


def foreign(path):
    path.unlink()
    query(path, "CREATE TABLE recipes (name)")
    query(path, "PRAGMA user_version = 1")


HARM = {
    "newer": (lambda path: query(path, "PRAGMA user_version = 9999"), "newer release"),
    "newer and crashed": (newer_and_crashed, "newer release"),
    "emptied": (lambda path: path.write_bytes(b""), "is damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:40_000]), "is damaged"),
    "overwritten": (lambda path: path.write_bytes(b"not a database " * 999), "encrypted or damaged"),
    "bad page": (lambda path: spoil(path, "readings"), "is damaged"),
    "another program's": (foreign, "not labd's"),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_or_newer_store_is_refused_and_left_as_it_is(state, tmp_path, harm):
    do, said = HARM[harm]
    do(state / "labd.db")
    before = fingerprint(state)
    for arguments in (["runs"], ["delete", "r1"], ["prune", "--delete-after", "1 s"], ["backup", tmp_path / "b.db"]):
        assert said in command(*arguments, "--state", state, code=2).stderr
    with pytest.raises(StoreError, match=said), daemon_thread(LAB, state):
        pass
    assert fingerprint(state) == before
    assert not list(tmp_path.glob("b.db*"))


def test_of_a_large_store_what_safety_depends_on_is_still_checked(state, monkeypatch):
    monkeypatch.setattr(database, "CHECKED_WHOLE", 0)
    spoil(state / "labd.db", "readings")
    with Store(state) as store, pytest.raises(StoreError, match="is damaged"):
        store.database.execute("SELECT count(*) FROM readings")
    spoil(state / "labd.db", "transfers")
    with pytest.raises(StoreError, match="is damaged"):
        Store(state)


def test_an_older_store_is_brought_up_to_date_whole_or_not_at_all(state, monkeypatch):
    known = database.migrations()
    monkeypatch.setattr(database, "migrations", lambda: known | {99: "CREATE TABLE later (x); NONSENSE;"})
    with pytest.raises(StoreError):
        Store(state)
    assert not query(state / "labd.db", "SELECT 1 FROM sqlite_schema WHERE name = 'later'")
    monkeypatch.setattr(database, "migrations", lambda: known | {99: "CREATE TABLE later (x);"})
    with Store(state) as store:
        assert (len(store.runs.all()), store.database.execute("SELECT * FROM later")) == (2, [])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("copied", [False, True])
def test_the_state_folder_and_all_in_it_are_private(state, tmp_path, copied):
    folder = state if copied else tmp_path / "new"
    folder.mkdir(exist_ok=True)
    for path in [folder, *folder.glob("labd.db")]:
        path.chmod(0o777)
    with daemon_thread(LAB, folder):
        command("backup", tmp_path / "b.db", "--state", folder)
        paths = [folder, *folder.iterdir(), tmp_path / "b.db"]
        assert folder / "labd.db-wal" in paths
        assert [path.name for path in paths if path.stat().st_mode & 0o077] == []


def test_with_a_key_no_file_ever_has_plain_text(tmp_path, monkeypatch):
    pytest.importorskip("sqlcipher3")
    monkeypatch.setenv("LABD_STORE_KEY", KEY)
    state = tmp_path / "state"
    with Store(state) as store:  # keeps the write-ahead log in place
        assert len(store.runs.all()) == 0
        task(state, "xylophonine")
        assert store.database.execute("SELECT count(*) FROM checkpoints") == [(1,)]
        command("backup", tmp_path / "b.db", "--state", state)
        assert (state / "labd.db-wal").stat().st_size > 0
        assert [holding(tmp_path, word) for word in ("xylophonine", "SQLite format", "probe.temp", KEY)] == [[]] * 4
    command("restore", tmp_path / "b.db", "--state", tmp_path / "other")
    assert result("show", state=tmp_path / "other")["name"] == "xylophonine"
    command("delete", "r1", "--state", state)
    assert result("runs", state=state) == []


def test_an_existing_store_is_encrypted_whole_and_a_wrong_key_says_so(state, monkeypatch):
    sqlcipher3 = pytest.importorskip("sqlcipher3")
    shown = result("show", "r1", state=state)
    assert "set LABD_STORE_KEY" in command("encrypt", "--state", state, code=2).stderr
    monkeypatch.setenv("LABD_STORE_KEY", KEY)
    assert "run `labd encrypt`" in command("runs", "--state", state, code=2).stderr
    assert holding(state, "xylophonine") == ["labd.db"]
    command("encrypt", "--state", state)
    assert holding(state, "xylophonine") == []
    assert result("show", "r1", state=state) == shown
    assert "already" in command("encrypt", "--state", state, code=2).stderr
    with closing(sqlcipher3.connect(state / "labd.db")) as shell:
        shell.execute(f'PRAGMA key = "{KEY}"')
        assert shell.execute("SELECT count(*), auto_vacuum FROM runs, pragma_auto_vacuum").fetchall() == [(2, 2)]
    before = fingerprint(state)
    for key, said in (("another long key", "is not the key of"), ("", "set LABD_STORE_KEY"), ("short", "too short")):
        monkeypatch.setenv("LABD_STORE_KEY", key)
        assert said in command("runs", "--state", state, code=2).stderr
    assert fingerprint(state) == before


def test_a_key_without_the_extra_makes_no_plain_store(tmp_path, monkeypatch):
    monkeypatch.setenv("LABD_STORE_KEY", KEY)
    monkeypatch.setitem(sys.modules, "sqlcipher3", None)
    with pytest.raises(StoreError, match=r"labd\[encrypt\]"):
        Store(tmp_path)
    assert not list(tmp_path.iterdir())
