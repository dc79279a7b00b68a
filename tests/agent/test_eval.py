"""`labd eval`: each task can be solved from the prompt alone, and none by guessing."""

import asyncio

import pytest

from labd.evaluation.scoring import score
from labd.evaluation.tasks import TASKS
from tests.agent.solvers import finish, guesser, measure, solver
from tests.support.command import labd, labd_json
from tests.support.model import Fault, ModelServer, call


def scored(script, task, seed, folder):
    with ModelServer(script) as model:
        return asyncio.run(score(task, seed, {"name": "scripted", "base_url": model.url, "retries": 0}, folder))


@pytest.mark.parametrize(("task", "seed"), [*((task, 0) for task in TASKS), ("fault", 1), ("fault", 2)])
def test_a_solver_that_sees_only_the_prompt_passes(tmp_path, task, seed):
    assert scored(solver, task, seed, tmp_path).why == ""


@pytest.mark.parametrize("task", TASKS)
def test_a_guesser_fails(tmp_path, task):
    found = scored(guesser, task, 0, tmp_path)
    assert not found.passed
    assert found.steps


def test_a_guess_that_is_dressed_up_as_a_measurement_fails(tmp_path):
    script = [measure("probe.temperature"), finish(gain="0.8 + 0 * $m1 / $m1", time_constant="unknown")]
    assert "gain" in scored(script, "heater", 0, tmp_path).why


def test_the_optimizer_does_not_earn_the_model_a_pass(tmp_path):
    assert "invalid replies" in scored(lambda request: "Let me see.", "screen", 0, tmp_path).why


def test_the_command_gives_passes_tokens_and_cost(tmp_path):
    with ModelServer(solver) as model:
        options = ("--model", "scripted", "--base-url", model.url, "--task", "impossible", "--seeds", 2)
        found = labd_json("eval", *options, "--price", 2, 10, "--out", tmp_path / "kept", cwd=tmp_path)
    task = found["tasks"]["impossible"]
    assert (list(found["tasks"]), task["passed"], task["runs"]) == (["impossible"], 2, 2)
    assert task["tokens"] == sum(model.tokens.values())
    assert task["cost"] == pytest.approx((2 * model.tokens["input"] + 10 * model.tokens["output"]) / 1e6)
    assert "concentration unknown" in labd("show", "--state", tmp_path / "kept/impossible-1").stdout


def test_a_server_that_refuses_stops_the_evaluation(tmp_path):
    with ModelServer(lambda request: Fault(401)) as model:
        done = labd("eval", "--model", "x", "--base-url", model.url, cwd=tmp_path, code=1)
    assert "OPENAI_API_KEY" in done.stderr
    assert "was stopped" in done.stdout
    assert len(model.requests) == 1


def test_a_titration_that_locks_out_comes_back_to_the_model(tmp_path):
    how = {"to": "inflection", "volume": "9 mL", "step": {"min": "20 uL", "max": "0.5 mL"}}
    script = [call("titrate", pump="burette", channel="electrode.value", **how)]
    assert scored([*script, finish("FAULT electrode", concentration="unknown")], "fault", 0, tmp_path).why == ""
