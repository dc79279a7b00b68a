"""Recipes, optimizer campaigns, late results, approvals and budgets: how each run goes and how it ends."""

import subprocess
import sys

import pytest

from labd import optimizer
from tests.agent.benches import CAMPAIGN, DOSE, HEAT, LAB, TASK, dosed, rows, stir, trial, with_model
from tests.support.model import Reply, call
from tests.support.simulated import Simulated

RECIPE = CAMPAIGN.replace("goal: {maximize: score}", "")
LATE = CAMPAIGN.replace("results:", "  - await_result: {names: [assay], timeout: 5 min}\nresults:")


def with_operator(*scripts):
    return f"{LAB}simulation: {{operator: [{', '.join(scripts)}]}}\n"


@pytest.fixture
def suggestions(monkeypatch):
    """The points that the optimizer was given, for each of its suggestions."""
    given, suggest = [], optimizer.consult
    monkeypatch.setattr(
        optimizer, "consult", lambda space, points, **rest: given.append(points) or suggest(space, points, **rest)
    )
    return given


def test_fixed_trials_come_first_and_the_optimizer_reaches_the_target(tmp_path):
    bench = Simulated(LAB, tmp_path)
    run = bench.run(CAMPAIGN.replace("score}\n", "score, target: 97}\n") + "trials: [{speed: [100 rpm, 950 rpm]}]")

    trials, steps = rows(bench, "trials"), rows(bench, "steps")
    assert (run.status, run.reason) == ("completed", "target reached")
    assert [each.decider for each in steps] == ["fixed"] * 2 + ["optimizer"] * (len(steps) - 2)
    assert [each.results.get("score", 0) >= 97 for each in trials] == [False] * (len(trials) - 1) + [True]
    assert [event.data["decider"] for event in bench.events if event.kind == "step"] == [each.decider for each in steps]


def test_a_trial_that_misses_the_requirement_does_not_reach_the_target(tmp_path, suggestions):
    goal = "score, target: 90, require: $speed < 400 rpm}\ntrials: [{speed: [640 rpm, 950 rpm]}]\nbudget: {steps: 3}\n"
    run = Simulated(LAB, tmp_path).run(CAMPAIGN.replace("score}\n", goal))

    missed, failed = suggestions[0]
    assert run.reason == "the budget of 3 steps is used up"
    assert (missed.value, missed.margin < 0) == (100, True)
    assert (failed.value, failed.pending) == (None, False)


@pytest.mark.parametrize(
    ("speeds", "status", "reason"),
    [
        ("[200 rpm, 300 rpm]", "completed", "all trials done"),
        ("[950 rpm, 300 rpm]", "completed", "all trials done; 1 failed"),
        ("950 rpm", "failed", "wait failed: timed out after 3 s"),
    ],
)
def test_a_recipe_ends_by_its_trials(tmp_path, speeds, status, reason):
    run = Simulated(LAB, tmp_path).run(f"{RECIPE}trials: [{{speed: {speeds}}}]")
    assert (run.status, run.reason.partition(" waiting")[0]) == (status, reason)


def test_a_cleanup_that_fails_at_the_end_fails_the_run(tmp_path):
    cleanup = "cleanup: [{wait: {until: probe.temperature < 0 degC, timeout: 3 s}}]"
    run = Simulated(LAB, tmp_path).run(f"{RECIPE}trials: [{{speed: 200 rpm}}]\n{cleanup}")
    assert run.status == "failed"
    assert "the last cleanup failed" in run.reason


def test_a_run_without_a_model_loads_no_model_client():
    code = (
        "import sys, labd.agent.conducting; sys.exit(bool({'langchain_openai', 'openai', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_trials_go_on_while_results_are_awaited_and_the_run_waits_for_the_last(tmp_path, suggestions):
    bench = Simulated(with_operator("{kind: result, after: 2 min, times: 4, values: {assay: 1}}"), tmp_path)
    teardown = "teardown: [{stir: {stirrer: plate, speed: 0 rpm}}]\n"
    run = bench.run(LATE.replace("1000 rpm", "800 rpm") + teardown + "agent: {pending: 2}\nbudget: {steps: 5}")

    assert run.status == "completed"
    assert [sum(point.pending for point in points) for points in suggestions[:3]] == [0, 1, 2]
    assert max(sum(point.pending for point in points) for points in suggestions) == 2
    assert [each.status for each in rows(bench, "trials")] == ["done"] * 4 + ["failed"]
    assert run.ended - rows(bench, "journal")[-1].ended > 200  # the teardown did not wait for the result


def test_the_time_budget_also_ends_the_wait_for_results(tmp_path):
    run = Simulated(LAB, tmp_path).run(LATE + "trials: [{speed: 200 rpm}]\nbudget: {time: 1 min}")
    assert run.status == "completed"
    assert run.reason.startswith("the time budget of 60 s is used up; ")
    assert run.ended - run.started < 70


def test_the_time_budget_cuts_an_action_short(tmp_path):
    with with_model(tmp_path, [[HEAT, call("wait", duration="1 h"), DOSE]]) as bench:
        run = bench.run(TASK + "budget: {time: 1 min}")
    assert (run.status, run.reason) == ("completed", "the time budget of 60 s is used up")
    assert run.ended - run.started < 70
    assert (dosed(bench), bench.truth.heaters["plate"].on, len(bench.model.requests)) == (0, False, 2)
    assert bench.model.requests[1].tools == ["finish"]


@pytest.mark.parametrize("usage", ["counted", None])
def test_the_token_budget_is_never_passed_and_counts_refused_replies(tmp_path, usage):
    script = [Reply(calls, "hm", usage) for speed in range(20) for calls in ([], [stir(100 + speed)])]
    with with_model(tmp_path, script) as bench:
        run = bench.run(TASK + "budget: {tokens: 7000}")

    used = sum(each.input_tokens + each.output_tokens for each in rows(bench, "steps"))
    assert (run.status, run.reason) == ("completed", "the budget of 7000 tokens is used up")
    assert 4000 < used <= 7000
    assert bench.model.requests[-1].tools == ["finish"]
    assert not usage or used == sum(bench.model.tokens.values())


def test_several_trials_in_one_reply_do_not_pass_the_budget(tmp_path):
    with with_model(tmp_path, [[trial(950), trial(300), trial(400)]]) as bench:
        run = bench.run(CAMPAIGN + "budget: {steps: 2}")
    assert (run.reason, len(rows(bench, "trials"))) == ("the budget of 2 steps is used up", 2)


def test_an_approval_covers_those_arguments_once_and_silence_means_no(tmp_path):
    lab = with_operator("{kind: approval, times: 1}", "{kind: approval, times: 1, answer: refuse}")
    with with_model(tmp_path, [DOSE, DOSE, DOSE, call("heat_off", heater="plate")], lab=lab) as bench:
        bench.run(TASK + "approval: {timeout: 1 min}")

    assert dosed(bench) == pytest.approx(1, abs=0.02)
    assert bench.said("question") == ["Run dose(pump=feed, volume=1 mL)?"] * 3
    assert [step.calls[0]["status"] for step in rows(bench, "steps")] == [
        "done",
        "declined",
        "declined",
        "done",
        "done",
    ]
    assert "declined: rejected by the simulated operator" in bench.model.decisions[2].text
    assert "declined: nobody approved it in time" in bench.model.decisions[3].text
    assert "waiting_approval" in [event.data["status"] for event in bench.events if event.kind == "status"]


def test_only_trials_that_meet_the_condition_need_approval_and_the_optimizer_learns_of_a_no(tmp_path, suggestions):
    bench = Simulated(LAB, tmp_path)
    approval = "approval: {when: $speed > 500 rpm, timeout: 10 s}\ntrials: [{speed: [200 rpm, 700 rpm]}]\n"
    bench.run(CAMPAIGN + approval + "budget: {steps: 3}")

    assert bench.said("question")[0] == "Run a trial with speed 700 rpm?"
    assert all(each.parameters["speed"] <= 500 for each in rows(bench, "trials"))
    assert optimizer.Point({"speed": 700}, None) in suggestions[0]


def test_a_recipe_that_is_not_approved_is_aborted(tmp_path):
    bench = Simulated(LAB, tmp_path)
    run = bench.run("procedure: [{dose: {pump: feed, volume: 1 mL}}]\napproval: {timeout: 10 s}")
    assert (run.status, dosed(bench)) == ("aborted", 0)
    assert "nobody approved it in time" in run.reason
