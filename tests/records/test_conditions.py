"""What a trial asked of its pumps, beside what they did."""

import pytest

from labd.records.conditions import conditions
from labd.store.store import Store
from tests.support.lab import small_lab
from tests.support.simulated import Simulated

FIXED = "dose: {pump: feed, volume: 2 mL, rate: 1 mL/min}"
TIMED = "dose: {pump: feed, rate: 1 mL/min, duration: 2 min}"
WAIT = "wait: {duration: 1 min}"
STALL = "{waits: {longest: 2 min}, simulation: {faults: [{kind: stall, instrument: feed, at: 1 min}]}}"


def feed(folder, action, changes="{}"):
    bench = Simulated(small_lab(changes), folder)
    run = bench.run(f"procedure: [{action}]")
    with Store(folder, durable=False) as store:
        (row,) = conditions(store, run, *store.trials.of_run(run.id), run.ended)
    return row, bench.truth.containers["flask"].volume - 50


@pytest.mark.parametrize("action", [FIXED, TIMED, f"together: {{background: [{FIXED}, {WAIT}]}}"])
@pytest.mark.parametrize(("changes", "met"), [("{}", True), (STALL, False)])
def test_a_dose_that_falls_short_is_flagged_however_it_was_written(tmp_path, action, changes, met):
    row, moved = feed(tmp_path, action, changes)
    assert (moved == pytest.approx(2, abs=0.02)) == met
    assert (row.requested, row.met) == ("2 mL", met)


@pytest.mark.parametrize(("dose", "asked"), [(FIXED, "up to 2 mL"), (TIMED, "1 mL/min for 2 min")])
def test_a_dose_that_ends_with_what_it_runs_beside_is_not_flagged(tmp_path, dose, asked):
    row, moved = feed(tmp_path, f"together: {{background: [{dose}], do: [{WAIT}]}}")
    assert moved == pytest.approx(1, abs=0.1)
    assert (row.requested, row.met) == (asked, True)
