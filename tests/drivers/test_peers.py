"""Our drivers against other people's instruments, in case ours share a misreading with our simulators."""

import asyncio
import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pymodbus import FramerType
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from labd_drivers import Line, instrument
from labd_drivers.errors import InstrumentError
from tests.drivers.harness import balance_on_a_pty
from tests.support.needs import need


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def listening(port, program, *arguments):
    beside_python = Path(sys.executable).with_name(program)
    command = [beside_python if beside_python.exists() else need(program), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"socket://127.0.0.1:{port}"
        finally:
            process.kill()


def test_julabo_against_lewis():
    async def script(bath):
        async with bath.line:
            assert (await bath.connect()).startswith("JULABO FP50_MH")
            await bath.heat(55.5)
            values = await bath.read()
            assert values == {"temperature": pytest.approx(24.5, abs=0.5), "setpoint": 55.5, "probe": 26}
            assert values["temperature"] > 24
            with pytest.raises(InstrumentError, match="did not take"):
                await bath.adjust(150)
            await bath.heat_off()

    port = free_port()
    with listening(
        port, "lewis", "julabo", "-p", f"julabo-version-1: {{bind_address: 127.0.0.1, port: {port}}}"
    ) as url:
        asyncio.run(script(instrument("julabo", url, probe="IN_PV_01", timeout=1, gap=0.15)))


def test_mettler_against_mt_sics_emulator():
    async def script(balance):
        async with balance.line:
            assert (await balance.connect()).startswith("Mettler ")
            assert await balance.read() == {"mass": pytest.approx(0, abs=50)}

    port = free_port()
    with listening(port, "mtsics-tcp", "--host", "127.0.0.1", "--port", port) as url:
        asyncio.run(script(instrument("mettler", url)))


@pytest.mark.parametrize(("scheme", "framer"), [("tcp", FramerType.SOCKET), ("socket", FramerType.RTU)])
def test_three_modbus_drivers_on_one_bus_against_pymodbus(scheme, framer):
    def registers(address, values, kind):
        return SimData(address, values=values, datatype=kind)

    bits = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
    words = [
        registers(0, -112, DataType.INT16),
        registers(1, 21.5, DataType.FLOAT32),
        registers(3, 70000, DataType.UINT32),
    ]
    controller = [registers(0, [23.5, 0.0], DataType.FLOAT32), registers(4, 0, DataType.UINT16)]
    devices = [SimDevice(1, words), SimDevice(2, controller), SimDevice(3, (bits, bits, words, words))]
    channels = {
        "a": {"register": 0, "scale": 0.1, "unit": "degC"},
        "b": {"register": 1, "type": "float32", "unit": "degC"},
        "c": {"register": 3, "type": "uint32", "unit": "g"},
        "absent": {"register": 900, "unit": "g"},
    }
    setpoint = {"register": 2, "type": "float32"}
    heater_map = {
        "channels": {
            "temperature": setpoint | {"register": 0, "unit": "degC"},
            "setpoint": setpoint | {"unit": "degC"},
        },
        "setpoint": setpoint,
        "run": {"register": 4, "start": 6, "stop": 8},
    }

    async def script():
        port = free_port()
        server = ModbusTcpServer(devices, address=("127.0.0.1", port), framer=framer)
        await server.serve_forever(background=True)
        async with Line(f"{scheme}://127.0.0.1:{port}") as line:
            sensor = instrument("modbus-sensor", line, channels=channels)
            heater = instrument("modbus-heater", line, address=2, **heater_map)
            switch = instrument("modbus-switch", line, address=3, coil=5)
            values, _, _ = await asyncio.gather(sensor.read(), heater.heat(60.5), switch.switch(True))
            assert values == {
                "a": -11.2,
                "b": 21.5,
                "c": 70000,
                "absent": "function 3 at address 900: no such register",
            }
            assert await heater.read() == {"temperature": 23.5, "setpoint": 60.5}
            assert await server.async_getValues(2, 3, 4, 1) == [6]
            assert await server.async_getValues(3, 1, 4, 3) == [False, True, False]
            await heater.heat_off()
            assert await server.async_getValues(2, 3, 4, 1) == [8]
        await server.shutdown()

    asyncio.run(script())


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
def test_rfc2217_through_ser2net():
    need("ser2net")

    async def script():
        port = free_port()
        with balance_on_a_pty() as device:
            connection = (
                f"connection: &c#  accepter: telnet(rfc2217),tcp,127.0.0.1,{port}#  connector: serialdev,{device},local"
            )
            with listening(port, "ser2net", "-n", "-u", "-Y", f"{connection}#  options:#    kickolduser: true"):
                balance = instrument("mettler", f"rfc2217://127.0.0.1:{port}?ign_set_control")
                async with balance.line:
                    assert await balance.read() == {"mass": 12.5}

    asyncio.run(script())
