"""Rules 30 to 32: what cannot be told decides nothing, an instrument's alarm is heard, and a vessel is brought back."""

import pytest

from labd_simulators import Fault
from tests.safety.benches import fault, recipe
from tests.safety.sweep import composite
from tests.support.mortal import Mortal

BASE = "{dose: {pump: feed, volume: 0.5 mL, rate: 10 mL/min}}"
TO_PH = f"repeat: {{times: 30, until: ph.value > 6.6 pH, do: [{BASE}, {{wait: {{duration: 10 s}}}}]}}"
SLOW_DOSE = "dose: {pump: feed, volume: 10 mL, rate: 0.5 mL/min}"


def with_ph(tmp_path, *faults):
    bench = Mortal(composite(volume=0).lab, tmp_path)
    for kind, at, duration in faults:
        bench.simulation.inject(Fault(kind=kind, instrument="ph", at=at, duration=duration))
    return bench


def test_a_loop_on_an_unreadable_channel_doses_no_more_and_holds(tmp_path):
    bench = with_ph(tmp_path, ("cable_out", 25, None))
    run = bench.run(recipe(TO_PH))
    assert (run.status, "cannot tell" in run.reason) == ("held", True)
    assert bench.truth.pumps["feed"].moved <= 1.51
    assert 55 <= bench.times("hold")[0] <= 70


def test_it_goes_on_by_itself_when_the_channel_is_back(tmp_path):
    undisturbed, bench = with_ph(tmp_path / "a"), with_ph(tmp_path / "b", ("cable_out", 25, 200))
    assert [each.run(recipe(TO_PH)).status for each in (undisturbed, bench)] == ["completed"] * 2
    assert bench.truth.pumps["feed"].moved == pytest.approx(undisturbed.truth.pumps["feed"].moved, abs=0.51)


STRAYS = [fault("probe_stray", "probe", at=at, duration=5) for at in (9, 31, 57)]


@pytest.mark.parametrize(
    "action",
    [
        "wait: {until: probe.temperature > 60 degC, timeout: 90 s}",
        "wait: {until: change(probe.temperature over 20 s) < -30 K, timeout: 90 s}",
        "wait: {until: slope(probe.temperature over 6 s) > 60 K/min, timeout: 90 s}",
        "repeat: {times: 40, until: probe.temperature > 60 degC, do: [{wait: {duration: 0.5 s}}]}",
    ],
)
def test_one_stray_reading_ends_nothing(make, action):
    assert make(faults=STRAYS).run(recipe(action)).status == "failed"


def test_one_stray_reading_trips_nothing_and_two_do(make, tmp_path):
    guard = "interlocks: {hot: {when: probe.temperature > 60 degC, then: trip}}"
    assert make(guard, faults=STRAYS).run(recipe("wait: {duration: 90 s}")).status == "completed"
    bench = make(guard + "\npoll: 60 s", heater="julabo", pump="harvard")
    heat = {100: lambda _: setattr(bench.truth.containers["flask"], "temperature", 90)}
    assert bench.run(recipe("wait: {duration: 9 min}"), at=heat).status == "failed"
    assert bench.times("trip")[0] < 140  # the second reading does not wait for the next poll


def test_a_reading_from_before_an_action_does_not_end_it(make):
    bench = make("poll: 9 s", pump="harvard")
    flask = bench.truth.containers["flask"]
    flask.temperature = 70
    run = bench.run(
        recipe("wait: {duration: 38 s}", "wait: {until: probe.temperature > 60 degC, timeout: 1 min}"),
        at={38: lambda _: setattr(flask, "temperature", 20)},
    )
    assert run.status == "failed"


def test_a_trend_does_not_span_a_pause(make):
    bench, experiment = (
        make(),
        recipe(
            "together: {background: [{"
            + SLOW_DOSE
            + "}], do: [{wait: {until: change(feed.delivered over 2 min) < 0.1 mL, timeout: 16 min}}]}"
        ),
    )
    at = {
        200: lambda labd: labd.sessions.get("r1").hold("pause", "paused", ""),
        920: lambda labd: labd.sessions.get("r1").release("ada"),
    }
    assert "timed out" in bench.run(experiment, at=at).reason


def test_a_trend_that_a_pause_has_emptied_is_waited_for_and_not_taken_for_a_no(make):
    bench, flat = make(), "abs(slope(probe.temperature over 60 s)) < 1 K/min"
    at = {
        100: lambda labd: labd.sessions.get("r1").hold("pause", "paused", ""),
        104: lambda labd: labd.sessions.get("r1").release("ada"),
    }
    run = bench.run(recipe(f"repeat: {{times: 3, until: {flat}, do: [{BASE}, {{wait: {{duration: 2 min}}}}]}}"), at=at)
    assert (run.status, bench.truth.pumps["feed"].starts) == ("completed", 1)


@pytest.mark.parametrize(
    ("heater", "kind"),
    [("julabo", "heater_alarm"), ("eurotherm", "heater_alarm"), ("watlow", "power_cut"), ("julabo", "power_cut")],
)
def test_a_heater_that_says_it_has_shut_down_holds_the_run(make, heater, kind):
    bench = make(heater=heater, faults=[fault(kind, "plate", at=60)])
    run = bench.run(recipe("heat: {heater: plate, to: 50 degC}", SLOW_DOSE))
    assert (run.status, "plate reported" in run.reason) == ("held", True)
    assert bench.truth.pumps["feed"].moved < 0.7
    assert [each.needs_person for each in bench.events if each.kind == "hold"] == [True]


def test_an_alarm_that_remains_holds_the_run_again(make):
    bench = make(heater="eurotherm", faults=[fault("heater_alarm", "plate", at=60)])
    experiment = recipe("heat: {heater: plate, to: 50 degC}", SLOW_DOSE)
    bench.run(experiment, until_held=False, dies=bench.after(300), at={90: lambda labd: labd.clear("ada")})
    assert len([each for each in bench.said("hold") if "loop break" in each]) == 2


WARM = "wait: {until: probe.temperature > 68 degC, timeout: 3 h}"


def interrupted(make, heat, *more, **options):
    """An addition at 70 °C that loses its heat for nine minutes. Returns what the flask did from then on."""
    bench, experiment = make("poll: 5 s", *more, **options), recipe(heat, WARM, SLOW_DOSE)
    bench.run(experiment, dies=lambda *_: bench.simulation.world.pumps["feed"].moved > 1)
    bench.bench.skip(540)
    course = []
    bench.simulation.on_step = lambda world: course.append((world.containers["flask"].temperature, bool(world.running)))
    return bench, bench.run(experiment), course


def test_an_addition_goes_on_only_once_its_vessel_is_back(make):
    bench, run, course = interrupted(make, "heat: {heater: plate, to: 70 degC, control: probe.temperature}")
    assert run.status == "completed"
    assert course[0][0] < 64
    assert min(celsius for celsius, dosing in course if dosing) > 65
    assert "the heat was interrupted" in bench.rows("trials")[0].unmet


def test_the_way_back_is_no_faster_than_the_ramp(make):
    _, run, course = interrupted(
        make, "heat: {heater: plate, to: 70 degC, control: probe.temperature, rate: 0.5 K/min}"
    )
    assert run.status == "completed"
    assert max(course[at + 300][0] - course[at][0] for at in range(len(course) - 300)) / 5 < 0.9


def test_a_vessel_that_does_not_come_back_needs_a_person(make):
    bench, experiment = (
        make("{poll: 5 s, waits: {heated: 10 min}}"),
        recipe("heat: {heater: plate, to: 70 degC}", "wait: {duration: 25 min}", SLOW_DOSE),
    )
    bench.run(experiment, dies=bench.after(1400))
    bench.bench.skip(500)
    bench.truth.containers["flask"].cooling = 0.5  # someone has left the cooling water on
    run = bench.run(experiment)
    assert (run.status, "has not come back" in run.reason, bench.truth.pumps["feed"].starts) == ("held", True, 0)
