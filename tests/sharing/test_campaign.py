"""Benches in one process, on a real database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from labd.store.store import Store
from tests.sharing.campaigns import answer, campaign, delivered, heard, hears
from tests.support.command import eventually
from tests.support.daemon import daemon_thread
from tests.support.model import ModelServer, Reply, call
from tests.support.simulated import Simulated

LATE = "- await_result: {names: [yield], unit: '%', timeout: 1 h}"


@pytest.fixture
def bench(database, tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(daemon_thread(f"name: {name}", tmp_path / name))


def test_benches_that_race_keep_to_the_budget_and_never_try_the_same(database, tmp_path):
    name, experiment = campaign(9, release_after="20 s")
    operator = "simulation: {operator: [{values: {yield: 50}}]}"
    benches = [Simulated(f"name: same\n{operator}", tmp_path / str(each)) for each in range(4)]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda each: each.run(experiment), benches))
    assert {run.status for run in runs} == {"completed"}
    assert len(delivered(database, name)) == 9
    trials = [each.parameters for bench in benches for each in recorded(bench)]
    assert len({str(each) for each in trials}) == len(trials) == 9


def recorded(bench):
    with Store(bench.folder) as store:
        return store.trials.all()


def test_the_target_ends_every_run_but_cuts_no_trial_short(bench):
    a, b, late = bench("a"), bench("b"), bench("late")
    _, experiment = campaign(20, goal="{maximize: yield, target: 80 %, require: $yield < 95 %}")
    for each in (a, b):
        each.submit(experiment)
        each.question()
    answer(a, 99)
    answer(a, 85)
    assert a.until("r1", "completed")["reason"] == "target reached"
    answer(b, 20)
    late.submit(experiment)
    for each in (b, late):
        summary = each.until("r1", "completed")
        assert summary["reason"] == "target reached"
        assert summary["shared"]["best"]["results"] == {"yield": 85}
        assert heard(each) == [("a", 85), ("a", 99), ("b", 20)]
    assert "Best of 3 trials on all benches: r1-2 on a" in late.labd("show", "r1").stdout


def test_a_bench_goes_on_from_the_others_results(bench):
    a, b = bench("a"), bench("b")
    _, experiment = campaign(12)
    a.submit(experiment)
    for _ in range(10):
        a.question()
        answer(a, 95 - abs(a.get("runs/r1")["trials"][-1]["parameters"]["heat"] - 40))
    a.question()
    a.post("runs/r1/abort")
    b.submit(experiment)
    b.question()
    assert b.get("runs/r1")["trials"][0]["parameters"]["heat"] == pytest.approx(40, abs=6)


def test_a_model_sees_the_others_trials_and_the_tokens_of_all_count(database, tmp_path):
    experiment = campaign(9)[1].replace("steps: 9", "steps: 9, tokens: 30000")
    reply, operator = Reply([call("run_trial", heat=47.5, base="TEA")], usage=(16000, 10)), "[{values: {yield: 63.25}}]"

    def run(name, script):
        with ModelServer(script) as model:
            lab = f"name: {name}\nsimulation: {{operator: {operator}}}{model.section()}"
            return Simulated(lab, tmp_path / name).run(experiment), model.decisions

    run("first", [reply])
    second, [prompt] = run("second", [reply] * 3)
    assert "63.25" in prompt.text
    assert second.reason == "the campaign's budget of 30000 tokens is used up"


def test_the_time_counts_from_the_campaigns_first_trial(bench):
    a, b = bench("a"), bench("b")
    experiment = campaign(9)[1].replace("steps: 9", "steps: 9, time: 1 s")
    a.until(a.submit(experiment), "completed")
    summary = b.until(b.submit(experiment), "completed")
    assert (summary["reason"], summary["trials"]) == ("the campaign's time budget of 1 s is used up", [])


def test_a_late_result_and_its_correction_count_once(bench):
    a, b = bench("a"), bench("b")
    _, experiment = campaign(3, procedure=LATE, release_after="3 s")
    for each in (a, b):
        each.submit(experiment)
        each.question()
    hears(b, ("a", "pending"), ("b", "pending"))
    answer(a, 40)
    hears(b, ("a", 40), ("a", "pending"), ("b", "pending"))
    a.post("questions/answer", question="r1-1", values={"yield": "45 %"})
    hears(b, ("a", 45), ("a", "pending"), ("b", "pending"))


def test_the_place_of_a_bench_that_stays_away_is_taken_and_its_result_still_counts(bench, database, tmp_path):
    name, experiment = campaign(2, release_after="3 s")
    away = Simulated("name: away", tmp_path / "away")
    away.bench.patient = True
    with daemon_thread(away) as first:
        first.submit(experiment)
        first.question()
    a = bench("a")
    a.submit(experiment)
    answer(a, 10)
    answer(a, 20)
    assert "budget of 2" in a.until("r1", "completed")["reason"]
    with daemon_thread(away) as again:
        answer(again, 30)
        assert len(again.until("r1", "completed")["trials"]) == 1
    assert delivered(database, name) == [("a", 10), ("a", 20), ("away", 30)]


def test_a_database_that_hangs_delays_neither_a_trial_nor_an_abort(bench, database):
    a = bench("a")
    name, experiment = campaign(5, release_after="1 s")
    a.submit(experiment)
    a.question()
    with database.frozen():
        answer(a, 10)
        assert a.until("r1", "held")["trials"][0]["results"] == {"yield": 10}
        a.post("runs/r1/abort")
        a.until("r1", "aborted")
    eventually(lambda: delivered(database, name) == [("a", 10)])


def test_a_result_left_behind_by_an_aborted_run_goes_with_the_next(database, tmp_path):
    name, experiment = campaign(2, release_after="1 s")
    with daemon_thread("name: a", tmp_path / "a") as a:
        a.submit(experiment)
        a.question()
        database.stop()
        answer(a, 10)
        a.until("r1", "held")
        a.post("runs/r1/abort")
    database.start()
    assert delivered(database, name) == []
    with daemon_thread("name: a", tmp_path / "a") as a:
        a.submit(experiment)
        answer(a, 20)
        a.until("r2", "completed")
    assert delivered(database, name) == [("a", 10), ("a", 20)]
