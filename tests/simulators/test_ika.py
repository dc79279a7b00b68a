import pytest

from tests.simulators.benches import Wire


def plate(**options):
    return Wire("ika", "\r\n", **options)


@pytest.mark.parametrize("ending", [b"\r\n", b" \r\n", b" \r \n"])
def test_every_published_terminator_is_taken_in_any_chunks(ending):
    wire = plate()
    data = b"OUT_SP_1 60" + ending + b"START_1" + ending + b"IN_SP_1" + ending
    assert b"".join(wire.send(bytes([byte])) for byte in data) == b"60.0 1\r\n"
    assert wire.world.heaters["it"].on


@pytest.mark.parametrize("command", ["IN_SOFTWARE", "in_pv_2", "OUT_WD2@19", "OUT_WD1 20", "OUT_SP_1 nan"])
def test_what_it_does_not_know_gets_silence(command):
    assert plate().ask(command) == ""


def test_the_stirrer_takes_time_and_keeps_its_setpoint_through_a_stop():
    wire = plate()
    assert wire.ask("OUT_SP_4 300", "START_4", "IN_PV_4") == "0.0 4\r\n"
    wire.wait(5)
    assert wire.ask("IN_PV_4") == "300.0 4\r\n"
    assert wire.ask("STOP_4", "IN_SP_4") == "300.0 4\r\n"


def test_watchdog_2_falls_back_at_its_moment_and_polling_does_not_feed_it():
    wire = plate()
    wire.wait(0.25)
    assert wire.ask("OUT_SP_12@0", "OUT_SP_42@100", "OUT_SP_1 80", "START_1", "OUT_WD2@20") == "20\r\n"
    wire.wait(15)
    wire.ask("OUT_WD2@20")
    wire.wait(15)
    wire.ask("IN_PV_2")
    wire.wait(1000)
    assert wire.world.heaters["it"].off_since == 35.25
    assert (wire.ask("IN_SP_1"), wire.ask("IN_SP_4")) == ("0.0 1\r\n", "100.0 4\r\n")


@pytest.mark.parametrize("commands", [["OUT_WD2@20"], ["OUT_SP_12@0", "OUT_WD2@20", "OUT_WD2@0"]])
def test_it_heats_on_without_a_fallback_or_when_disarmed(commands):
    wire = plate()
    wire.ask("OUT_SP_1 80", "START_1", *commands)
    wire.wait(100)
    assert wire.world.heaters["it"].off_since is None


def test_watchdog_1_stops_everything_until_the_power_is_cycled():
    wire = plate()
    wire.ask("OUT_SP_1 80", "START_1", "OUT_SP_4 300", "START_4", "OUT_WD1@20.0")
    wire.wait(30)
    wire.ask("START_1")
    assert (wire.world.heaters["it"].on, wire.world.stirrers["it"].speed) == (False, 0)
    wire.fault("power_cut")
    wire.ask("START_1")
    assert wire.world.heaters["it"].on


@pytest.mark.parametrize(("mode", "resumes"), [("A", False), ("B", True)])
def test_only_mode_b_resumes_after_a_power_cut(mode, resumes):
    wire = plate()
    wire.ask(f"SET_MODE_{mode}", "OUT_SP_1 80", "START_1")
    wire.fault("power_cut", duration=5)
    wire.wait(6)
    assert wire.world.heaters["it"].on is resumes


def test_quirks():
    wire = plate(quirks=["start_zeroes_setpoint", "garbled_name"])
    assert wire.ask("OUT_SP_1 60", "START_1", "IN_SP_1") == "0.0 1\r\n"
    assert wire.ask("IN_NAME") == "\xff" * 7 + "\r\n"


def test_with_a_probe_it_controls_the_liquid_and_runs_away_when_the_probe_falls_out():
    wire = plate(probe=True)
    wire.ask("OUT_SP_1 60", "START_1")
    wire.wait(7200)
    assert float(wire.ask("IN_PV_1").split()[0]) == pytest.approx(60, abs=0.2)
    wire.fault("probe_out", channel="probe")
    wire.wait(3600)
    assert wire.world.heaters["it"].plate_temperature == pytest.approx(360, abs=10)
