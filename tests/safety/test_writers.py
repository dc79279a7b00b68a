"""Rule 28: an output has one writer. Off, or a new setpoint, ends the ramp or the loop that had it."""

import asyncio

import pytest

from labd.actions.tools import parse_call
from labd.bench.trips import Finding
from tests.safety.benches import act, fault, recipe, sleep

RAMP = {"heater": "plate", "to": "60 degC", "rate": "10 K/min"}
LOOP = {"times": 5, "do": [{"wait": {"duration": "40 s"}}, {"heat": {"heater": "plate", "to": "60 degC"}}]}
OFF, COOLER = ("heat_off", {"heater": "plate"}), ("heat", {"heater": "plate", "to": "30 degC"})


def by_hand(service, kind, arguments):
    """On the bench's loop."""
    action = parse_call(kind, arguments, service.lab, [kind, "wait", "heat"], by_person=True)
    return service.manual.perform(action, "ada", None, by_person=True)


def setpoint(bench):
    heater = bench.truth.heaters["plate"]
    return heater.setpoint if heater.off_since is None else None


@pytest.mark.parametrize(("later", "left"), [(OFF, None), (COOLER, 30)])
@pytest.mark.parametrize("first", [("heat", RAMP), ("repeat", LOOP)])
def test_a_later_command_ends_an_action_by_hand(make, first, later, left):
    bench = make()

    async def cross(service):
        earlier = asyncio.create_task(by_hand(service, *first))
        await asyncio.sleep(60)
        assert (await by_hand(service, *later)).status == "done"
        await asyncio.sleep(400)
        return (await earlier).status, setpoint(bench)

    assert bench.live(lambda service: service.thread.call(lambda: cross(service))) == ("stopped", left)


@pytest.mark.parametrize(("later", "left"), [(OFF, None), (COOLER, 30)])
def test_a_change_during_a_pause_stands_and_marks_the_trial(make, later, left):
    bench, seen = make(), []

    async def work(service):
        async def interfere():
            session = service.bench.sessions.get("r1")
            session.hold("pause", "paused", "")
            await by_hand(service, *later)
            session.release("ada")
            await asyncio.sleep(300)
            seen.append(setpoint(bench))

        loop = service.thread.loop
        await service.thread.do(lambda: loop.call_later(60, lambda: service.bench.background.spawn(interfere())))
        return await bench.carry_out(service, recipe(f"heat: {RAMP}", "wait: {duration: 10 min}"))

    assert bench.live(work).status == "completed"
    assert seen == [left]
    assert bench.rows("journal")[0].status == "replaced"
    assert "ada used plate during a pause" in bench.rows("trials")[0].unmet


def test_a_ramp_that_fails_leaves_the_heat_off(make):
    bench = make()

    async def work(service):
        entry = await act(service, "heat", **RAMP, timeout="1 min")
        await sleep(service, 5)
        return entry.status, setpoint(bench)

    assert bench.live(work) == ("failed", None)


@pytest.mark.parametrize(("then", "on"), [("{heat_off: {heater: plate}}", False), ("{wait: {duration: 1 s}}", True)])
def test_a_ramp_in_the_background_is_ended_by_its_own_procedure(make, then, on):
    bench, seen = make(), []
    do = f"[{{wait: {{duration: 1 min}}}}, {then}, {{wait: {{duration: 9 s}}}}]"
    both = f"together: {{background: [{{heat: {RAMP}}}], do: {do}}}"
    run = bench.run(recipe(both, "wait: {duration: 5 min}"), at={300: lambda _: seen.append(setpoint(bench))})
    assert run.status == "completed", run.reason
    assert (seen[0] is not None) == on
    assert (seen[0] or 0) < 40


@pytest.mark.parametrize("dies_at", [None, 121])
def test_off_ends_a_whole_profile_in_the_background(make, dies_at):
    bench, seen = make(), []
    profile = f"{{repeat: {{times: 9, do: [{{heat: {RAMP}}}, {{wait: {{duration: 1 min}}}}]}}}}"
    do = "[{wait: {duration: 2 min}}, {heat_off: {heater: plate}}, {wait: {duration: 10 min}}]"
    experiment = recipe(f"together: {{background: [{profile}], do: {do}}}")
    if dies_at:
        bench.run(experiment, dies=bench.after(dies_at))
    assert bench.run(experiment, at={500: lambda _: seen.append(setpoint(bench))}).status == "completed"
    assert seen == [None]


def paused_for(bench, kind, arguments, seconds):
    """A run at 70 °C, in whose pause a person does this. Returns the run, and the setpoint a minute after it."""
    seen = []

    async def work(service):
        async def interfere():
            session = service.bench.sessions.get("r1")
            session.hold("pause", "paused", "")
            acting = asyncio.create_task(by_hand(service, kind, arguments))
            await asyncio.sleep(seconds)
            session.lift("pause")
            await asyncio.sleep(60)
            seen.append(setpoint(bench))
            await asyncio.gather(acting, return_exceptions=True)

        loop = service.thread.loop
        await service.thread.do(lambda: loop.call_later(5, lambda: service.bench.background.spawn(interfere())))
        experiment = recipe("heat: {heater: plate, to: 70 degC}", "wait: {duration: 3 min}")
        return await bench.carry_out(service, experiment, until_held=True)

    return bench.live(work), seen


def test_a_ramp_by_hand_that_is_refused_leaves_the_runs_heat_alone(make):
    bench = make("instruments: {plate: {limits: {min_temperature: 40 degC}}}")
    assert paused_for(bench, "heat", RAMP | {"control": "probe.temperature"}, 5)[1] == [70]
    assert not bench.rows("trials")[0].unmet


def test_a_ramp_by_hand_that_outlasts_the_trial_marks_it(make):
    bench = make()
    paused_for(bench, "heat", RAMP | {"to": "25 degC", "rate": "2 K/min"}, 5)
    assert "during a pause" in bench.rows("trials")[0].unmet


def test_a_ramp_by_hand_that_fails_holds_the_run_whose_heat_is_now_off(make):
    run, _ = paused_for(make(), "heat", RAMP | {"timeout": "10 s"}, 20)
    assert (run.status, "plate is off" in run.reason) == ("held", True)


def test_a_lease_that_is_closed_twice_leaves_the_next_one_alone(make):
    bench = make("waits: {lease: 2 min}", faults=[fault("cable_out", "feed", at=20)])

    async def cross(service):
        heat = {"heater": "plate", "to": "50 degC"}
        await by_hand(service, "heat", heat)
        service.bench.sessions.extend(service.bench.sessions.owner("plate"), frozenset(["feed"]))
        await asyncio.sleep(30)
        for pause in (3, 3.5):
            service.bench.trip_now(Finding("stop", "stop"))
            await service.bench.clear("ada")
            await asyncio.sleep(pause)
        assert (await by_hand(service, "heat", heat)).status == "done"
        await asyncio.sleep(200)
        return setpoint(bench)

    assert bench.live(lambda service: service.thread.call(lambda: cross(service))) is None
