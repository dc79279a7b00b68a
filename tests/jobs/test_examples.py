"""Each job, shortened, and each with its typical fault. `benchmarks/jobs.py` runs them at full length."""

import re

import pytest

from labd.records.report import report
from labd.store.store import Store
from labd_simulators import Fault
from tests.jobs.benches import record
from tests.jobs.examples import JOBS, example
from tests.support.model import ModelServer, call

SLOW = {"poll: 2 s": "poll: 5 s"}
SOONER = {"for: 5 min": "for: 2 min"}
SHORT_STAT = {
    "for: 5 min": "for: 1 min",
    "duration: 10 min": "duration: 1 min",
    "duration: 1 h, name": "duration: 2 min, name",
    "48 h": "20 min",
}
SHORT_TRIALS = {
    "duration: 60 min": "duration: 5 min",
    "probe.temperature < 30 degC": "probe.temperature < 80 degC",
    "times: 2": "times: 1",
    "steps: 20": "steps: 3",
}
SHORT_SCREEN = {
    "[40 degC, 60 degC, 80 degC], residence: [2 min, 5 min, 10 min], ratio: [1.0, 1.25, 1.5]": (
        "45 degC, residence: 2 min, ratio: 1.5"
    ),
    "volume: 6 mL": "volume: 1 mL",
}


def sound(name, folder, *edits, **options):
    """A job with no fault, whose report must then warn of nothing. Gives what was found, and that report's text."""
    bench, run = example(name, folder, *edits)
    found = JOBS[name](bench, run, **options)
    with Store(bench.folder) as store:
        text = " ".join(re.sub("<[^>]*>", " ", report(store, store.run("r1")).decode()).split())
    assert "⚠" not in text
    return found | {"report": text}


def once(condition, simulation, *faults):
    """A watcher that brings faults on when the world first meets the condition."""
    left = list(faults)

    def watch(world):
        while left and condition(world):
            kind, instrument = left.pop()
            simulation.inject(Fault(kind=kind, instrument=instrument))

    return watch


def test_the_addition_stays_in_its_window_and_pauses(tmp_path):
    edits = {"6 h": "5 min", "< 30 degC": "< 58 degC", "volume: 20 mL": "volume: 1 mL", "0.5 K/min": "1 K/min"}
    found = sound("addition", tmp_path, edits | SOONER, SLOW)
    assert found["fed_mL"] == pytest.approx(20, abs=0.01)
    assert 42 < found["coldest_degC"] < found["warmest_degC"] < 49.5
    assert found["warmest_while_pumping_degC"] < 48.5
    assert found["fastest_mL_per_min"] == pytest.approx(0.67)
    assert found["pauses"] >= 2
    assert found["hours_at_60_degC"] >= 5 / 60


def test_a_stalled_stirrer_stops_the_addition(tmp_path):
    bench, run = example("addition", tmp_path, SOONER, SLOW)
    run(once(lambda world: world.pumps["feed"].moved > 2, bench.simulation, ("stirrer_stalled", "plate")), "failed")
    assert "interlock unstirred" in bench.last.reason
    assert bench.truth.pumps["feed"].moved < 2.25
    assert bench.truth.pumps["quench"].starts == 0
    assert bench.truth.heaters["plate"].off_since


def test_the_ph_stat_keeps_its_band(tmp_path):
    found = sound("ph-stat", tmp_path, SHORT_STAT)
    assert found["hours_of_reaction"] == pytest.approx(1 / 3, abs=0.01)
    assert found["within_0.05_percent"] >= 95
    assert re.search(r"reagent used [\d.]+ mL from base mean rate [\d.]+ mL/h within 0.05 of 7.5 pH", found["report"])
    assert "Dosing, as a mean over each" in found["report"]
    assert re.search(r"ph.value: in its longest ph_stat, .*? for (100|9\d).\d % of 20 min", found["report"])


def test_a_loose_probe_locks_the_base_out_before_it_does_harm(tmp_path):
    bench, run = example("ph-stat", tmp_path, SHORT_STAT)
    run(once(lambda world: world.pumps["base"].moved > 1, bench.simulation, ("probe_loose", "ph")), "held")
    assert "from base has not moved ph.value" in bench.last.reason
    assert bench.truth.containers["flask"].ph < 8


def test_the_titration_finds_the_true_amount(tmp_path):
    found = sound("titration", tmp_path)
    assert "sensor fault" not in found["report"]
    assert len(re.findall(r"titre [789]\.\d+ mL .*? titrant \(mL\)", found["report"])) == 3
    assert found["trials"] == 3
    assert found["worst_error_percent"] < 0.5


def test_a_sample_that_is_too_large_has_no_endpoint_and_spoils_no_other(tmp_path):
    heavy = "    - {match: next sample, times: 1, weigh: {species: KHP, mass: 400 mg, into: beaker}}\n"
    _, run = example("titration", tmp_path, {"[{}, {}, {}]": "[{}, {}]"}, {"operator:\n": f"operator:\n{heavy}"})
    first, second = run()
    assert (first.status, first.results) == ("failed", {})
    assert "no endpoint within 8 mL" in first.reason
    assert second.results["assay"] == pytest.approx(99.5, abs=0.5)


def test_the_optimization_accounts_for_every_millilitre_and_every_result(tmp_path):
    lab_edits = {  # the first result is slow and the others quick, as are the trials
        "after: 3 h\n      spread: 90 %": "after: 30 min\n      times: 1",
        "      values:\n": "      values: &areas\n",
        "    - {kind: approval, after: 20 min}": "    - {kind: result, vial: vials, values: *areas}",
        "per_hour: 60 mL": "per_hour: 90 mL",
        "per_hour: 4 mL": "per_hour: 5 mL",
    }
    found = sound("optimise", tmp_path, SHORT_TRIALS, lab_edits)
    assert found["trials_done"] == 3
    assert found["results_out_of_order"] >= 2
    assert found["worst_yield_error"] < 1
    assert found["worst_volume_error_mL"] < 0.02


def test_a_result_that_is_lost_is_not_a_low_yield_and_a_blocked_drain_holds_the_run(tmp_path):
    lost = {"operator:\n": "operator:\n    - {kind: result, answer: ignore}\n"}
    bench, run = example("optimise", tmp_path, SHORT_TRIALS | {"timeout: 24 h": "timeout: 2 min"}, lost)
    blocked = once(lambda world: world.pumps["substrate"].moved > 31, bench.simulation, ("blocked", "drain"))
    first, _ = run(blocked, "held")
    assert (first.status, first.results, first.reason) == ("failed", {}, "no result came for sample r1-1")
    assert "uncertain dose from drain" in bench.last.reason
    assert bench.truth.containers["flask"].peak_volume < 41


def test_the_flow_screen_collects_only_at_steady_state(tmp_path):
    found = sound("flow", tmp_path, SHORT_SCREEN, SLOW | {"after: 2 h": "after: 2 min"})
    assert found["trials_done"] == 2
    assert found["worst_yield_error"] < 1.5
    assert found["worst_composition_error_percent"] < 1


def test_a_clog_trips_the_flow_screen_and_is_not_flushed(tmp_path):
    bench, run = example("flow", tmp_path, SHORT_SCREEN, SLOW)
    run(
        once(lambda world: world.pumps["a"].moved > 0.5, bench.simulation, ("blocked", "a"), ("blocked", "b")), "failed"
    )
    assert "interlock clog" in bench.last.reason
    assert bench.truth.pumps["flush"].starts == 1
    assert not bench.truth.running
    assert not record(bench, "questions")


def test_a_model_can_do_the_task(tmp_path):
    step = {"min": "10 uL", "max": "0.5 mL"}
    script = [
        call("stir", stirrer="plate", speed="400 rpm"),
        call("titrate", pump="base", channel="ph.value", to="inflection", volume="7 mL", step=step),
    ]
    with ModelServer(script) as model:
        bench, run = example("task", tmp_path, lab_edits={"http://127.0.0.1:8080/v1": model.url})
        run()
    message = record(bench, "journal")[-1].message
    assert float(message.split(" at ")[1].split()[0]) == pytest.approx(50 * 0.084, rel=0.005)
    assert message[:30] in model.requests[-1].text


def test_the_kinetics_job_finds_each_k_and_the_activation_energy(tmp_path):
    found = sound("kinetics", tmp_path, {"duration: 2 h": "duration: 40 min"}, {"5 s": "15 s"})
    assert found["report"].count("Residuals") == 5
    assert found["worst_k_error_percent"] < 3
    assert found["activation_error_kJ"] < 2


def test_the_solubility_job_finds_the_clear_points_and_the_heat_of_solution(tmp_path):
    found = sound("solubility", tmp_path, {"times: 2": "times: 1"})
    assert found["worst_clear_point_error_K"] < 0.5
    assert found["heat_error_percent"] < 5
    assert found["metastable_K"] == pytest.approx(8, abs=0.6)


def test_the_fed_batch_follows_its_profile_and_holds_its_oxygen(tmp_path):
    late = {"sugar: 40 mmol/L, cells: 10 mmol/L": "sugar: 6 mmol/L, cells: 27 mmol/L"}
    found = sound("fed-batch", tmp_path, {"24 h": "2.5 h"}, late)
    assert found["worst_feed_error_percent"] < 2
    assert found["oxygen_within_5_percent"] > 95
    assert (found["air_afterwards_slm"], found["batch_hours"] < 1) == (0.5, True)


def test_two_turbidostats_on_one_bottle_lose_nothing_to_a_kill(tmp_path):
    found = sound("turbidostat", tmp_path, {"5 d": "3 h"}, stations="ab", kill_at=9000)
    assert found["worst_rate_error_percent"] < 3
    assert (found["rounds_lost"], found["failed_fits"], found["medium_error_mL"] < 0.05) == (0, 0, True)
