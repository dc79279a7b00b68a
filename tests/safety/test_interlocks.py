"""Interlocks on the lab, an experiment and one action."""

import pytest

from labd.core.errors import Tripped
from tests.safety.benches import fault, recipe

HEAT = "heat: {heater: plate, to: 80 degC}"
WARMING = (HEAT, "wait: {duration: 10 min}")
CLEANUP = "cleanup: [dose: {pump: feed, volume: 1 mL}]\nteardown: [dose: {pump: feed, volume: 2 mL}]\n"


def interlock(when, then, more=""):
    return f"interlocks: {{guard: {{when: '{when}', then: {then}, {more}}}}}\n"


@pytest.mark.parametrize("place", ["lab", "experiment", "action"])
def test_a_trip_makes_the_bench_safe_and_runs_no_cleanup(make, place):
    guard = interlock("probe.temperature > 30 degC", "trip")
    bench = make(guard if place == "lab" else "")
    wait = f"wait: {{duration: 10 min, {guard.strip() if place == 'action' else ''}}}"
    run = bench.run(recipe(HEAT, wait, more=CLEANUP + guard * (place == "experiment")))
    assert run.status == "failed"
    assert "probe.temperature > 30 degC" in run.reason
    assert bench.truth.heaters["plate"].off_since == pytest.approx(bench.times("trip")[0], abs=1)
    assert bench.truth.containers["flask"].temperature < 31
    assert bench.truth.pumps["feed"].starts == 0


def test_a_trip_outlasts_a_restart_until_a_person_clears_it(make):
    bench = make()
    bench.run(recipe(*WARMING), at={20: lambda labd: labd.tripping.stop("tester")})
    with pytest.raises(Tripped, match="labd clear"):
        bench.run(recipe(*WARMING))
    bench.offline(lambda service: service.clear("tester"))
    assert not [moment for moment in bench.lives[-1].moments if moment[0] == "sent"]
    assert bench.truth.heaters["plate"].off_since < 21
    assert bench.run(recipe(HEAT)).status == "completed"


def test_an_interlock_guards_an_idle_bench(make):
    bench = make(interlock("probe.temperature < 30 degC", "trip"))
    assert "guard" in bench.live(lambda service: service.status()).trip.reason


def test_fail_ends_the_trial_and_runs_its_cleanup(make):
    bench = make()
    bench.run(recipe(*WARMING, more=CLEANUP + interlock("probe.temperature > 30 degC", "fail")))
    [trial] = bench.rows("trials")
    assert trial.status == "failed"
    assert "guard" in trial.reason
    assert bench.truth.pumps["feed"].moved >= 0.99
    assert not bench.said("trip")


def test_a_hold_stops_the_dose_and_lifts_with_hysteresis(make):
    bench = make("simulation: {containers: {flask: {temperature: 40 degC}, syringe: {temperature: 95 degC}}}")
    guard = interlock("probe.temperature > 42 degC", "hold", "until: probe.temperature < 40 degC")
    restarts, running = [], [False]

    def watch(world):
        if world.pumps["feed"].running and not running[0]:
            restarts.append(world.containers["flask"].temperature)
        running[0] = world.pumps["feed"].running

    bench.simulation.on_step = watch
    run = bench.run(recipe("dose: {pump: feed, volume: 10 mL, rate: 5 mL/min}", more=guard))
    assert run.status == "completed"
    assert bench.truth.pumps["feed"].moved == pytest.approx(10, abs=0.03)
    assert bench.truth.containers["flask"].peak_temperature < 44
    assert len(restarts) > 1
    assert max(restarts[1:]) < 40.3


def test_a_hold_freezes_timers_and_ramps(make):
    bench, seen = make(), []
    at = {
        30: lambda labd: labd.sessions.get("r1").hold("test", "a test", "", by_person=False),
        45: lambda labd: seen.append(bench.truth.heaters["plate"].setpoint),
        125: lambda labd: seen.append(bench.truth.heaters["plate"].setpoint),
        130: lambda labd: labd.sessions.get("r1").lift("test"),
    }
    bench.run(recipe("heat: {heater: plate, to: 42 degC, rate: 10 K/min}"), at=at)
    assert seen[0] == seen[1] < 30
    assert bench.times("run_ended")[0] == pytest.approx(220, abs=12)


@pytest.mark.parametrize(("lasting", "trips"), [(6, False), (20, True)])
def test_for_ignores_a_blip(make, lasting, trips):
    guard = interlock("probe.temperature < 30 degC", "trip", "for: 12 s")
    warm = "simulation: {containers: {flask: {temperature: 50 degC}}}\n"
    bench = make(warm + guard, faults=[fault("probe_loose", "probe", at=20, duration=lasting)])
    bench.run(recipe("wait: {duration: 1 min}"))
    assert bool(bench.said("trip")) == trips


@pytest.mark.parametrize(("limit", "trips"), [(2, True), (30, False)])
def test_a_slope_is_watched(make, limit, trips):
    bench = make(interlock(f"slope(probe.temperature over 30 s) > {limit} K/min", "trip"))
    bench.run(recipe(HEAT, "wait: {duration: 4 min}"))
    assert bool(bench.said("trip")) == trips


@pytest.mark.parametrize("kind", ["probe_sentinel", "probe_nan", "cable_out", "lost_reply"])
@pytest.mark.parametrize(("lasting", "trips"), [(10, False), (60, True)])
def test_an_interlock_that_cannot_see_fires_after_the_grace(make, kind, lasting, trips):
    bench = make(interlock("probe.temperature > 90 degC", "trip"), faults=[fault(kind, "probe", 20, lasting)])
    bench.run(recipe("wait: {duration: 2 min}"))
    assert [50 <= at < 60 for at in bench.times("trip")] == [True] * trips


def test_nothing_starts_while_an_interlock_has_never_seen(make):
    bench = make(interlock("probe.temperature > 90 degC", "trip"), faults=[fault("probe_sentinel", "probe")])
    run = bench.run(recipe("dose: {pump: feed, volume: 1 mL}", HEAT))
    assert "cannot be read" in run.reason
    assert bench.truth.pumps["feed"].starts == 0


def test_a_bad_reading_is_never_a_result(make):
    bench = make(faults=[fault("probe_sentinel", "probe", at=5)])
    bench.run(recipe("wait: {duration: 8 s}", "measure: {channel: probe.temperature, duration: 10 s, name: t}"))
    assert [(trial.status, trial.results) for trial in bench.rows("trials")] == [("failed", {})]


def test_a_failed_cleanup_blocks_the_next_trial(make):
    bench = make()
    stuck = "cleanup: [wait: {until: probe.temperature < 5 degC, timeout: 10 s}]\ntrials: [{}, {}]"
    run = bench.run(recipe("dose: {pump: feed, volume: 1 mL}", more=stuck))
    assert run.status == "held"
    assert "cleanup after trial 1 failed" in run.reason
    assert bench.truth.pumps["feed"].moved == pytest.approx(1)


def test_no_hold_lasts_for_ever(make):
    guard = interlock("probe.temperature > 10 degC", "hold", "until: probe.temperature < 5 degC")
    bench = make("{poll: 5 s, waits: {longest: 10 min}}")
    assert "held for more than 10 min" in bench.run(recipe(HEAT, more=guard)).reason
