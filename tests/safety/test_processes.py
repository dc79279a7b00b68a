"""Real processes and signals, over real ptys and sockets, against what `labd sim` serves."""

import json
import signal
import socket
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from labd.config.lab import parse_lab
from labd.service.simulation import served
from labd.store.store import Store
from labd_simulators import Fault
from tests.safety.benches import lab, recipe
from tests.support.command import eventually, labd, labd_json, started
from tests.support.daemon import command, in_thread

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs ptys, signals and prlimit")

HEAT = "heat: {heater: plate, to: 60 degC}"
HEAT_AND_DOSE = recipe(HEAT, "dose: {pump: feed, volume: 1.5 mL, rate: 8 mL/min}")
LAB = lab("{poll: 0.5 s, instruments: {feed: {watchdog: 4 s}, probe: {port: 'tcp://127.0.0.1:1'}}}")


@pytest.fixture
def bench(tmp_path):
    with in_thread(served(parse_lab(LAB))) as ((simulation, _, text), call):
        (tmp_path / "lab.yaml").write_text(text)
        (tmp_path / "run.yaml").write_text(HEAT_AND_DOSE)
        where = ("--lab", tmp_path / "lab.yaml", "--state", tmp_path / "state")
        world = simulation.world

        @contextmanager
        def dosing(**env):
            with started("run", tmp_path / "run.yaml", *where, log=tmp_path / "log", **env) as process:
                eventually(lambda: world.pumps["feed"].moved > 0.2)
                yield process

        def inject(kind, instrument, seconds):
            fault = Fault(kind=kind, instrument=instrument, duration=seconds)
            call(lambda: simulation.inject(fault))

        yield SimpleNamespace(
            folder=tmp_path,
            where=where,
            pump=world.pumps["feed"],
            heater=world.heaters["plate"],
            dosing=dosing,
            inject=inject,
            run=lambda code=0: labd_json("run", tmp_path / "run.yaml", *where, code=code),
        )


def assert_safe(bench):
    assert bench.heater.off_since is not None
    assert not bench.pump.running


def assert_dosed_once(bench):
    assert_safe(bench)
    assert bench.pump.moved == pytest.approx(1.5, abs=0.02)


def test_after_sigkill_the_instruments_stop_themselves_and_the_same_run_goes_on(bench):
    with bench.dosing() as process:
        process.kill()
    eventually(lambda: bench.heater.off_since is not None)
    assert bench.pump.moved < 1.4
    result = bench.run()
    assert (result["run"], result["status"], result["trials"][0]["disturbed"]) == ("r1", "completed", True)
    assert_dosed_once(bench)


def test_under_sigstop_the_instruments_stop_themselves_and_the_run_goes_on_after_it(bench):
    with bench.dosing() as process:
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: bench.heater.off_since is not None)
        assert bench.pump.moved < 1.4
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert_dosed_once(bench)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_leaves_a_safe_bench_and_a_run_to_continue(bench, name):
    with bench.dosing() as process:
        process.send_signal(getattr(signal, name))
        assert process.wait() == 1
    assert_safe(bench)
    assert bench.pump.moved < 1.4
    assert bench.run()["run"] == "r1"
    assert_dosed_once(bench)


def test_ctrl_c_aborts(bench):
    with bench.dosing() as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
    assert_safe(bench)
    assert json.loads(command("show", "r1", "--json", *bench.where[2:]).stdout)["status"] == "aborted"


def test_an_uncertain_dose_exits_with_3_until_it_is_cleared(bench):
    with bench.dosing() as process:
        bench.inject("power_cut", "feed", 1)
        assert process.wait() == 3
    assert_safe(bench)
    assert "mL uncertain" in (bench.folder / "log").read_text()
    command("clear", *bench.where, "--delivered", f"{bench.pump.moved:.3f} mL")
    assert bench.run()["status"] == "completed"
    assert_dosed_once(bench)


def test_a_pty_that_vanishes_and_returns_changes_no_volume(bench):
    with bench.dosing() as process:
        bench.inject("cable_out", "feed", 6)
        assert process.wait() == 0
    assert_dosed_once(bench)


def test_with_a_full_disk_the_run_ends_safely(bench):
    import resource

    (bench.folder / "run.yaml").write_text(HEAT_AND_DOSE + "  - dose: {pump: feed, volume: 1 mL}\n")
    with bench.dosing() as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))  # no file can be written to, the log included
        assert process.wait() != 0
    assert_safe(bench)
    assert bench.pump.moved <= 1.52
    assert bench.run()["run"] == "r1"
    assert bench.pump.moved == pytest.approx(2.5, abs=0.02)


JUMPING_CLOCK = """
import os, time
true = time.time
time.time = lambda: true() + 86400 * os.path.exists(os.environ["JUMP"])
"""


def test_a_jump_of_the_wall_clock_changes_nothing(bench):
    (bench.folder / "sitecustomize.py").write_text(JUMPING_CLOCK)
    (bench.folder / "run.yaml").write_text(HEAT_AND_DOSE + "budget: {time: 1 h}\n")
    with bench.dosing(PYTHONPATH=bench.folder, JUMP=bench.folder / "jump") as process:
        (bench.folder / "jump").touch()
        assert process.wait() == 0
    assert_dosed_once(bench)
    with Store(bench.folder / "state") as store:
        assert store.run("r1").ended - store.run("r1").started < 600
        assert not store.trials.all()[0].disturbed


def test_a_second_labd_gets_neither_the_state_folder_nor_the_ports(bench):
    (bench.folder / "run.yaml").write_text(recipe(HEAT, "dose: {pump: feed, volume: 9 mL, rate: 2 mL/min}"))
    second = ("run", bench.folder / "run.yaml", "--lab", bench.folder / "lab.yaml", "--state")
    with bench.dosing():
        assert "another labd is using" in labd(*second, bench.folder / "state", code=2).stderr
        assert "exclusively lock" in labd_json(*second, bench.folder / "other", code=1)["reason"]
        assert (bench.pump.starts, bench.pump.running, bench.heater.off_since) == (1, True, None)


def test_a_listening_port_that_is_taken_is_known_before_anything_is_switched_on(bench):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        assert listen in labd("run", bench.folder / "run.yaml", *bench.where, "--listen", listen, code=2).stderr
    assert bench.pump.starts == 0
