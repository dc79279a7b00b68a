"""Each kind of instrument, from a lab file through the whole bench to the world's true state."""

import asyncio
from textwrap import dedent

import pytest

from labd.bench.instrument import make_lines
from labd.config.lab import parse_lab
from labd.core.status import Status
from tests.support.simulated import Simulated

FLASK = "poll: 5 s\ncontainers:\n  flask: {capacity: 100 mL, volume: 50 mL}\n  stock: {capacity: 9 mL, volume: 5 mL}\n"
HEATERS = [
    "ika, watchdog: 30 s",
    "julabo",
    "eurotherm",
    "eurotherm, series: 2400",
    "modbus-heater, map: watlow-pm",
    "modbus-heater, map: omega-platinum",
]


def bench(folder, *instruments, more=""):
    return Simulated(FLASK + "instruments:\n" + "".join(f"  {each}\n" for each in instruments) + dedent(more), folder)


def heater(driver, keys=""):
    return f"it: {{driver: {driver}, port: a, vessel: flask, limits: {{temperature: 90 degC}}{keys}}}"


def recipe(*actions):
    return "name: test\nprocedure:\n" + "".join(f"  - {each}\n" for each in actions)


def complete(simulated, *actions):
    run = simulated.run(recipe(*actions))
    assert run.status == Status.COMPLETED, run.reason


@pytest.mark.parametrize("driver", HEATERS)
def test_a_heater_heats_and_is_off_when_the_run_ends(driver, tmp_path):
    simulated = bench(tmp_path, heater(driver))
    complete(simulated, "heat: {heater: it, to: 60 degC}", "wait: {duration: 25 min}")
    truth = simulated.truth
    assert 50 < truth.containers["flask"].temperature < 62  # a hotplate controls its plate, and the flask stays short
    assert (truth.heaters["it"].on, truth.heaters["it"].peak_setpoint) == (False, pytest.approx(60, abs=0.1))


@pytest.mark.parametrize("driver", HEATERS)
def test_a_trip_turns_a_heater_off(driver, tmp_path):
    simulated = bench(tmp_path, heater(driver), more="interlocks: {hot: {when: it.temperature > 35 degC, then: trip}}")
    run = simulated.run(recipe("heat: {heater: it, to: 80 degC}", "wait: {duration: 1 h}"))
    assert run.reason.startswith("tripped")
    assert not simulated.truth.heaters["it"].on
    assert 22 < simulated.truth.containers["flask"].peak_temperature < 45


@pytest.mark.parametrize("driver", ["eurotherm", "modbus-heater, map: watlow-pm"])
def test_a_ramp_wears_out_no_memory(driver, tmp_path):
    simulated, setpoints = bench(tmp_path, heater(driver)), set()
    simulated.simulation.on_step = lambda truth: setpoints.add(truth.heaters["it"].setpoint)
    complete(simulated, "heat: {heater: it, to: 60 degC, rate: 1 K/min}")
    assert len(setpoints) > 100
    assert simulated.truth.heaters["it"].stored_writes <= 3


def test_a_julabo_cools_and_can_keep_cooling_as_its_safe_state(tmp_path):
    simulated = bench(tmp_path, heater("julabo", ", safe: {heat: 15 degC}"))
    complete(simulated, "heat: {heater: it, to: 5 degC}", "wait: {duration: 40 min}")
    assert simulated.truth.containers["flask"].temperature == pytest.approx(5, abs=2)
    assert (simulated.truth.heaters["it"].on, simulated.truth.heaters["it"].setpoint) == (True, 15)


@pytest.mark.parametrize(("key", "error"), [(", sensor: rtd.value", 0), ("", 0.5)])
def test_ph_is_compensated_by_the_channel_that_the_lab_file_names(key, error, tmp_path):
    simulated = bench(
        tmp_path,
        f"ph: {{driver: atlas-sensor, port: a{key}}}",
        "rtd: {driver: atlas-sensor, kind: rtd, port: b}",
        more="simulation: {ambient: 55 degC, containers: {flask: {contents: {HCl: 0.01 mol/L}}}}",
    )

    async def read():
        async with simulated.service() as service:
            await service.manual.act("tester", "wait", {"duration": "20 s"}, by_person=True)
            return service.bench.channels.value("ph.value")

    assert asyncio.run(read()) == pytest.approx(simulated.truth.containers["flask"].ph - error, abs=0.02)


def test_the_coils_of_one_board_each_go_to_their_own_safe_position(tmp_path):
    safe = {"mains": "off", "water": "on", "valve": "keep"}
    coils = [
        f"{name}: {{driver: modbus-switch, port: board, coil: {coil}, safe: {{position: {position}}}}}"
        for coil, (name, position) in enumerate(safe.items())
    ]
    simulated, seen = bench(tmp_path, *coils), []
    simulated.simulation.on_step = lambda truth: seen.append(dict(truth.switches))
    wanted = {"mains": "on", "water": "off", "valve": "on"}
    complete(
        simulated, *(f"switch: {{switch: {name}, to: {to}}}" for name, to in wanted.items()), "wait: {duration: 5 s}"
    )
    assert {"mains": True, "water": False, "valve": True} in seen
    assert simulated.truth.switches == {"mains": False, "water": True, "valve": True}


def test_a_dose_by_hand_passes_the_gate_and_the_inventory(tmp_path):
    pipette = "pipette: {driver: manual, source: stock, into: flask, limits: {dose: 4 mL}}"
    simulated = bench(tmp_path, pipette, more="simulation: {operator: [{kind: dose}]}")

    async def doses():
        async with simulated.service() as service:
            done = [
                await service.manual.act(
                    "tester", "dose", {"pump": "pipette", "volume": volume}, volume, by_person=True
                )
                for volume in ("4.5 mL", "3 mL", "2.5 mL")  # over the limit, good, and more than is left
            ]
            return [each.status for each in done], service.bench.inventory.levels()

    assert asyncio.run(doses()) == (["refused", "done", "refused"], {"flask": (53, 53), "stock": (2, 2)})
    assert len(simulated.said("question")) == 1
    assert simulated.truth.containers["flask"].volume == pytest.approx(53)


@pytest.mark.parametrize("port", ["/dev/ttyUSB0", "tcp://gateway"])
def test_a_heater_goes_on_beside_a_dead_neighbour_on_its_bus(port, tmp_path):
    simulated = bench(
        tmp_path,
        heater("eurotherm").replace("port: a", f"port: '{port}'"),
        f"probes: {{driver: modbus-sensor, port: '{port}', address: 2, map: r4dcb08, channels: {{flask: t1}}}}",
        f"air: {{driver: modbus-sensor, port: '{port}', address: 3, map: xy-md02}}",
        more="simulation: {faults: [{kind: power_cut, instrument: air, at: 1 min, duration: 9 h}]}",
    )
    complete(simulated, "heat: {heater: it, to: 40 degC}", "wait: {until: probes.flask > 38 degC, timeout: 30 min}")
    assert simulated.truth.containers["flask"].temperature == pytest.approx(38.5, abs=1)
    assert [message.split()[0] for message in simulated.said("link_lost")] == ["air"]


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        ("driver: mettler, serial: {baud: 2400, bits: 7, parity: e}", "2400 7E1"),
        ("driver: julabo, serial: {rtscts: false}, limits: {temperature: 50 degC}", "4800 7E1"),
        ("driver: modbus-sensor, map: hamilton-arc-ph", "19200 8N2"),
        ("driver: modbus-sensor, map: hamilton-arc-ph, serial: {baud: 9600}", "9600 8N2"),
    ],
)
def test_the_lab_file_overrides_the_factory_line_settings_key_by_key(keys, settings):
    lines = make_lines(parse_lab(f"instruments: {{it: {{port: a, {keys}}}}}").instruments, lambda port: None)
    assert str(lines["a"].serial) == settings
