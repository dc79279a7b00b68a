"""Rules 34, 35 and 37, with real processes: nothing delays a stop, a stop lasts, and every start makes safe first."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from labd.bench.naming import bench_name
from labd.config.lab import load_lab, parse_lab
from labd.core.errors import StoreError
from labd.service.simulation import served
from labd.store.events import Events
from labd.store.marks import RESTORED, STOPPED, Marks
from labd.store.store import Store
from labd_simulators import Fault
from tests.safety.benches import lab, recipe
from tests.safety.test_restarts import fill_disk
from tests.support.command import eventually, labd, labd_json
from tests.support.daemon import command, daemon_process, in_thread

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs ptys, signals and prlimit")

# A bath has no watchdog, so only labd can switch it off.
LAB = lab("{poll: 0.5 s, instruments: {probe: {port: 'tcp://127.0.0.1:1'}}}", heater="julabo")
RUN = recipe("heat: {heater: plate, to: 60 degC}", "dose: {pump: feed, volume: 9 mL, rate: 1 mL/min}")


@pytest.fixture
def bench(tmp_path):
    with in_thread(served(parse_lab(LAB))) as ((simulation, _, text), call):
        (file := tmp_path / "lab.yaml").write_text(text)
        world, state = simulation.world, tmp_path / "state"

        @contextmanager
        def busy(**env):
            with daemon_process(file, state, **env) as daemon:
                daemon.submit(RUN)
                eventually(lambda: world.pumps["feed"].running)
                yield daemon

        def edit(change):
            data = YAML().load(file)
            change(data["instruments"])
            file.write_text(json.dumps(data))

        yield SimpleNamespace(
            file=file,
            state=state,
            where=("--lab", file, "--state", state),
            busy=busy,
            edit=edit,
            unplug=lambda name: call(lambda: simulation.inject(Fault(kind="cable_out", instrument=name))),
            heating=lambda: world.heaters["plate"].off_since is None,
            pump=world.pumps["feed"],
        )


def killed(bench):
    with bench.busy():
        pass
    assert bench.heating()


@pytest.mark.parametrize("ending", ["stop", "abort"])
def test_do_not_continue_outlasts_a_full_disk_and_a_restart(bench, ending):
    import resource

    with bench.busy() as daemon:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, 0))  # not even a spare file can be written
        daemon.labd(ending)
    starts = bench.pump.starts
    with daemon_process(bench.file, bench.state) as daemon:
        assert daemon.until("r1")["status"] == "aborted"
        status = daemon.get("status")
        assert (bool(status["trip"]), bool(status["not_ready"])) == (ending == "stop", ending == "abort")
    assert (bench.heating(), bench.pump.starts) == (False, starts)
    assert not [*bench.state.glob("*stopped"), *bench.state.glob("*aborted-*")]


def test_a_trip_outlasts_a_full_disk_with_its_reason(make):
    bench = make("interlocks: {warm: {when: probe.temperature > 26 degC, then: trip}}")
    experiment = recipe("heat: {heater: plate, to: 60 degC}", "wait: {duration: 1 h}")
    bench.run(experiment, at={10: fill_disk}, dies=lambda *_: bool(bench.said("trip")))
    bench.truth.containers["flask"].temperature = 20
    assert bench.live(lambda service: service.status()).trip.reason.startswith("interlock warm")


HUNG_DISK = """
import os, sys, time
def hang(event, arguments):
    if event in ("open", "os.rename", "os.mkdir", "sqlite3.connect") and os.environ["HUNG"] in str(arguments[0]):
        if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            time.sleep(1e6)
sys.addaudithook(hang)
"""


@pytest.mark.parametrize("daemon_lives", [True, False])
def test_a_stop_waits_for_no_disk(bench, tmp_path, daemon_lives):
    (tmp_path / "sitecustomize.py").write_text(HUNG_DISK)
    with bench.busy() as daemon:
        if not daemon_lives:
            daemon.process.send_signal(signal.SIGSTOP)
        said = labd("stop", *bench.where, PYTHONPATH=tmp_path, HUNG=bench.state).stdout
        assert "Every instrument has confirmed" in said
        assert daemon_lives or "NOT tripped" in said
        assert not bench.heating()
        assert not bench.pump.running


def test_sigterm_works_with_standard_error_blocked(bench):
    read, write = os.pipe()
    os.set_blocking(write, False)
    with pytest.raises(BlockingIOError):  # noqa: PT012
        while True:
            os.write(write, b"x" * 4096)
    os.set_blocking(write, True)
    (file := bench.file.with_name("run.yaml")).write_text(RUN)
    with subprocess.Popen(
        [sys.executable, "-m", "labd", "run", file, *bench.where], stdout=-3, stderr=write
    ) as process:
        try:
            eventually(bench.heating)
            process.terminate()
            process.wait(60)
        finally:
            process.kill()
            os.close(read), os.close(write)
    assert not bench.heating()


def test_a_stop_goes_ahead_of_waiting_requests_and_of_half_sent_ones(bench):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with bench.busy() as daemon, ExitStack() as stack:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
        address = urlsplit(daemon.url)

        def send(text):
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port), 30))
            connection.sendall(text.encode())
            return connection

        def post(path, body="{}"):
            head = f"POST /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {daemon.token}\r\n"
            return send(f"{head}Content-Length: {len(body)}\r\n\r\n{body}")

        for _ in range(1100):
            send("GET /healthz HTTP/1.1\r\nHost: loc")
        daemon.get("status")
        daemon.process.send_signal(signal.SIGSTOP)  # so that all of them are waiting at once
        for number in range(200):
            post("runs/r1/tell", json.dumps({"text": f"note {number}"}))
        stop = post("stop")
        daemon.process.send_signal(signal.SIGCONT)
        assert b"200 OK" in stop.recv(100)
        told = daemon.get("runs/r1/events", limit=1000)
        tripped = daemon.get("status")["trip"]["at"]
        assert sum(each["kind"] == "note" and each["at"] < tripped for each in told) < 50
        assert not bench.heating()


def taken_port(stack, bench):
    return "--listen", f"127.0.0.1:{stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"


def typo(stack, bench):
    bench.edit(lambda instruments: instruments["probe"].update(driver="modbus-sensr"))
    return "--listen", "127.0.0.1:0"


def ruined_store(stack, bench):
    for part in bench.state.glob("labd.db*"):
        part.write_bytes(b"ruined")
    return "--listen", "127.0.0.1:0"


@pytest.mark.parametrize("obstacle", [taken_port, typo, ruined_store])
def test_a_start_that_fails_still_makes_safe(bench, obstacle):
    killed(bench)
    with ExitStack() as stack:
        assert "confirmed the safe state" in labd("serve", *bench.where, *obstacle(stack, bench), code=2).stderr
    assert not bench.heating()


@pytest.mark.parametrize("how", ["stop", "serve"])
def test_a_heater_that_has_left_the_lab_file_is_switched_off(bench, how):
    killed(bench)
    bench.edit(lambda instruments: instruments.pop("plate"))
    if how == "stop":
        assert labd_json("stop", *bench.where)["unconfirmed"] == []
    else:
        with daemon_process(bench.file, bench.state) as daemon:
            assert daemon.get("status")["trip"] is None
    assert not bench.heating()


def test_one_that_has_left_and_does_not_answer_is_never_called_confirmed(bench):
    killed(bench)
    bench.edit(lambda instruments: instruments.pop("plate"))
    bench.unplug("plate")
    with daemon_process(bench.file, bench.state) as daemon:
        assert "no longer in the lab file" in daemon.get("status")["trip"]["reason"]
        assert daemon.labd_json("stop", code=1)["unconfirmed"] == ["plate"]
        assert daemon.until("r1")["safe"] is False
    assert labd_json("stop", *bench.where, code=1)["unconfirmed"] == ["plate"]


KILLED_AT = """
import os, sys
left = [int(os.environ["KILL_AT"])]
def kill(event, arguments):
    if event in ("os.rename", "os.remove", "os.link") and "labd.db" in str(arguments[0]):
        left[0] -= 1
        if not left[0]:
            os._exit(9)
sys.addaudithook(kill)
"""


def test_a_restore_that_is_killed_leaves_a_record(bench, tmp_path):
    killed(bench)
    backup = json.loads(command("backup", tmp_path, "--json", "--state", bench.state).stdout)["backup"]
    (tmp_path / "sitecustomize.py").write_text(KILLED_AT)
    for moment in range(1, 20):
        ended = labd("restore", backup, "--state", bench.state, code=None, PYTHONPATH=tmp_path, KILL_AT=moment)
        assert json.loads(command("runs", "--json", "--state", bench.state).stdout)
        if ended.returncode == 0:
            break
    assert moment > 1
    trip = trip_of(bench.file, bench.state)
    assert (trip["cause"], trip["later"]) == ("restored", {})


def trip_of(lab_file, state):
    return json.loads(command("status", "--json", "--lab", lab_file, "--state", state).stdout)["trip"]


def as_real(bench):
    """A lab file for the same ports that does not say that they are simulated."""
    data = YAML().load(bench.file)
    del data["simulated"]
    (file := bench.file.with_name("real.yaml")).write_text(json.dumps(data))
    return file


@pytest.mark.parametrize("folder", ["state", "new"])
def test_a_backup_from_before_the_first_real_run_trips_the_bench_too(bench, tmp_path, folder):
    Store(bench.state).close()
    command("backup", tmp_path / "b.db", "--state", bench.state)
    killed(bench)
    real, state = as_real(bench), tmp_path / folder
    command("restore", tmp_path / "b.db", "--state", state)
    if folder == "state":
        assert trip_of(bench.file, state)["cause"] == "restored"
        command("clear", *bench.where)  # which is the simulated bench's trip alone
    assert "`labd refill`" in trip_of(real, state)["remedy"]
    command("clear", "--lab", real, "--state", state)
    assert trip_of(real, state) is None


@pytest.mark.parametrize(("mark", "said"), [(STOPPED, "could not be recorded"), (RESTORED, "lost or restored")])
def test_a_simulated_bench_leaves_the_real_ones_mark_alone(bench, mark, said):
    Marks(bench.state).put(mark)
    with daemon_process(bench.file, bench.state) as daemon:
        assert daemon.get("status")["trip"] is None
    assert said in trip_of(as_real(bench), bench.state)["reason"]


@pytest.mark.parametrize("driven", ["real", "simulated"])
def test_a_stop_with_a_simulated_lab_file_trips_the_real_bench_if_that_was_driven_last(bench, driven):
    real = as_real(bench)
    with daemon_process(real if driven == "real" else bench.file, bench.state):
        pass
    labd("stop", *bench.where)
    assert trip_of(bench.file, bench.state)["cause"] == "stop"
    assert bool(trip_of(real, bench.state)) == (driven == "real")


def test_a_restore_keeps_all_that_the_backups_trip_had_found(bench, tmp_path):
    with daemon_process(bench.file, bench.state) as daemon:
        for actor in ("first", "second"):
            daemon.http.post("/api/v1/stop", headers={"Labd-Actor": actor}).raise_for_status()
    command("backup", tmp_path / "b.db", "--state", bench.state)
    command("restore", tmp_path / "b.db", "--state", bench.state)
    assert "by first; emergency stop by second; the record was restored" in trip_of(bench.file, bench.state)["reason"]


def test_the_status_warns_of_heat_that_was_set_by_hand_before_a_kill(bench):
    with daemon_process(bench.file, bench.state) as daemon:
        daemon.labd("act", "heat", "heater=plate", "to=40 degC")
    assert "MAY STILL BE ON" in command("status", *bench.where).stdout
    labd("stop", "--no-trip", *bench.where)
    assert "MAY STILL BE ON" not in command("status", *bench.where).stdout


@pytest.mark.parametrize("stopped", [False, True])
def test_a_record_that_has_gone_missing_trips_the_bench(bench, stopped):
    killed(bench)
    for part in bench.state.glob("labd.db*"):
        part.unlink()
    if stopped:
        labd("stop", *bench.where)
    with daemon_process(bench.file, bench.state) as daemon:
        assert "record was missing" in daemon.get("status")["trip"]["reason"]


def test_a_stop_keeps_the_reason_of_a_trip_that_could_not_be_recorded(bench):
    killed(bench)
    marks = Marks(bench.state, bench_name(load_lab(bench.file)))
    marks.put(STOPPED, "interlock the flask is too hot")
    labd("stop", *bench.where)
    trip = trip_of(bench.file, bench.state)
    assert trip["reason"] == "the flask is too hot"
    assert "emergency stop" in str(trip["later"])
    assert not marks.read()


def test_a_run_whose_end_cannot_be_recorded_says_so_and_fails(tmp_path, monkeypatch):
    def save(self, bench, event, plain=Events.save):
        if event.kind == "run_ended":
            raise StoreError("database or disk is full")
        plain(self, bench, event)

    monkeypatch.setattr(Events, "save", save)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.yaml").write_text(LAB)
    (tmp_path / "run.yaml").write_text(recipe("wait: {duration: 1 s}"))
    assert "RECORD IS INCOMPLETE" in command("run", "run.yaml", "--simulate", "--state", "state", code=1).stdout
