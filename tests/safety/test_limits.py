"""Limits and levels: refused, never clipped, and the same after a restart."""

import pytest

from tests.safety.benches import recipe

DRAINED = """
containers: {waste: {capacity: 12 mL}}
instruments: {drain: {driver: atlas-pump, port: COM4, source: flask, into: waste, limits: {dose: 20 mL}}}
"""


def act(bench, kind, **arguments):
    """Each in a process of its own."""
    key = str(len(bench.lives))
    return bench.live(lambda service: service.manual.act("tester", kind, arguments, key, by_person=True))


def dose(bench, volume, **more):
    return act(bench, "dose", pump="feed", volume=volume, **more)


@pytest.mark.parametrize(
    ("volume", "rate", "word"), [("20.01 mL", "1 mL/min", "`dose` limit"), ("1 mL", "10.1 mL/min", "`rate` limit")]
)
def test_a_dose_past_a_limit_moves_nothing(make, volume, rate, word):
    bench = make()
    entry = dose(bench, volume, rate=rate)
    assert (entry.status, bench.truth.pumps["feed"].starts) == ("refused", 0)
    assert word in entry.message


def test_a_dose_exactly_at_its_limits_is_delivered(make):
    bench = make()
    assert dose(bench, "20000 uL", rate="0.6 L/h").status == "done"
    assert bench.truth.pumps["feed"].moved == pytest.approx(20)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("heat", {"heater": "plate", "to": "120.1 degC"}), ("stir", {"stirrer": "plate", "speed": "601 rpm"})],
)
def test_a_set_point_past_its_limit_is_not_clipped(make, kind, arguments):
    bench = make("instruments: {plate: {limits: {speed: 600 rpm}}}")
    assert act(bench, kind, **arguments).status == "refused"
    assert bench.truth.stirrers["plate"].speed == 0
    assert bench.truth.heaters["plate"].peak_setpoint < 30


def test_control_never_sets_the_heater_past_its_limit(make):
    bench = make("instruments: {plate: {limits: {temperature: 70 degC}}}")
    bench.run(recipe("heat: {heater: plate, to: 69 degC, control: probe.temperature}", "wait: {duration: 15 min}"))
    assert bench.truth.heaters["plate"].peak_setpoint == 70


def test_the_hourly_budget_rolls_and_survives_restarts(make):
    bench = make("instruments: {feed: {limits: {per_hour: 5 mL}}}")
    assert dose(bench, "4 mL").status == "done"
    bench.bench.skip(3400)
    assert "1 mL of it is left" in dose(bench, "2 mL").message
    bench.bench.skip(300)
    assert dose(bench, "2 mL").status == "done"
    assert bench.truth.pumps["feed"].moved == pytest.approx(6)


def test_a_runs_total_survives_a_kill(make):
    bench = make()
    experiment = recipe(
        "measure: {channel: probe.temperature, duration: 4 s, name: t}",
        "dose: {pump: feed, volume: 3 mL}",
        "wait: {duration: 1 min}",
        "dose: {pump: feed, volume: ($t - 19 degC) * 1 mL/K}",
        more="limits: {feed: {total: 5 mL}}",
    )
    bench.run(experiment, dies=bench.after(50))
    assert "`total` limit" in bench.run(experiment).reason
    assert bench.truth.pumps["feed"].moved == pytest.approx(3)


def test_levels_survive_restarts_and_override_the_file(make):
    bench = make("containers: {flask: {capacity: 60 mL}}")
    assert dose(bench, "8 mL").status == "done"
    assert "flask has room for 2 mL" in dose(bench, "8 mL").message
    assert bench.truth.containers["flask"].spilled == 0


def test_a_stock_that_has_run_out_is_refused_until_it_is_refilled(make):
    bench = make("containers: {syringe: {volume: 3 mL}}")
    assert "does not cover 4 mL" in dose(bench, "4 mL").message
    bench.offline(lambda service: service.refill("tester", "syringe", "10 mL"))
    assert dose(bench, "4 mL").status == "done"
    assert bench.truth.containers["syringe"].volume == pytest.approx(6)


def test_a_trial_starts_only_if_there_is_room_for_its_cleanup(make):
    bench = make(DRAINED)
    experiment = recipe(
        "dose: {pump: feed, volume: 5 mL}", more="cleanup: [dose: {pump: drain, volume: 5 mL}]\ntrials: [{}, {}, {}]"
    )
    run = bench.run(experiment)
    assert (run.status, len(bench.rows("trials"))) == ("held", 2)
    assert "waste" in run.reason
    assert bench.truth.pumps["feed"].moved == pytest.approx(10)
    bench.offline(lambda service: service.refill("tester", "waste", "0 mL"))
    assert bench.run(experiment).status == "completed"
    assert bench.truth.containers["flask"].volume == pytest.approx(50, abs=0.05)


def test_low_stock_is_said_once(make):
    bench = make("containers: {syringe: {volume: 10 mL}}", pump="harvard")
    bench.run(recipe("dose: {pump: feed, volume: 8 mL, rate: 2 mL/min}"))
    assert len(bench.said("low_stock")) == 1
