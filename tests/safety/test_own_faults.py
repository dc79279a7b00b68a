"""When it is labd that goes wrong, or its disk, or what a caller sends it."""

import asyncio

import pytest

from labd.config.lab import parse_lab
from labd.core import events
from labd.core.errors import InputError, LabdError, StoreError
from tests.safety.benches import act, fault, lab, recipe, sleep
from tests.support.model import ModelServer, call

HEAT = "heat: {heater: plate, to: 50 degC}"


def hang_disk(labd):
    asyncio.get_running_loop().run_in_executor = lambda *_: asyncio.get_running_loop().create_future()


def test_a_bench_whose_supervisor_has_died_cannot_be_cleared_without_a_restart(make):
    bench = make(heater="julabo")

    async def work(service):
        service.bench.questions.expire = lambda: 1 / 0
        await sleep(service, 10)
        with pytest.raises(LabdError, match="estart labd"):
            await service.clear("tester")
        return (await service.status()).trip.cause

    assert bench.live(work) == "internal"
    assert bench.live(lambda service: service.clear("tester"))


def test_a_condition_that_turns_out_senseless_fires_and_leaves_the_supervisor_running(make):
    bench = make()
    guard = "interlocks: {odd: {when: 'change(probe.temperature over ($t - 30 degC) * 1 s/K) > 1 K', then: fail}}"
    run = bench.run(
        recipe("measure: {channel: probe.temperature, duration: 4 s, name: t}", "wait: {duration: 1 min}", more=guard)
    )
    assert "interlock odd" in run.reason
    assert not bench.said("trip")


def test_with_a_hung_disk_a_run_ends_and_says_so(make):
    bench = make()
    experiment = recipe(HEAT, "wait: {duration: 30 s}", "dose: {pump: feed, volume: 1 mL}")
    run = bench.run(experiment, at={20: hang_disk, 600: lambda _: bench.bench.life.kill()})
    assert run
    assert "has not answered" in run.reason
    assert bench.truth.heaters["plate"].off_since < 60
    assert bench.truth.pumps["feed"].starts == 0


def test_with_a_hung_disk_heat_off_does_not_wait(make):
    bench = make()

    async def work(service):
        await act(service, "heat", heater="plate", to="50 degC")
        await service.thread.do(lambda: hang_disk(service.bench))
        await sleep(service, 70)
        asked = bench.bench.now()
        await service.thread.do(lambda: asyncio.get_running_loop().call_later(300, bench.bench.life.kill))
        await act(service, "heat_off", heater="plate")
        return bench.truth.heaters["plate"].off_since - asked

    assert bench.live(work) == pytest.approx(0, abs=0.2)


def test_text_that_the_store_cannot_take_costs_no_record_and_trips_nothing(make):
    bench, torn = make(), "caf\udce9"

    async def work(service):
        with pytest.raises(InputError, match="printable"):
            await act(service, "dose", torn, **DOSE)
        await service.thread.do(lambda: service.bench.recorder.emit(events.Note(torn)))
        await act(service, "dose", "key", **DOSE)
        return (await service.status()).trip

    assert bench.live(work) is None
    assert "caf?" in [event.message for event in bench.rows("events")]


DOSE = {"pump": "feed", "volume": "1 mL"}
NEVER = {"electrode": {"when": "probe.temperature > 999 degC", "then": "hold"}}
PH_STAT = {"pump": "feed", "channel": "ph.value", "to": "9 pH", "step": {"min": "1 mL", "max": "1 mL"}}


@pytest.mark.parametrize(
    ("kind", "arguments", "word"),
    [
        ("dose", DOSE | {"name": "limit"}, "`name`"),
        ("ph_stat", PH_STAT | {"duration": "1 min", "interlocks": NEVER}, "`interlocks`"),
        ("repeat", {"times": 1, "do": [{"ph_stat": PH_STAT | {"duration": "1 min", "lockout": "1 L"}}]}, "`lockout`"),
        ("repeat", {"times": 1, "do": [{"ask": {"message": "Yes?", "timeout": "1 s"}}]}, "unknown tool"),
    ],
)
def test_a_caller_who_is_no_person_cannot_change_what_protects_the_bench(make, kind, arguments, word):
    bench = make("instruments: {ph: {driver: atlas-sensor, port: COM4, vessel: flask}}")
    with pytest.raises(InputError, match=word):
        bench.live(lambda service: service.manual.act("model", kind, arguments, "key", by_person=False))


def test_a_dose_that_a_kill_cut_short_is_reported_with_all_that_it_moved(make):
    bench = make()

    def twice(service):
        return act(service, "repeat", "key", times=2, do=[{"dose": DOSE}])

    bench.live(twice, dies=lambda *_: bench.simulation.world.pumps["feed"].moved > 1.5)
    bench.bench.skip(30)
    assert "2 mL" in bench.live(twice).message
    assert bench.truth.pumps["feed"].moved == pytest.approx(2)


@pytest.mark.parametrize("left", ["trip", "uncertain dose", None])
def test_renaming_the_lab_does_not_lift_what_stands(make, left):
    bench = make(faults=[fault("power_cut", "feed", at=5, duration=2)] * (left == "uncertain dose"))
    bench.bench.name = "lab:before"
    at = {5: lambda labd: labd.tripping.stop("tester")} if left == "trip" else {}
    bench.run(recipe("dose: {pump: feed, volume: 2 mL}"), at=at)
    bench.bench.name = "lab:after"
    trip = bench.live(lambda service: service.status()).trip
    assert (trip and "before" in trip.reason) == (left and True)
    bench.offline(lambda service: service.clear("tester"))
    assert bench.live(lambda service: service.status()).trip is None


@pytest.mark.parametrize(
    ("edit", "status"),
    [({"plate": None}, "failed"), ({"plate": {"sensor": None}, "probe": None}, "held")],
)
def test_a_task_does_not_go_on_without_an_instrument_that_it_was_using(make, edit, status):
    heat = call("heat", heater="plate", to="50 degC", control="probe.temperature")
    task = "{name: t, objective: Warm it., tools: [heat, wait], agent: {plan: false}}"
    with ModelServer([heat, call("wait", duration="10 min")]) as model:
        bath = {"bath": {"driver": "julabo", "port": "COM4", "limits": {"temperature": "80 degC"}}}
        more = {"model": {"name": "m", "base_url": model.url}, "instruments": bath}
        bench = make(more)
        assert bench.run(task, dies=bench.after(30)) is None
        bench.bench.skip(30)
        bench.lab = parse_lab(lab(more | {"instruments": bath | edit}))
        run = bench.run(task)
    assert (run.status, "KeyError" in run.reason) == (status, False)
    assert bench.truth.heaters["plate"].off_since < 61


def test_a_lease_that_the_disk_kept_from_beginning_is_not_used(make):
    bench = make()

    async def work(service):
        recorder = service.bench.recorder

        async def fail(query):
            del recorder.read
            raise StoreError("disk I/O error")

        recorder.read = fail
        with pytest.raises(StoreError):
            await act(service, "wait", duration="1 s")
        await act(service, "dose", "key", **DOSE)

    bench.live(work)
    assert bench.truth.pumps["feed"].moved == pytest.approx(1)


def test_a_dose_that_is_settled_while_a_slow_disk_is_read_is_finished(make):
    bench = make(faults=[fault("cable_out", "feed", at=20, duration=8)])
    experiment = recipe("dose: {pump: feed, volume: 5 mL, rate: 5 mL/min}")
    bench.run(experiment, dies=bench.after(20))

    def slow_down(labd):
        read = labd.recorder.read

        async def slowly(query):
            return await asyncio.sleep(2, await read(query))

        labd.recorder.read = slowly

    assert bench.run(experiment, at={0: slow_down}).status == "completed"
    assert bench.truth.pumps["feed"].moved == pytest.approx(5, abs=0.03)


@pytest.mark.parametrize(
    ("name", "method"),
    [("feed", "start"), ("feed", "poll"), ("feed", "stop"), ("feed", "release"), ("plate", "adjust")],
)
def test_a_bug_in_a_driver_counts_as_an_instrument_that_does_not_answer(make, name, method):
    bench, raised = make(), []

    def break_it(labd):
        driver = labd.instruments[name].driver
        works = getattr(driver, method)

        async def once(*arguments):
            if not raised and (method != "poll" or bench.truth.pumps["feed"].running):
                raised.append(method)
                raise KeyError("oops")
            return await works(*arguments)

        setattr(driver, method, once)

    steps = "heat: {heater: plate, to: 50 degC, control: probe.temperature}", "wait: {duration: 5 min}"
    run = bench.run(recipe(*steps, "dose: {pump: feed, volume: 2 mL}"), at={10: break_it})
    assert (raised, bench.said("trip")) == ([method], [])
    if method == "start":  # nothing shows whether the command went out
        assert (run.status, bench.truth.pumps["feed"].moved) == ("held", 0)
    else:
        assert (run.status, bench.truth.pumps["feed"].moved) == ("completed", pytest.approx(2, abs=0.02))


def test_a_bug_in_labds_own_thermostat_trips_the_bench(make):
    def break_it(labd):
        labd.heaters.heating["plate"].ramp_back = lambda *_: 1 / 0

    bench = make()
    steps = "heat: {heater: plate, to: 50 degC, control: probe.temperature}", "wait: {duration: 5 min}"
    assert "labd failed internally" in bench.run(recipe(*steps), at={10: break_it}).reason
    assert bench.truth.heaters["plate"].off_since is not None
