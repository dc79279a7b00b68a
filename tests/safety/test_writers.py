"""Rule 28: an output has one writer. Off, or a new setpoint, ends the ramp or the loop that had it."""

import asyncio

import pytest

from labd.actions.tools import parse_call
from tests.safety.benches import act, recipe, sleep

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
