import binascii

import pytest

from labd_simulators import InstrumentSpec
from tests.simulators.benches import Wire


def safe(text):
    payload = text.encode()
    return b"\x02" + bytes([len(payload) + 4]) + payload + binascii.crc_hqx(payload, 0).to_bytes(2) + b"\x03"


def new_era(*commands, **options):
    wire = Wire("new-era", **options)
    wire.ask("", "DIA14.43", "RAT6MM", "VOL1", *commands)
    return wire


def moved(wire, name="it"):
    return pytest.approx(wire.world.pumps[name].moved, abs=1e-9)


def test_new_era_answers_as_its_manual_does():
    wire = Wire("new-era")
    assert wire.ask("0DIA14.43") == "\x0200A?R\x03"
    assert wire.ask("0DIA") == "\x0200S26.59\x03"  # the command that met the alarm was not carried out
    exchanges = {
        "0 ver": "SNE1000V3.928",
        "0DIA14.43": "S",
        "0RAT99MM": "S?OOR",
        "0RAT1000UM": "S",
        "0RAT": "S1000.UM",
        "0VOL1.2345": "S?",
        "0VOL-1": "S?",
        "0XYZ": "S?",
        "0RUN": "I",
        "0DIA10": "I?NA",
        "0CLDINF": "I?NA",
        "0STP": "P",
        "STP": "S",
        "*DIS": "SI0.000W0.000ML",
    }
    assert {command: wire.ask(command)[3:-1] for command in exchanges} == exchanges


def test_new_era_safe_mode_packets():
    wire = new_era()
    assert wire.hex("02 0A 30 53 41 46 31 30 63 BE 03") == "02 07 30 30 53 AA A6 03"
    assert wire.ask("0VER") == ""
    crc_holds_etx = bytes.fromhex("02 0A 30 53 41 46 31 36 03 78 03")
    assert b"".join(wire.send(bytes([byte])) for byte in crc_holds_etx) == safe("00S")
    assert wire.hex("02 05 30 36 54 03") == safe("00S?COM").hex(" ").upper()
    wire.send(safe("0RUN")[:4])
    wire.wait(0.6)
    assert wire.send(safe("0RUN")[4:]) == b""
    assert wire.hex("02 08 53 41 46 30 55 43 03") == "02 30 30 53 03"


def test_new_era_stops_when_its_own_packets_stop_and_says_so_twice():
    other = InstrumentSpec("new-era", "line", {"address": 1})
    wire = new_era(others={"other": other})
    wire.send(safe("0SAF4") + safe("0RUN"))
    wire.wait(3)
    assert wire.send(safe("1")) == b"\x0201A?R\x03"
    wire.wait(100)
    assert moved(wire) == 0.4
    assert wire.port.receive(b"", wire.world.now) == [(0, bytes.fromhex("02 09 30 30 41 3F 54 05 40 03"))]
    assert [wire.send(safe("0")) for _ in range(2)] == [safe("00A?T"), safe("00P")]


@pytest.mark.parametrize(
    ("commands", "volume"),
    [
        (["RUN"], 1),
        (["DIA14", "RUN"], 0.001),  # the same number now means microlitres
        (["VOL0", "RUN"], 10),  # for ever, until the syringe is empty
        (["PHN2", "FUNRAT", "RAT6MM", "VOL2", "PHN1", "RUN"], 3),
        (["DIRWDR", "RUN"], -1),
    ],
)
def test_new_era_doses(commands, volume):
    wire = new_era(*commands)
    wire.wait(1000)
    assert moved(wire) == volume
    assert wire.flask.volume == pytest.approx(50 + volume)
    assert wire.ask("") == ("\x0200A?S\x03" if volume == 10 else "\x0200S\x03")


@pytest.mark.parametrize(("then", "volume"), [(["RUN"], 1), (["STP", "RUN"], 1.5), (["VOL1", "RUN"], 1.5)])
def test_new_era_resumes_a_pause_unless_it_is_cancelled(then, volume):
    wire = new_era("RUN")
    wire.wait(5)
    wire.ask("STP", *then)
    wire.wait(100)
    assert moved(wire) == volume
    assert wire.ask("DIS") == f"\x0200SI{volume:.3f}W0.000ML\x03"
    assert wire.ask("DIA20", "DIS") == "\x0200SI0.000W0.000ML\x03"


@pytest.mark.parametrize(("restart", "volume", "counter"), [("PF0", 0.5, "0.000"), ("PF1", 1.5, "1.000")])
def test_new_era_loses_its_counter_with_its_power(restart, volume, counter):
    wire = new_era(restart, "RUN")
    wire.fault("power_cut", at=5)
    wire.wait(100)
    assert moved(wire) == volume
    assert [wire.ask("DIS")[3:-1] for _ in range(2)] == ["A?R", f"SI{counter}W0.000ML"]


def atlas(**options):
    wire = Wire("atlas-pump", **options)
    wire.ask("C,0")
    return wire


def test_atlas_boots_and_streams_until_told_not_to():
    wire = Wire("atlas-pump", quirks=["stray_bytes"])
    wire.wait(2)
    assert wire.ask("C,0") == "*RS\r*RE\r0.00\r0.00\r*ER\r"
    assert wire.ask("c,0") == "*OK\r"
    wire.wait(5)
    assert wire.ask("i") == "?I,PMP,1.06\r*OK\r"


@pytest.mark.parametrize(
    ("command", "reason"), [("D,0.4", "*MINVOL\r"), ("DC,60,1", "*TOOFAST\r"), ("D,nan", ""), ("Cal,8.3", "")]
)
def test_atlas_refuses(command, reason):
    assert atlas().ask(command) == f"{reason}*ER\r"


def test_atlas_doses_pauses_stops_and_reverses():
    wire = atlas()
    wire.ask("D,6,1")
    wire.wait(10)
    assert wire.ask("P", "P,?") == "?P,1\r*OK\r"
    wire.wait(10)
    assert wire.ask("P", "D,?") == "?D,6.00,1\r*OK\r"
    wire.wait(100)
    assert wire.ask("D,-4,1") == "*DONE,6.00\r*OK\r"
    wire.wait(15)
    assert wire.ask("X") == "*DONE,-1.00\r"
    assert (wire.ask("TV,?"), wire.ask("ATV,?")) == ("?TV,5.00\r*OK\r", "?ATV,7.00\r*OK\r")
    assert moved(wire) == 5


def test_atlas_runs_dry_without_complaint():
    wire = atlas()
    wire.ask("D,25")
    wire.wait(100)
    assert wire.ask("TV,?") == "*DONE,25.00\r?TV,25.00\r*OK\r"
    assert moved(wire) == 10


def test_atlas_calibrates_volume_and_timed_doses_apart():
    wire = atlas(scenario={"instruments": {"it": {"delivers": 80}}})
    wire.ask("D,2", "Cal,1.6", "D,2", "D,2,1", gap=100)
    assert moved(wire) == 1.6 + 2 + 1.6
    assert wire.ask("Cal,?").endswith("?CAL,1\r*OK\r")


def test_atlas_without_motor_supply_or_with_a_stored_dose():
    assert atlas(quirks=["no_motor_supply"]).ask("DC,50.00,*") == "*UV,PUMPPWR,0.00\r*ER\r"
    wire = atlas(quirks=["doses_at_power_up"])
    wire.wait(10)
    assert moved(wire) == 5


def test_harvard_answers_as_its_manual_does():
    wire = Wire("harvard")
    exchanges = {
        "poll on": "\n:\x11",
        "diam": "\n14.4270 mm\r\n:\x11",
        "tvolume": "\nTarget volume not set\r\n:\x11",
        "@irate 2 m/m": "\n:\x11",
        "irate 900 m/m": "\nArgument error: 900\r\n   Out of range\r\n:\x11",
        "nonsense": "\nCommand error:\r\n   Unknown command\r\n:\x11",
        "tvolume 0.5 m": "\n:\x11",
        "irun": "\n>\x11",
    }
    assert {command: wire.ask(command) for command in exchanges} == exchanges
    wire.wait(100)
    assert wire.ask("ivolume") == "\n500 ul\r\nT*\x11"
    assert wire.ask("status").split()[2:4] == ["500000000000", "i...IT"]
    wire.ask("irun", gap=100)  # the old total has reached the target already
    assert moved(wire) == 0.5


def test_harvard_in_a_chain_prompts_unasked_when_it_stalls():
    wire = Wire("harvard", address=12)
    assert wire.ask("irun") == ""
    assert wire.ask("12irun") == "\n12>"
    wire.wait(1000)
    assert wire.send(b"") == b"\n12*"
    assert wire.ask("12ivol") == "\n12:10 ml\r\n12*"


def test_a_person_pours_no_more_than_there_is():
    wire = Wire("ika", others={"hand": InstrumentSpec("manual", None, source="stock", into="flask")})
    wire.sim.pour("hand", 25, now=3)
    assert (wire.flask.volume, moved(wire, "hand")) == (60, 10)
    assert list(wire.sim.ports) == ["line"]
