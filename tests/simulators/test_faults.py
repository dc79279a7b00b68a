import math

import pytest

from labd_simulators import Fault
from tests.simulators.benches import THERMOCOUPLE, Wire

NAME = b"RCT digital\r\n"


def plate(**options):
    return Wire("ika", "\r\n", **options)


def thermocouple(channels=THERMOCOUPLE):
    wire = Wire("modbus-sensor", port="tcp://it", channels=channels)
    wire.flask.temperature = 80
    wire.wait(30)
    return wire


def syringe():
    wire = Wire("new-era")
    wire.ask("", "RAT6MM", "VOL1", "RUN")
    return wire


@pytest.mark.parametrize(("kind", "volume"), [("lost_reply", 1), ("lost_request", 0)])
def test_silence_does_not_tell_whether_the_pump_started(kind, volume):
    wire = Wire("new-era")
    wire.fault(kind, match="RUN", times=1)
    assert wire.ask("", "RAT6MM", "VOL1")
    assert wire.ask("RUN", gap=100) == ""
    assert wire.world.pumps["it"].moved == pytest.approx(volume)
    assert wire.ask("RUN")


def test_late_and_split_replies():
    wire = plate()
    wire.fault("late_reply", delay=2, times=1)
    assert wire.port.receive(b"IN_NAME\r\n", 0) == [(2.01, NAME)]
    wire.fault("split_reply")
    (first, head), (second, tail) = wire.port.receive(b"IN_NAME\r\n", 0)
    assert (head + tail, first < second) == (NAME, True)


def test_garbling_is_by_chance_and_never_makes_another_number():
    wire = plate()
    wire.fault("garbled_reply", chance=0.25)
    garbled = [reply for _ in range(400) if (reply := wire.send(b"IN_SP_1\r\n")) != b"0.0 1\r\n"]
    assert 70 < len(garbled) < 130
    assert not any(reply.isascii() for reply in garbled)


def test_with_the_cable_out_the_dose_goes_on_and_its_end_is_never_heard():
    wire = Wire("atlas-pump")
    wire.ask("C,0", "D,5")
    wire.fault("cable_out", at=1, duration=10)
    wire.fault("cable_out", at=5, duration=10)
    assert [wire.port.plugged(now) for now in (0.9, 1, 12)] == [True, False, False]
    assert wire.ask("X") == ""
    assert wire.port.plugged(15)
    assert wire.ask("TV,?") == "?TV,5.00\r*OK\r"


def test_without_power_it_is_silent_and_cold_though_its_cable_is_in():
    wire = plate()
    wire.ask("OUT_SP_1 80", "START_1")
    wire.fault("power_cut", at=10.5, duration=60)
    wire.wait(30)
    assert (wire.ask("IN_NAME"), wire.port.plugged(30), wire.world.heaters["it"].off_since) == ("", True, 10.5)
    wire.wait(60)
    assert wire.send(b"IN_NAME\r\n") == NAME


@pytest.mark.parametrize(
    ("driver", "question"),
    [
        ("ika", "IN_NAME\r\n"),
        ("new-era", "VER\r"),
        ("atlas-pump", "i\r"),
        ("atlas-sensor", "i\r"),
        ("harvard", "ver\r"),
        ("julabo", "VERSION\r"),
        ("mettler", "I4\r\n"),
    ],
)
def test_a_swapped_instrument_has_another_identity_and_a_restarted_one_has_not(driver, question):
    wire = Wire(driver, "")

    def identity():
        return wire.ask(question, question, gap=0.1)

    before = identity()
    wire.fault("power_cut")
    assert identity() == before
    wire.fault("swapped")
    assert identity() not in (before, "")


def test_a_stall_spoils_one_dose():
    wire = syringe()
    wire.fault("stall", at=2.5)
    wire.wait(100)
    assert [wire.ask("DIS")[3:-1] for _ in range(2)] == ["A?S", "PI0.250W0.000ML"]
    wire.ask("RUN", gap=100)
    assert wire.world.pumps["it"].moved == pytest.approx(1)


def test_a_lasting_stall_comes_again():
    wire = syringe()
    wire.fault("stall", at=2.5)
    wire.fault("stall", at=2.5, duration=1000)
    wire.wait(10)
    assert wire.ask("", "RUN", "", gap=10)[3:-1] == "A?S"
    assert wire.world.pumps["it"].moved == pytest.approx(0.25)
    wire.wait(1000)
    wire.ask("RUN", gap=100)
    assert wire.world.pumps["it"].moved == pytest.approx(1)


@pytest.mark.parametrize(("kind", "stock"), [("blocked", 9), ("stall", 9), ("empty_bottle", 0)])
def test_a_peristaltic_pump_counts_what_it_does_not_move(kind, stock):
    wire = Wire("atlas-pump")
    wire.ask("C,0", "D,6,1")
    wire.fault(kind, at=10)
    wire.wait(100)
    assert wire.send(b"") == b"*DONE,6.00\r"
    assert (wire.flask.volume, wire.world.containers["stock"].volume) == pytest.approx((51, stock))


def test_heater_stuck_on_until_repaired():
    wire = plate()
    wire.fault("heater_stuck_on")
    wire.ask("STOP_1", gap=600)
    assert wire.flask.temperature > 100
    wire.sim.repair("it")
    wire.wait(20_000)
    assert wire.flask.temperature < 23


def test_dead_heater_and_stalled_stirrer_still_take_orders():
    wire = plate()
    wire.fault("heater_dead")
    wire.fault("stirrer_stalled")
    wire.ask("OUT_SP_1 80", "START_1", "OUT_SP_4 300", "START_4", gap=300)
    assert [wire.ask(query) for query in ("IN_SP_1", "IN_PV_4")] == ["80.0 1\r\n", "0.0 4\r\n"]
    assert wire.flask.temperature == 22


def test_a_probe_out_of_the_liquid_drifts_to_the_room():
    wire = thermocouple()
    wire.fault("probe_out")
    wire.wait(10)
    assert 400 < wire.read(0) < 700
    wire.wait(200)
    assert wire.read(0) == pytest.approx(220, abs=3)


def test_a_frozen_probe_has_no_noise():
    wire = thermocouple()
    assert len({wire.read(0) for _ in range(50)}) > 1
    wire.fault("probe_frozen")
    before = wire.read(0)
    wire.wait(1000)
    assert {wire.read(0) for _ in range(50)} == {before}


@pytest.mark.parametrize("kind", ["probe_nan", "probe_sentinel"])
def test_a_broken_probe_gives_no_number(kind):
    wire = thermocouple({**THERMOCOUPLE, "other": {"register": 2, "type": "float32", "unit": "degC"}})
    wire.fault(kind, duration=5)
    assert wire.read(0, ">H") == 0x8000
    assert math.isnan(wire.read(2, ">f"))
    wire.wait(5)
    assert wire.read(0) / 10 == pytest.approx(wire.flask.temperature, abs=0.5)


def test_a_loose_ph_probe_reads_a_plausible_seven():
    wire = Wire("atlas-sensor", scenario={"containers": {"flask": {"contents": {"HCl": 0.01}}}})
    assert float(wire.ask("C,0", "R").split()[0]) == pytest.approx(2, abs=0.1)
    wire.fault("probe_loose")
    assert float(wire.ask("R").split()[0]) == pytest.approx(7, abs=0.02)


def test_faults_from_the_scenario_replay_with_the_seed():
    def night(seed):
        faults = [Fault(kind="lost_reply", instrument="it", chance=0.3, at=10, duration=50)]
        wire = plate(scenario={"faults": faults}, seed=seed)
        return [wire.ask("IN_PV_2", gap=1) for _ in range(70)]

    assert night(1) == night(1) != night(2)
    assert all(night(1)[:10] + night(1)[60:])
    assert not all(night(1))


@pytest.mark.parametrize(("kind", "complaint"), [("stall", "no pump called 'it'"), ("empty_bottle", "no pump")])
def test_a_fault_that_the_instrument_cannot_have_is_refused(kind, complaint):
    with pytest.raises(ValueError, match=complaint):
        plate().fault(kind)
