"""Two things that happen at once: a time-out and a start, a restoration and an action, a person and a run."""

import asyncio

import pytest

from labd.actions.tools import parse_call
from labd.core.events import PAUSE
from labd.runs.manual_actions import ManualActions
from tests.safety.benches import act, fault, recipe, sleep

STIR, HEAT = "stir: {stirrer: plate, speed: 300 rpm}", "heat: {heater: plate, to: 50 degC}"
PIPETTE = "instruments: {pipette: {driver: manual, source: syringe, into: flask, limits: {dose: 20 mL}}}"


def pause(labd):
    labd.sessions.get("r1").hold(PAUSE, "paused", "")


def resume(labd):
    labd.sessions.get("r1").release("tester")


def by_a_person(kind, **arguments):
    """For `at`."""
    return lambda labd: ManualActions(None, labd).perform(
        parse_call(kind, arguments, labd.lab, [kind]), "tester", kind, by_person=True
    )


def test_a_start_that_is_cut_short_leaves_the_heat_off(make):
    bench = make(faults=[fault("lost_reply", "plate", at=10, duration=3, match="IN_SP_1")])

    async def work(service):
        await act(service, "heat", heater="plate", to="40 degC")
        await sleep(service, 10.5 - bench.bench.now())
        entry = await act(service, "heat", heater="plate", to="90 degC", timeout="1 s")
        await sleep(service, 60)
        return entry.status, bench.truth.heaters["plate"].off_since is not None

    assert bench.live(work) == ("failed", True)


def test_a_switch_that_did_not_confirm_is_not_left_on(make):
    relay = "instruments: {relay: {driver: modbus-switch, port: COM4, coil: 0}}"
    bench = make(relay, faults=[fault("lost_reply", "relay", at=5, duration=10, match="\x01\x05")])

    async def work(service):
        await sleep(service, 6)
        entry = await act(service, "switch", switch="relay", to="on", timeout="5 s")
        await sleep(service, 60)
        return entry.status, (await service.status()).instruments["relay"].channels["position"].value

    assert bench.live(work) == ("failed", 0)


@pytest.mark.parametrize("delay", [0.19, 0.25])
def test_heat_off_during_a_restoration_wins_and_is_no_reason_to_hold(make, delay):
    bench = make("{waits: {heated: 20 s}, simulation: {operator: [{answer: ignore}]}}")
    ask = "ask: {message: 'Ready?', timeout: 5 min}"

    async def answer(labd):
        labd.sessions.get("r1").working += 1  # as if another branch had begun
        await labd.beat.wait()
        await asyncio.sleep(delay)
        labd.sessions.get("r1").working -= 1
        labd.questions.record(labd.questions.find(None, ("ask",)), {}, "tester")

    run = bench.run(recipe(STIR, HEAT, ask, "heat_off: {heater: plate}", "wait: {duration: 10 s}"), at={40: answer})
    assert (run.status, bench.said("hold")) == ("completed", [])
    assert bench.truth.heaters["plate"].off_since < 45


def test_a_restoration_does_not_undo_what_is_being_set(make):
    bench = make()

    async def work(service):
        labd = service.bench
        await act(service, "heat", heater="plate", to="40 degC")
        await act(service, "stir", stirrer="plate", speed="300 rpm")
        faster = parse_call("stir", {"stirrer": "plate", "speed": "600 rpm"}, labd.lab, ["stir"])

        async def cross():
            await labd.beat.wait()
            await asyncio.sleep(labd.beat.period - 0.06)
            labd.sessions.reconnected(labd.instruments["plate"], 0)
            await service.manual.perform(faster, "tester", None, by_person=True)
            await asyncio.sleep(10)

        await service.thread.call(cross)
        return bench.truth.stirrers["plate"].speed

    assert bench.live(work) == 600


def test_a_run_that_is_resumed_waits_for_the_dose_that_a_person_began(make):
    bench = make()
    at = {10: pause, 20: by_a_person("dose", pump="feed", volume="1 mL", rate="2 mL/min"), 30: resume}
    assert bench.run(recipe("dose: {pump: feed, volume: 2 mL, rate: 4 mL/min}"), at=at).status == "completed"
    assert bench.truth.pumps["feed"].moved == pytest.approx(3, abs=0.02)


def test_a_persons_ramp_does_not_heat_a_bench_that_was_made_safe(make):
    bench, seen = make("{waits: {heated: 1 min}}"), []
    at = {
        10: pause,
        50: by_a_person("heat", heater="plate", to="40 degC", rate="20 K/min"),
        200: lambda labd: (seen.append(bench.truth.heaters["plate"].off_since), resume(labd)),
    }
    bench.run(recipe(STIR, "wait: {duration: 20 s}"), at=at)
    assert seen == [pytest.approx(72, abs=4)]


def test_a_run_waits_for_a_lease_that_began_while_it_was_starting(make):
    bench = make("{waits: {lease: 30 s}}")

    async def work(service):
        labd, answers = service.bench, service.bench.instruments["plate"].answers

        async def after_a_lease():
            await by_a_person("heat", heater="plate", to="30 degC")(labd)
            return await answers()

        labd.instruments["plate"].answers = after_a_lease
        return await bench.carry_out(service, recipe(HEAT))

    assert bench.live(work).status == "completed"


def test_a_dose_by_hand_that_is_called_off_may_have_been_poured(make):
    bench = make(PIPETTE + "\nsimulation: {operator: [{answer: ignore}]}")
    bench.run(recipe("dose: {pump: pipette, volume: 10 mL}"), at={30: lambda labd: labd.tripping.stop("tester")})
    levels = bench.offline(lambda service: service.status()).containers
    assert (levels["flask"].low, levels["flask"].high, levels["syringe"].low) == (50, 60, 50)


def test_a_dose_by_hand_is_asked_for_once_over_a_shutdown_and_a_kill(make):
    bench = make(PIPETTE + "\nsimulation: {operator: [{after: 60 s}]}")
    experiment = recipe("dose: {pump: pipette, volume: 10 mL}", "wait: {duration: 30 s}")

    async def shut_down(service):
        asked = asyncio.Event()
        service.listeners.append(lambda event: event.kind == "question" and asked.set())
        await service.queue.continue_or_submit(bench.experiment(experiment), "tester")
        await asked.wait()

    operator = bench.simulation.operator
    operator.reply, bench.bench.patient = lambda *_: None, True  # nobody answers, and time does not fly
    bench.live(shut_down)
    del operator.reply
    bench.bench.patient = False
    bench.run(experiment, dies=lambda *_: bench.simulation.world.pumps["pipette"].moved > 0)
    assert bench.run(experiment).status == "completed"
    flask = bench.offline(lambda service: service.status()).containers["flask"]
    assert (len(bench.said("question")), flask.low, flask.high) == (1, 60, 60)
    assert bench.truth.containers["flask"].volume == pytest.approx(60)


def test_an_abort_that_comes_as_a_run_ends_does_not_change_how_it_ended(make):
    bench = make()

    async def work(service):
        main, labd, aborting = asyncio.get_running_loop(), service.bench, []
        close = labd.sessions.close

        async def slowly(session):
            unconfirmed = await close(session)
            aborting.append(asyncio.run_coroutine_threadsafe(service.queue.abort(run, "tester"), main))
            while not service.queue.active["r1"].cancelling():
                await labd.beat.wait()
            return unconfirmed

        labd.sessions.close = slowly
        run = await service.queue.continue_or_submit(bench.experiment(recipe(HEAT)), "tester")
        await service.queue.wait(run)
        await asyncio.wrap_future(aborting[0])
        return run.status

    assert bench.live(work) == "completed"
    assert len(bench.said("run_ended")) == 1


def test_a_run_that_cannot_be_set_up_again_says_so_and_does_not_wait_for_ever(make):
    bench = make("{poll: 5 s, waits: {heated: 20 s, longest: 10 min}}", faults=[fault("cable_out", "feed", at=10)])
    experiment = recipe(HEAT, "wait: {duration: 1 min}", "dose: {pump: feed, volume: 1 mL}")
    run = bench.run(experiment, at={15: pause, 60: resume}, dies=bench.after(1000))
    assert run
    assert "held for more than 10 min: feed has not confirmed" in run.reason


def test_a_restoration_that_fails_half_way_leaves_no_heater_on(make):
    bath = "instruments: {bath: {driver: julabo, port: COM4, limits: {temperature: 80 degC}}}"
    bench, seen = make(bath, faults=[fault("lost_request", "plate", at=20, match="OUT_SP_1 50")]), []
    experiment = recipe("heat: {heater: bath, to: 60 degC}", HEAT, "wait: {duration: 1 h}")
    bench.run(experiment, dies=bench.after(20))
    at = {90: lambda labd: (seen.append(bench.truth.heaters["bath"].off_since), labd.tripping.stop("tester"))[1]}
    bench.run(experiment, at=at, until_held=False)
    assert "could not set the bench up again" in bench.said("hold")[0]
    assert seen[0] is not None


@pytest.mark.parametrize("heater", ["ika", "julabo", "eurotherm"])
def test_heat_off_that_overtakes_a_start_wins(make, heater):
    bench = make(heater=heater)

    async def work(service):
        outside, on = service.manual, []
        heat = parse_call("heat", {"heater": "plate", "to": "50 degC"}, bench.lab, ["heat"])
        off = parse_call("heat_off", {"heater": "plate"}, bench.lab, ["heat_off"])

        async def cross():
            for delay in (0.01, 0.05, 0.1, 0.2):
                starting = asyncio.create_task(outside.perform(heat, "one", None, by_person=True))
                await asyncio.sleep(delay)
                await asyncio.gather(starting, outside.perform(off, "another", None, by_person=True))
                on.append(bench.truth.heaters["plate"].off_since is None)

        await service.thread.call(cross)
        return on

    assert not any(bench.live(work))
