"""`labd stop` and its kin, against instruments on ptys in real time."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from labd.config.lab import load_lab
from labd.core.events import Stop
from labd.service.hosting import hosted
from labd.store.store import Store
from tests.daemon.stations import DOSING, LAB, heating
from tests.support.command import LABD, environment, eventually, labd
from tests.support.daemon import Daemon, command, daemon_process, in_thread, instruments

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs ptys and POSIX signals")

SLOW_DOSE = """
procedure:
  - heat: {heater: plate, to: 60 degC}
  - dose: {pump: feed, volume: 5 mL, rate: 1 mL/min}
"""
SPY = """
import pathlib, sys, threading
threads = set()
def spy(event, _):
    if event == "import" and (name := threading.current_thread().name) not in threads:
        if name == "MainThread" or "bench" in name:
            threads.add(name)
            pathlib.Path(__file__).with_name("imports").write_text(" ".join(threads))
sys.addaudithook(spy)
"""
HOLDER = """
import pathlib, sys
from labd.store.folder import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def active(truth):
    return heating(truth) | {name for name, pump in truth.pumps.items() if pump.running}


@pytest.fixture
def bench(tmp_path):
    lab, state = tmp_path / "served.yaml", tmp_path / "state"
    with instruments(LAB, lab) as look:

        def heat():
            """As a dead daemon would have left it."""
            look(lambda truth: truth.heaters["plate"].set(on=True, setpoint=80))
            assert look(active) == {"plate"}

        def unplug(name):
            lab.write_text(lab.read_text().replace(load_lab(lab).instruments[name].port, str(tmp_path / "unplugged")))

        def offline(*arguments, code=0):
            return json.loads(command(*arguments, "--lab", lab, "--state", state, "--json", code=code).stdout)

        @contextmanager
        def serving(mode="daemon"):
            with in_thread(hosted(load_lab(lab), state, mode, "127.0.0.1:0")) as (service, call):
                daemon = Daemon(state, service=service, call=call)
                with daemon.http:
                    yield daemon

        yield SimpleNamespace(
            lab=lab, state=state, look=look, heat=heat, unplug=unplug, offline=offline, serving=serving
        )


def test_a_hung_daemon_is_ended_and_its_run_does_not_come_back(bench):
    with daemon_process(bench.lab, bench.state) as daemon:
        run = daemon.submit(SLOW_DOSE)
        eventually(lambda: bench.look(active) == {"plate", "feed"})
        daemon.process.send_signal(signal.SIGSTOP)
        saved = bench.lab.read_text()
        bench.lab.write_text("edited: [meanwhile")
        report = daemon.labd_json("stop")  # with no --lab, from a folder that has none
        assert (report["ended"], report["unconfirmed"], report["tripped"]) == (daemon.process.pid, [], True)
        assert daemon.process.wait() == -signal.SIGKILL
    assert bench.look(active) == set()
    assert daemon.token not in daemon.log.read_text()
    assert daemon.labd_json("status")["trip"]["reason"] == "emergency stop by ada"
    daemon.labd("clear")

    bench.lab.write_text(saved)
    with bench.serving() as daemon:
        assert daemon.get(f"runs/{run}")["status"] == "aborted"
        eventually(lambda: not daemon.get("status")["instruments"]["feed"]["pumping"])
        level, really = daemon.get("status")["containers"]["flask"], bench.look(lambda truth: truth.pumps["feed"].moved)
        assert level["low"] - 0.01 <= 50 + really <= level["high"] + 0.01
        assert bench.look(lambda truth: (active(truth), truth.pumps["feed"].starts)) == (set(), 1)


def test_no_trip_makes_safe_after_a_crash_and_the_run_goes_on_until_sigterm(bench):
    with daemon_process(bench.lab, bench.state) as daemon:
        run = daemon.submit(DOSING)
        daemon.question()
    assert bench.look(active) == {"plate"}
    assert not bench.offline("stop", "--no-trip")["tripped"]
    assert bench.look(active) == set()
    assert "unfinished" in daemon.labd("status").stdout

    with daemon_process(bench.lab, bench.state) as daemon:
        eventually(lambda: bench.look(active) == {"plate"})
        assert daemon.question()["run"] == run
        with daemon.http.stream("GET", "/api/v1/events") as stream:
            daemon.process.terminate()
            assert daemon.process.wait() == 0
            stream.read()  # it is ended in good order
    assert bench.look(active) == set()
    assert not (bench.state / "daemon.json").exists()
    assert {json.loads(line)["level"] for line in daemon.log.read_text().splitlines()} <= {"info", "warning"}


def test_with_no_daemon_the_trip_and_the_levels_reach_the_next_one(bench):
    assert bench.offline("status") == {"daemon": None}
    assert not bench.state.exists()
    bench.heat()
    assert bench.offline("stop")["unconfirmed"] == []
    assert bench.look(active) == set()
    bench.heat()
    bench.offline("refill", "syringe", "3 mL")
    assert bench.offline("status")["containers"]["syringe"]["high"] == 3
    assert bench.look(active) == {"plate"}  # neither touched an instrument
    with bench.serving("one_run") as daemon:
        status = daemon.get("status")
        assert (status["trip"]["cause"], status["containers"]["syringe"]["high"]) == ("stop", 3)
        assert "labd serve" in daemon.http.post("/api/v1/runs", content=DOSING).text
    assert bench.offline("clear")["cleared"] == ["cleared the trip: emergency stop by ada"]
    assert bench.offline("status")["trip"] is None


def test_a_stop_of_a_bench_that_is_tripped_already_is_on_the_record_of_the_run_that_it_ends(bench):
    with bench.serving() as daemon:
        run = daemon.submit(DOSING)
        daemon.question()
    trip = {"cause": "interlock", "reason": "too hot", "remedy": "Let it cool.", "at": 1.0}
    with Store(bench.state) as store:  # as a daemon leaves it that dies between a trip and the end of its run
        store.remember(daemon.service.bench.name, "trip", trip)
    bench.offline("stop")
    assert bench.offline("status")["trip"].items() >= trip.items()
    with Store(bench.state) as store:
        assert store.run(run).status == "aborted"
        (stop,) = store.events.of_kind(run, Stop)
    assert (stop.actor, stop.remedy) == ("ada", "Let it cool.")


def test_a_dead_daemons_pid_and_port_are_left_to_their_new_owners(bench):
    bench.offline("clear")
    reader = "import sys; lock = open(sys.argv[1]); print(flush=True); input()"
    with (
        subprocess.Popen([sys.executable, "-c", reader, bench.state / "lock"], stdin=-1, stdout=-1) as stranger,
        socket.create_server(("127.0.0.1", 0)) as port,
    ):
        stranger.stdout.readline()
        (bench.state / "token").write_text("t" * 40)
        contact = {"url": f"http://127.0.0.1:{port.getsockname()[1]}", "pid": stranger.pid, "virtual": False}
        (bench.state / "daemon.json").write_text(json.dumps(contact))
        assert bench.offline("stop")["ended"] is None
        port.setblocking(False)
        with pytest.raises(BlockingIOError):
            port.accept()

        port.close()
        with subprocess.Popen([sys.executable, "-c", HOLDER, bench.state], stdin=-1, stdout=-1) as hung:
            hung.stdout.readline()
            assert bench.offline("stop")["ended"] == hung.pid
        assert stranger.poll() is None
        stranger.communicate(b"\n")


def test_a_damaged_store_keeps_neither_the_bench_from_safety_nor_the_trip_from_the_next_daemon(bench):
    bench.state.mkdir()
    (bench.state / "labd.db").write_bytes(b"not a database" * 100)
    bench.heat()
    assert "could not be written" in bench.offline("stop")["notes"][-1]
    assert bench.look(active) == set()
    (bench.state / "labd.db").unlink()
    with bench.serving() as daemon:
        assert daemon.get("status")["trip"]["cause"] == "stop"


def test_a_full_disk_and_a_locked_store_delay_no_instrument(bench):
    import resource

    bench.offline("clear")
    bench.heat()
    with (
        closing(sqlite3.connect(bench.state / "labd.db", isolation_level=None)) as database,
        subprocess.Popen(
            [*LABD, "stop", "--lab", bench.lab, "--state", bench.state],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),  # no file can grow
            env=environment(),
            stdout=subprocess.PIPE,
        ) as stop,
    ):
        database.execute("BEGIN EXCLUSIVE")
        eventually(lambda: not bench.look(active))
        database.execute("ROLLBACK")
        assert b"could not be written" in stop.stdout.read()
        assert stop.wait() == 0
    assert bench.offline("status")["trip"]["cause"] == "stop"
    assert bench.offline("clear")["cleared"]


def test_what_cannot_be_reached_or_read_is_reported_and_the_rest_is_stopped(bench, monkeypatch):
    monkeypatch.setattr("labd.bench.safe.PATIENCE", 2)
    bench.unplug("other")
    bench.lab.write_text(bench.lab.read_text().replace("driver: new-era", "driver: new-erra"))
    bench.heat()
    report = bench.offline("stop", code=1)
    assert {"feed", "other"} <= set(report["unconfirmed"])
    assert "switch it off by hand" in " ".join(report["notes"])
    assert bench.look(active) == set()


def test_with_no_daemon_the_stop_commands_wait_for_neither_the_interlocks_nor_the_store(bench):
    bench.lab.write_text(bench.lab.read_text() + "interlocks: {hot: {when: probe.temperature > 90 degC, then: trip}}\n")
    with bench.serving():
        pass
    bench.heat()
    done = labd("stop", "--no-trip", "--lab", bench.lab, "--state", bench.state, PYTHONPROFILEIMPORTTIME=1)
    assert bench.look(active) == set()
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert not {"lark", "sqlite3", "numpy"} & set(imported[: imported.index("labd.bench.offline_stop")])


def test_instruments_that_an_edit_has_put_under_the_interlocks_are_stopped_by_the_copy(bench):
    with bench.serving():
        pass
    bench.lab.write_text(bench.lab.read_text().replace("instruments:", "instruments: {}\ninterlocks:", 1))
    bench.heat()
    assert "as labd last loaded it" in " ".join(bench.offline("stop")["notes"])
    assert bench.look(active) == set()


def test_the_benchs_own_thread_waits_for_no_import(bench, tmp_path):
    """It would read the disk, and hold up a stop for as long as it takes."""
    (tmp_path / "sitecustomize.py").write_text(SPY)
    with daemon_process(bench.lab, bench.state, PYTHONPATH=str(tmp_path)) as daemon:
        daemon.labd("act", "heat", "heater=plate", "to=30 degC")
        daemon.labd("act", "wait", "stable=probe.temperature", "within=5 K", "duration=2 s", "timeout=1 min")
    assert (tmp_path / "imports").read_text().split() == ["MainThread"]


def test_a_daemon_that_waits_for_a_silent_instrument_is_not_taken_for_hung(bench, monkeypatch):
    monkeypatch.setattr("labd.service.control.emergency.CONFIRMING", 0)
    monkeypatch.setattr("labd.bench.safe.PATIENCE", 2.5)
    bench.unplug("other")
    with bench.serving() as daemon:
        report = daemon.labd_json("stop", code=1)
        monkeypatch.setattr("labd.bench.safe.PATIENCE", 0.1)
    assert (report["daemon"], report["ended"]) == (True, None)
    assert "other" in report["unconfirmed"]


def test_a_stop_during_a_shutdown_still_trips_the_next_daemon(bench):
    with bench.serving() as daemon:
        daemon.call(daemon.service.close)
        assert daemon.post("clear", 503)["error"]["code"] == "closing"
        assert daemon.labd_json("stop")["daemon"]
    with bench.serving() as daemon:
        assert daemon.get("status")["trip"]["cause"] == "stop"


def test_a_pump_that_was_reset_tells_labd_stop_and_the_record_learns_of_it(bench):
    bench.offline("stop", "--no-trip")  # a simulated NE-1000 starts with its power-up alarm
    with Store(bench.state) as store:
        assert [(each.kind, each.data["alarm"]) for each in store.events.all()] == [("alarm", "reset")]


def test_with_no_lab_file_at_all_stop_says_that_it_did_nothing(tmp_path):
    assert "NOTHING WAS STOPPED" in command("stop", "--state", tmp_path / "state", code=2).stderr


@pytest.mark.parametrize("name", ["status", "stop"])
def test_with_a_daemon_nothing_heavy_is_imported_and_no_proxy_is_used(daemon, name):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{proxy.getsockname()[1]}")
        done = labd(name, "--state", daemon.state, PYTHONPROFILEIMPORTTIME=1, no_proxy="", NO_PROXY="", **proxies)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"labd.config", "fastapi", "httpx", "httpx2", "numpy", "pint", "rich", "structlog", "psutil"}
