"""What every driver promises, judged on the simulated world."""

import asyncio
import math

import pytest

from labd_drivers import driver_names, urgent
from labd_drivers.errors import BadRequest, DriverError, InstrumentError, LinkError
from labd_drivers.registry import BUILT_IN
from tests.drivers.harness import CASES, HEATERS, PUMPS, SENSORS, Bench, finish, now, virtual

every = pytest.mark.parametrize("case", CASES)
heaters = pytest.mark.parametrize("case", HEATERS)
pumps = pytest.mark.parametrize("case", PUMPS)
NO_SIGN_OF_A_BREAK = ("ika", "omega", "xy-md02", "atlas-ph")
WIRE_FAULTS = ["lost_request", "lost_reply", "late_reply", "split_reply", "garbled_reply"]


class Tripped(Exception):
    pass


def trip():
    raise Tripped


async def connected(case, *quirks, **changes):
    bench = Bench(case, quirks, **changes)
    await bench.driver.connect()
    bench.driver.alarms.clear()
    return bench, bench.driver


async def dosing(case, volume=2.0):
    bench, pump = await connected(case)
    await pump.prepare(volume, 4)
    await pump.start()
    await asyncio.sleep(3)
    return bench, pump


def test_every_driver_is_covered():
    assert {name for name, _ in CASES.values()} == set(BUILT_IN) <= set(driver_names())


@every
@virtual
async def test_connecting_and_reading_actuate_nothing(case):
    bench = Bench(case)
    driver = bench.driver
    assert not bench.wire.opened
    heating = [heater.on for heater in bench.world.heaters.values()]  # a controller runs from power-up
    driver.guard = trip
    assert await driver.connect() == await driver.identify() != ""
    values = await driver.read()
    await driver.release()
    assert values.keys() == driver.channels(driver.settings).keys()
    assert all(isinstance(value, float) and math.isfinite(value) for value in values.values())
    world = bench.world
    assert [heater.on for heater in world.heaters.values()] == heating
    assert not any(pump.starts for pump in world.pumps.values())
    assert not any(world.switches.values())


@pytest.mark.parametrize("case", [case for case, (name, _) in CASES.items() if not name.startswith(("modbus", "line"))])
@virtual
async def test_a_swapped_instrument_has_another_identity(case):
    bench = Bench(case)
    before = await bench.driver.connect()
    bench.fault("swapped")
    assert await bench.driver.connect() != before


@every
@virtual
async def test_silence_is_a_link_error_and_the_driver_recovers(case):
    bench, driver = await connected(case)
    bench.fault("power_cut", duration=30)
    began = now()
    with pytest.raises(LinkError):
        await driver.read()
    assert now() - began < 5
    await asyncio.sleep(30)
    await driver.connect()
    assert not any(isinstance(value, str) for value in (await driver.read()).values())


@every
@pytest.mark.parametrize("fault", WIRE_FAULTS)
@virtual
async def test_one_spoilt_exchange_spoils_no_reading(case, fault):
    bench, driver = await connected(case)
    before = await driver.read()
    bench.fault(fault, times=1)
    began = now()
    while now() - began < 5:
        assert await driver.read() == pytest.approx(before, abs=1, rel=0.1)


@pytest.mark.parametrize("case", [case for case in HEATERS | SENSORS if case not in NO_SIGN_OF_A_BREAK])
@virtual
async def test_a_broken_probe_is_not_a_number(case):
    bench, driver = await connected(case)
    bench.fault("probe_sentinel")
    values = await driver.read()
    assert isinstance(values.get("temperature", next(iter(values.values()))), str)


@heaters
@virtual
async def test_heat_follows_its_set_point_until_it_is_off(case):
    bench, heater = await connected(case)
    await heater.heat(60)
    for _ in range(120):
        await heater.feed()
        await asyncio.sleep(5)
    truth = bench.world.heaters["it"]
    assert truth.on
    values = await heater.read()
    assert values["setpoint"] == pytest.approx(60, abs=0.01)
    assert values["temperature"] > 35
    await heater.adjust(72.5)
    assert truth.setpoint == pytest.approx(72.5, abs=0.01)
    heater.guard = trip
    await heater.feed()
    await heater.heat_off()
    await heater.release()
    assert not truth.on


@heaters
@virtual
async def test_heat_off_needs_no_connect_and_is_the_first_thing_sent(case):
    bench, heater = await connected(case)
    await heater.heat(60)
    await asyncio.sleep(1)
    task = asyncio.create_task(bench.restart().heat_off())
    await asyncio.sleep(0.001)
    assert not bench.world.heaters["it"].on
    await task


@heaters
@pytest.mark.parametrize("fault", WIRE_FAULTS)
@virtual
async def test_heat_off_survives_a_spoilt_exchange(case, fault):
    bench, heater = await connected(case)
    await heater.heat(60)
    bench.fault(fault, times=1)
    await heater.heat_off()
    truth = bench.world.heaters["it"]
    assert not truth.on or truth.setpoint == 0


@heaters
@virtual
async def test_heat_off_that_is_not_heard_is_not_confirmed(case):
    bench, heater = await connected(case)
    await heater.heat(60)
    bench.fault("lost_request")
    with pytest.raises(DriverError):
        await heater.heat_off()


@heaters
@virtual
async def test_the_guard_stops_heat_and_set_points(case):
    bench, heater = await connected(case)
    await heater.heat_off()
    allow, heater.guard = heater.guard, trip
    with pytest.raises(Tripped):
        await heater.heat(60)
    truth = bench.world.heaters["it"]
    assert not truth.on
    heater.guard = allow
    await heater.heat(60)
    heater.guard = trip
    with pytest.raises(Tripped):
        await heater.adjust(90)
    await heater.feed()
    assert truth.setpoint == pytest.approx(60, abs=0.01)


@heaters
@pytest.mark.parametrize("celsius", [5000, -500, math.nan, math.inf])
@virtual
async def test_a_temperature_out_of_range_is_refused(case, celsius):
    bench, heater = await connected(case)
    await heater.heat_off()
    for command in (heater.heat, heater.adjust):
        with pytest.raises(BadRequest):
            await command(celsius)
    assert not bench.world.heaters["it"].on


@heaters
@virtual
async def test_a_ramp_wears_out_no_memory(case):
    bench, heater = await connected(case)
    await heater.heat(30)
    before = bench.world.heaters["it"].stored_writes
    for step in range(50):
        await heater.adjust(30 + step / 2)
    assert bench.world.heaters["it"].stored_writes == before


@pumps
@virtual
async def test_doses_deliver_what_was_asked_no_faster_than_asked(case):
    bench, pump = await connected(case)
    for total, volume in ((0.8, 0.1 + 0.7), (3.05, 2.25)):
        assert await pump.prepare(volume, 10 / 3) == 0
        assert not bench.world.pumps["it"].running
        await pump.start()
        assert 3.2 < bench.world.pumps["it"].rate * 60 <= 10 / 3 + 1e-9
        state = await finish(pump)
        assert (state.counter, state.stalled) == (pytest.approx(volume), False)
        assert bench.world.pumps["it"].moved == pytest.approx(total)
    assert pump.alarms == []


@pumps
@virtual
async def test_deliverable_rounds_down_except_for_dust(case):
    pump = Bench(case).driver
    assert pump.deliverable(0.1 + 0.7) == pump.deliverable(0.8) == 0.8
    assert pump.deliverable(1 - 1e-13) == 1
    assert 1.22 < pump.deliverable(1.23456789) <= 1.23456789
    assert pump.deliverable(math.inf) < math.inf
    smallest = pump.range(pump.settings).min_volume
    assert pump.deliverable(smallest) == smallest
    assert [pump.deliverable(volume) for volume in (0, -1, math.nan, smallest * 0.9)] == [0] * 4


@pumps
@pytest.mark.parametrize(
    ("volume", "rate"),
    [(0, 1), (-1, 1), (1e-9, 1), (1e6, 1), (math.nan, 1), (1.23456789, 1), (1, 0), (1, -1), (1, 1e4), (1, math.nan)],
)
@virtual
async def test_a_dose_that_cannot_be_encoded_is_refused_unsent(case, volume, rate):
    bench = Bench(case)
    with pytest.raises(BadRequest):
        await bench.driver.prepare(volume, rate)
    assert not bench.wire.sent


@pumps
@virtual
async def test_both_ends_of_the_range_of_rates_can_be_set(case):
    _, pump = await connected(case)
    limits = pump.range(pump.settings)
    for rate in (limits.min_rate, limits.max_rate):
        assert await pump.prepare(1, rate) == 0


@pumps
@pytest.mark.parametrize("fault", ["lost_request", "lost_reply", "late_reply", "garbled_reply"])
@virtual
async def test_a_start_is_sent_once_and_polling_tells_what_became_of_it(case, fault):
    bench, pump = await connected(case)
    await pump.prepare(0.5, 6)
    bench.fault(fault, times=1)
    bench.wire.sent.clear()
    with pytest.raises(LinkError):
        await pump.start()
    assert len(bench.wire.sent) == 1
    expected = 0 if fault == "lost_request" else 0.5
    assert (await finish(pump)).counter == pytest.approx(expected) == bench.world.pumps["it"].moved


@pumps
@virtual
async def test_the_guard_stops_a_start(case):
    bench, pump = await connected(case)
    pump.guard = trip
    await pump.prepare(1, 4)
    with pytest.raises(Tripped):
        await pump.start()
    await pump.stop()
    assert bench.world.pumps["it"].starts == 0


@pumps
@virtual
async def test_after_a_crash_a_stop_goes_first_and_keeps_the_counter(case):
    bench, _ = await dosing(case)
    pump = bench.restart()
    task = asyncio.create_task(pump.stop())
    await asyncio.sleep(0.001)
    truth = bench.world.pumps["it"]
    assert not truth.running
    await task
    await pump.connect()
    state = await pump.poll()
    assert not state.running
    assert 0.1 < state.counter == pytest.approx(truth.moved, abs=0.006)
    before = truth.moved
    await pump.prepare(0.5, 4)  # a pause that had not been cancelled would resume the old dose
    await pump.start()
    await finish(pump)
    assert truth.moved - before == pytest.approx(0.5)


@pumps
@virtual
async def test_connecting_to_a_running_pump_disturbs_nothing(case):
    bench, _ = await dosing(case)
    pump = bench.restart()
    await pump.connect()
    with pytest.raises(InstrumentError, match="already running"):
        await pump.prepare(1, 4)
    assert (await finish(pump)).counter == pytest.approx(2) == bench.world.pumps["it"].moved


@pumps
@pytest.mark.parametrize("fault", WIRE_FAULTS)
@virtual
async def test_a_stop_survives_a_spoilt_exchange(case, fault):
    bench, pump = await dosing(case)
    bench.fault(fault, times=1)
    await pump.stop()
    assert not bench.world.pumps["it"].running


@pumps
@virtual
async def test_an_urgent_stop_does_not_wait_for_a_lost_reply(case):
    bench, pump = await dosing(case)
    bench.fault("lost_reply", times=1)
    reading = asyncio.create_task(pump.read())
    await asyncio.sleep(0.001)
    with urgent():
        stopping = asyncio.create_task(pump.stop())
    await asyncio.sleep(0.1)
    assert not bench.world.pumps["it"].running
    await asyncio.gather(reading, stopping)


@pumps
@virtual
async def test_a_power_cut_is_reported_once(case):
    bench, pump = await dosing(case)
    bench.fault("power_cut")
    await pump.read()
    assert (await pump.poll()).counter == 0
    assert pump.alarms == ["reset"]


@pytest.mark.parametrize("case", [case for case in PUMPS if case != "atlas-pump"])
@virtual
async def test_a_stall_is_reported_once_and_ends_the_dose(case):
    bench, pump = await dosing(case)
    bench.fault("stall")
    await asyncio.sleep(1)
    await pump.read()
    state = await pump.poll()
    assert state.stalled
    assert not state.running
    assert pump.alarms == ["stall"]
    await pump.prepare(0.5, 4)
    await pump.start()
    assert not (await finish(pump)).stalled


@pytest.mark.parametrize("port", ["sim", "tcp://sim"])
@virtual
async def test_a_switch_moves_and_is_guarded(port):
    bench, switch = await connected("modbus-switch", port=port)
    for on in (True, False):
        await switch.switch(on)
        assert bench.world.switches["it"] is on
        assert await switch.read() == {"position": on}
    switch.guard = trip
    with pytest.raises(Tripped):
        await switch.switch(True)
    assert not bench.world.switches["it"]
