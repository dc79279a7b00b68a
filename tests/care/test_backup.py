"""Backups of a live store, and a restore that sets nothing going."""

import shutil
import sqlite3
import threading

import pytest

from labd.store.store import Store
from tests.care.records import fingerprint, query, result
from tests.ops.rig import ASK, HEAT, LAB, recipe
from tests.support.command import eventually
from tests.support.daemon import command, daemon_thread
from tests.support.simulated import Simulated


def test_a_restored_record_is_the_same_and_the_one_it_replaces_is_kept(state, tmp_path):
    shown = [result("show", run, state=state) for run in ("r1", "r2")]
    backup = result("backup", tmp_path, state=state)["backup"]
    (state / "labd.db").write_bytes(b"ruined")
    restored = result("restore", backup, state=state)
    assert [result("show", run, state=state) for run in ("r1", "r2")] == shown
    assert (state / restored["replaced"] / "labd.db").read_bytes() == b"ruined"


def test_a_backup_is_one_instant_of_a_store_that_is_being_written(state, tmp_path):
    done = threading.Event()

    def write(store):
        count = 0
        while not done.wait(0.001):
            count += 1
            with store.database.transaction():
                store.remember("b", "debit", count)
                store.remember("b", "credit", count)

    with Store(state, durable=False) as store:
        writer = threading.Thread(target=write, args=(store,))
        writer.start()
        try:
            for number in range(4):
                eventually(lambda before=store.recall("b"): store.recall("b") != before)  # noqa: B008
                command("backup", tmp_path / f"{number}.db", "--state", state)
        finally:
            done.set()
            writer.join()
    pairs = [query(tmp_path / f"{n}.db", "SELECT value FROM bench_state WHERE bench = 'b'") for n in range(4)]
    assert all(debit == credit for debit, credit in pairs)
    assert len({debit for debit, _ in pairs}) == 4


def test_a_dose_given_after_the_backup_is_not_given_again(tmp_path):
    bench, backup = Simulated(LAB, tmp_path / "state"), tmp_path / "b.db"
    bench.bench.patient = True
    dose = recipe("dose: {pump: feed, volume: 1 mL}")
    with daemon_thread(bench) as daemon:
        daemon.submit(recipe(HEAT, ASK, "dose: {pump: feed, volume: 2 mL}"))
        daemon.submit(dose)
        daemon.question()
        command("backup", backup, "--state", bench.folder)
        assert "shut it down" in command("restore", backup, "--state", bench.folder, code=2).stderr
        daemon.labd("answer")
        daemon.until(daemon.submit(dose), "completed")
    volume = bench.truth.containers["flask"].volume
    assert volume == pytest.approx(54, abs=0.05)
    assert result("restore", backup, state=bench.folder)["ended"] == ["r1", "r2"]
    with daemon_thread(bench) as daemon:
        status = daemon.get("status")
        assert (status["trip"]["cause"], status["runs"], status["questions"]) == ("restored", [], [])
        daemon.labd("act", "dose", "pump=feed", "volume=1 mL", code=1)
        daemon.labd("clear")
        assert daemon.until(daemon.submit(recipe("wait: {duration: 5 min}")))["run"] == "r4", (
            "r3's number is not reused"
        )
    assert bench.truth.containers["flask"].volume == volume
    assert not bench.truth.heaters["plate"].on


def test_a_restore_is_whole_however_late_other_threads_let_go_of_the_file(state, tmp_path, monkeypatch):
    class ClosedByOneThread(sqlite3.Connection):
        def close(self):
            if self.opener is mine:
                super().close()
            else:
                lingering.append(self)

    def connect(*arguments, plain=sqlite3.connect, **options):
        connection = plain(*arguments, factory=ClosedByOneThread, **options)
        connection.opener = threading.current_thread()
        return connection

    query(state / "labd.db", "UPDATE runs SET status = 'held', ended = NULL WHERE id = 'r2'")
    command("backup", tmp_path / "b.db", "--state", state)
    mine, lingering = threading.current_thread(), []
    with monkeypatch.context() as patched:
        patched.setattr(sqlite3, "connect", connect)
        assert result("restore", tmp_path / "b.db", state=state)["ended"] == ["r2"]
    assert result("show", "r2", state=state)["status"] == "aborted"
    assert query(state / "labd.db", "SELECT 1 FROM bench_state WHERE key = 'trip'")


def test_a_restore_fails_if_another_program_holds_back_a_part_of_it(state, tmp_path, monkeypatch):
    def connect(name, plain=sqlite3.connect, **options):
        if ".part" in str(name):
            others.append(plain(name, **options))
        for other in others:
            other.execute("SELECT 1 FROM sqlite_schema").fetchall()
        return plain(name, **options)

    command("backup", tmp_path / "b.db", "--state", state)
    others, before = [], fingerprint(state)
    with monkeypatch.context() as patched:
        patched.setattr(sqlite3, "connect", connect)
        assert "another program has" in command("restore", tmp_path / "b.db", "--state", state, code=2).stderr
    assert fingerprint(state) == before


def test_a_restore_is_refused_while_another_program_has_the_store_open(state, tmp_path):
    command("backup", tmp_path / "b.db", "--state", state)
    with Store(state) as store:
        store.runs.all()
        assert "another program has" in command("restore", tmp_path / "b.db", "--state", state, code=2).stderr
    command("restore", tmp_path / "b.db", "--state", state)


def test_an_interrupted_restore_loses_nothing_that_a_crash_left_in_the_log(state, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    command("backup", tmp_path / "b.db", "--state", state)
    with Store(state) as store:
        store.database.execute("UPDATE sqlite_sequence SET seq = 7 WHERE name = 'runs'")
        crashed = shutil.copytree(state, tmp_path / "crashed")
    with monkeypatch.context() as patched:
        patched.setattr("labd.service.control.restore.put_in_place", interrupted)
        command("restore", tmp_path / "b.db", "--state", crashed, code=130)
    command("restore", tmp_path / "b.db", "--state", crashed)
    assert query(crashed / "labd.db", "SELECT seq FROM sqlite_sequence WHERE name = 'runs'") == [(7,)]


def test_a_dose_under_way_at_the_backup_comes_back_uncertain(state, tmp_path):
    query(
        state / "labd.db", "UPDATE transfers SET status = 'open', confirmed = 0.2, uncertain = 0.8 WHERE owner = 'r1'"
    )
    command("backup", tmp_path / "b.db", "--state", state)
    command("restore", tmp_path / "b.db", "--state", tmp_path / "new")
    assert query(tmp_path / "new/labd.db", "SELECT status FROM transfers WHERE owner = 'r1'") == [("uncertain",)]


def test_what_is_no_sound_backup_replaces_nothing(state, tmp_path):
    before = fingerprint(state)
    command("backup", tmp_path / "good.db", "--state", state)
    (tmp_path / "half.db").write_bytes((tmp_path / "good.db").read_bytes()[:50_000])
    (tmp_path / "text.db").write_text("hello")
    for name in ("half.db", "text.db", "none.db", "state/labd.db", "state"):
        command("restore", tmp_path / name, "--state", state, code=2)
    assert "replaces nothing" in command("backup", tmp_path / "text.db", "--state", state, code=2).stderr
    assert "cannot write" in command("backup", tmp_path / "no/where.db", "--state", state, code=1).stderr
    assert fingerprint(state) == before
    assert (tmp_path / "text.db").read_text() == "hello"
