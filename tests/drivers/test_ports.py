"""Real ptys and sockets, in real time."""

import asyncio
import os
import socket
import threading
import time

import pytest

from labd_drivers import Line, SerialSettings, instrument, ports, urgent
from labd_drivers.diagnose import likely_cause
from labd_drivers.errors import DriverError, PortError
from tests.drivers.harness import WEIGHT, Wire, adapter, balance_on_a_pty, make, needs_ptys, run


async def failure(driver):
    with pytest.raises(DriverError) as caught:
        await driver.read()
    await driver.line.close()
    return caught.value


@needs_ptys
def test_a_usb_adapter_is_found_again_under_another_name(monkeypatch):
    plugged = []
    monkeypatch.setattr(ports, "comports", lambda: plugged)

    async def script():
        balance = instrument("mettler", "usb://A1")
        for generation in (1, 2):
            with balance_on_a_pty() as other, balance_on_a_pty() as device:
                plugged[:] = [adapter(other if generation == 1 else device, "a1")]
                with urgent():
                    assert await balance.read() == {"mass": 12.5}
                assert balance.line.generation == generation
            plugged.clear()
            with pytest.raises(PortError):
                await balance.read()
        assert "no such port" in likely_cause(await failure(balance))

    asyncio.run(script())


@needs_ptys
def test_a_port_has_one_owner_and_seven_bit_settings_reopen_on_a_pty():
    async def script():
        with balance_on_a_pty(b"RCT digital\r\n") as device:
            for _ in range(2):
                plate = instrument("ika", device)
                async with plate.line:
                    assert await plate.identify() == "IKA RCT digital"
                    assert "in use" in likely_cause(await failure(instrument("ika", device)))

    asyncio.run(script())


@needs_ptys
def test_a_port_that_takes_no_bytes_delays_no_other_and_is_given_up():
    async def script():
        master, slave = os.openpty()  # whose far end never reads
        with balance_on_a_pty() as device:
            wedged, balance = Line(os.ttyname(slave), SerialSettings(baud=4_000_000)), instrument("mettler", device)
            async with wedged, balance.line:
                await wedged.send(bytes(100_000), gap=0)
                assert await balance.read() == {"mass": 12.5}
                with pytest.raises(PortError, match="Write timeout") as caught:
                    await instrument("mettler", wedged, timeout=30).read()
                assert "flow control" in likely_cause(caught.value)
        os.close(master)
        os.close(slave)

    asyncio.run(script())


def test_an_open_that_hangs_delays_no_other_port_and_times_out(monkeypatch):
    free = threading.Event()
    monkeypatch.setattr(ports, "comports", lambda: free.wait(30) and [])
    monkeypatch.setattr("labd_drivers.transport.OPEN_TIMEOUT", 0.3)

    async def script():
        hanging = asyncio.create_task(failure(instrument("mettler", "usb://A1")))
        assert isinstance(await failure(instrument("mettler", "no-such-port")), PortError)
        assert "timed out" in str(await hanging)

    try:
        asyncio.run(script())
    finally:
        free.set()


def test_a_socket_that_is_dropped_is_reconnected_and_closing_leaves_no_thread():
    async def answer_once(reader, writer):
        await reader.readline()
        writer.write(WEIGHT)
        await reader.readline()
        writer.close()

    async def script():
        async with await asyncio.start_server(answer_once, "127.0.0.1") as server:
            port = f"socket://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            balance = instrument("mettler", port)
            async with balance.line:
                assert await balance.read() == {"mass": 12.5}
                with pytest.raises(PortError, match="closed the connection"):
                    await balance.read()
                assert await balance.read() == {"mass": 12.5}
                assert balance.line.generation == 2
        return port

    port = asyncio.run(script())
    deadline = time.monotonic() + 10
    while any(port in thread.name for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_ports_that_cannot_be_opened_are_explained(tmp_path):
    (tmp_path / "file").touch()
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        causes = {
            f"socket://127.0.0.1:{unlistened.getsockname()[1]}": "nothing is listening",
            str(tmp_path / "ttyUSB9"): "no such port",
            str(tmp_path / "file"): "not a serial port",
            "socket://127.0.0.1": "misspelt",
            "soket://127.0.0.1:1": "misspelt",
        }
        for port, cause in causes.items():
            assert cause in likely_cause(asyncio.run(failure(instrument("mettler", port))))
    assert "dialout" in likely_cause(PortError("cannot open x: [Errno 13] Permission denied: 'x'"))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "nothing answered"),
        (b"SI\r\n", "came straight back"),
        (b"\x53\xa0\x53\xa0\xb1\xa0\xe7\x8d\x0a", "7 bits with parity"),
        (b"\x00\x98\xe6\x80\xfe", "baud rate"),
        (b"*ER\r", "another protocol"),
        (b"ET\r\n", "parity"),
    ],
)
def test_a_bad_reply_is_explained(reply, cause):
    wire = Wire(lambda data: [(0.01, reply)] if reply else [])
    assert cause in likely_cause(run(failure(make("mettler", {}, wire))))


@needs_ptys
def test_ports_are_listed_by_their_most_stable_name(tmp_path, monkeypatch):
    devices = [str(tmp_path / f"tty{number}") for number in range(4)]
    (tmp_path / "by-id").mkdir()
    (tmp_path / "by-id/dual-if01").symlink_to(devices[2])
    monkeypatch.setattr(ports, "LINKS", (tmp_path / "by-id", tmp_path / "absent"))
    monkeypatch.setattr(ports, "comports", lambda: list(map(adapter, devices, ["A1", "B2", "B2", None])))
    names = ["usb://A1", devices[1], str(tmp_path / "by-id/dual-if01"), devices[3]]
    assert [port.name for port in ports.list_ports()] == names
    with pytest.raises(OSError, match="share the serial number"):
        ports.find_usb("B2")
