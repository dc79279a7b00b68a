"""Setup and teardown, fixed trials, derived results, and the forecast of it all."""

import json

import pytest

from labd.bench.liquid.stock import Bounds
from labd.config.lab import parse_lab
from labd.experiment.forecast import forecast
from labd.experiment.loading import parse_experiment
from labd.records.summary import best_trial
from tests.jobs.benches import lab, procedure, ran, record
from tests.support.simulated import Simulated

GRID = """
parameters: {volume: {min: 1 mL, max: 9 mL}}
trials: [{volume: [2 mL, 4 mL, 6 mL]}, {volume: 2 mL}]
setup:
  - ask: {message: Ready?, timeout: 1 min}
  - dose: {pump: second, volume: 1 mL, name: primed}
procedure:
  - dose: {pump: feed, volume: $volume, name: fed}
  - together: {background: [dose: {pump: second, volume: 5 mL, rate: 3 mL/min}], do: [wait: {duration: 20 s}]}
cleanup:
  - repeat: {times: 2, do: [dose: {pump: drain, volume: 1 mL}]}
teardown:
  - dose: {pump: second, volume: 2 * $primed.volume}
results:
  ratio: {is: $fed.volume / $primed.volume}
  share: {is: $ratio / 5, min: 0 %, max: 100 %}
goal: {maximize: share, require: $fed.volume < 3 mL}
budget: {steps: 4}
"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    bench = Simulated(lab("feed second drain", poll="5 s", operator=[{}]), tmp_path_factory.mktemp("grid"))
    bench.last = bench.run(GRID, until_held=True)
    assert bench.last.status == "completed", bench.last.reason
    return bench


def test_setup_and_teardown_run_once_and_the_cleanup_after_every_trial(grid):
    moved = {name: pump.moved for name, pump in grid.truth.pumps.items()}
    assert moved == pytest.approx({"feed": 14, "second": 1 + 4 + 2, "drain": 8}, abs=0.1)


def test_a_result_outside_its_range_fails_its_trial_and_require_decides_the_best(grid):
    trials = record(grid, "trials")
    assert [each.results.get("share") for each in trials] == pytest.approx([40, 80, None, 40])
    assert (trials[2].status, trials[2].results) == ("failed", {})
    assert "share came to 120 %" in trials[2].reason
    assert trials[1].margin < 0 < trials[0].margin
    assert best_trial(grid.last, trials).number == 1


def test_the_forecast_agrees_with_the_run(grid):
    said, world = forecast(grid.experiment(GRID)), grid.truth
    for name, pump in world.pumps.items():
        assert (said.used[name].least, said.used[name].most) == pytest.approx((pump.moved, pump.moved), abs=0.1)
    assert said.peak == pytest.approx({name: world.containers[name].peak_volume for name in said.peak}, abs=0.1)
    assert said.duration.least < grid.last.ended - grid.last.started < said.duration.most < 1.5 * said.duration.least
    assert [(each.message, each.times) for each in said.people] == [("Ready?", 1)]
    assert not said.refills
    assert json.loads(json.dumps(said.as_json()))["trials"] == 4


def test_the_forecast_names_the_trial_at_which_the_run_holds_for_a_refill(tmp_path):
    more = "trials: [{}, {}, {}, {}]"
    bench = ran(tmp_path, lab("feed", stock="5 mL"), "dose: {pump: feed, volume: 2 mL}", more=more, status="held")
    experiment = bench.experiment(bench.last.experiment)
    assert bench.last.reason.startswith("trial 3 cannot start")
    assert "stock will run out, at the earliest for trial 3" in "\n".join(forecast(experiment).lines())
    levels = experiment.rehearsal().levels | {"stock": Bounds(60, 60), "flask": Bounds(97, 97)}
    assert [(each.container, each.full, each.stage) for each in forecast(experiment, levels).refills] == [
        ("flask", True, "trial 2")
    ]


@pytest.mark.parametrize("steps", [10, 100_000])
def test_the_forecast_of_a_campaign_tries_the_extremes(steps):
    more = f"""
        parameters: {{volume: {{min: 1 mL, max: 9 mL}}, time: {{min: 1 min, max: 10 min}}}}
        cleanup: [dose: {{pump: drain, volume: all}}]
        approval: {{when: $time > 5 min, timeout: 1 min}}
        goal: {{maximize: fed.volume}}
        budget: {{steps: {steps}}}
    """
    text = procedure("dose: {pump: feed, volume: $volume, name: fed}", "wait: {duration: $time}", more=more)
    said = forecast(parse_experiment(text, parse_lab(lab("feed drain"))))
    assert (said.used["feed"].least, said.used["feed"].most) == pytest.approx((steps, 9 * steps))
    assert said.peak["flask"] == 59
    assert 60 * steps < said.duration.least < 70 * steps
    assert 660 * steps < said.duration.most < 720 * steps
    assert (said.refills[0].container, said.refills[0].stage) == ("stock", "trial 4")
    assert said.refills[0].certain == (steps > 30)
    assert [each.times for each in said.people] == [steps]


def test_the_forecast_warns_of_a_total_that_later_trials_pass():
    more = "trials: [{}, {}, {}]\nlimits: {feed: {total: 5 mL}}"
    said = forecast(parse_experiment(procedure("dose: {pump: feed, volume: 2 mL}", more=more), parse_lab(lab("feed"))))
    assert said.warnings[0].startswith("in trial 3, procedure.dose.volume: 2 mL is over feed's `total` limit")


def test_a_failed_setup_runs_no_trial_and_no_teardown(tmp_path):
    dose = "dose: {pump: feed, volume: 1 mL}"
    more = f"setup: [ask: {{message: Ready?, timeout: 5 s}}]\nteardown: [{dose}]"
    assert ran(tmp_path, lab("feed"), dose, more=more, status="failed").truth.pumps["feed"].starts == 0
