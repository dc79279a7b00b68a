"""The files that have to work exactly as written, but for the model's address."""

import json
import re
from pathlib import Path

import pytest

from labd.agent.graph import mermaid
from tests.agent.benches import dosed, rows
from tests.support.command import labd, labd_json
from tests.support.model import ModelServer, call
from tests.support.simulated import Simulated

CONTRACT = Path(__file__).parents[1] / "contract"


def lab_for(model):
    return (CONTRACT / "lab.yaml").read_text().replace("http://127.0.0.1:4004/v1", model.url)


def test_the_campaign_is_decided_by_the_model(tmp_path):
    settings = [30, 31, 32, 33, 36, 34, 32.5, 31.5]
    with ModelServer([call("run_trial", setpoint=each, hypothesis="hotter is warmer") for each in settings]) as model:
        bench = Simulated(lab_for(model), tmp_path)
        run = bench.run(CONTRACT / "campaign.yaml")

    trials = rows(bench, "trials")
    assert (run.status, run.reason, run.decider) == ("completed", "the budget of 8 steps is used up", "model")
    assert [(each.decider, each.parameters["setpoint"]) for each in trials] == [("model", each) for each in settings]
    assert max(trials, key=lambda each: each.results["reached"]).parameters == {"setpoint": 36}
    assert len(model.requests) == 8
    last = model.requests[-1]
    assert "Best trials:\n- trial 5 (setpoint 36)" in last.text
    assert '"reached rises with setpoint"' in last.text
    assert [each["role"] for each in last.body["messages"]] == ["system", "user"]
    assert last.body["messages"][0] == model.requests[0].body["messages"][0]
    assert last.body["tools"] == model.requests[0].body["tools"]
    assert bench.said("step")[0] == "step 1, model: run_trial(setpoint=30) — hotter is warmer"
    assert len(bench.said("verdict")) == 1


TASK = [
    [
        call("stir", stirrer="plate", speed="400 rpm"),
        call("heat", heater="plate", to="45 °C", control="probe.temperature"),
    ],
    call("wait", duration="20 min"),
    call("dose", pump="feed", volume="1 mL"),
    call("wait", duration="5 min"),
    call("finish", summary="It recovers within minutes."),
]


def test_the_task_sees_observations_and_never_raw_readings(tmp_path):
    with ModelServer(TASK) as model:
        bench = Simulated(lab_for(model), tmp_path)
        run = bench.run(CONTRACT / "task.yaml")

    assert (run.status, run.reason) == ("completed", "finished by the model: It recovers within minutes.")
    assert dosed(bench) == pytest.approx(1, abs=0.02)
    assert len(model.requests) == len(rows(bench, "steps")) == 5
    assert re.search(r"probe.temperature: rose from 2\d\S* to 4\d\S* °C, settled", model.requests[2].text)
    assert "after the dose" in model.requests[4].text
    assert max(len(each.text) for each in model.requests) < 2500
    described = {tool["function"]["name"]: tool["function"]["description"] for tool in model.requests[0].body["tools"]}
    assert "150 degC" in described["heat"]
    assert "5 mL" in described["dose"]
    statuses = [event.data["status"] for event in bench.events if event.kind == "status"]
    assert statuses[-4:] == ["acting", "observing", "acting", "completed"]
    assert "thinking" in statuses


def test_the_commands_count_tokens_show_a_step_and_trace_nothing(tmp_path):
    state, key = ("--state", tmp_path / "state"), "sk-not-for-the-record"
    with ModelServer([TASK[2], TASK[4]]) as model, ModelServer() as tracer:
        traced = []
        tracer._server.verify_request = lambda *request: traced.append(request)
        (tmp_path / "lab.yaml").write_text(lab_for(model))
        tracing = {"LANGSMITH_TRACING": "true", "LANGCHAIN_TRACING": "true", "LANGSMITH_ENDPOINT": tracer.url}
        task = CONTRACT / "task.yaml"
        result = labd_json("run", task, "--simulate", *state, cwd=tmp_path, OPENAI_API_KEY=key, **tracing)

    assert (result["status"], result["decider"], result["steps"]) == ("completed", "model", 2)
    assert result["tokens"] == model.tokens
    assert not traced
    assert f"Bearer {key}" in model.requests[0].headers.values()
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "state").glob("*.db*"))
    step = labd_json("show", "last", "--step", 2, *state)
    assert step["exchanges"][0]["request"].items() <= model.requests[1].body.items()
    assert json.loads(step["exchanges"][0]["reply"]["calls"][0]["arguments"]) == step["calls"][0]["arguments"]
    text = labd("show", "last", "--step", 2, *state).stdout
    assert model.requests[1].body["messages"][1]["content"] in text
    assert "== State after the step" in text
    assert "choose from 1 to 2" in labd("show", "last", "--step", 9, *state, code=2).stderr


def test_the_manual_shows_the_graph_as_it_is():
    assert f"```mermaid\n{mermaid()}\n```" in (Path(__file__).parents[2] / "docs/agent.md").read_text("utf-8")
