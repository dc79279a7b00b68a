import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd_simulators import InstrumentSpec
from tests.simulators.benches import THERMOCOUPLE, Wire

EXACT = {"channels": {"it.temperature": {"noise": 0}}}


def tcp(driver, **options):
    return Wire(driver, port="tcp://it", **options)


def write_float(wire, address, value, swap=False):
    data = struct.pack(">f", value)
    return wire.modbus(">BHHB4s", 16, address, 2, 4, data[2:] + data[:2] if swap else data)


def test_rtu_frames_from_the_r4dcb08_manual():
    wire = Wire("modbus-sensor", map="r4dcb08", channels=THERMOCOUPLE, scenario={"ambient": -11.2, **EXACT})
    request = "01 03 00 00 00 01 84 0A"
    assert "".join(wire.hex(byte) for byte in request.split()) == "01 03 02 FF 90 F9 D8"
    assert wire.hex("01 03 00 00 00 01 84 0B") == ""  # a bad CRC
    assert wire.hex("02 03 00 01 00 02 95 F8") == ""  # another unit
    assert wire.hex("01 03 08 29 00 0A 16 65") == "01 83 02 C0 F1"
    wire.hex("01 03 00")
    wire.wait(0.1)  # silence ends the broken frame
    wire.fault("probe_sentinel")
    assert wire.hex(request) == "01 03 02 80 00 D9 84"


@pytest.mark.parametrize(
    ("order", "data"), [("ABCD", "41BC0000"), ("CDAB", "000041BC"), ("BADC", "BC410000"), ("DCBA", "0000BC41")]
)
def test_a_map_gives_order_table_and_base(order, data):
    entry = {"register": 30011, "base": 30001, "table": "input", "type": "float32", "order": order, "unit": "degC"}
    wire = tcp("modbus-sensor", channels={"temperature": entry}, scenario={"ambient": 23.5, **EXACT})
    assert wire.read(10, ">4s", function=4) == bytes.fromhex(data)
    assert wire.modbus(">BHH", 3, 10, 2) == b"\x83\x02"
    assert wire.modbus(">BHH", 8, 0, 0) == b"\x88\x01"


def test_a_hamilton_block_is_read_whole_and_flags_a_broken_probe():
    wire = tcp("modbus-sensor", map="hamilton-arc-ph")
    assert wire.modbus(">BHH", 3, 2091, 2) == b"\x83\x02"
    wire.fault("probe_sentinel", channel="ph")
    assert struct.unpack(">H6xH10x", wire.read(2089, ">20s", function=4)) == (0x1000, 0x10)
    assert struct.unpack(">H6xH10x", wire.read(2409, ">20s")) == (0x4, 0)


def test_an_xy_md02_reads_the_air():
    wire = tcp("modbus-sensor", map="xy-md02", scenario={"containers": {"flask": {"temperature": 80}}})
    assert [wire.read(address, function=4) for address in (1, 2)] == pytest.approx([220, 420], abs=8)


def test_eurotherm_frames_from_its_handbook():
    wire = Wire("eurotherm", scenario={"ambient": 23.5, **EXACT})
    assert wire.hex("01 03 00 01 00 01 D5 CA") == "01 03 02 00 EB F8 0B"
    assert wire.hex("01 03 80 02 00 02 4C 0B") == "01 03 04 41 BC 00 00 2F EB"
    for echoed in ("01 06 00 1A 02 58 A8 97", "01 06 01 14 00 01 09 F2"):
        assert wire.hex(echoed) == echoed
    wire.wait(7200)
    assert wire.flask.temperature == pytest.approx(60, abs=0.3)
    wire.fault("probe_sentinel")
    assert wire.hex("01 03 00 4B 00 01 F4 1C") == "01 03 02 00 20 B9 9C"
    wire.hex("01 06 00 C7 00 01 F9 F7")
    assert (wire.world.heaters["it"].off_since, wire.world.heaters["it"].stored_writes) == (7200, 0)


def test_eurotherm_refuses_discards_and_ignores():
    wire = tcp("eurotherm")
    assert (wire.write(199, 2), wire.write(999, 1), wire.write(1, 0)) == (b"\x86\x03", b"\x86\x02", b"\x86\x03")
    assert write_float(wire, 998, 1)[0] == 16
    assert wire.modbus(">BHH", 1, 0, 1) == b""


def test_eurotherm_ramps_by_itself_and_counts_wear():
    wire = tcp("eurotherm")
    wire.write(2, 300)
    wire.write(35, 200)
    wire.write(24, 600)
    wire.wait(300)
    assert (wire.read(5), wire.read(2), wire.world.heaters["it"].stored_writes) == (400, 600, 2)


def test_eurotherm_falls_back_to_its_local_setpoint_not_to_off():
    wire = tcp("eurotherm", watchdog=5)
    for address, value in ((24, 900), (26, 500), (276, 1)):
        wire.write(address, value)
    wire.wait(4.9)
    assert (wire.read(5), wire.read(75)) == (500, 0)
    wire.wait(0.2)
    assert (wire.read(5), wire.read(75)) == (900, 1 << 14)


def test_a_2400_has_its_remote_setpoint_elsewhere():
    wire = tcp("eurotherm", series=2400)
    assert wire.write(26, 500) == b"\x86\x02"
    wire.write(485, 500)
    wire.write(276, 1)
    assert wire.world.heaters["it"].setpoint == 50


def test_watlow_speaks_fahrenheit_and_holds_its_value_in_a_fault():
    wire = Wire("modbus-heater", map="watlow-pm", scenario={"ambient": 22.5, **EXACT})
    assert wire.hex("01 10 08 70 00 02 04 00 00 43 0C A2 7E") == "01 10 08 70 00 02 42 73"
    assert (wire.world.heaters["it"].setpoint, wire.world.heaters["it"].stored_writes) == (60, 1)
    wire.fault("probe_sentinel")
    assert wire.hex("01 03 01 68 00 02 44 2B") == "01 03 04 00 00 42 91 0B 3F"


@pytest.mark.parametrize(("saving", "resumes"), [(106, True), (59, False)])
def test_watlow_resumes_after_a_power_cut_if_it_saves_writes(saving, resumes):
    wire = tcp("modbus-heater", map="watlow-pm")
    wire.write(2494, saving)
    write_float(wire, 2160, 140, swap=True)
    wire.write(1880, 10)
    wire.fault("power_cut")
    wire.wait(600)
    assert (wire.flask.temperature > 40) is resumes


def test_omega_may_ignore_its_working_setpoint_in_silence():
    wire = tcp("modbus-heater", map="omega-platinum", quirks=["absolute_setpoint"])
    assert write_float(wire, 544, 60)[0] == 16
    assert wire.read(548, ">f") == 0
    write_float(wire, 738, 60)
    assert (wire.read(548, ">f"), wire.world.heaters["it"].stored_writes) == (60, 1)


def test_a_controller_from_the_lab_files_own_map():
    setpoint = {"register": 5, "scale": 0.1, "unit": "degC"}
    channels = {**THERMOCOUPLE, "setpoint": setpoint}
    run = {"register": 9, "start": 3, "stop": 4}
    wire = tcp("modbus-heater", channels=channels, setpoint=setpoint, run=run, unit="degF")
    wire.write(5, 1400)
    wire.write(9, 3)
    wire.wait(7200)
    assert (wire.read(0) / 10, wire.flask.temperature) == pytest.approx((140, 60), abs=0.5)


def test_two_relays_of_one_board_switch_mains_and_cooling_water():
    others = {
        "water": InstrumentSpec("modbus-switch", "tcp://it", {"coil": 1}),
        "plate": InstrumentSpec("ika", "plate", vessel="flask"),
    }
    scenario = {"instruments": {"it": {"powers": "plate"}, "water": {"cools": "flask"}}}
    wire = tcp("modbus-switch", others=others, scenario=scenario)
    assert wire.sim.ports["plate"].receive(b"IN_NAME\r\n", 0) == []
    assert wire.modbus(">BHH", 5, 0, 0xFF00) == b"\x05\x00\x00\xff\x00"
    assert wire.sim.ports["plate"].receive(b"IN_NAME\r\n", 0)
    assert [wire.modbus(">BHH", 1, coil, 1) for coil in range(3)] == [b"\x01\x01\x01", b"\x01\x01\x00", b"\x81\x02"]
    wire.modbus(">BHH", 5, 1, 0xFF00)
    wire.wait(1000)
    assert wire.world.switches == {"it": True, "water": True}
    assert wire.flask.temperature < 17


ADDRESSES = [0, 2, 3, 8, 26, 35, 199, 273, 276, 544, 576, 1880, 2089, 2160, 0x8004, 0x8005, 0x8046, 0xFFFF]
pdus = st.builds(
    lambda function, address, count, rest: struct.pack(">BHH", function, address, count) + rest,
    st.sampled_from([1, 3, 4, 5, 6, 15, 16, 43]),
    st.sampled_from(ADDRESSES),
    st.sampled_from([0, 1, 2, 10, 125, 126, 0xFF00]),
    st.sampled_from([b"", b"\x04\x7f\xc0\0\0", b"\x04\0\0\x7f\x80"]) | st.binary(max_size=5),
)


@pytest.mark.parametrize(
    ("driver", "model"),
    [
        ("eurotherm", None),
        ("modbus-switch", None),
        ("modbus-heater", "watlow-pm"),
        ("modbus-heater", "omega-platinum"),
        ("modbus-sensor", "hamilton-arc-ph"),
    ],
)
@settings(derandomize=True, max_examples=30, deadline=None)
@given(requests=st.lists(pdus | st.binary(min_size=1, max_size=6), min_size=8, max_size=20))
def test_any_request_gets_its_answer_a_refusal_or_silence(driver, model, requests):
    wire = tcp(driver, map=model)
    for pdu in requests:
        assert wire.modbus(f"{len(pdu)}s", pdu)[:1] in (b"", pdu[:1], bytes([pdu[0] | 0x80]))
        wire.wait(1)
    assert 22 <= wire.flask.temperature < 30
