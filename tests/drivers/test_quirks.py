"""What is particular to each instrument, judged on the simulated world."""

import asyncio

import pytest

from labd_drivers import Line, instrument
from labd_drivers.diagnose import likely_cause
from labd_drivers.errors import InstrumentError
from tests.drivers.harness import Bench, Wire, finish, virtual


@virtual
async def test_an_ika_left_alone_goes_cold_and_goes_on_stirring():
    bench = Bench("ika", ["start_zeroes_setpoint"])
    await bench.driver.heat(80)
    await bench.driver.stir(400)
    await asyncio.sleep(19)
    assert bench.world.heaters["it"].setpoint == 80
    await asyncio.sleep(2)
    assert bench.world.heaters["it"].setpoint == 0
    assert (await bench.driver.read())["speed"] == 400
    await bench.driver.stir(0)
    assert not bench.world.stirrers["it"].on


@virtual
async def test_an_ika_does_not_resume_after_a_power_cut():
    bench = Bench("ika", ["mode_b"])
    await bench.driver.connect()
    await bench.driver.heat(80)
    bench.fault("power_cut")
    assert not bench.world.heaters["it"].on


@virtual
async def test_an_ika_with_no_name_connects():
    assert await Bench("ika", ["garbled_name", "ret"]).driver.connect() == "IKA RET (unnamed)"


@virtual
async def test_a_safe_mode_pump_stops_in_silence_and_calls_it_a_timeout():
    bench = Bench("new-era", watchdog=5)
    pump = bench.driver
    await pump.prepare(5, 6)
    await pump.start()
    for _ in range(3):
        await asyncio.sleep(4)
        await pump.read()
    assert bench.world.pumps["it"].running
    await asyncio.sleep(6)
    assert not bench.world.pumps["it"].running
    await bench.restart().stop()
    assert bench.driver.alarms == ["timeout"]


@virtual
async def test_a_start_that_is_answered_with_an_alarm_did_not_happen():
    bench = Bench("new-era")
    await bench.driver.prepare(1, 6)
    bench.fault("power_cut")
    with pytest.raises(InstrumentError, match="did not start"):
        await bench.driver.start()
    assert bench.world.pumps["it"].starts == 0


@virtual
async def test_an_alarm_reaches_the_host_even_if_its_exchange_was_cancelled():
    bench = Bench("new-era-basic")
    task = asyncio.create_task(bench.driver.read())
    await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.sleep(1)
    assert bench.driver.alarms == ["reset"]


@pytest.mark.parametrize("case", ["new-era", "new-era-basic"])
@virtual
async def test_nothing_left_in_a_new_era_pump_runs(case):
    bench = Bench(case, ["left_in_safe_mode", "restarts_after_power_cut", "stored_program"])
    pump = bench.driver
    await pump.connect()
    await pump.prepare(1, 6)
    await pump.start()
    await finish(pump)
    assert bench.world.pumps["it"].moved == pytest.approx(1)
    await pump.prepare(1, 6)
    await pump.start()
    bench.fault("power_cut")
    assert not bench.world.pumps["it"].running


@virtual
async def test_a_released_pump_raises_no_alarm():
    pump = Bench("new-era").driver
    await pump.connect()
    await pump.release()
    await asyncio.sleep(300)
    await pump.read()
    assert pump.alarms == ["reset"]  # from being switched on


@pytest.mark.parametrize(
    ("case", "quirks"),
    [("atlas-pump", ["acknowledgements_off", "stray_bytes"]), ("harvard", ["off_quick_start"])],
)
@virtual
async def test_a_pump_doses_however_it_was_left(case, quirks):
    bench = Bench(case, quirks)
    pump = bench.driver
    await pump.stop()
    await pump.connect()
    await pump.prepare(1, 6)
    await pump.start()
    assert (await finish(pump)).counter == 1


@virtual
async def test_stray_bytes_do_not_cost_an_atlas_pump_its_stop():
    bench = Bench("atlas-pump", ["doses_at_power_up", "stray_bytes"])
    task = asyncio.create_task(bench.driver.stop())
    await asyncio.sleep(0.1)
    assert not bench.world.pumps["it"].running
    await task


@virtual
async def test_an_atlas_pump_with_no_motor_supply_says_so():
    pump = Bench("atlas-pump", ["no_motor_supply"]).driver
    await pump.prepare(1, 6)
    with pytest.raises(InstrumentError, match="no power") as caught:
        await pump.start()
    assert "12-24 V" in likely_cause(caught.value)


@pytest.mark.parametrize(
    ("case", "quirk", "message"),
    [
        ("atlas-pump", "doses_at_power_up", "every power-up"),
        ("atlas-pump", "inverted", "inverted: true"),
        ("julabo", "manual_mode", "not in remote mode"),
        ("julabo", "second_setpoint", "another of its setpoints"),
        ("eurotherm", "fahrenheit", "not °C"),
        ("r4dcb08", "transmits_unasked", "unasked"),
    ],
)
@virtual
async def test_an_instrument_that_is_set_up_wrongly_does_not_connect(case, quirk, message):
    with pytest.raises(InstrumentError, match=message):
        await Bench(case, [quirk]).driver.connect()


@pytest.mark.parametrize(
    ("case", "quirks", "settings"),
    [
        ("julabo", [], {"unit": "degF"}),
        ("eurotherm", ["manual_mode", "whole_degrees", "warm_setpoint"], {}),
        ("eurotherm", [], {"series": 2400}),
        ("watlow", ["celsius", "high_word_first"], {}),
        ("omega", ["absolute_setpoint"], {"unit": "degF"}),
    ],
)
@virtual
async def test_a_heater_holds_its_set_point_despite_its_quirks(case, quirks, settings):
    bench = Bench(case, quirks, **settings)
    await bench.driver.connect()
    await bench.driver.heat(60)
    for _ in range(20):
        await asyncio.sleep(1)
        assert (await bench.driver.read())["setpoint"] == pytest.approx(60)
    truth = bench.world.heaters["it"]
    assert (truth.on, truth.setpoint, truth.manual) == (True, pytest.approx(60), None)


@virtual
async def test_a_eurotherm_with_a_watchdog_falls_back_to_cold_unless_it_is_fed():
    bench = Bench("eurotherm", ["warm_setpoint"], watchdog=5)
    await bench.driver.heat(60)
    for _ in range(7):
        await bench.driver.read()
        await asyncio.sleep(1)
    assert bench.world.heaters["it"].setpoint == 0
    assert bench.driver.alarms == ["timeout"]


@virtual
async def test_the_smallest_julabo_heats():
    bench = Bench("julabo", ["base_set", "bare_lf"])
    await bench.driver.connect()
    await bench.driver.heat(-10)
    assert bench.world.heaters["it"].setpoint == -10


@virtual
async def test_a_julabo_says_why_it_refused():
    with pytest.raises(InstrumentError, match="-11 VALUE TOO LARGE"):
        await Bench("julabo").driver.heat(300)
    bath = Bench("julabo", ["low_level"]).driver
    with pytest.raises(InstrumentError, match="-01 LOW LEVEL"):
        await bath.heat(50)
    assert bath.alarms == ["fault"]


@pytest.mark.parametrize("case", ["julabo", "watlow", "omega"])
@virtual
async def test_a_heater_wakes_from_a_power_cut_switched_off_and_says_so(case):
    bench = Bench(case)
    await bench.driver.heat(50)
    bench.fault("power_cut")
    assert not bench.world.heaters["it"].on
    await bench.driver.read()
    await bench.driver.read()
    assert bench.driver.alarms == ["reset"]


@virtual
async def test_a_set_point_that_can_only_be_stored_is_not_ramped_to_death():
    bench = Bench("omega", ["absolute_setpoint"])

    async def ramp():
        for step in range(1000):
            await bench.driver.adjust(30 + step / 4)

    await bench.driver.heat(25)
    with pytest.raises(InstrumentError, match="wear out"):
        await ramp()
    assert bench.world.heaters["it"].stored_writes == 200


@virtual
async def test_a_julabo_in_another_unit_does_not_connect():
    bench = Bench("julabo", unit="degF")
    bench.settings["unit"] = "degC"
    with pytest.raises(InstrumentError, match="unit: degF"):
        await bench.restart().connect()


@virtual
async def test_reading_keeps_up_a_remote_set_point_that_nobody_feeds():
    bench = Bench("eurotherm", watchdog=5)
    bench.settings["watchdog"] = None
    await bench.restart().heat(60)
    for _ in range(10):
        await asyncio.sleep(1)
        await bench.driver.read()
    assert bench.world.heaters["it"].setpoint == 60


@virtual
async def test_compensation_is_sent_when_it_changes_and_after_a_restart():
    bench = Bench("atlas-ph")
    for celsius in (40, 40.05, 41):
        await bench.driver.compensate(celsius)
        await bench.driver.read()
    bench.fault("power_cut")
    await bench.driver.read()
    await bench.driver.read()
    assert [data for _, data in bench.wire.sent if data.startswith(b"T,")] == [b"T,40\r", b"T,41\r", b"T,41\r"]


@virtual
async def test_readings_come_in_the_channel_s_unit_or_not_at_all():
    rtd, balance, arc = (
        Bench("atlas-rtd", ["fahrenheit"]),
        Bench("mettler", ["milligrams"]),
        Bench("hamilton", ["millivolts"]),
    )
    assert (await rtd.driver.read())["value"] == pytest.approx(rtd.world.ambient, abs=0.5)
    assert (await balance.driver.read())["mass"] == pytest.approx(50, abs=0.5)
    assert "not set to pH" in (await arc.driver.read())["ph"]


@virtual
async def test_a_balance_reports_its_restart_and_not_its_own_serial_number():
    bench = Bench("mettler", ["level_0"])
    await bench.driver.connect()
    await bench.driver.read()
    assert bench.driver.alarms == []
    bench.fault("power_cut")
    await bench.driver.read()
    assert bench.driver.alarms == ["reset"]


@virtual
async def test_a_late_reply_for_one_coil_of_a_board_is_not_taken_for_another():
    def board(request):  # coil 0 is on and slow; coil 1 is off
        delay, state = (1.1, 1) if request[9] == 0 else (0.5, 0)
        return [(delay, request[:4] + bytes([0, 4, 1, 1, 1, state]))]

    line = Line("tcp://board", transport=Wire(board))
    first, second = (instrument("modbus-switch", line, coil=coil) for coil in (0, 1))
    _, position = await asyncio.gather(first.read(), second.read(), return_exceptions=True)
    assert position == {"position": 0}
