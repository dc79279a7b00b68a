"""Other people's clients against the VICI, Alicat, Ismatec, Huber and Eurostar simulators."""

import asyncio

import alicat
import huber
import ika
import pytest
import serial
from ismatec.peristaltic_pump import RegloICC
from vicivalve import VICI

from labd_simulators import serve
from tests.simulators.benches import Wire
from tests.simulators.test_serving import needs_ptys, served, until


def on_loopback(wire, use):
    async def script():
        async with serve(wire.sim, ptys=False) as ports:
            return await use(ports["line"].removeprefix("socket://"))

    return asyncio.run(script())


@pytest.mark.parametrize(
    ("settings", "count", "target"),
    [({"positions": {"a": 1}}, 10, 3), ({"positions": {"a": "A"}, "rs485": True, "address": "Z"}, 2, "B")],
)
def test_vicivalve_turns_a_valve(settings, count, target):
    wire = Wire("vici", **settings)
    with served(wire, ptys=False) as (port, _), serial.serial_for_url(port) as line:
        valve = VICI(line, positions=count, address=settings.get("address"))
        assert valve.switch_valve(target)
        until(lambda: valve.current_position() == target)
    assert wire.world.setpoints["it.port"].value == (2 if target == "B" else target)


def test_alicat_sets_a_flow():
    wire = Wire("alicat")

    async def use(address):
        async with alicat.FlowController(address, timeout=20) as controller:
            await controller.set_flow_rate(50)
            return await controller.get(), await controller.get_firmware()

    state, firmware = on_loopback(wire, use)
    assert (state["setpoint"], state["gas"], state["control_point"]) == (50, "N2", "mass flow")
    assert (state["pressure"], state["mass_flow"]) == (14.62, pytest.approx(50, abs=1))
    assert "10v20" in firmware
    assert wire.world.setpoints["it.flow"].value == 50


@needs_ptys
def test_ismatec_doses(monkeypatch):
    wire, read = Wire("ismatec", channel=2), RegloICC._read
    # It takes whatever has come within 55 ms for the whole reply, and on a busy machine nothing has.
    monkeypatch.setattr(RegloICC, "_read", lambda pump: until(lambda: pump.ser.in_waiting) or read(pump))
    with served(wire) as (path, _):
        pump = RegloICC(path)
        try:
            pump.communication_mode = pump.get_communication_mode()  # it forgets that it has chosen channel addressing
            pump.set_mode_pump_volume_at_rate(2, flow_rate=6.5, volume=0.025)
            assert (pump.get_pump_mode(2), pump.get_flow_rate_ml_min(2), pump.get_volume(2)) == ("O", 6.5, 0.025)
            assert (pump.get_tubing_inner_diameter(2), pump.get_max_flow_rate(2)) == (1.52, 13)
            assert pump.start(2) == "*"
            until(lambda: not wire.world.pumps["it"].running)
        finally:
            pump.disconnect()
    assert wire.flask.volume == pytest.approx(50.025)


def test_huber_cools():
    wire = Wire("huber")

    async def use(address):
        host, port = address.split(":")
        bath = huber.Bath(host, comm_timeout=20)
        bath.port = int(port)
        async with bath:
            await bath.set_setpoint(-23.5)
            await bath.start()
            return await bath.get()

    state = on_loopback(wire, use)
    assert state["temperature"] == {"setpoint": -23.5, "bath": pytest.approx(22, abs=1)}
    assert [name for name, raised in state["status"].items() if raised] == ["controlling", "pumping"]
    assert (wire.world.heaters["it"].on, wire.world.heaters["it"].setpoint) == (True, -23.5)


def test_ika_control_stirs_from_overhead(monkeypatch):
    wire = Wire("eurostar", quirks=["echoes_start"], probe=True)
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(seconds / 20))  # it waits 1 s for every reply

    async def use(address):
        stirrer = ika.OverheadStirrer(address)
        await stirrer.set("speed", 300)
        await stirrer.control(True)
        state = await stirrer.get()
        stirrer.hw.close()
        return state

    state = on_loopback(wire, use)
    assert (state["speed"]["setpoint"], state["speed"]["active"]) == (300, True)
    assert state["temp"] == pytest.approx(22, abs=0.5)
    assert wire.world.stirrers["it"].on
