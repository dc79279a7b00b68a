"""Calibrations, judged by what the world's pumps then deliver and by what its liquids really are."""

import asyncio
import io
import json
import time

import pytest

from labd.bench.naming import bench_name
from labd.calibration.steps import Step
from labd.config.lab import parse_lab
from labd.core.errors import Failed, InputError, Refused
from labd_simulators import Fault
from tests.support.command import labd_json
from tests.support.daemon import command, daemon_thread, instruments
from tests.support.simulated import Simulated

SYRINGE = "new-era, diameter: 26.59 mm"
LAB = f"""
containers: {{flask: {{capacity: 200 mL, volume: 50 mL}}, stock: {{capacity: 50 mL, volume: 30 mL}}}}
instruments:
  feed: {{driver: {SYRINGE}, port: a, source: stock, into: flask, limits: {{dose: 5 mL}}}}
  balance: {{driver: mettler, port: b}}
  ph: {{driver: atlas-sensor, port: c}}
  probe: {{driver: modbus-sensor, port: d, map: r4dcb08, channels: {{flask: t1, bath: t2}}}}
simulation:
  ambient: 25 degC
  containers: {{stock: {{density: 0.8 g/mL}}}}
  instruments: {{feed: {{delivers: 96 %}}}}
  channels:
    ph.value: {{factor: 0.95, offset: 0.6}}
    probe.flask: {{offset: 1.2}}
"""
BY_BALANCE = {"volume": "4 mL", "balance": "balance", "density": "0.8 g/mL"}
DOSE = "name: it\nprocedure: [dose: {pump: feed, volume: 5 mL}]"


def step(simulated, target, **given):
    """In a labd of its own, as when no daemon is running."""

    async def work():
        async with simulated.service() as service:
            key = {"key": str(simulated.bench.now())} if "volume" in given else {}
            return await service.calibrate("ada", Step(target=target, **key | given))

    return asyncio.run(work())


def look(simulated, function):
    async def work():
        async with simulated.service() as service:
            await service.manual.act("ada", "wait", {"duration": "30 s"}, by_person=True)
            return await service.thread.do(lambda: function(service.bench))

    return asyncio.run(work())


def delivered(simulated):
    """The true volume of a dose of 5 mL, and the run's record of calibrations."""
    before = simulated.truth.pumps["feed"].moved
    run = simulated.run(DOSE)
    assert run.status == "completed", run.reason
    return simulated.truth.pumps["feed"].moved - before, run.details.calibrations


def put_in(truth, ph):
    """Strong acid or base, at 25 °C. Returns the true pH."""
    flask = truth.containers["flask"]
    flask.amounts.update(HCl=10**-ph * flask.volume, NaOH=10 ** (ph - 14) * flask.volume)
    return round(flask.ph, 3)


def buffer(simulated, ph, called=None):
    return step(simulated, "ph", buffer=str(called or put_in(simulated.truth, ph)))


@pytest.mark.parametrize("driver", [SYRINGE, "harvard, diameter: 26.59 mm", "atlas-pump"])
def test_a_pump_that_is_four_per_cent_short_is_right_after_it_was_weighed(driver, tmp_path):
    simulated = Simulated(LAB.replace(SYRINGE, driver), tmp_path)
    assert delivered(simulated) == (pytest.approx(4.8), [])
    step(simulated, "feed", **BY_BALANCE)
    volume, [record] = delivered(simulated)
    assert volume == pytest.approx(5, abs=0.015)
    assert (record["instrument"], record["kind"], record["actor"], record["expired"]) == ("feed", "pump", "ada", False)
    assert record["expires"] - record["at"] == 30 * 86400
    assert record["summary"].startswith("delivers 96.0 %")
    assert step(simulated, "feed", **BY_BALANCE).calibration["slope"] == pytest.approx(0.96, abs=0.002)


def test_a_dose_whose_key_only_begins_the_same_is_not_counted(tmp_path):
    simulated = Simulated(LAB, tmp_path)
    step(simulated, "feed", volume="2 mL", key="monday/first")
    record = step(simulated, "feed", **BY_BALANCE, key="monday").calibration
    assert record["slope"] == pytest.approx(0.96, abs=0.002)


def test_a_typed_weight_can_come_from_another_process_and_a_slip_is_refused(tmp_path):
    simulated = Simulated(LAB, tmp_path)
    with pytest.raises(InputError, match="no dose to measure"):
        step(simulated, "feed", measured="3 mL")
    assert step(simulated, "feed", volume="4 mL").calibration is None
    with pytest.raises(Failed, match="more than 25 % out"):
        step(simulated, "feed", measured="30.72 g", density="0.8 g/mL")
    step(simulated, "feed", measured="3072 mg", density="0.8 g/mL")
    assert look(simulated, lambda bench: bench.inventory.levels()["stock"]) == (26, 26)
    assert delivered(simulated)[0] == pytest.approx(5, abs=0.002)
    step(simulated, "feed", volume="1 mL")
    simulated.bench.skip(3600)
    with pytest.raises(InputError, match="no dose to measure"):
        step(simulated, "feed", measured="1 mL")


@pytest.mark.parametrize(
    ("target", "given", "message"),
    [
        ("feed", {"volume": "6 mL"}, "refused.*5 mL"),
        ("feed", {"volume": "2"}, "missing unit"),
        ("feed", {"volume": "0 mL"}, "above zero"),
        ("feed", {"volume": "2 mL", "key": None}, "needs a `key`"),
        ("feed", {"volume": "2 mL", "balance": "balance"}, "needs the liquid's density"),
        ("feed", BY_BALANCE | {"balance": "ph"}, "unknown balance"),
        ("feed", {"volume": "2 mL", "measured": "2 mL"}, "give one of"),
        ("feed", {"volume": "2 mL", "buffer": "7"}, "buffer cannot be given with volume"),
        ("fed", {"volume": "2 mL"}, "did you mean 'feed'"),
        ("probe", {"reference": "25 degC"}, "probe.flask, probe.bath"),
        ("probe.flask", {"reference": "52 degC"}, "more than 5 K out"),
        ("ph", {"buffer": "4"}, "check that it is in this buffer"),
        ("ph", {"buffer": "70"}, "between 0 and 14"),
        ("ph", {"forget": True}, "unknown calibration"),
    ],
)
def test_a_bad_step_doses_and_saves_nothing(target, given, message, tmp_path):
    simulated = Simulated(LAB, tmp_path)
    with pytest.raises((InputError, Failed), match=message):
        step(simulated, target, **given)
    assert (simulated.truth.pumps["feed"].starts, simulated.said("calibrated")) == (0, [])


@pytest.mark.parametrize(
    ("kind", "instrument", "message"),
    [("blocked", "feed", "25 % out"), ("probe_sentinel", "balance", "no reading"), ("stall", "feed", "stalled")],
)
def test_a_fault_is_not_calibrated_away(kind, instrument, message, tmp_path):
    simulated = Simulated(LAB, tmp_path)
    simulated.simulation.inject(Fault(kind=kind, instrument=instrument, at=12 if kind == "stall" else 0))
    with pytest.raises(Failed, match=message):
        step(simulated, "feed", **BY_BALANCE)
    assert not simulated.said("calibrated")


@pytest.mark.parametrize("buffers", [(7, 4), (7, 4, 10), (10, 4, 4, 7)])
def test_an_electrode_reads_true_after_two_or_three_buffers(buffers, tmp_path):
    simulated = Simulated(LAB, tmp_path)
    record = [buffer(simulated, each) for each in buffers][-1].calibration
    assert len(record["points"]) == (3 if len(buffers) == 3 else 2)  # a buffer that is read again begins anew
    assert record["summary"].startswith("slope 95.0 %, offset +0.25 pH (-15 mV)")
    true = put_in(simulated.truth, 9)
    assert look(simulated, lambda bench: bench.channels.value("ph.value")) == pytest.approx(true, abs=0.015)


@pytest.mark.parametrize(
    ("electrode", "message"),
    [("factor: 0.85, offset: 1.05", r"slope is more than 10 % out \(slope 8[45]"), ("offset: 0.7", "offset is more")],
)
def test_a_worn_electrode_is_refused(electrode, message, tmp_path):
    simulated = Simulated(LAB.replace("factor: 0.95, offset: 0.6", electrode), tmp_path)
    buffer(simulated, 7)
    with pytest.raises(Failed, match=message):
        buffer(simulated, 4)
    assert not simulated.said("calibrated")


def test_a_stale_third_buffer_leaves_the_first_two_in_force(tmp_path):
    simulated = Simulated(LAB, tmp_path)
    buffer(simulated, 7), buffer(simulated, 4)
    put_in(simulated.truth, 9.7)
    with pytest.raises(Failed, match="do not lie on one line"):
        buffer(simulated, None, called=10)
    assert look(simulated, lambda bench: bench.channels.value("ph.value")) == pytest.approx(9.7, abs=0.02)


def test_a_reading_that_never_settles_is_not_used(tmp_path):
    simulated = Simulated(LAB.replace("offset: 0.6", "offset: 0.6, noise: 0.2"), tmp_path)
    with pytest.raises(Failed, match="has not settled"):
        buffer(simulated, 7)


def test_a_temperature_offset_corrects_its_own_channel_until_it_is_forgotten(tmp_path):
    def read(bench):
        return bench.channels.value("probe.flask"), bench.channels.value("probe.bath")

    simulated = Simulated(LAB, tmp_path)
    for reference in ("25 degC", "77 degF"):  # the second is made on corrected readings, and must not add up
        step(simulated, "probe.flask", reference=reference)
        assert look(simulated, read) == pytest.approx((25, 25), abs=0.15)
    step(simulated, "probe", forget=True)
    assert look(simulated, read) == pytest.approx((26.2, 25), abs=0.15)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [("26.59 mm", "26.6 mm", "another diameter"), ("mm, port", "mm, timeout: 2 s, port", None), ("", "", "is now")],
)
def test_another_syringe_or_pump_does_not_inherit_a_calibration(old, new, why, tmp_path):
    simulated = Simulated(LAB, tmp_path)
    step(simulated, "feed", **BY_BALANCE)
    simulated.lab = parse_lab(LAB.replace(old, new))
    if not old:
        simulated.simulation.inject(Fault(kind="swapped", instrument="feed"))
    volume, [record] = delivered(simulated)
    assert (volume, record["applied"]) == (pytest.approx(4.8 if why else 5, abs=0.015), not why)
    assert not why or (record["summary"].startswith("NOT APPLIED") and why in record["summary"])


def test_an_unfinished_run_keeps_its_calibrations(tmp_path):
    simulated = Simulated(LAB, tmp_path)
    simulated.simulation.inject(Fault(kind="stall", instrument="feed", at=8))
    assert simulated.run(DOSE, until_held=True).status == "held"
    with pytest.raises(Refused, match="run r1 is unfinished"):
        step(simulated, "probe.flask", reference="25 degC")


def test_check_warns_of_expiry_and_change_on_this_bench_only(tmp_path, monkeypatch):
    def warnings(text):
        (tmp_path / "lab.yaml").write_text(text)
        return json.loads(command("check", *there, "--json").stdout)["warnings"]

    text, there = (
        LAB + "calibration: {valid_for: {pump: 2 days}}",
        ("--lab", tmp_path / "lab.yaml", "--state", tmp_path),
    )
    step(Simulated(text, tmp_path), "probe.flask", reference="25 degC")
    real = Simulated(text, tmp_path)
    real.bench.name = bench_name(real.lab)
    step(real, "feed", **BY_BALANCE)
    assert warnings(text) == []
    assert "feed is not applied, as the lab file now gives another port" in warnings(text.replace("t: a", "t: e"))[0]
    assert delivered(Simulated(text, tmp_path)) == (pytest.approx(4.8), [])

    later = time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    [warning] = warnings(text)
    assert "the calibration of feed expired on" in warning
    listed = command("calibrate", *there).stdout.splitlines()
    assert (" by ada; EXPIRED " in listed[0], listed[2].split(maxsplit=1)) == (True, ["probe.flask", "not calibrated"])
    real = Simulated(text, tmp_path)
    real.bench.name = bench_name(real.lab)
    volume, [record] = delivered(real)
    assert (volume, record["expired"]) == (pytest.approx(5, abs=0.015), True)


class Person(io.StringIO):
    """Types each answer in turn. One that is a function is called first, and types what it returns."""

    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)

    def readline(self, *_):
        answer = self.answers.pop(0) if self.answers else None
        return "" if answer is None else f"{answer() if callable(answer) else answer}\n"


def test_the_prompts_guide_each_kind_through_a_daemon(tmp_path, monkeypatch):
    def guided(target, *answers, code=0):
        monkeypatch.setattr("sys.stdin", person := Person(*answers))
        done = daemon.labd("calibrate", target, "--json", code=code)
        assert not person.answers
        return done.stderr if code else json.loads(done.stdout)["calibration"]

    def into(ph):
        return lambda: daemon.look(lambda truth: put_in(truth, ph))

    with daemon_thread(LAB, tmp_path) as daemon:
        assert "nothing was dosed" in guided("feed", "4 mL", "", "none", "n", code=1)
        assert "not finished" in guided("feed", code=1)
        assert daemon.look(lambda truth: truth.pumps["feed"].starts) == 0
        typed = guided("feed", "4", "4 mL", "", "none", "y", "38.4 mL", "y", "3.072 g", "0.8 g/mL")
        weighed = guided("feed", "4 mL", "10 mL/min", "", "0.8 g/mL", "y")
        assert typed["slope"] == pytest.approx(0.96) == pytest.approx(weighed["slope"], abs=0.002)
        assert len(guided("ph", into(7), "4", "y", into(4), into(10))["points"]) == 3
        assert guided("probe.flask", "25 degC")["offset"] == pytest.approx(-1.2, abs=0.11)
        assert [each["target"] for each in daemon.labd_json("calibrate")["calibrations"]] == [
            "feed",
            "ph.value",
            "probe.flask",
        ]
        daemon.post("stop")
        assert "tripped" in daemon.labd("calibrate", "feed", "--volume", "1 mL", code=1).stderr
        assert daemon.look(lambda truth: truth.pumps["feed"].starts) == 2


def test_flags_calibrate_a_pump_on_real_ports_with_no_daemon(tmp_path):
    (tmp_path / "lab.yaml").write_text(LAB)
    there = ("--lab", tmp_path / "served.yaml", "--state", tmp_path / "state")
    with instruments(tmp_path / "lab.yaml", tmp_path / "served.yaml") as look:
        assert "--measured MASS" in command("calibrate", "feed", "--volume", "0.5 mL", *there).stdout
        moved = look(lambda truth: truth.pumps["feed"].moved)
        done = labd_json("calibrate", "feed", "--measured", f"{moved} mL", *there)
    assert done["calibration"]["slope"] == pytest.approx(0.96)
    assert "forgotten" in command("calibrate", "feed", "--forget", *there).stdout
    assert json.loads(command("calibrate", "--json", *there).stdout)["calibrations"] == []


def test_a_rate_that_only_the_calibration_allows_is_kept_up(tmp_path):
    lab = LAB.replace(SYRINGE, "atlas-pump, max_rate: 1 mL/min").replace("96 %", "120 %")
    simulated = Simulated(lab, tmp_path)
    step(simulated, "feed", **BY_BALANCE)
    before = simulated.truth.pumps["feed"].moved
    rate = "min(1.15 mL/min, 1 mL/min * flask.volume / 1 mL)"
    run = simulated.run(f"procedure: [dose: {{pump: feed, duration: 4 min, rate: '{rate}', every: 1 min}}]")
    assert simulated.truth.pumps["feed"].moved - before == pytest.approx(4.6, abs=0.05)
    assert run.ended - run.started == pytest.approx(240, abs=10)
