"""Heat stays on only while someone is watching."""

import asyncio
import re

import pytest

from labd.bench.trips import Finding
from labd.core.errors import Tripped
from tests.safety.benches import HEATERS, act, fault, recipe, sleep

HEAT = "heat: {heater: plate, to: 80 degC}"
AN_HOUR = recipe(HEAT, "wait: {duration: 1 h}")
SLOW = "poll: 5 s"
every_heater = pytest.mark.parametrize("heater", HEATERS)


def off_since(bench):
    since = bench.truth.heaters["plate"].off_since
    assert since is not None, "the heater is on"
    return since


@every_heater
@pytest.mark.parametrize(
    ("last", "more", "status"),
    [
        ("wait: {duration: 20 s}", "", "completed"),
        ("wait: {until: probe.temperature > 99 degC, timeout: 20 s}", "", "failed"),
        ("wait: {duration: 1 h}", "budget: {time: 20 s}", "completed"),
    ],
)
def test_every_ending_leaves_the_heat_off(make, heater, last, more, status):
    bench = make(heater=heater)

    async def work(service):
        run = await bench.carry_out(service, recipe(HEAT, last, more=more))
        return run.status, off_since(bench)

    found, since = bench.live(work)
    assert found == status
    assert 19 < since < 35


def test_the_safe_state_leaves_stirring_as_it_is_unless_told(make):
    bench = make()
    bench.run(recipe("stir: {stirrer: plate, speed: 300 rpm}", HEAT))
    bench.bench.skip(120)
    assert bench.truth.stirrers["plate"].speed == 300


def test_safe_can_ask_for_stirring_off(make):
    bench = make("instruments: {plate: {safe: {stir: 'off'}}}")
    bench.run(recipe("stir: {stirrer: plate, speed: 300 rpm}", "wait: {duration: 10 s}"))
    bench.bench.skip(30)
    assert bench.truth.stirrers["plate"].speed == 0


def test_when_labd_dies_the_watchdog_switches_the_heat_off(make):
    bench = make()
    bench.run(AN_HOUR, dies=bench.after(100))
    bench.bench.skip(600)
    assert 100 < off_since(bench) <= 122


def test_only_a_beating_supervisor_feeds_the_watchdog(make):
    bench, seen = make(), []

    def wedge(labd):
        labd.supervisor.check = lambda: None

    def look(labd):
        seen.append(bench.truth.heaters["plate"].off_since)
        return labd.tripping.stop("tester")

    bench.run(AN_HOUR, at={100: wedge, 200: look})
    assert 100 < seen[0] <= 122


def test_off_that_is_not_confirmed_is_reported_retried_and_left_to_the_watchdog(make):
    bench = make(
        faults=[
            fault("lost_request", "plate", at=30, match="OUT_SP_1 "),
            fault("lost_request", "plate", at=30, match="STOP"),
        ]
    )
    run = bench.run(recipe(HEAT, "wait: {duration: 40 s}", "heat_off: {heater: plate}"))
    bench.bench.skip(30)
    assert run.status == "failed"
    assert "NOT confirmed safe: plate" in run.reason
    assert bench.said("unconfirmed")
    assert off_since(bench) < 65


def test_a_heater_that_ignores_off_is_no_longer_fed(make):
    bench = make(faults=[fault("lost_request", "plate", at=5, match=match) for match in ("OUT_SP_1 ", "STOP")])

    async def work(service):
        await act(service, "heat", heater="plate", to="80 degC")
        await sleep(service, 10)
        await service.stop("tester")
        await sleep(service, 60)
        return off_since(bench)

    assert bench.live(work) < 35


@pytest.mark.parametrize("moment", [30, 30.4, 30.8])
def test_off_goes_first_on_a_line_that_is_waiting_for_a_reply(make, moment):
    bench = make(faults=[fault("lost_reply", "plate", at=25)])
    bench.run(AN_HOUR, at={moment: lambda labd: labd.tripping.stop("tester")})
    assert moment <= off_since(bench) < moment + 0.15


def test_a_trip_is_checked_at_the_last_moment_before_a_start(make):
    bench = make()

    async def work(service):
        await service.stop("tester")
        with pytest.raises(Tripped):
            await service.thread.call(lambda: service.bench.instruments["plate"].driver.heat(80))

    bench.live(work)
    assert bench.truth.heaters["plate"].peak_setpoint == 0


def test_a_probe_that_freezes_when_it_is_already_warm_trips(make):
    warm = "{poll: 5 s, simulation: {containers: {flask: {temperature: 60 degC}}}}"
    assert "seems frozen" in make(warm, faults=[fault("probe_frozen", "probe", at=5)]).run(AN_HOUR).reason


def test_a_plate_with_its_own_probe_that_is_stuck_on_trips(make):
    bench = make("{poll: 5 s, instruments: {plate: {probe: true}}}", faults=[fault("heater_stuck_on", "plate", at=15)])
    assert "stuck on" in bench.run(recipe("heat: {heater: plate, to: 40 degC}", "wait: {duration: 1 h}")).reason


@every_heater
def test_off_is_sent_until_it_arrives(make, heater):
    bench = make(heater=heater, faults=[fault("cable_out", "plate", at=30, duration=12)])

    async def work(service):
        await service.manual.act("tester", "heat", {"heater": "plate", "to": "80 degC"}, by_person=True)
        await service.manual.act("tester", "wait", {"duration": "30 s"}, by_person=True)
        unconfirmed = await service.stop("tester")
        await service.thread.call(lambda: asyncio.sleep(30))
        return unconfirmed, off_since(bench)

    unconfirmed, since = bench.live(work)
    assert unconfirmed.unconfirmed == ["plate"]
    assert 42 <= since < 50
    assert bench.said("confirmed")


def test_a_dead_line_delays_no_other_instrument_on_the_way_to_safety(make):
    bench = make(faults=[fault("lost_reply", "feed", at=20)])
    bench.run(AN_HOUR, at={30: lambda labd: labd.tripping.stop("tester")})
    assert 30 <= off_since(bench) < 30.2


@pytest.mark.parametrize("moment", [each / 100 for each in range(1, 22, 4)])
def test_a_stop_that_crosses_a_start_leaves_nothing_running(make, moment):
    bench = make()
    heat_and_dose = f"together: {{background: [{HEAT}, dose: {{pump: feed, volume: 5 mL}}]}}"
    stopping = []

    def stop_soon(event):
        if event.kind == "action" and event.data["action"] == "together" and not stopping:
            stopping.append(True)
            asyncio.get_running_loop().call_later(moment, labd[0].trip_now, Finding("stop", "stop"))

    labd = []
    at = {2: lambda bench: (labd.append(bench), bench.recorder.listeners.append(stop_soon))}
    bench.run(recipe("wait: {duration: 4 s}", heat_and_dose), at=at)
    assert off_since(bench) < 5
    assert bench.truth.pumps["feed"].moved < 0.05


@every_heater
@pytest.mark.parametrize(
    ("kind", "instrument", "words", "by"),
    [
        ("heater_dead", "plate", "dead", 800),
        ("probe_loose", "probe", "out of the liquid|frozen", 800),
        ("probe_frozen", "probe", "out of the liquid|frozen", 800),
        ("probe_sentinel", "probe", "unreadable", 70),
        ("cable_out", "probe", "unreadable", 70),
    ],
)
def test_heat_with_no_visible_effect_trips(make, heater, kind, instrument, words, by):
    bench = make(SLOW, heater=heater, faults=[fault(kind, instrument, at=15)])
    run = bench.run(AN_HOUR)
    assert run.status == "failed"
    assert re.search(words, run.reason)
    assert off_since(bench) < by


@every_heater
def test_a_heater_that_is_stuck_on_trips(make, heater):
    bench = make(SLOW, heater=heater, faults=[fault("heater_stuck_on", "plate", at=15)])
    assert "stuck on" in bench.run(recipe("wait: {duration: 1 h}")).reason


@every_heater
def test_a_coarse_sensor_at_a_steady_temperature_is_not_frozen(make, heater):
    coarse = "{poll: 5 s, instruments: {probe: {channels: {temperature: {scale: 1}}}}}"
    bench = make(coarse, heater=heater)
    assert bench.run(recipe("heat: {heater: plate, to: 50 degC}", "wait: {duration: 1 h}")).status == "completed"


def test_heat_goes_off_when_a_person_takes_too_long(make):
    bench = make("{poll: 5 s, waits: {heated: 5 min}}")
    run = bench.run(recipe(HEAT, "ask: {message: 'Ready?', timeout: 20 min}"))
    assert 300 <= off_since(bench) < 320
    assert run.status == "failed"
    assert 1200 <= bench.times("run_ended")[0] < 1220


def test_heat_from_outside_a_run_ends_with_its_lease(make):
    bench = make("waits: {lease: 2 min}")

    async def work(service):
        await service.manual.act("someone", "heat", {"heater": "plate", "to": "80 degC"}, by_person=False)
        await service.thread.call(lambda: asyncio.sleep(300))

    bench.live(work)
    assert 120 <= off_since(bench) < 130


def test_a_heater_that_lost_power_is_set_again(make):
    bench = make(faults=[fault("power_cut", "plate", at=60, duration=10)])
    run = bench.run(recipe("stir: {stirrer: plate, speed: 300 rpm}", HEAT, "wait: {duration: 3 min}"))
    assert run.status == "completed"
    assert off_since(bench) > 180
    assert bench.truth.stirrers["plate"].speed == 300
    assert bench.rows("trials")[0].disturbed


def test_another_instrument_on_the_same_port_trips(make):
    bench = make(faults=[fault("cable_out", "plate", at=58, duration=5), fault("swapped", "plate", at=60)])
    assert "and is now" in bench.run(AN_HOUR).reason
    assert off_since(bench) < 75


def test_a_second_probe_that_reads_a_little_higher_does_not_excuse_a_stuck_heater(make):
    higher = {"simulation": {"channels": {"probe.temperature": {"offset": 5}}}}
    bench = make(higher, heater="eurotherm", faults=[fault("heater_stuck_on", "plate", 60)])
    run = bench.run(recipe("heat: {heater: plate, to: 40 degC}", "wait: {duration: 10 min}"))
    assert "it may be stuck on" in run.reason


@pytest.mark.parametrize("heater", ["ika", "eurotherm"])
def test_a_setpoint_that_was_not_yet_shown_the_last_time_is_no_turned_dial(make, heater):
    """Each round begins a little later within the poll, so that some are checked before they have been read."""
    bath = "{driver: julabo, port: COM9, limits: {temperature: 80 degC}}"  # slow, so checks come well after polls
    bench = make(f"{{poll: 5 s, instruments: {{bath: {bath}}}}}", heater=heater)
    briefly = "heat: {heater: plate, to: 40 degC}, wait: {duration: 2 s}, heat_off: {heater: plate}"
    assert (
        bench.run(recipe(f"repeat: {{times: 40, do: [{briefly}, wait: {{duration: 22.3 s}}]}}")).status == "completed"
    )
    assert bench.said("hold") == []
