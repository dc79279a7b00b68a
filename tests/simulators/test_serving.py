"""Real ptys and loopback ports, with other people's clients."""

import asyncio
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import ika
import nesp_lib
import pytest
import serial

from labd_simulators import serve
from tests.simulators.benches import Wire
from tests.support.needs import need

needs_ptys = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no ptys")


@contextmanager
def served(wire, **options):
    """The port, and a way to call something in the thread that serves it."""
    loop = asyncio.new_event_loop()
    server = serve(wire.sim, **options)
    (port,) = loop.run_until_complete(server.__aenter__()).values()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield port, loop.call_soon_threadsafe
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(server.__aexit__(None, None, None))
        loop.close()


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def name_of(port):
    with serial.serial_for_url(port, timeout=20) as line:
        line.write(b"IN_NAME\r\n")
        return line.readline()


@needs_ptys
def test_a_pty_vanishes_with_its_cable_and_returns_under_the_same_name():
    wire = Wire("ika")
    with served(wire) as (port, call):
        assert name_of(port) == name_of(port) == b"RCT digital\r\n"
        with serial.Serial(port, timeout=20) as line:
            call(wire.fault, "cable_out")
            with pytest.raises(serial.SerialException):
                line.read()
        assert not Path(port).is_symlink()
        call(wire.sim.repair)
        until(Path(port).exists)
        assert name_of(port) == b"RCT digital\r\n"
    assert not Path(port).parent.exists()


def test_a_socket_outlives_a_client_that_dies_before_its_reply():
    with served(Wire("ika"), ptys=False) as (port, _):
        assert port.startswith("socket://127.0.0.1:")
        with socket.create_connection(("127.0.0.1", int(port.rpartition(":")[2]))) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(b"IN_PV_2\r\n")
        assert name_of(port) == b"RCT digital\r\n"


def test_what_is_said_unasked_arrives_unasked():
    with served(Wire("atlas-pump"), ptys=False) as (port, _), serial.serial_for_url(port, timeout=20) as line:
        line.write(b"C,0\rD,0.5\r")
        assert line.read_until(b"*DONE,0.50\r").endswith(b"*OK\r*OK\r*DONE,0.50\r")


@needs_ptys
@pytest.mark.parametrize("safe_mode_timeout", [0, 30])
def test_nesp_lib_doses(safe_mode_timeout):
    wire = Wire("new-era")
    with served(wire) as (path, _), nesp_lib.Port(path, 19200) as port:
        pump = nesp_lib.Pump(port, safe_mode_timeout_s=safe_mode_timeout)
        pump.syringe_diameter_mm = 30.0
        pump.pumping_direction = nesp_lib.PumpingDirection.INFUSE
        pump.pumping_volume_ml = 0.1
        pump.pumping_rate_ml_per_min = 20.0
        pump.run()
        assert (pump.model_number, pump.volume_infused_ml, pump.pumping_rate_ml_per_min) == (1000, 0.1, 20)
        pump.safe_mode_timeout_s = 0  # ends its heartbeat thread
    assert wire.flask.volume == pytest.approx(50.1)


def test_ika_control_heats_and_stirs():
    wire = Wire("ika", quirks=["ret"], probe=True)

    async def use():
        async with serve(wire.sim, ptys=False) as ports:
            plate = ika.Hotplate(ports["line"].removeprefix("socket://"))
            await plate.set("process", 60)
            await plate.set("shaker", 300)
            await plate.control("heater", True)
            await plate.control("motor", True)
            state = await plate.get()
            plate.hw.close()
            return state

    state = asyncio.run(use())
    assert state["process_temp"] == {"setpoint": 60, "actual": pytest.approx(22, abs=0.5), "active": True}
    assert (state["speed"]["setpoint"], state["speed"]["active"]) == (300, True)
    assert wire.world.heaters["it"].on


def mbpoll(port, *options, write=()):
    if port.startswith("tcp://"):
        where = ["-m", "tcp", "-p", port.rpartition(":")[2], "127.0.0.1"]
    else:
        where = ["-m", "rtu", "-P", "none", port]
    command = [need("mbpoll"), "-1", "-o", "10", *options, *where, *write]
    output = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    return [float(value) for value in re.findall(r"^\[\d+\]:\s+(\S+)", output, re.MULTILINE)]


@pytest.mark.parametrize("line", ["tcp://it", pytest.param("line", marks=needs_ptys)])
def test_mbpoll_reads_a_hamilton_block_by_the_manuals_numbers(line):
    scenario = {"containers": {"flask": {"contents": {"HCl": 1e-4}}}}
    with served(Wire("modbus-sensor", port=line, map="hamilton-arc-ph", scenario=scenario)) as (port, _):
        assert mbpoll(port, "-t", "4:float", "-r", "2090", "-c", "5")[1:] == pytest.approx([4, 0, 0, 14], abs=0.02)


@needs_ptys
def test_mbpoll_sets_a_eurotherm_and_reads_its_float_mirror():
    wire = Wire("eurotherm")
    with served(wire) as (port, _):
        mbpoll(port, "-0", "-r", "2", write=["605"])
        assert mbpoll(port, "-0", "-B", "-t", "4:float", "-r", str(0x8000 + 2 * 5)) == [60.5]
    assert (wire.world.heaters["it"].setpoint, wire.world.heaters["it"].stored_writes) == (60.5, 1)
