import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd_simulators import InstrumentSpec
from tests.simulators.benches import THERMOCOUPLE, Wire

HAND = {"hand": InstrumentSpec("manual", None, source="stock", into="flask")}


def value(reply):
    return float(re.search(r"-?\d+\.\d+", reply)[0])


def test_julabo_cools_and_loses_a_command_that_comes_too_early():
    wire = Wire("julabo")
    assert wire.ask("OUT_SP_00 5.5", "IN_SP_00", gap=0.1) == ""
    wire.wait(0.1)
    assert wire.ask("OUT_MODE_05 1", "STATUS", gap=0.25) == "03 REMOTE START\r\n"
    wire.wait(7200)
    assert value(wire.ask("IN_PV_00")) == pytest.approx(5.5, abs=0.2)
    assert 5.5 < wire.flask.temperature < 7.5
    wire.fault("power_cut")
    assert wire.ask("STATUS") == "02 REMOTE STOP\r\n"


@pytest.mark.parametrize(
    ("quirks", "command", "status"),
    [
        ([], "OUT_SP_00 500", "-11 VALUE TOO LARGE"),
        ([], "out_sp_00 -90", "-10 VALUE TOO SMALL"),
        (["base_set"], "IN_MODE_01", "-08 INVALID COMMAND"),
        (["manual_mode"], "OUT_MODE_05 1", "-09 COMMAND NOT ALLOWED IN CURRENT OPERATING MODE"),
    ],
)
def test_julabo_tells_of_an_error_on_the_next_status(quirks, command, status):
    wire = Wire("julabo", quirks=quirks)
    assert wire.ask(command, gap=0.25) == ""
    assert wire.ask("STATUS", gap=0.25) == f"{status}\r\n"
    assert wire.ask("STATUS").endswith("STOP\r\n")


def test_julabo_on_a_bus_in_fahrenheit_obeying_its_second_setpoint():
    wire = Wire("julabo", address=32, unit="degF", quirks=["second_setpoint", "bare_lf"])
    assert wire.ask("VERSION") == ""
    assert wire.ask("A032_OUT_SP_00 140", "A032_IN_SP_00", gap=0.25) == "A032_140.00\n"
    assert wire.world.heaters["it"].setpoint == 37


def acidic(**options):
    containers = {"flask": {"contents": {"HCl": 1e-4}}, "stock": {"contents": {"NaOH": 0.02}}}
    wire = Wire("atlas-sensor", scenario={"containers": containers, "ambient": 25}, others=HAND, **options)
    wire.ask("C,0")
    return wire


def test_a_ph_reading_takes_its_time_and_the_electrode_lags():
    wire = acidic()
    ((delay, reply),) = wire.port.receive(b"R\r", 0)
    assert (delay, value(reply.decode())) == pytest.approx((0.85, 4), abs=0.01)
    wire.sim.pour("hand", 10, 0)
    wire.wait(3)
    assert 7 < value(wire.ask("R")) < 10
    wire.wait(30)
    assert value(wire.ask("R")) == pytest.approx(wire.flask.ph, abs=0.01)


def test_ph_is_wrong_without_compensation_which_a_power_cut_forgets():
    wire = acidic()
    wire.flask.temperature = 75
    assert value(wire.ask("R")) == pytest.approx(3.5, abs=0.02)
    assert re.fullmatch(r"\*OK\r(3\.99|4\.00)\d\r", wire.ask("RT,75"))
    wire.fault("power_cut")
    assert wire.ask("T,?") == "*RS\r*RE\r?T,25\r*OK\r"


def test_calibration_corrects_a_worn_electrode_and_mid_erases_the_rest():
    wire = acidic(quirks=["worn_electrode", "uncalibrated"])
    assert value(wire.ask("R")) == pytest.approx(4.76, abs=0.01)
    for amounts, point in (({"HCl": 0}, "Cal,mid,7.00"), ({"HCl": 0.005}, "Cal,low,4.00")):
        wire.flask.amounts.update(amounts)
        wire.wait(60)
        wire.ask(point)
    assert value(wire.ask("R")) == pytest.approx(4, abs=0.01)
    assert value(wire.ask("Slope,?")) == pytest.approx(88, abs=0.5)
    assert (wire.ask("Cal,?"), wire.ask("Cal,mid,7.00", "Cal,?")) == ("?Cal,2\r*OK\r", "?Cal,1\r*OK\r")


def test_rtd_and_conductivity_circuits():
    rtd = Wire("atlas-sensor", kind="rtd", quirks=["fahrenheit"])
    assert value(rtd.ask("C,0", "R")) == pytest.approx(71.6, abs=0.3)
    rtd.fault("probe_sentinel")
    assert rtd.ask("R") == "-1023.000\r*OK\r"
    cell = acidic(kind="conductivity")
    assert cell.ask("R").count(",") == 3
    assert cell.ask("O,TDS,0", "O,S,0", "O,SG,0", "O,?") == "?,O,EC\r*OK\r"
    assert value(cell.ask("R")) > 10
    cell.fault("probe_out")
    assert cell.ask("R") == "0.00\r*OK\r"


def balance():
    wire = Wire("mettler", "\r\n", others=HAND, scenario={"channels": {"it.mass": {"noise": 0}}})
    assert wire.send(b"") == b'I4 A "B123456789"\r\n'
    return wire


def test_a_balance_tares_and_a_reset_forgets_it():
    wire = balance()
    assert wire.ask("T") == "T S    50.0000 g\r\n"
    wire.sim.pour("hand", 2.5, 0)
    assert wire.ask("SI") == "S D     2.5000 g\r\n"
    assert wire.ask("S", gap=3) == ""
    assert wire.send(b"") == b"S S     2.5000 g\r\n"
    assert wire.ask("@", "SI") == "S S    52.5000 g\r\n"
    assert wire.ask("XYZ") == "ES\r\n"
    wire.fault("probe_sentinel")
    assert wire.ask("SI") == "S +\r\n"


def test_a_balance_that_is_being_filled_never_settles():
    wire = balance()
    wire.world.pumps["hand"].run(0.01)
    wire.wait(1)
    wire.ask("S", gap=15)
    assert wire.send(b"") == b"S I\r\n"


@pytest.mark.parametrize(
    "pattern",
    [
        r"T=(?P<t>[-+.0-9]+)",
        r"^\$(?:TMP|T),\d{2},\s*(?P<t>-?\d+\.\d) ?°?C$",
        r'\{"t": (?P<t>\S+), "ok": (true|false)\}',
        r"[A-Z]+;[^;]*;(?P<t>[+-]\d+\.\d\d)$",
    ],
)
def test_a_line_sensor_answers_in_the_form_of_its_pattern(pattern):
    wire = Wire("line-sensor", "\r\n", query="T?", pattern=pattern, channels={"t": {"unit": "degC", "scale": 0.1}})
    assert float(re.search(pattern, wire.send(b"T?\r\n").decode().strip())["t"]) == pytest.approx(220, abs=2)
    assert wire.ask("U?") == ""


def test_a_line_sensor_streams_and_can_be_told_its_line():
    options = {"pattern": r"(?=\w+!).*?(?P<t>[-.\d]+)$", "channels": {"t": {"unit": "degC", "invalid": [-127]}}}
    with pytest.raises(ValueError, match="give it a `reply`"):
        Wire("line-sensor", **options)
    wire = Wire("line-sensor", scenario={"instruments": {"it": {"reply": "hot! {t}"}}}, **options)
    wire.fault("probe_sentinel")
    wire.wait(2)
    assert wire.send(b"") == b"hot! -127.000\r\n" * 2


WORDS = (
    "IN_PV_2 OUT_SP_1 START_1 OUT_WD2@ RUN STP PUR RAT VOL DIA PHN FUN SAF DIR REV MM D DC Cal mid low X P R T C RT "
    "irun wrun irate tvol diam m/m OUT_SP_00 OUT_MODE_05 S TA g 0 1 7 -1 .5 9999 1e9 nan * ? , , . \x02"
)
junk = st.lists(
    st.sampled_from([*(word.encode() for word in WORDS.split()), b" ", b"\r", b"\r\n", b"\r\n"]) | st.binary(max_size=9)
)


@pytest.mark.parametrize(
    "driver", ["ika", "new-era", "atlas-pump", "atlas-sensor", "harvard", "julabo", "mettler", "modbus-sensor"]
)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(chunks=junk)
def test_no_input_breaks_a_simulator_or_makes_liquid(driver, chunks):
    wire = Wire(driver, channels=THERMOCOUPLE)
    for chunk in chunks:
        wire.send(chunk)
        wire.wait(0.3)
    assert sum(one.volume + one.spilled for one in wire.world.containers.values()) == pytest.approx(60)
