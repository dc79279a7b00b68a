"""Rules 28, 29 and 32 for setpoints that a driver declares, judged by what the simulated instrument was given."""

import asyncio
from itertools import pairwise

import pytest

from labd.actions.tools import parse_call, tool
from labd.bench.gate import Rules
from labd.config.lab import parse_lab
from labd.core.errors import FileError, InputError
from labd.experiment.forecast import forecast
from labd.records.conditions import conditions
from labd.records.report import sign
from labd.store.store import Store
from tests.safety.benches import GASES, act, fault, gas_line, lab, recipe, sleep
from tests.safety.test_writers import by_hand
from tests.support.lab import merged

FLOW = "set: {setpoint: gas.flow, to: 50 sccm}"
RAMP = "set: {setpoint: gas.flow, to: 60 sccm, rate: 10 sccm/min}"
WAIT = "wait: {duration: 5 min}"


def flow(bench):
    return bench.truth.setpoints["gas.flow"]


def sampled(bench):
    """The true flow, second by second."""
    seen = []
    bench.simulation.on_step = lambda world: seen.append(world.setpoints["gas.flow"].value)
    return seen


def with_gas(**keys):
    return merged(gas_line(), {"instruments": {"gas": keys}})


@pytest.mark.parametrize("gas", GASES)
def test_a_run_sets_a_flow_and_a_position_and_ends_at_their_safe_values(make, gas):
    bench, seen = make(gas_line(gas)), []
    actions = ("set: {setpoint: selector.port, to: Second}", "set: {setpoint: gas.flow, to: 0.05 slm}", WAIT)
    look = {200: lambda _: seen.extend(each.value for each in bench.truth.setpoints.values())}
    assert bench.run(recipe(*actions), at=look).status == "completed"
    assert (seen, [each.value for each in bench.truth.setpoints.values()]) == ([50, 2], [0, 3])
    assert bench.said("hold") + bench.said("unmet") == []


@pytest.mark.parametrize(
    "to", ["80.1 sccm", "-1 sccm", "0.04 sccm", "1 slm", "5 mL/min", "5", "nan sccm", "5 sccm\rSET 500"]
)
def test_a_wrong_value_never_reaches_the_wire(make, to):
    bench = make(gas_line())

    async def work(service):
        try:
            return (await act(service, "set", setpoint="gas.flow", to=to)).status
        except InputError:
            return "refused"

    assert bench.live(work) == "refused"
    assert (flow(bench).lowest, flow(bench).highest) == (0, 0)


def test_a_value_that_the_wire_would_round_past_its_limit_is_refused(make):
    bench = make(with_gas(limits={"flow": {"max": "79.97 sccm"}}))
    assert bench.live(lambda service: act(service, "set", setpoint="gas.flow", to="79.96 sccm")).status == "refused"
    assert flow(bench).highest == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"safe": None}, "safe.flow: is missing"),
        ({"limits": None}, "limits.flow: every setpoint needs both limits"),
        ({"limits": {"flow": {"min": None}}}, "needs both limits"),
        ({"limits": {"flow": {"max": "5 mL"}}}, "expected a gas flow"),
        ({"limits": {"flow": {"min": "90 sccm"}}}, "`min` is above `max`"),
        ({"limits": {"flwo": {"max": "9 sccm"}}}, "did you mean"),
        ({"safe": {"flow": "81 sccm"}}, "must be within its limits"),
        ({"safe": {"heat": "off"}}, "does not apply"),
    ],
)
def test_limits_and_a_safe_value_have_no_default(keys, said):
    with pytest.raises(FileError, match=f"(?i){said}"):
        parse_lab(lab(with_gas(**keys)))


def test_an_experiment_can_only_tighten_a_limit(make):
    bench = make(gas_line())
    with pytest.raises(FileError, match="flow's `max` limit of 40 sccm"):
        bench.experiment(recipe(FLOW, more="limits: {gas: {flow: {max: 40 sccm}}}"))
    with pytest.raises(FileError, match="can only tighten"):
        bench.experiment(recipe(FLOW, more="limits: {gas: {flow: {max: 90 sccm}}}"))


def test_a_ramp_ends_early_where_its_condition_is_met(make):
    bench = make(gas_line())
    run = bench.run(recipe(RAMP.replace("}", ", until: gas.flow > 20 sccm}"), WAIT))
    assert run.status == "completed"
    assert 20 < flow(bench).highest < 23


def test_a_profile_follows_its_expression_and_is_checked_beforehand(make):
    bench = make(gas_line())
    seen, profile = sampled(bench), "set: {setpoint: gas.flow, to: $elapsed * 10 sccm/min, every: 30 s, duration: %s}"
    with pytest.raises(FileError, match="85 sccm is over"):
        bench.experiment(recipe(profile % "10 min"))
    assert bench.run(recipe(profile % "2 min", "wait: {duration: 5 s}")).status == "completed"
    assert list(dict.fromkeys(seen)) == [0, 5, 10, 15, 20]


def test_a_new_value_ends_a_ramp_and_a_ramp_that_fails_leaves_the_safe_value(make):
    bench, ramp = make(gas_line()), {"setpoint": "gas.flow", "to": "60 sccm", "rate": "10 sccm/min"}

    async def cross(service):
        earlier = asyncio.create_task(by_hand(service, "set", ramp))
        await asyncio.sleep(60)
        await by_hand(service, "set", {"setpoint": "gas.flow", "to": "3 sccm"})
        await asyncio.sleep(400)
        left = flow(bench).value
        failed = await by_hand(service, "set", ramp | {"timeout": "30 s"})
        return (await earlier).status, left, failed.status, flow(bench).value

    assert bench.live(lambda service: service.thread.call(lambda: cross(service))) == ("stopped", 3, "failed", 0)


def test_after_a_kill_the_watchdog_ends_the_flow_and_it_comes_back_no_faster_than_its_ramp(make):
    bench, experiment = make(gas_line()), recipe(RAMP, "wait: {duration: 10 min}")
    assert bench.run(experiment, dies=bench.after(500)) is None
    assert flow(bench).value == 60
    bench.bench.skip(120)
    assert flow(bench).value == 0
    seen = sampled(bench)
    assert bench.run(experiment).status == "completed"
    assert max(later - earlier for earlier, later in zip(seen, seen[10:], strict=False)) <= 2.1
    assert seen.count(60) >= 440  # none of the way back counted towards the wait


def test_a_kept_value_outlasts_the_run_and_the_watchdog(make):
    bench = make(with_gas(safe={"flow": "keep"}))
    assert bench.run(recipe(FLOW, WAIT)).status == "completed"
    bench.bench.skip(600)
    assert flow(bench).value == 50


@pytest.mark.parametrize("kind", ["setpoint_changed", "power_cut"])
def test_a_value_that_is_lost_holds_the_run_and_marks_the_trial(make, kind):
    bench = make(gas_line(), faults=[fault(kind, "gas", 60)])
    run = bench.run(recipe(FLOW, WAIT))
    assert (run.status, "but labd set 50 sccm" in run.reason) == ("held", True)
    assert "gas.flow shows" in bench.said("unmet")[0]


def test_a_value_that_is_not_taken_fails_the_action(make):
    bench = make(gas_line(), faults=[fault("setpoint_ignored", "gas")])
    entry = bench.live(lambda service: act(service, "set", setpoint="gas.flow", to="5 sccm"))
    assert (entry.status, "is 0 sccm after it was set to 5 sccm" in entry.message) == ("failed", True)


def test_a_flow_that_cannot_be_read_holds_until_it_can(make):
    bench = make(gas_line(), faults=[fault("cable_out", "gas", 60, 200)])
    seen = sampled(bench)
    assert bench.run(recipe(FLOW, WAIT), until_held=False).status == "completed"
    assert "has been unreadable" in bench.said("hold")[0]
    assert "gas has not confirmed" in bench.said("unconfirmed")[0]
    assert seen[-30] == 50
    assert bench.rows("trials")[0].disturbed


def test_an_empty_cylinder_marks_the_trial_in_the_report(make):
    bench = make(gas_line(), faults=[fault("setpoint_starved", "gas", 100)])
    run = bench.run(recipe(FLOW, WAIT))
    with Store(bench.folder, durable=False) as store:
        (trial,) = store.trials.of_run(run.id)
        (row,) = conditions(store, run, trial, run.ended)
    assert "gas.flow was set to 50 sccm, but gave only" in trial.unmet
    assert (row.what, row.requested, row.met) == ("gas.flow", "50 sccm", False)
    assert b"flow 0 sccm to 80 sccm (after a stop: 0 sccm)" in sign(run).replace("\u202f".encode(), b" ").replace(
        "\xa0".encode(), b" "
    )


def test_a_setpoint_that_cannot_be_made_safe_keeps_no_other_waiting(make):
    second = {"unit": "sccm", "readback": "other", "command": "AUX {value:.1f}", "reply": "OK"}
    keys = {"setpoints": {"aux": second}, "channels": {"other": {"unit": "sccm", "query": "AUX?"}}}
    keys |= {"limits": {"aux": {"min": "0 sccm", "max": "9 sccm"}}, "safe": {"aux": "0 sccm"}}
    bench = make(with_gas(**keys), faults=[fault("setpoint_ignored", "gas", 30, channel="flow")])
    run = bench.run(recipe(FLOW, "set: {setpoint: gas.aux, to: 5 sccm}", "wait: {duration: 1 min}"))
    assert run.details.unconfirmed == ["gas"]
    assert bench.truth.setpoints["gas.aux"].value == 0


def test_a_flow_by_hand_shows_in_the_status_and_ends_with_its_lease(make):
    bench = make(gas_line())

    async def work(service):
        await act(service, "set", setpoint="gas.flow", to="5 sccm")
        await sleep(service, 600)
        shown, during = (await service.status()).instruments["gas"].setpoints["flow"], flow(bench).value
        await sleep(service, 1300)
        return shown.text, shown.safe, during, flow(bench).value

    assert bench.live(work) == ("5 sccm", "0 sccm", 5, 0)


def test_set_reaches_a_heater_for_a_person_and_never_for_a_model(make):
    bench = make(gas_line())
    assert bench.run(recipe("set: {setpoint: plate.temperature, to: 45 degC}", WAIT)).status == "completed"
    assert bench.truth.heaters["plate"].peak_setpoint == 45
    with pytest.raises(InputError, match="flow"):
        parse_call("set", {"setpoint": "plate.temperature", "to": "45 degC"}, bench.lab, ["set"])
    offered = tool("set", Rules(bench.lab, {}))
    assert offered.parameters["properties"]["setpoint"]["enum"] == ["gas.flow", "selector.port"]
    assert "gas.flow: 0 sccm to 80 sccm; selector.port: first, second, closed" in offered.description


def test_the_forecast_has_the_values_and_the_time_of_a_ramp(make):
    expected = forecast(make(gas_line()).experiment(recipe(FLOW, RAMP)))
    assert expected.setpoints == {"gas.flow": "50 sccm to 60 sccm; afterwards 0 sccm"}
    assert expected.duration.most == 60


@pytest.mark.parametrize("seconds", [20.3, 20.32, 200, 200.02])
@pytest.mark.parametrize("gas", ["alicat", "line-device"])
def test_a_background_ramp_that_is_no_longer_needed_stays_where_it_is(make, gas, seconds):
    bench = make(gas_line(gas))
    seen, together = (
        sampled(bench),
        f"together: {{background: [{{{RAMP}}}], do: [{{wait: {{duration: {seconds} s}}}}]}}",
    )
    assert bench.run(recipe(together, "wait: {duration: 20 s}")).status == "completed"
    assert seen[-5] == pytest.approx(seconds / 6, abs=1.5)


@pytest.mark.parametrize(
    ("trouble", "status"),
    [
        (fault("power_cut", "gas", 240), "held"),
        (fault("setpoint_changed", "gas", 240), "held"),
        (fault("power_cut", "gas", 240, 20), "completed"),
        (fault("cable_out", "gas", 100, 200), "completed"),
    ],
)
def test_a_ramp_never_jumps_over_a_value_that_was_lost(make, trouble, status):
    bench = make(gas_line(), faults=[trouble])
    seen = sampled(bench)
    assert bench.run(recipe(RAMP), until_held=status == "held").status == status
    assert max(later - earlier for earlier, later in pairwise(seen)) < 1
    assert "gave only" not in bench.said("unmet")[0]


@pytest.mark.parametrize("safe", ["keep", "10 sccm"])
def test_a_value_by_hand_that_needs_no_lease_is_not_lost_to_the_watchdog(make, safe):
    bench = make(with_gas(safe={"flow": safe}))

    async def work(service):
        await act(service, "set", setpoint="gas.flow", to="10 sccm")
        await sleep(service, 200)
        return flow(bench).value

    assert bench.live(work) == 10


@pytest.mark.parametrize("seconds", [21.3, 21.38, 21.45])
def test_heat_off_does_not_fail_a_ramp_of_the_stirring(make, seconds):
    ramp = "{set: {setpoint: plate.speed, to: 300 rpm, rate: 100 rpm/min}}"
    do = f"[{{wait: {{duration: {seconds} s}}}}, {{heat_off: {{heater: plate}}}}, {{wait: {{duration: 4 s}}}}]"
    first = "stir: {stirrer: plate, speed: 100 rpm}", "heat: {heater: plate, to: 40 degC}"
    assert make().run(recipe(*first, f"together: {{background: [{ramp}], do: {do}}}")).status == "completed"


def test_a_cylinder_that_was_empty_in_one_run_does_not_count_against_the_next(make):
    bench = make(gas_line(), faults=[fault("setpoint_starved", "gas", start, 30) for start in (50, 150)])

    async def work(service):
        await bench.carry_out(service, recipe(FLOW, "wait: {duration: 65 s}"))
        await sleep(service, 100)
        return await bench.carry_out(service, recipe(FLOW, WAIT))

    assert bench.live(work).status == "completed"
    assert bench.said("unmet") == []  # neither time did it last the minute that a flow has to build up
